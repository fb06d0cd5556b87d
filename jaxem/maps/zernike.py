"""The 3D Zernike expansion of a map, and how much of it survives a turn."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Complex, Float
from scipy.special import eval_jacobi, roots_legendre

from jaxem.imaging import OVERSAMPLING, fourier_crop
from jaxem.maps.transform import Frame, sample_in_frame

_BOX = 64


class Asphericity(NamedTuple):
    """Shares of a map's Zernike weight. Both are 1 for a ball, and lower for other shapes."""

    axial: Float[Array, ""]
    """The paper's ratio: the share of Σ|c| with m = 0. Only turns about z leave it unchanged."""
    invariant: Float[Array, ""]
    """The share of the energy Σ|c|² with l = 0, the spherical average. No turn changes it."""


def _radial(order: int, r: Float[np.ndarray, " radii"]) -> Float[np.ndarray, "n l radii"]:
    """R_nl(r) = √(2n + 3) rˡ P_k^(0, l + ½)(2r² − 1) for n = l + 2k, and 0 for other n."""
    n, ell = np.indices((order + 1, order + 1, 1), sparse=True)[:2]
    jacobi = eval_jacobi(np.maximum(n - ell, 0) // 2, 0, ell + 0.5, 2 * r**2 - 1)
    return ((n >= ell) & ((n - ell) % 2 == 0)) * np.sqrt(2 * n + 3) * r**ell * jacobi


def _polar(order: int, z: Float[np.ndarray, " heights"]) -> Float[np.ndarray, "l m heights"]:
    """Y_lm(θ, 0) at z = cos θ for m ≥ 0, by the recursion over l that does not overflow."""
    y = np.zeros((order + 1, order + 1, len(z)))
    y[0, 0] = (4 * np.pi) ** -0.5
    for ell in range(1, order + 1):
        m = np.arange(ell)[:, None]
        step, last = (np.sqrt((d**2 - m**2) / abs(4 * d**2 - 1)) for d in (ell, ell - 1))
        y[ell, :ell] = (z * y[ell - 1, :ell] - last * y[ell - 2, :ell]) / step
        y[ell, ell] = -np.sqrt((1 + 0.5 / ell) * (1 - z**2)) * y[ell - 1, ell - 1]
    return y


def zernike_moments(volume: Float[ArrayLike, "box box box"], order: int) -> Complex[Array, "n l m"]:
    """The c_nlm of V = Σ c_nlm R_nl(r) Y_lm(θ, φ), in the ball that touches the box's faces.

    The basis is orthonormal. Only m ≥ 0 is returned, since c_nl,−m = (−1)ᵐ c*_nlm for a real map.
    """
    box = np.shape(volume)[0]
    # Enough nodes for the product of a basis function and the finest detail in the map.
    nodes = (max(order, 2 * box) + order) // 2 + 2
    z, share = roots_legendre(nodes)
    r, phi = (z + 1) / 2, np.pi * np.arange(2 * nodes) / nodes
    ring = np.sqrt(1 - z**2)[:, None]
    directions = np.broadcast_arrays(ring * np.cos(phi), ring * np.sin(phi), z[:, None])
    radii_px = jnp.asarray(r[:, None, None] * OVERSAMPLING * box / 2)
    values = sample_in_frame(
        fourier_crop(volume, OVERSAMPLING * box),  # Interpolation blurs a finer grid less.
        Frame(jnp.eye(3), jnp.zeros(3)),
        [radii_px * axis[None] for axis in directions],
    )
    rings = 2 * jnp.pi * jnp.fft.rfft(values, norm="forward")[..., : order + 1]
    shells = jnp.einsum("rzm,lmz->lmr", rings, _polar(order, z) * share, precision="highest")
    radial = _radial(order, r) * r**2 * share / 2
    return jnp.einsum("lmr,nlr->nlm", shells, radial, precision="highest")


def asphericity(volume: Float[ArrayLike, "box box box"], order: int = 120) -> Asphericity:
    """S_inv / (S_inv + S_var) in both senses, for the map binned to 64³ at most.

    Any molecule looks rounder in a larger box, so compare maps in boxes that fit them alike.
    """
    small = fourier_crop(volume, min(np.shape(volume)[0], _BOX))
    size = jnp.abs(zernike_moments(small, order))

    def share(part: Array, terms: Array) -> Array:
        total = terms[..., 0].sum() + 2 * terms[..., 1:].sum()
        return part.sum() / jnp.where(total > 0, total, 1)

    # The paper does not say what S sums. For apoferritin, where it has 0.139, |c| gives 0.07 to
    # 0.20 by the size of the box, and |c|² gives 0.65 to 0.89.
    return Asphericity(share(size[..., 0], size), share(size[:, 0, 0] ** 2, size**2))
