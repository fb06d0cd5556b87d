"""Rigid motion of maps."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Inexact

from jaxem.imaging import (
    fourier_shift,
    frequency_axes,
    frequency_radius,
    interpolate_spectrum,
    oversampled_spectrum,
    to_real,
)
from jaxem.maps.masks import position_axes


class Frame(NamedTuple):
    """New axes for a map: the point r of the new frame is `matrix @ r + centre_px` in the old."""

    matrix: Float[Array, "3 3"]
    """Orthogonal. A determinant of −1 changes the hand."""
    centre_px: Float[Array, "3"]


def turn_spectrum(
    spectrum: Inexact[Array, "grid grid half"],
    matrix: Float[ArrayLike, "3 3"],
    box: int,
    step: float = 1.0,
) -> Inexact[Array, "box box _"]:
    """An oversampled spectrum at `matrix @ (step · k)`, for every k of a box's half spectrum."""
    kx, ky, kz = frequency_axes(box, 3)
    points = jnp.stack([step * (x * kx + y * ky + z * kz) for x, y, z in jnp.asarray(matrix)])
    return jnp.where(
        frequency_radius(box, 3) < box / 2 - 1 / 2, interpolate_spectrum(spectrum, points), 0
    )


def move_to_frame(
    volume: Float[ArrayLike, "box box box"], frame: Frame
) -> Float[Array, "box box box"]:
    """The map resampled on the frame's axes."""
    box = jnp.shape(volume)[0]
    spectrum = oversampled_spectrum(fourier_shift(volume, -frame.centre_px))
    return to_real(turn_spectrum(spectrum, frame.matrix, box)) / box


def centre_of_mass_px(volume: Float[ArrayLike, "box box box"]) -> Float[Array, "3"]:
    """The mean (x, y, z) of the positive density, from the centre of the box."""
    mass = jnp.maximum(volume, 0)
    moments = jnp.array([jnp.sum(mass * axis) for axis in position_axes(len(mass), 3)])
    return moments / jnp.maximum(mass.sum(), 1e-30)
