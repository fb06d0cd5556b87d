"""Rotation-invariant features from the polar NUDFT (section 2.2), and the angle from the lag."""

from typing import Literal

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Complex, Float

from jaxem.geometry import Scalar
from jaxem.imaging import angular_correlation, angular_harmonics, polar_nudft
from jaxem.maps import flatten_solvent, particle_mask

Features = Literal["harmonic", "amplitude"]
"""Which invariants: `harmonic_features` or `amplitude_features`."""


def masked_nudft(
    image: Float[ArrayLike, "box box"], diameter_px: Scalar, rings: int, angles: int
) -> Complex[Array, "rings angles"]:
    """`polar_nudft` inside a soft circle. The paper's grid is 80 rings × 128 angles per half."""
    image = jnp.asarray(image)
    mask = particle_mask(len(image), diameter_px / len(image), ndim=2)
    return polar_nudft(flatten_solvent(image, mask), rings, angles)


def harmonic_features(polar: Complex[Array, "rings angles"]) -> Float[Array, "angles rings"]:
    """|∫ F(k, θ) exp(−imθ) dθ| for m = 0, 1, 2 …, which no rotation or mirroring changes."""
    return jnp.abs(angular_harmonics(polar, polar.shape[1]))


def amplitude_features(polar: Complex[Array, "rings angles"]) -> Float[Array, "even rings"]:
    """Equation 15: the same of |F|, which shifts don't change either. Only even m remain."""
    return harmonic_features(jnp.abs(polar).astype(polar.dtype))[::2]


def best_lag(
    image: Complex[Array, "harmonics rings"], reference: Complex[Array, "harmonics rings"]
) -> tuple[Float[Array, ""], Float[Array, ""]]:
    """The peak of `angular_correlation`: its ψ in degrees, between samples, and its height."""
    correlation = angular_correlation(image[None], reference[None], 8 * len(image))[0, 0]
    lag = jnp.argmax(correlation)
    before, peak, after = correlation[(lag + jnp.arange(-1, 2)) % len(correlation)]
    between = (after - before) / jnp.maximum(2 * (2 * peak - before - after), 1e-30)
    return 360 * (lag + between) / len(correlation), peak


def inplane_angle_deg(
    polar: Complex[Array, "rings angles"], reference: Complex[Array, "rings angles"]
) -> Float[Array, ""]:
    """RELION's ψ that turns a centred reference into a centred image, from their polar spectra."""
    rings, harmonics = polar.shape
    area = jnp.arange(1, rings + 1)[:, None]
    return best_lag(*(angular_harmonics(part, harmonics) for part in (area * polar, reference)))[0]
