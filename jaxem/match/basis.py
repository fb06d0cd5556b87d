"""The template's views, compressed to a few radial kernels for each angular harmonic."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Complex, Float

from jaxem.geometry import Scalar
from jaxem.match.template import Template, ring_harmonics, ring_radii
from jaxem.match.whitening import Transfer
from jaxem.parallel import map_batches

TABLE_STEPS = 64
"""Entries of a kernel's table per ring. Taking the nearest loses under 0.01% of the energy."""
_STRIDE, _RAYS = 8, 16
_einsum = partial(jnp.einsum, precision="highest")


class Basis(NamedTuple):
    """The spectrum of view v is `Σ_m Σ_j weights[v, m, j] · kernels[m, j](|k|) · exp(imθ)`.

    Negative orders follow by Friedel symmetry. The opposite view has the conjugate weights.
    """

    weights: Complex[Array, "views harmonics rank"]
    kernels: Float[Array, "harmonics rank table"]
    """Tabulated from zero, with `TABLE_STEPS` entries per cycle per box. The last entry is 0."""

    @property
    def size(self) -> int:
        """The number of kernels."""
        return self.kernels.shape[0] * self.kernels.shape[1]


@partial(jax.jit, static_argnames=("rings", "count"))
def view_harmonics(
    template: Template, views: Float[Array, "views 3 3"], rings: int, count: int
) -> Complex[Array, "views count rings"]:
    """The `ring_harmonics` of every view."""
    expand = jax.vmap(lambda view: ring_harmonics(template.spectrum, view, rings, count))
    return map_batches(expand, views, item_bytes=400 * rings**2)


def harmonic_energy(
    harmonics: Complex[np.ndarray, "views harmonics rings"], gain: Float[np.ndarray, " rings"]
) -> Float[np.ndarray, "harmonics rings"]:
    """The share of the filtered views' energy that each harmonic holds on each ring."""
    energy = np.mean(np.abs(harmonics) ** 2, axis=0) * gain**2 * ring_radii(len(gain))
    energy[1:] *= 2
    return energy / energy.sum()


def least_holding(energy: Float[np.ndarray, " terms"], share: float) -> int:
    """How many of the first terms hold this share of the energy."""
    return min(int(np.searchsorted(np.cumsum(energy), share * energy.sum())) + 1, len(energy))


def _between_rings(rings: int, radii: np.ndarray) -> Float[np.ndarray, "2 rings radii"]:
    """From `ring_radii` to other radii, for even and for odd harmonics.

    For what fits in the box, sinc interpolation along a line through zero is exact.
    """
    near, across = (np.sinc(radii + sign * ring_radii(rings)[:, None]) for sign in (-1, 1))
    return np.array([near + across, near - across], np.float32)


def _quadrature(
    kernels: Float[Array, "harmonics rank table"],
) -> tuple[Float[Array, "harmonics rank radii"], np.ndarray, np.ndarray]:
    """Kernels, radii and areas with which to integrate over the Fourier plane."""
    radii = np.arange(_STRIDE // 2, kernels.shape[2], _STRIDE) / TABLE_STEPS
    areas = 2 * np.pi * radii * _STRIDE / TABLE_STEPS
    return kernels[:, :, _STRIDE // 2 :: _STRIDE], radii.astype("f"), areas.astype("f")


def ring_kernels(basis: Basis, box: int) -> Float[Array, "harmonics rank rings"]:
    """What to multiply a round patch's `ring_harmonics` by, for the features at its centre."""
    kernels, radii, areas = _quadrature(basis.kernels)
    between = (box * areas * _between_rings(box // 2, radii))[np.arange(len(kernels)) % 2]
    return _einsum("mjk,mrk->mjr", kernels, between)


def compress(
    harmonics: Complex[np.ndarray, "views harmonics rings"],
    gain: Float[np.ndarray, " rings"],
    share: float,
) -> Basis:
    """The SVD over views of each harmonic, cut to the rank that keeps a share of the energy.

    `gain` is the typical filter on the template. It decides what counts, and is not applied.
    """
    radii = ring_radii(len(gain))
    scale = np.float32(gain * np.sqrt(radii))
    rows = harmonics.transpose(1, 0, 2) * scale
    # Opposite views add the conjugates, so the covariance is real, and so are the kernels.
    energy, vectors = np.linalg.eigh([(row.conj().T @ row).real for row in rows])
    rank = least_holding((2 * energy.sum(axis=0) - energy[0])[::-1], share)
    vectors = vectors[:, :, : -rank - 1 : -1]
    weights = (rows @ vectors).transpose(1, 0, 2)

    table = np.arange(round(radii[-1] * TABLE_STEPS) + 1) / TABLE_STEPS
    between, on_rings = _between_rings(len(radii), table), vectors.transpose(0, 2, 1) / scale
    kernels = np.stack([kernel @ between[m % 2] for m, kernel in enumerate(on_rings)])
    return Basis(*jax.device_put((weights, np.pad(kernels, [(0, 0), (0, 0), (0, 1)]))))


def unit_weights(
    basis: Basis, box: int, transfer: Transfer, offset_A: Scalar
) -> Complex[Array, "views harmonics rank"]:
    """The weights with which every view, filtered for one defocus, has unit norm.

    The filter's power is averaged round each ring, which astigmatism makes slightly inexact.
    """
    kernels, radii, areas = _quadrature(basis.kernels)
    theta = np.pi * np.arange(_RAYS) / _RAYS
    rays = np.array([np.outer(wave(theta), radii) for wave in (np.cos, np.sin)], np.float32)
    power = areas * jnp.mean(transfer.at(rays / box, offset_A) ** 2, axis=0)
    gram = _einsum("mik,mjk->mij", kernels * power[None, None], kernels)
    parts = jnp.stack([basis.weights.real, basis.weights.imag])
    energy = jnp.sum(parts * _einsum("pvmi,mij->pvmj", parts, gram), axis=(0, 3))
    return basis.weights / jnp.sqrt(2 * energy.sum(axis=1) - energy[:, 0])[:, None, None]
