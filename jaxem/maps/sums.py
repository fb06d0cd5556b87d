"""The numerator and denominator of equation 5."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Complex, Float, Int

from jaxem.imaging import (
    OVERSAMPLING,
    complete_friedel_plane,
    disc_samples,
    frequency_axes,
    frequency_radius,
    insert_slices,
    interpolate_spectrum,
    phasor,
    resize_spectrum,
)
from jaxem.maps.transform import Frame


class Sums(NamedTuple):
    """Σ ℘ᵀ(CTF · image) and Σ ℘ᵀ(CTF²) for each half set, on the oversampled Fourier grid."""

    numerator: Complex[Array, "halves grid grid half"]
    denominator: Float[Array, "halves grid grid half"]

    @property
    def box(self) -> int:
        return self.numerator.shape[-2] // OVERSAMPLING


def empty_sums(box: int) -> Sums:
    """Sums for two half sets that hold no particle yet."""
    grid = OVERSAMPLING * box
    shape = (2, grid, grid, grid // 2 + 1)
    return Sums(jnp.zeros(shape, jnp.complex64), jnp.zeros(shape))


def resize_sums(sums: Sums, box: int) -> Sums:
    """The same sums for another box over the same field of view."""
    return Sums(
        *(jax.vmap(lambda half: resize_spectrum(half, OVERSAMPLING * box))(s) for s in sums)
    )


def add_particles(
    sums: Sums,
    centred: Complex[Array, "images points"],
    transfer: Float[Array, "images points"],
    rotations: Float[ArrayLike, "images 3 3"],
    weights: Float[ArrayLike, " images"],
    halves: Int[ArrayLike, " images"],
) -> Sums:
    """Insert centred spectra and their CTFs, both given at `disc_samples`."""
    samples = disc_samples(sums.box)
    weighted = jnp.asarray(weights)[:, None] * samples.area[None] * transfer
    return Sums(
        insert_slices(sums.numerator, weighted * centred, rotations, samples.frequencies, halves),
        insert_slices(
            sums.denominator, weighted * transfer, rotations, samples.frequencies, halves
        ),
    )


def move_sums(sums: Sums, frame: Frame) -> Sums:
    """The sums that the same particles give in another frame."""
    grid = sums.numerator.shape[1]
    kx, ky, kz = frequency_axes(grid, 3)
    points = jnp.stack([x * kx + y * ky + z * kz for x, y, z in frame.matrix]) / OVERSAMPLING
    # Sums hold half of the total on the Friedel plane.
    share = (frequency_radius(grid, 3) < grid / 2 - 1) * jnp.where(kx == 0, 0.5, 1)

    def turn(half: Array) -> Array:
        return share * interpolate_spectrum(complete_friedel_plane(half), points)

    x, y, z = frame.centre_px
    centred = sums.numerator * phasor((x * kx + y * ky + z * kz) / grid)[None]
    return Sums(jax.lax.map(turn, centred), jax.lax.map(turn, sums.denominator))
