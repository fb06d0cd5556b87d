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
    insert_slices,
    phasor,
    resize_spectrum,
)
from jaxem.maps.transform import Frame, turn_spectrum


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
    weighted = jnp.outer(weights, samples.area) * transfer
    return Sums(
        insert_slices(sums.numerator, weighted * centred, rotations, samples.frequencies, halves),
        insert_slices(
            sums.denominator, weighted * transfer, rotations, samples.frequencies, halves
        ),
    )


def _turned(sums: Sums, matrix: Float[Array, "3 3"]) -> Sums:
    def turn(half: Array) -> Array:
        turned = turn_spectrum(complete_friedel_plane(half), matrix, len(half), 1 / OVERSAMPLING)
        return turned.at[..., 0].multiply(0.5)  # Sums hold half of the Friedel plane's total.

    return Sums(*(jax.lax.map(turn, part) for part in sums))


def move_sums(sums: Sums, frame: Frame) -> Sums:
    """The sums that the same particles give in another frame."""
    grid = sums.numerator.shape[1]
    moves = zip(frequency_axes(grid, 3), frame.centre_px, strict=True)
    turns = jnp.asarray(sum(frequency * centre / grid for frequency, centre in moves))
    return _turned(Sums(sums.numerator * phasor(turns)[None], sums.denominator), frame.matrix)


def symmetrise_sums(sums: Sums, group: Float[ArrayLike, "order 3 3"]) -> Sums:
    """The sums with every particle counted once for each member of a `point_group`."""
    if jnp.shape(group)[0] == 1:
        return sums

    def add_mate(total: Sums, matrix: Array) -> tuple[Sums, None]:
        return jax.tree.map(jnp.add, total, _turned(sums, matrix)), None

    return jax.lax.scan(add_mate, sums, jnp.asarray(group)[1:])[0]
