"""Rigid motion and symmetry averaging of maps."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.ndimage import map_coordinates
from jaxtyping import Array, ArrayLike, Float

from jaxem.imaging import OVERSAMPLING, fourier_crop
from jaxem.maps.masks import position_axes


class Frame(NamedTuple):
    """New axes for a map: the point r of the new frame is `matrix @ r + centre_px` in the old."""

    matrix: Float[Array, "3 3"]
    """Orthogonal. A determinant of −1 changes the hand."""
    centre_px: Float[Array, "3"]


def sample_in_frame(
    volume: Float[Array, "box box box"], frame: Frame, points: Sequence[Array]
) -> Float[Array, "..."]:
    """The map, interpolated trilinearly at points (x, y, z) of a frame."""
    x, y, z = points
    rows = zip(jnp.asarray(frame.matrix), jnp.asarray(frame.centre_px), strict=True)
    place = [a * x + b * y + c * z + centre + len(volume) / 2 for (a, b, c), centre in rows]
    return map_coordinates(volume, place[::-1], order=1, mode="nearest")


def _mean_over_frames(
    volume: Float[ArrayLike, "box box box"], frames: Frame
) -> Float[Array, "box box box"]:
    box = jnp.shape(volume)[0]
    fine = fourier_crop(volume, OVERSAMPLING * box)  # Interpolation blurs a finer grid less.

    def add(total: Array, frame: Frame) -> tuple[Array, None]:
        return total + sample_in_frame(fine, frame, position_axes(box, 3)), None

    fine_frames = jax.tree.map(lambda field: OVERSAMPLING * jnp.asarray(field), frames)
    return jax.lax.scan(add, jnp.zeros((box,) * 3), fine_frames)[0] / len(fine_frames.matrix)


def move_to_frame(
    volume: Float[ArrayLike, "box box box"], frame: Frame
) -> Float[Array, "box box box"]:
    """The map resampled on the frame's axes."""
    return _mean_over_frames(volume, jax.tree.map(lambda field: field[None], frame))


def symmetrise(
    volume: Float[ArrayLike, "box box box"], group: Float[ArrayLike, "order 3 3"]
) -> Float[Array, "box box box"]:
    """The mean of a map's symmetry mates."""
    order = jnp.shape(group)[0]
    if order == 1:
        return jnp.asarray(volume)
    return _mean_over_frames(volume, Frame(jnp.asarray(group), jnp.zeros((order, 3))))


def centre_of_mass_px(values: Float[ArrayLike, "*box"]) -> Float[Array, " ndim"]:
    """The mean (x, y[, z]) of the positive density, from the centre of the box."""
    mass = jnp.maximum(values, 0)
    moments = jnp.array([jnp.sum(mass * axis) for axis in position_axes(len(mass), mass.ndim)])
    return moments / jnp.maximum(mass.sum(), 1e-30)
