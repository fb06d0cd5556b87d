"""Projection by the Fourier slice theorem, and its adjoint.

Slices are interpolated linearly on the spectrum of the zero-padded map. The blur that this causes
is undone beforehand, in real space. An image can take the map's place: its slices are then its
in-plane rotations, and z is ignored.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Complex, Float, Inexact, Int

from jaxem.geometry.shapes import checks_shapes
from jaxem.imaging.fourier import rewindow, to_fourier, to_real
from jaxem.imaging.samples import disc_samples, disc_transform

OVERSAMPLING = 2
"""How much finer a spectrum is sampled than its box needs."""


def _correction(box: int, ndim: int) -> Float[Array, "*box"]:
    """Undoes the envelope of linear interpolation, and turns means along z into sums."""
    profile = jnp.sinc((jnp.arange(box) - box // 2) / (OVERSAMPLING * box)) ** 2
    envelope = math.prod(jnp.meshgrid(*[profile] * ndim, indexing="ij", sparse=True))
    return box ** (ndim - 2) * OVERSAMPLING**ndim / jnp.asarray(envelope)


def oversampled_spectrum(values: Float[ArrayLike, "*box"]) -> Complex[Array, "*grid half"]:
    """The spectrum that `extract_slice` reads. A map's slices are sums along z, in voxels."""
    box = np.shape(values)[0]
    return to_fourier(rewindow(values * _correction(box, np.ndim(values)), OVERSAMPLING * box))


def volume_from_slices(spectrum: Complex[Array, "*grid half"]) -> Float[Array, "*box"]:
    """The map, or image, behind an oversampled spectrum that was gathered by `insert_slices`."""
    box, ndim = len(spectrum) // OVERSAMPLING, spectrum.ndim
    scale = box ** (ndim - 2) * OVERSAMPLING**ndim
    return rewindow(to_real(spectrum), box) * (_correction(box, ndim) / scale**2)


def slice_points(
    rotation: Float[ArrayLike, "3 3"], frequencies: Float[ArrayLike, "2 *points"]
) -> Float[Array, "3 *points"]:
    """Rᵀ (kx, ky, 0): where an image's frequencies lie in the map's spectrum."""
    kx, ky = jnp.asarray(frequencies)
    return jnp.stack([x * kx + y * ky for x, y, _ in jnp.asarray(rotation).T])


def _locate(
    points: Float[Array, "3 *points"], shape: tuple[int, ...]
) -> tuple[list[Int[Array, "*points"]], list[Float[Array, "*points"]], Bool[Array, "*points"]]:
    """Each point's cell and place in it, as [z, y, x], and whether its Friedel mate stands in."""
    mated = points[0] < 0
    x, y, z = (jnp.where(mated, -OVERSAMPLING, OVERSAMPLING) * axis for axis in points)
    position = [z + shape[0] // 2, y + shape[0] // 2, x][-len(shape) :]
    cell = [jnp.clip(p.astype(int), 0, size - 2) for p, size in zip(position, shape, strict=True)]
    return cell, [p - c for p, c in zip(position, cell, strict=True)], mated


def interpolate_spectrum(
    spectrum: Inexact[Array, "*grid half"],
    points: Float[Array, "3 *points"],
    label: Int[ArrayLike, ""] | None = None,
) -> Inexact[Array, "*points"]:
    """An oversampled spectrum at points (x, y, z) below Nyquist, in cycles per box.

    A `label` picks one from a stack of spectra. Indexing the stack would copy it under `vmap`.
    """
    labels = [] if label is None else [jnp.broadcast_to(label, points.shape[1:])]
    cell, fractions, mated = _locate(points, spectrum.shape[len(labels) :])
    # As in `insert_slices`, one 2 × 2 × 2 window per point is much faster than eight entries.
    first, sizes = points.ndim - 1, (1,) * len(labels) + (2,) * len(cell)
    windows = jax.lax.GatherDimensionNumbers(
        tuple(range(first, first + len(cell))), (0,) * len(labels), tuple(range(spectrum.ndim))
    )
    starts = jnp.stack([*labels, *cell], axis=-1)
    corners = jax.lax.gather(spectrum, starts, windows, sizes, mode="promise_in_bounds")
    corners = jnp.moveaxis(jax.lax.collapse(corners, first), -1, 0)

    def blend(values: list[Array]) -> Array:
        for fraction in reversed(fractions):
            values = [
                a + fraction * (b - a) for a, b in zip(values[::2], values[1::2], strict=True)
            ]
        return values[0]

    real = blend([corner.real for corner in corners])
    if not jnp.iscomplexobj(spectrum):
        return real
    imag = blend([corner.imag for corner in corners])
    return jax.lax.complex(real, jnp.where(mated, -imag, imag))


@checks_shapes
def extract_slice(
    spectrum: Complex[Array, "*grid half"],
    rotation: Float[ArrayLike, "3 3"],
    frequencies: Float[ArrayLike, "2 *points"],
    label: Int[ArrayLike, ""] | None = None,
) -> Complex[Array, "*points"]:
    """℘(V, o): the spectrum of a projection at any (kx, ky) below Nyquist, in cycles per box."""
    return interpolate_spectrum(spectrum, slice_points(rotation, frequencies), label)


def insert_slices(
    sums: Inexact[Array, "maps *grid half"],
    values: Inexact[Array, "images points"],
    rotations: Float[ArrayLike, "images 3 3"],
    frequencies: Float[ArrayLike, "2 points"],
    targets: Int[ArrayLike, " images"],
) -> Inexact[Array, "maps *grid half"]:
    """℘ᵀ: add each image's values to the oversampled grid that its target names.

    The sums lack the Friedel mates on the plane kx = 0 until `complete_friedel_plane`.
    """
    points = jax.vmap(slice_points, (0, None), 1)(rotations, frequencies)
    cell, fractions, mated = _locate(points, sums.shape[1:])
    window = tuple(range(2, 2 + len(cell)))
    shares = math.prod(
        jnp.expand_dims(jnp.stack([1 - fraction, fraction], axis=-1), tuple(set(window) - {axis}))
        for axis, fraction in zip(window, fractions, strict=True)
    )
    updates = shares * jnp.expand_dims(jnp.where(mated, values.conj(), values), window)
    starts = jnp.stack(
        [jnp.broadcast_to(jnp.asarray(targets)[:, None], mated.shape), *cell], axis=-1
    )
    # One 2 × 2 × 2 window per point is much faster than eight single entries.
    windows = jax.lax.ScatterDimensionNumbers(window, (0,), tuple(range(sums.ndim)))
    return jax.lax.scatter_add(sums, starts, updates, windows, mode="promise_in_bounds")


def complete_friedel_plane(sums: Inexact[Array, "*grid half"]) -> Inexact[Array, "*grid half"]:
    """Add what the inserted points' Friedel mates contribute, which falls on the plane kx = 0."""
    plane = (*[slice(1, None)] * (sums.ndim - 1), 0)
    return sums.at[plane].add(jnp.flip(sums[plane]).conj())


@checks_shapes
def project_spectrum(
    spectrum: Complex[Array, "*grid half"], rotation: Float[ArrayLike, "3 3"]
) -> Float[Array, "box box"]:
    """`project`, from an `oversampled_spectrum` that many calls can share."""
    box = len(spectrum) // OVERSAMPLING
    return disc_image(extract_slice(spectrum, rotation, disc_samples(box).frequencies), box)


def disc_image(values: Complex[Array, " points"], box: int) -> Float[Array, "box box"]:
    """The image that has this spectrum at `disc_samples`, and none beyond."""
    samples = disc_samples(box)
    kx, ky = samples.frequencies.astype(np.int32)
    half = jnp.zeros((box, box // 2 + 1), values.dtype)
    return to_real(complete_friedel_plane(half.at[ky + box // 2, kx].set(samples.area * values)))


@checks_shapes
def project(
    volume: Float[ArrayLike, "box box box"], rotation: Float[ArrayLike, "3 3"]
) -> Float[Array, "box box"]:
    """The sum of the rotated map along z. Under `vmap` over rotations, the 3D FFT is shared."""
    return project_spectrum(oversampled_spectrum(volume), rotation)


@checks_shapes
def backproject(
    images: Float[ArrayLike, "images box box"], rotations: Float[ArrayLike, "images 3 3"]
) -> Float[Array, "box box box"]:
    """The adjoint of `project`, summed over images."""
    count, box, _ = np.shape(images)
    samples, grid = disc_samples(box), OVERSAMPLING * box
    values = samples.area[None] * jax.vmap(disc_transform)(images)
    empty = jnp.zeros((1, grid, grid, grid // 2 + 1), values.dtype)
    sums = insert_slices(empty, values, rotations, samples.frequencies, jnp.zeros(count, int))
    return box * OVERSAMPLING**3 * volume_from_slices(complete_friedel_plane(sums[0]))
