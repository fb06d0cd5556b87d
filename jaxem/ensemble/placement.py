"""Putting a map on the medoid's grid."""

from math import ceil

import numpy as np
from jaxtyping import Float
from scipy import ndimage

from jaxem.ensemble.driver import Ensemble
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


def move_to_medoid(
    ensemble: Ensemble, index: int, volume: Float[np.ndarray, "z y x"]
) -> Float[np.ndarray, "medoid_z medoid_y medoid_x"]:
    """Map `index` of the ensemble in the medoid's pose, hand, box and pixel size."""
    if index == ensemble.medoid:
        return np.asarray(volume, np.float32)
    sizes_A, shape = ensemble.comparison.pixel_sizes_A, ensemble.comparison.shapes[ensemble.medoid]
    step_px = sizes_A[ensemble.medoid] / sizes_A[index]
    return move_to_grid(volume, ensemble.frames[index], shape, step_px)


def docked_copy(ensemble: Ensemble, index: int) -> Float[np.ndarray, "box box box"]:
    """The small copy of a map that was compared, in the pose of the medoid's copy."""
    pairs, frame = ensemble.comparison, ensemble.frames[index]
    centres_A, copy, matrix = pairs.centres_A, pairs.copies[index], np.asarray(frame.matrix)
    centre_A = matrix @ centres_A[ensemble.medoid] + ensemble.shifts_A[index] - centres_A[index]
    frame = frame._replace(centre_px=centre_A * len(copy) / pairs.field_A)
    return move_to_grid(copy, frame, copy.shape)
