"""The medoid of an ensemble of maps, and its outliers (section 2.11)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxem.ensemble.similarity import Comparison, Volumes, similarity_matrix
from jaxem.maps import Frame
from jaxem.parallel import Progress, silent

AGREEING = 0.5
"""The similarity from which two maps show the same structure."""
_OUTLIER_SHARE = 2 / 3  # Of the median agreement of the maps that agree with the medoid.


@dataclass(frozen=True)
class Ensemble:
    """Maps, as each relates to the most typical one."""

    comparison: Comparison
    medoid: int
    outliers: Bool[np.ndarray, " maps"]

    @property
    def similarity(self) -> Float[np.ndarray, "maps maps"]:
        return self.comparison.similarity

    @property
    def agreement(self) -> Float[np.ndarray, " maps"]:
        """The similarity to the medoid, whose own is 1."""
        return self.similarity[self.medoid]

    @property
    def has_consensus(self) -> bool:
        """Whether any two maps agree. If not, the medoid means little."""
        return bool(np.sum(self.agreement >= AGREEING) > 1)

    @property
    def shifts_A(self) -> Float[np.ndarray, "maps 3"]:
        """Where the centre of the medoid's box lies in each map, as (x, y, z) from its centre."""
        return self.comparison.shifts_A[:, self.medoid]

    @property
    def frames(self) -> list[Frame]:
        """The medoid's axes in each map, with the centre in that map's own pixels."""
        matrices = self.comparison.matrices[:, self.medoid]
        centres_px = self.shifts_A / self.comparison.pixel_sizes_A[:, None]
        return list(map(Frame, matrices.astype("f"), centres_px.astype("f")))

    @property
    def mirrored(self) -> Bool[np.ndarray, " maps"]:
        """Which maps have the other hand than the medoid."""
        return np.linalg.det(self.comparison.matrices[:, self.medoid]) < 0


def find_medoid(similarity: Float[np.ndarray, "maps maps"]) -> int:
    """The map with the largest sum of similarities, among those that agree with another, if any.

    Many failed runs could otherwise outweigh two good ones by their faint likeness alone.
    """
    partnered = np.sum(similarity >= AGREEING, axis=1) > 1
    return int(np.argmax(np.where(partnered | ~partnered.any(), similarity.sum(axis=1), -np.inf)))


def find_outliers(
    similarity: Float[np.ndarray, "maps maps"], medoid: int
) -> Bool[np.ndarray, " maps"]:
    """The maps that agree with the medoid far less than is usual. None, if no map agrees with it.

    The limit is a share of the usual agreement. Good runs are so alike that a limit in standard
    deviations would flag one for a little more noise.
    """
    others = np.delete(similarity[medoid], medoid)
    agreeing = others[others >= AGREEING]
    if not agreeing.size:
        return np.zeros(len(similarity), bool)
    return similarity[medoid] < _OUTLIER_SHARE * np.median(agreeing)


def group_similarity(
    similarity: Float[np.ndarray, "maps maps"], groups: Int[np.ndarray, " maps"]
) -> Float[np.ndarray, "groups groups"]:
    """Between sets of maps, such as the states of several runs: how well each map is matched."""
    members = [groups == group for group in np.unique(groups)]
    matched = np.array([[similarity[a][:, b].max(axis=1).mean() for b in members] for a in members])
    return (matched + matched.T) / 2


def compare_maps(
    volumes: Volumes,
    pixel_size_A: float | Sequence[float],
    *,
    diameter_A: float | None = None,
    resolution_A: float | None = None,
    names: Sequence[str] | None = None,
    progress: Progress = silent,
) -> Ensemble:
    """Dock maps of any pose and hand, and find their medoid and outliers. No map is moved.

    The arguments are those of `similarity_matrix`.
    """
    comparison = similarity_matrix(
        volumes,
        pixel_size_A,
        diameter_A=diameter_A,
        resolution_A=resolution_A,
        names=names,
        progress=progress,
    )
    medoid = find_medoid(comparison.similarity)
    return Ensemble(comparison, medoid, find_outliers(comparison.similarity, medoid))
