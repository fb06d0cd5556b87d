"""The noise spectrum, and the weights that it gives to Fourier samples."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Complex, Float

from jaxem.geometry import Scalar
from jaxem.imaging.samples import Samples


def noise_spectrum(
    residual: Complex[Array, "*points"], samples: Samples
) -> Float[Array, " shells"]:
    """Equation 1: σₖ² = Σ_ring |image − CTF · reference|² / 2Nₖ. Shells without samples give 0."""
    in_ring = samples.shell.reshape(-1, 1) == np.arange(samples.shell.max() + 1)
    ring_mean = (in_ring / in_ring.sum(axis=0).clip(1)).astype(np.float32)
    return (
        jnp.matmul((residual.real**2 + residual.imag**2).ravel(), ring_mean, precision="highest")
        / 2
    )


def noise_weights(
    noise: Float[ArrayLike, " shells"], samples: Samples, limit_shell: Scalar
) -> Float[Array, "*points"]:
    """1/2σₖ² times each sample's area, from shell 1 up to the low-pass limit, and 0 elsewhere."""
    in_band = (samples.shell > 0) & (samples.shell <= limit_shell)
    return in_band * samples.area / (2 * jnp.where(in_band, jnp.asarray(noise)[samples.shell], 1))
