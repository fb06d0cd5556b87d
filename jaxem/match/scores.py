"""The best poses at each position, as every way of scoring gives them."""

from typing import NamedTuple

import numpy as np
from jaxtyping import ArrayLike, Float, Int

from jaxem.match.grid import PoseGrid
from jaxem.match.moments import mean_and_deviation
from jaxem.match.results import ScoreMaps


class LatticeScores(NamedTuple):
    """Scores on a lattice of positions that starts at the micrograph's first pixel.

    Each sector of the views keeps its own best pose, so that a near miss cannot hide the truth.
    """

    snr: Float[np.ndarray, "rows columns sectors"]
    orientation: Int[np.ndarray, "rows columns sectors"]
    """Numbered as by `PoseGrid.angles_deg`."""
    plane: Int[np.ndarray, "rows columns sectors"]
    moments: Float[np.ndarray, "rows columns 2"]
    """The mean and mean square over all poses."""
    grid: PoseGrid
    spacing_px: float

    @classmethod
    def empty(
        cls, shape: tuple[int, ...], sectors: int, grid: PoseGrid, spacing_px: float
    ) -> "LatticeScores":
        """For a micrograph of this shape, before anything is scored."""
        rows, columns = (int((size - 1) / spacing_px) + 1 for size in shape)
        snr, moments = (
            np.full((rows, columns, sectors), -np.inf, "f"),
            np.zeros((rows, columns, 2), "f"),
        )
        return cls(
            snr,
            np.zeros(snr.shape, np.int32),
            np.zeros(snr.shape, np.uint8),
            moments,
            grid,
            spacing_px,
        )

    def record(
        self,
        corner: tuple[int, ...],
        plane: int,
        snr: Float[ArrayLike, "height width sectors"],
        orientation: Int[ArrayLike, "height width sectors"],
        moments: Float[ArrayLike, "height width 2"],
    ) -> None:
        """Take in, in place, the scores of a tile at one defocus. What overhangs is dropped."""
        tile = tuple(
            slice(start, start + size) for start, size in zip(corner, np.shape(snr), strict=False)
        )
        inside = tuple(map(slice, self.snr[tile].shape[:2]))
        better = np.asarray(snr)[inside] > self.snr[tile]
        np.copyto(self.snr[tile], np.asarray(snr)[inside], where=better)
        np.copyto(self.orientation[tile], np.asarray(orientation)[inside], where=better)
        np.copyto(self.plane[tile], np.uint8(plane), where=better)
        self.moments[tile] += np.asarray(moments)[inside] / len(self.grid.defocus_offsets_A)

    def maps(self, shape: tuple[int, ...]) -> ScoreMaps:
        """Maps of the micrograph's shape, in which each pixel takes the nearest point's scores."""
        best = self.snr.argmax(axis=2, keepdims=True)
        snr, orientation, plane = (np.take_along_axis(field, best, 2)[..., 0] for field in self[:3])
        mean, deviation = mean_and_deviation(self.moments)
        angles_deg = np.moveaxis(self.grid.angles_deg(orientation), 2, 0)
        fields = (snr, mean, deviation, (snr - mean) / deviation, *angles_deg)
        rows, columns = (np.rint(np.arange(size) / self.spacing_px).astype(int) for size in shape)
        return ScoreMaps._make(
            field.take(rows, 0, mode="clip").take(columns, 1, mode="clip")
            for field in (*fields, self.grid.defocus_offsets_A[plane])
        )
