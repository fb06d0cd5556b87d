"""Whether to believe a map, and to what resolution.

Half maps agree for three reasons besides a true structure, and each is ruled out. Noise that was
aligned to a shared reference: only finer shells count. Views that are real but wrongly placed: the
maps that are compared have no view in common. Chance: the agreement must be significant.
"""

from typing import Literal, NamedTuple, get_args

import numpy as np
from jaxtyping import Float, Int

from jaxem.abinitio.reconstruction import Reconstruction
from jaxem.abinitio.views import view_coverage
from jaxem.imaging import Poses

Status = Literal["converged", "doubtful", "no structure", "empty"]

# Masks carry shared noise past the shared limit. Its FSC falls by 1/e within this many shells of a
# box of one diameter, in pure noise and in failed runs.
_LEAK_SHELLS = 2.0
_SIGNIFICANT_DEVIATIONS = 4.5
# Of the agreement between half sets, a right map keeps all across views, less what thin data cost.
_CONSISTENT_SHARE = 0.7
# A wrong map can have the right outline, so coarser detail than this proves little.
_OUTLINE_DIAMETERS = 1 / 13
LEAST_SYMMETRY_CORRELATION = 0.7


class Verdict(NamedTuple):
    """The judgement on one state."""

    status: Status
    resolution_A: float | None
    """An estimate of where the FSC with the true map falls under 0.5. None without a structure."""
    members: int
    """The state's particles."""
    kept: int
    """Those with a weight above 0.5."""
    consistency: float
    """The share of the half maps' agreement, in unshared shells, that holds across views."""
    view_coverage: float
    shared_A: float
    """The half sets were aligned to one reference down to this resolution."""
    symmetry_correlation: float | None = None
    """Between the symmetry mates of the C1 map, before the group was imposed."""

    @property
    def lacks_symmetry(self) -> bool:
        return (self.symmetry_correlation or 1) < LEAST_SYMMETRY_CORRELATION

    def doubted(self) -> "Verdict":
        """The verdict after other evidence against the map."""
        return self._replace(status="doubtful") if self.status == "converged" else self

    def with_symmetry(self, correlation: float | None) -> "Verdict":
        verdict = self._replace(symmetry_correlation=correlation)
        return verdict.doubted() if verdict.lacks_symmetry else verdict

    @property
    def rank(self) -> int:
        """0 for the best status."""
        return get_args(Status).index(self.status)


def _estimate(maps: Reconstruction, shared_A: float) -> tuple[Status, float | None, float]:
    if maps.cross_view_fsc is None:
        raise ValueError("A verdict needs maps that were reconstructed with across_views=True.")
    shell = np.arange(len(maps.fsc))
    beyond = (shell / maps.field_A - 1 / shared_A) * maps.diameter_A
    excess = maps.fsc - np.exp(-beyond / _LEAK_SHELLS)
    # Masking and symmetry leave fewer independent coefficients than a shell has.
    masked_share = np.pi / 6 * (maps.diameter_A / maps.field_A) ** 3
    counts = (beyond >= 1) * 4 * np.pi * shell**2 * masked_share / len(maps.group)

    def significant(resolution_A: float) -> bool:
        resolved = counts * (shell <= round(maps.field_A / resolution_A))
        return resolved @ excess > _SIGNIFICANT_DEVIATIONS * np.sqrt(resolved.sum())

    resolution_A = maps.resolution_A()
    if not significant(resolution_A):
        return "no structure", None, 0.0
    weights = (counts * np.maximum(excess, 0))[: len(maps.cross_view_fsc)]
    agreement = weights @ maps.fsc[: len(weights)]
    consistency = float(weights @ maps.cross_view_fsc / (agreement + 1e-20))
    if consistency >= _CONSISTENT_SHARE:
        outline_A = max(_OUTLINE_DIAMETERS * maps.diameter_A, 1.1 * maps.band_limit_A)
        return "converged" if resolution_A <= outline_A else "doubtful", resolution_A, consistency
    resolution_A = max(resolution_A, maps.resolution_A(across_views=True))
    if not significant(resolution_A):
        return "no structure", None, consistency
    return "doubtful", resolution_A, consistency


def judge_states(
    reconstructions: list[Reconstruction],
    poses: Poses,
    labels: Int[np.ndarray, " count"],
    weights: Float[np.ndarray, " count"],
    shared_A: float,
) -> list[Verdict]:
    """A verdict for each state, whose half sets shared a reference down to `shared_A`."""

    def judge(label: int, maps: Reconstruction) -> Verdict:
        members = (labels == label) & maps.usable
        count, kept = int(members.sum()), int(np.sum(weights[members] > 0.5))
        if not maps.volume.any():
            return Verdict("empty", None, count, kept, 0.0, 0.0, shared_A)
        status, resolution_A, consistency = _estimate(maps, shared_A)
        coverage = view_coverage(poses.rotations[members, 2], weights[members], maps.group)
        return Verdict(status, resolution_A, count, kept, consistency, coverage, shared_A)

    return [judge(label, maps) for label, maps in enumerate(reconstructions)]
