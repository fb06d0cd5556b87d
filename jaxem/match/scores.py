"""The best poses at each position, as every way of scoring gives them."""

from typing import NamedTuple

import numpy as np
from jaxtyping import ArrayLike, Float, Int

from jaxem.match.grid import PoseGrid
from jaxem.match.moments import mean_and_deviation
from jaxem.match.results import ScoreMaps

_STRIP_ROWS = 64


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
        np.fmax(self.snr[tile], np.asarray(snr)[inside], out=self.snr[tile])
        # Arithmetic is several times faster than a copy under so irregular a mask.
        self.orientation[tile] += better * (
            np.asarray(orientation)[inside] - self.orientation[tile]
        )
        self.plane[tile] += better * (np.uint8(plane) - self.plane[tile])
        self.moments[tile] += np.asarray(moments)[inside] / len(self.grid.defocus_offsets_A)

    def _lattice_maps(self, rows: slice) -> ScoreMaps:
        """The maps on some rows of the lattice."""
        best = self.snr[rows].argmax(axis=2, keepdims=True)
        snr, orientation, plane = (
            np.take_along_axis(field[rows], best, 2)[..., 0] for field in self[:3]
        )
        mean, deviation = mean_and_deviation(self.moments[rows])
        angles_deg = np.moveaxis(self.grid.angles_deg(orientation), 2, 0)
        offsets_A = self.grid.defocus_offsets_A[plane]
        return ScoreMaps._make(
            (snr, mean, deviation, (snr - mean) / deviation, *angles_deg, offsets_A)
        )

    def maps(self, shape: tuple[int, ...]) -> ScoreMaps:
        """Maps of the micrograph's shape, in which each pixel takes the nearest point's scores."""
        rows, columns = (
            np.rint(np.arange(size) / self.spacing_px).astype(int).clip(max=points - 1)
            for size, points in zip(shape, self.snr.shape, strict=False)
        )
        maps = ScoreMaps._make(np.empty(shape, np.float32) for _ in ScoreMaps._fields)
        for start in range(0, len(rows), _STRIP_ROWS):  # Strips need no scratch space to speak of.
            strip = rows[start : start + _STRIP_ROWS]
            fields = self._lattice_maps(slice(strip[0], strip[-1] + 1))
            for whole, field in zip(maps, fields, strict=True):
                whole[start : start + _STRIP_ROWS] = field.take(columns, 1)[strip - strip[0]]
        return maps
