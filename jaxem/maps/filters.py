"""Uniform filters: low-pass, its automatic limit (section 2.7), and radiation damage."""

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Real

from jaxem.geometry import Scalar
from jaxem.geometry.shapes import checks_shapes
from jaxem.imaging import frequency_radius, shell_mean, to_fourier, to_real

_BUTTERWORTH_ORDER = 8
_ELECTRON_REST_KEV = 511.0


def _butterworth(
    shell: Float[Array, "..."], cutoff_shell: Real[ArrayLike, "..."]
) -> Float[Array, "..."]:
    return (1 + (shell / cutoff_shell) ** (2 * _BUTTERWORTH_ORDER)) ** -0.5


@checks_shapes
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


def dose_filter(
    frequencies_per_A: Float[ArrayLike, "*shape"], dose_e_per_A2: Scalar, voltage_kV: Scalar = 300.0
) -> Float[Array, "*shape"]:
    """The amplitude that survives radiation damage, exp(−D / 2Nₑ), averaged over the exposure.

    Grant and Grigorieff's critical exposure is Nₑ = 0.245 k^−1.665 + 2.81 e/Å² at 300 kV. It goes
    as the electrons' squared speed, which gives their factor of 0.8 at 200 kV.
    """
    speed2, speed2_at_300 = (1 - (1 + kV / _ELECTRON_REST_KEV) ** -2 for kV in (voltage_kV, 300))
    critical = 0.245 * jnp.maximum(frequencies_per_A, 1e-6) ** -1.665 + 2.81
    decay = jnp.maximum(dose_e_per_A2 / (2 * critical * speed2 / speed2_at_300), 1e-12)
    return -jnp.expm1(-decay) / decay
