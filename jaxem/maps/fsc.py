"""Fourier shell and ring correlation."""

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from jaxem.geometry import Scalar
from jaxem.geometry.shapes import checks_shapes
from jaxem.imaging import shell_mean, to_fourier


def cross_power(
    a: Float[ArrayLike, "*shape"], b: Float[ArrayLike, "*shape"]
) -> Float[Array, " shells"]:
    """The mean of Re(A · conj B) in shells 0 … box / 2 − 1."""
    return shell_mean((to_fourier(a) * to_fourier(b).conj()).real)


@checks_shapes
def fourier_correlation(
    a: Float[ArrayLike, "*shape"], b: Float[ArrayLike, "*shape"]
) -> Float[Array, " shells"]:
    """The FSC of two maps, or the FRC of two images."""
    scale = jnp.sqrt(cross_power(a, a)) * jnp.sqrt(cross_power(b, b))
    return cross_power(a, b) / jnp.where(scale > 0, scale, 1)


@checks_shapes
def resolution_A(
    correlation: Float[ArrayLike, " shells"], field_A: Scalar, threshold: Scalar = 0.143
) -> Float[Array, ""]:
    """The resolution of the last shell before the curve first falls under the threshold.

    Shells 0 and 1 follow the background level more than the structure, and are not tested.
    """
    fallen = jnp.append(jnp.asarray(correlation)[2:] < threshold, True)
    return jnp.asarray(field_A) / (1 + jnp.argmax(fallen))
