"""Pixels of a micrograph that hold no measurement."""

import numpy as np
from jaxtyping import Bool, Float
from numpy.lib.stride_tricks import sliding_window_view

from jaxem.match.peaks import nearby_maximum

_OUTLIER_DEVIATIONS = 5
_NEIGHBOURHOOD_PX = 5
_MEDIAN_TO_DEVIATION = 1.4826
_LEAST_MEASURED_SHARE = 0.1

Image = Float[np.ndarray, "rows columns"]
Mask = Bool[np.ndarray, "rows columns"]


def measured_pixels(image: Image) -> Mask:
    """All but NaN and the flat areas that padding or masking leaves."""
    same = np.zeros(image.shape, bool)
    same[1:, 1:] = (image[1:, 1:] == image[:-1, 1:]) & (image[1:, 1:] == image[1:, :-1])
    flat = ~nearby_maximum(~same, _NEIGHBOURHOOD_PX // 2)
    return np.isfinite(image) & ~nearby_maximum(flat, _NEIGHBOURHOOD_PX // 2 + 1)


def _ordinary(image: Image, measured: Mask) -> tuple[Image, float, Mask]:
    """The image less the mean of its ordinary pixels, their deviation, and which they are."""
    ordinary, image = measured.copy(), np.where(measured, image, 0)
    for _ in range(3):  # One wild pixel would otherwise hide all milder ones.
        centred = image - image.mean(where=ordinary, dtype=float)
        deviation = float(np.sqrt(np.mean(centred**2, where=ordinary)))
        if not deviation:
            break
        ordinary &= np.abs(centred) < _OUTLIER_DEVIATIONS * deviation
    return centred, deviation, ordinary


def standardise(image: Image, measured: Mask) -> Image | None:
    """With mean 0 and deviation 1 where measured, and 0 elsewhere. Hot and dead pixels are mended.

    These stand out from their neighbours too, which the pixels of a strong particle do not.
    A blank image gives None.
    """
    if measured.mean() < _LEAST_MEASURED_SHARE:
        return None
    centred, deviation, ordinary = _ordinary(image, measured)
    if not deviation:
        return None
    image = np.where(measured, centred / deviation, 0).astype(np.float32)

    wild, side = np.nonzero(measured & ~ordinary), _NEIGHBOURHOOD_PX
    around = sliding_window_view(np.pad(image, side // 2, "reflect"), (side, side))[wild]
    around = around.reshape(-1, side**2)
    median = np.median(around, axis=1)
    spread = _MEDIAN_TO_DEVIATION * np.median(np.abs(around - median[:, None]), axis=1)
    alone = np.abs(image[wild] - median) > (_OUTLIER_DEVIATIONS - 1) * np.maximum(spread, 1)
    image[wild] = np.where(alone, median, image[wild])
    return image
