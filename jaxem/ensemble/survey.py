"""Where the molecule lies in a map of any shape, and a small copy that is centred on it."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float
from scipy import ndimage

MIN_SIDE, MAX_SIDE = 16, 512
COPY_BOX = 40
"""Of the copies that are surveyed and, by default, compared."""
_CONTOUR = 0.25  # Of the peak of the smoothed map.
_NOISE_DEVIATIONS = 4
_LEAST_PIECE = 0.1  # Of the largest piece's mass. Smaller ones are specks of noise.


class Extent(NamedTuple):
    """A molecule's place in its box."""

    centre_A: Float[np.ndarray, "3"]
    """Its centre of mass (x, y, z), from the voxel at half of each side."""
    diameter_A: float
    """Of the ball about that centre which holds it."""
    shape: tuple[int, ...]


def check_shape(shape: tuple[int, ...], name: str) -> None:
    """Refuse what is not a map of a size that can be compared."""
    if len(shape) != 3 or min(shape) < MIN_SIDE or max(shape) > MAX_SIDE:
        remedy = "Crop or bin it." if max(shape, default=0) > MAX_SIDE else "Give a 3D map."
        raise ValueError(
            f"{name} has the shape {shape}, and a map needs three sides of {MIN_SIDE} to "
            f"{MAX_SIDE} voxels. {remedy}"
        )


def _faces(volume: Float[np.ndarray, "z y x"]) -> Float[np.ndarray, " voxels"]:
    return np.concatenate([volume.take([0, -1], axis).ravel() for axis in range(3)])


def background_level(volume: Float[np.ndarray, "z y x"]) -> float:
    """The solvent's level, taken at the faces of the box."""
    return float(np.median(_faces(volume)))


def standardised(volume: Float[np.ndarray, "z y x"]) -> tuple[Float[np.ndarray, "z y x"], float]:
    """The map with solvent at 0 and a peak of ±1, whose powers fit in float32, and the divisor."""
    volume = np.asarray(volume, np.float32) - np.float32(background_level(volume))
    unit = float(max(volume.max(), -volume.min())) or 1.0
    volume /= unit
    return volume, unit


@partial(jax.jit, static_argnames="box")
def resample(
    volume: Float[ArrayLike, "z y x"], centre_px: Float[ArrayLike, "3"], zoom: float, box: int
) -> Float[Array, "box box box"]:
    """A cube about a point (x, y, z) of a map of any shape, on voxels `zoom` times smaller."""
    # scale_and_translate measures from the corner of the first voxel.
    centre = jnp.array(np.shape(volume)) // 2 + jnp.asarray(centre_px)[::-1] + 0.5
    shift = box // 2 + 0.5 - zoom * centre
    return jax.image.scale_and_translate(
        jnp.asarray(volume), (box,) * 3, (0, 1, 2), jnp.full(3, zoom), shift, "lanczos5"
    )


def centred_copy(
    volume: Float[np.ndarray, "z y x"],
    pixel_size_A: float,
    centre_A: Float[np.ndarray, "3"],
    field_A: float,
    box: int,
) -> Float[np.ndarray, "box box box"]:
    """A cube `field_A` wide about a point of the `standardised` map."""
    centre_px, zoom = (centre_A / pixel_size_A).astype("f"), float(pixel_size_A * box / field_A)
    return np.asarray(resample(standardised(volume)[0], centre_px, zoom, box))


def find_extent(
    volume: Float[np.ndarray, "z y x"], pixel_size_A: float, name: str = "The map"
) -> Extent:
    """The place of the white molecule in a map, which is first checked."""
    check_shape(volume.shape, name)
    if not np.isfinite(volume).all():
        raise ValueError(f"{name} holds NaN or infinite values. Write it again, or leave it out.")
    if volume.min() == volume.max():
        raise ValueError(f"{name} is flat: every voxel is {volume.min():g}. Leave it out.")
    field_A = max(volume.shape) * pixel_size_A
    small = centred_copy(volume, pixel_size_A, np.zeros(3), field_A, COPY_BOX)
    smooth = ndimage.gaussian_filter(small, 0.7, mode="constant")
    peak = smooth.max()
    if peak <= 0:
        raise ValueError(f"{name} has no density above its background. Make its protein white.")
    noise = 1.48 * np.median(np.abs(_faces(smooth[2:-2, 2:-2, 2:-2])))
    contour = np.clip(_NOISE_DEVIATIONS * noise, _CONTOUR * peak, 2 * _CONTOUR * peak)
    pieces, _ = ndimage.label(smooth > contour)
    masses = np.bincount(pieces.ravel(), (smooth * (pieces > 0)).ravel())
    inside = (masses > _LEAST_PIECE * masses.max())[pieces]
    places_A = (np.argwhere(inside)[:, ::-1] - COPY_BOX // 2) * field_A / COPY_BOX
    centre_A = np.average(places_A, axis=0, weights=smooth[inside])
    radius_A = np.percentile(np.linalg.norm(places_A - centre_A, axis=1), 99.5)
    return Extent(centre_A, float(2 * radius_A + field_A / COPY_BOX), volume.shape)
