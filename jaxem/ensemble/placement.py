"""Putting a map on the grid of another."""

from math import ceil

import numpy as np
from jaxtyping import Float
from scipy import ndimage

from jaxem.ensemble.survey import background_level, resample
from jaxem.maps import Frame

_SPLINE_ORDER = 2


def move_to_grid(
    volume: Float[np.ndarray, "z y x"], frame: Frame, shape: tuple[int, ...], step_px: float = 1.0
) -> Float[np.ndarray, "new_z new_y new_x"]:
    """`move_to_frame` between any two shapes, onto voxels that are `step_px` of the map's own.

    Splines need no oversampled copy, which for a large map would take many gigabytes.
    """
    background = np.float32(background_level(volume))
    volume = np.asarray(volume, np.float32) - background
    matrix, centre_px = np.asarray(frame.matrix) * step_px, np.asarray(frame.centre_px)
    if step_px > 1.05:  # Detail that the coarser grid cannot hold would come back as noise.
        box = ceil(max(volume.shape) / step_px) + 2
        volume = np.asarray(resample(volume, np.zeros(3, "f"), 1 / float(step_px), box))
        matrix, centre_px = matrix / step_px, centre_px / step_px
    matrix = matrix[::-1, ::-1]
    offset = np.array(volume.shape) // 2 + centre_px[::-1] - matrix @ (np.array(shape) // 2)
    return background + ndimage.affine_transform(volume, matrix, offset, shape, order=_SPLINE_ORDER)
