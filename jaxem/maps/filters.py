"""Uniform filters, and the automatic low-pass limit of section 2.7."""

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Real

from jaxem.geometry import Scalar
from jaxem.imaging import frequency_radius, shell_mean, to_fourier, to_real

_BUTTERWORTH_ORDER = 8


def _butterworth(
    shell: Float[Array, "..."], cutoff_shell: Real[ArrayLike, "..."]
) -> Float[Array, "..."]:
    return (1 + (shell / cutoff_shell) ** (2 * _BUTTERWORTH_ORDER)) ** -0.5


def lowpass(values: Float[ArrayLike, "*shape"], cutoff_shell: Scalar) -> Float[Array, "*shape"]:
    """An image or map after a Butterworth filter of order 8."""
    radius = frequency_radius(jnp.shape(values)[0], jnp.ndim(values))
    return to_real(to_fourier(values) * _butterworth(radius, cutoff_shell))


def automatic_cutoff(
    even: Float[ArrayLike, "box box box"], odd: Float[ArrayLike, "box box box"]
) -> Float[Array, ""]:
    """The shell at which `lowpass` brings one masked half map closest to the other, unfiltered.

    By Parseval's theorem the distance for every cut-off follows from two radial profiles.
    """
    first, second = to_fourier(even), to_fourier(odd)
    power = shell_mean(jnp.abs(first) ** 2 + jnp.abs(second) ** 2) / 2
    cross = shell_mean((first * second.conj()).real)
    shell = jnp.arange(len(power), dtype=float)
    response = _butterworth(shell[:, None], shell[None, 1:])
    distance = (shell**2 * power)[:, None] * response**2 - 2 * (shell**2 * cross)[
        :, None
    ] * response
    return shell[1 + jnp.argmin(distance.sum(axis=0))]
