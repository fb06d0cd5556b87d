"""A micrograph, small and smooth enough to look at."""

from typing import NamedTuple

import numpy as np
from jaxtyping import ArrayLike, Float, Real, UInt8
from scipy.ndimage import gaussian_filter

BLUR_RADII = 0.06
"""The blur, in radii of the molecule, at which particles stand out from noise."""
_SIDE_PX = 900
_MARK = (255, 69, 0)


class Preview(NamedTuple):
    """A binned and low-passed micrograph."""

    image: UInt8[np.ndarray, "rows columns"]
    step_px: int
    """The micrograph's pixels in one of these."""
    radius_px: float
    """The molecule's, in the micrograph's pixels."""

    @classmethod
    def of(cls, image: Real[ArrayLike, "height width"], radius_px: float) -> "Preview":
        image = np.asarray(image)
        step = min(-(-max(image.shape) // _SIDE_PX), *image.shape)
        rows, columns = (side // step for side in image.shape)
        blocks = image[: rows * step, : columns * step].reshape(rows, step, columns, step)
        binned = blocks.mean((1, 3), np.float32)
        binned[~np.isfinite(binned)] = np.median(binned[np.isfinite(binned)])
        smooth = gaussian_filter(binned, BLUR_RADII * radius_px / step)
        grey = np.interp(smooth, np.percentile(smooth, [0.5, 99.5]), [0, 255])
        return cls(grey.astype(np.uint8), step, float(radius_px))

    def marked(self, centres_px: Float[np.ndarray, "count 2"]) -> UInt8[np.ndarray, "_ _ 3"]:
        """In colour, with a ring around each place (x, y) of the micrograph."""
        picture, radius = np.dstack([self.image] * 3), self.radius_px / self.step_px
        ring = radius * np.exp(2j * np.pi * np.linspace(0, 1, round(10 * radius) + 8))
        x, y = (centres_px.T + 0.5) / self.step_px
        x, y = np.add.outer(x, ring.real).astype(int), np.add.outer(y, ring.imag).astype(int)
        inside = (x >= 0) & (y >= 0) & (x < picture.shape[1]) & (y < picture.shape[0])
        picture[y[inside], x[inside]] = _MARK
        return picture
