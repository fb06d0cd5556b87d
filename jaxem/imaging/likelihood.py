"""The noise-weighted likelihood of equation 2, as its logarithm.

`weights` are `noise_weights`, and `transfer` is the CTF, on the same samples as the spectra.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Complex, Float

from jaxem.imaging.polar import angular_correlation, angular_harmonics, peak_correlation, ring_power


def log_likelihood(
    observed: Complex[Array, "*points"],
    model: Complex[Array, "*points"],
    weights: Float[Array, "*points"],
) -> Float[Array, ""]:
    """log f = −Σ |image − CTF · reference|² / 2σ², for one pose."""
    residual = observed - model
    return -jnp.sum(weights * (residual.real**2 + residual.imag**2))


def orientation_log_likelihood(
    images: Complex[Array, "images rings samples"],
    transfer: Float[Array, "images rings samples"],
    references: Complex[Array, "references rings samples"],
    weights: Float[Array, "rings samples"],
) -> Float[Array, "images references angles"]:
    """log f for every image, reference and in-plane angle, from spectra at `polar_samples`.

    The angles are twice as many as the samples on a half ring, and cover 360°.
    """
    samples = images.shape[-1]
    weights = weights[None]

    def correlate(left: Array, right: Array) -> Array:
        harmonics = jax.vmap(lambda polar: angular_harmonics(polar.astype(images.dtype), samples))
        return samples * angular_correlation(harmonics(left), harmonics(right), 2 * samples)

    cross = correlate(weights * transfer * images, references)
    model_power = correlate(weights * transfer**2, jnp.abs(references) ** 2)
    image_power = jnp.sum(weights * jnp.abs(images) ** 2, axis=(1, 2))
    return 2 * cross - model_power - image_power[:, None, None]


def direction_log_likelihood(
    matched: Complex[Array, "images harmonics rings"],
    ring_gain: Float[Array, "images rings"],
    references: Complex[Array, "references harmonics rings"],
    angles: int,
) -> Float[Array, "images 2 references"]:
    """log f at the best in-plane angle, for each reference and its opposite view: the fast form.

    With w the total weight of a ring, `matched` holds the harmonics of w · CTF · image, and
    `ring_gain` is w times the ring's mean CTF². The image's own power, which no pose changes, is
    left out, and the reference's power ignores astigmatism.
    """
    model_power = jnp.matmul(ring_gain, jax.vmap(ring_power)(references).T, precision="highest")
    return 2 * peak_correlation(matched, references, angles) - model_power[:, None]
