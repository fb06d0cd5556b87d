"""What a comparison of maps hands back."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float

from jaxem.display import Tile, displayed
from jaxem.ensemble.placement import move_to_grid
from jaxem.ensemble.similarity import Comparison
from jaxem.maps import Frame

AGREEING = 0.5
"""The similarity from which two maps show the same structure."""
_ODD_EXTENT = 1.4  # Times the diameter, or its inverse.


def _numbers(chosen: np.ndarray) -> str:
    return ", ".join(str(index + 1) for index in np.flatnonzero(chosen))


@displayed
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

    def place(
        self, index: int, volume: Float[np.ndarray, "z y x"]
    ) -> Float[np.ndarray, "medoid_z medoid_y medoid_x"]:
        """Map `index`, from 0, in the medoid's pose, hand, box and pixel size."""
        if index == self.medoid:
            return np.asarray(volume, np.float32)
        sizes_A, shape = self.comparison.pixel_sizes_A, self.comparison.shapes[self.medoid]
        step_px = sizes_A[self.medoid] / sizes_A[index]
        return move_to_grid(np.asarray(volume), self.frames[index], shape, step_px)

    def docked_copy(self, index: int) -> Float[np.ndarray, "box box box"]:
        """The small copy of a map that was compared, in the pose of the medoid's copy."""
        pairs, frame = self.comparison, self.frames[index]
        centres_A, copy, matrix = pairs.centres_A, pairs.copies[index], np.asarray(frame.matrix)
        centre_A = matrix @ centres_A[self.medoid] + self.shifts_A[index] - centres_A[index]
        frame = frame._replace(centre_px=centre_A * len(copy) / pairs.field_A)
        return move_to_grid(copy, frame, copy.shape)

    def describe(self, index: int) -> str:
        """How a map relates to the medoid, in a few words."""
        notes = [f"agreement {self.agreement[index]:.2f}"]
        notes += ["mirrored"] * int(self.mirrored[index]) + ["outlier"] * int(self.outliers[index])
        return "the medoid" if index == self.medoid else ", ".join(notes)

    def _verdict(self) -> str:
        pairs, count = self.comparison, len(self.agreement)
        band = f"from {pairs.low_resolution_A:.1f} to {pairs.resolution_A:.1f} Å"
        if not self.has_consensus:
            best = np.triu(self.similarity, 1).max()
            return (
                f"No two maps agree: the best pair has a mean FSC of {best:.2f} {band}, and "
                f"{AGREEING} is needed. So the medoid means little, and no outlier can be named"
            )
        kept = np.delete(self.agreement, [self.medoid, *np.flatnonzero(self.outliers)])
        text = f"{len(kept) + 1} of {count} maps agree, at a mean FSC of {kept.mean():.2f} {band}"
        return f"{text}; outliers: {_numbers(self.outliers) or 'none'}" if count > 2 else text

    def facts(self, names: Sequence[str] = ()) -> dict[str, str]:
        """Each map, numbered from 1, and the whole, in words."""
        pairs, facts = self.comparison, {}
        for index in range(len(self.outliers)):
            name = f"{names[index]}: " if names else ""
            facts[f"Map {index + 1}"] = name + self.describe(index)
        facts["Agreement"] = self._verdict()
        ratio = pairs.extents_A / pairs.diameter_A
        if odd := _numbers((ratio > _ODD_EXTENT) | (ratio < 1 / _ODD_EXTENT)):
            facts["Sizes"] = (
                f"the molecule is far from {pairs.diameter_A:.0f} Å across in map {odd}. "
                "Check the pixel size, and that protein is white"
            )
        return facts

    def tiles(self) -> list[Tile]:
        indices = range(len(self.outliers))
        return [Tile(f"Map {n + 1}, docked", self.docked_copy(n).sum(axis=0), 140) for n in indices]
