"""The numerator and denominator of equation 5."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Complex, Float, Int

from jaxem.imaging import (
    OVERSAMPLING,
    Particles,
    Poses,
    centring_phase,
    complete_friedel_plane,
    disc_samples,
    frequency_axes,
    frequency_radius,
    insert_slices,
    interpolate_spectrum,
    phasor,
    resize_spectrum,
    spectrum_and_transfer,
)
from jaxem.maps.transform import Frame


class Sums(NamedTuple):
    """Σ ℘ᵀ(CTF · image) and Σ ℘ᵀ(CTF²) for each half set, on the oversampled Fourier grid.

    The grid is a map's, or an image's for class averages.
    """

    numerator: Complex[Array, "halves *grid half"]
    denominator: Float[Array, "halves *grid half"]

    @property
    def box(self) -> int:
        return self.numerator.shape[-2] // OVERSAMPLING


def empty_sums(box: int, ndim: int = 3, halves: int = 2) -> Sums:
    """Sums that hold no particle yet."""
    grid = OVERSAMPLING * box
    shape = (halves, *[grid] * (ndim - 1), grid // 2 + 1)
    return Sums(jnp.zeros(shape, jnp.complex64), jnp.zeros(shape))


def in_pairs(sums: Sums) -> Sums:
    """The sums of several maps, with axes [maps, halves, ...]."""
    return Sums(*(part.reshape(-1, 2, *part.shape[1:]) for part in sums))


def resize_sums(sums: Sums, box: int) -> Sums:
    """The same sums for another box over the same field of view."""
    return Sums(
        *(jax.vmap(lambda half: resize_spectrum(half, OVERSAMPLING * box))(s) for s in sums)
    )


def add_particles(
    sums: Sums,
    weights: Float[ArrayLike, " images"],
    particles: Particles,
    poses: Poses,
    halves: Int[ArrayLike, " images"],
) -> Sums:
    """Add weighted particles, of the sums' box, each to the half set that `halves` names."""
    samples = disc_samples(sums.box)
    observed, transfer = jax.vmap(spectrum_and_transfer, (0, 0, None))(
        particles.images, particles.ctf, particles.field_A
    )
    centred = observed * jax.vmap(centring_phase, (0, None))(
        poses.origins_A, samples.frequencies / particles.field_A
    )
    weighted = jnp.asarray(weights)[:, None] * samples.area[None] * transfer
    return Sums(
        *(
            insert_slices(part, weighted * values, poses.rotations, samples.frequencies, halves)
            for part, values in zip(sums, (centred, transfer), strict=True)
        )
    )


def centre_sums(sums: Sums, centre_px: Float[ArrayLike, " ndim"]) -> Sums:
    """The sums whose map has the given point (x, y[, z]) at the centre of the box."""
    grid = sums.numerator.shape[1]
    axes = zip(frequency_axes(grid, sums.numerator.ndim - 1), jnp.asarray(centre_px), strict=True)
    turns = jnp.asarray(sum(frequency * shift for frequency, shift in axes)) / grid
    return Sums(sums.numerator * phasor(turns)[None], sums.denominator)


def move_sums(sums: Sums, frame: Frame) -> Sums:
    """The sums that the same particles give in another frame."""
    grid = sums.numerator.shape[1]
    kx, ky, kz = frequency_axes(grid, 3)
    points = jnp.stack([x * kx + y * ky + z * kz for x, y, z in frame.matrix]) / OVERSAMPLING
    # Sums hold half of the total on the Friedel plane.
    share = (frequency_radius(grid, 3) < grid / 2 - 1) * jnp.where(kx == 0, 0.5, 1)

    def turn(half: Array) -> Array:
        return share * interpolate_spectrum(complete_friedel_plane(half), points)

    return Sums(*(jax.lax.map(turn, part) for part in centre_sums(sums, frame.centre_px)))
