"""The polar NUDFT, angular harmonics, and correlation over every in-plane angle."""

from functools import partial, reduce

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Complex, DTypeLike, Float, Int

from jaxem.geometry.shapes import checks_shapes
from jaxem.imaging.fourier import phasor
from jaxem.imaging.samples import polar_samples

_einsum = partial(jnp.einsum, precision="highest")


@checks_shapes
def polar_nudft(
    image: Float[ArrayLike, "box box"], rings: int, angles: int
) -> Complex[Array, "rings angles"]:
    """The exact Fourier sum at `polar_samples(rings, angles)`, with no interpolation.

    The sum separates in x and y, and the angles θ and π − θ share all four of its real parts.
    """
    box = np.shape(image)[0]
    quadrant = polar_samples(rings, angles).frequencies[:, :, : angles // 2 + 1].reshape(2, -1)
    position = jnp.arange(box) / box - 0.5
    wave_x, wave_y = (phasor(jnp.outer(position, k)) for k in quadrant)
    rows = (_einsum("yx,xp->yp", image, part) for part in (wave_x.real, wave_x.imag))
    cos_cos, cos_sin, sin_cos, sin_sin = (
        jnp.sum(row * part, axis=0).reshape(rings, -1) / box**2
        for row in rows
        for part in (wave_y.real, wave_y.imag)
    )
    first = jax.lax.complex(cos_cos - sin_sin, -cos_sin - sin_cos)
    second = jax.lax.complex(cos_cos + sin_sin, sin_cos - cos_sin)
    return jnp.concatenate([first, second[:, (angles - 1) // 2 : 0 : -1]], axis=1)


def angular_harmonics(
    polar: Complex[Array, "rings angles"], count: int
) -> Complex[Array, "harmonics rings"]:
    """The coefficients of exp(imθ), m = 0 … count − 1, on each ring of a real image's spectrum.

    By Friedel symmetry the real part holds the even harmonics and the imaginary part the odd ones.
    """
    angles = polar.shape[1]
    order = np.arange(count)[:, None]
    dft = np.exp(-1j * np.pi * order * np.arange(angles) / angles) / angles
    dft = np.concatenate([dft * (order % 2 == 0), 1j * dft * (order % 2 == 1)], axis=1)
    parts = jnp.concatenate([polar.real, polar.imag], axis=1)
    real, imag = (_einsum("ma,ka->mk", part.astype("f"), parts) for part in (dft.real, dft.imag))
    return jax.lax.complex(real, imag)


def ring_power(harmonics: Complex[Array, "harmonics rings"]) -> Float[Array, " rings"]:
    """The mean of |F|² around each ring. Every m above 0 stands for −m too."""
    multiplicity = np.where(np.arange(len(harmonics)) == 0, 1, 2)[:, None]
    return jnp.sum(multiplicity * (harmonics.real**2 + harmonics.imag**2), axis=0)


def _correlation_parts(
    images: Complex[Array, "images harmonics rings"],
    references: Complex[Array, "references harmonics rings"],
    order: Int[np.ndarray, " harmonics"],
    psi_turns: Float[np.ndarray, " angles"],
    precision: str | None,
    dtype: DTypeLike = np.float32,
) -> list[tuple[Float[Array, "angles pairs"], Float[Array, "angles pairs"]]]:
    """What the harmonics of these orders add to the correlation: its parts even and odd in ψ.

    The first pair is for the references, the second for their mirror images, whose harmonics are
    the conjugates. Both come from the same four real products.
    """
    phase = 2 * np.pi * np.outer(psi_turns, order)
    multiplicity = np.where(order == 0, 1, 2)
    cos, sin = ((wave(phase) * multiplicity).astype(dtype) for wave in (np.cos, np.sin))
    images, references = images.transpose(1, 0, 2), references.transpose(1, 2, 0)

    def synthesis(dft: np.ndarray, left: Array, right: Array) -> Array:
        einsum = partial(jnp.einsum, precision=precision)
        products = einsum("mik,mkr->mir", left.astype(dtype), right.astype(dtype))
        return einsum("am,mx->ax", dft, jax.lax.collapse(products, 1))

    real_real = synthesis(cos, images.real, references.real)
    imag_imag = synthesis(cos, images.imag, references.imag)
    imag_real = synthesis(sin, images.imag, references.real)
    real_imag = synthesis(sin, images.real, references.imag)
    return [
        (real_real + imag_imag, imag_real - real_imag),
        (real_real - imag_imag, imag_real + real_imag),
    ]


def angular_correlation(
    images: Complex[Array, "images harmonics rings"],
    references: Complex[Array, "references harmonics rings"],
    angles: int,
) -> Float[Array, "images references angles"]:
    """Σ_rings mean_θ Re[image(θ) · conj reference(θ + ψ)] at ψ = 360° · j / angles, for all pairs.

    Inputs are `angular_harmonics`, and ψ is RELION's in-plane angle.
    """
    half_turn = np.arange(angles // 2 + 1) / angles
    order = np.arange(images.shape[1])
    even, odd = _correlation_parts(images, references, order, half_turn, "highest")[0]
    whole = jnp.concatenate([even + odd, (even - odd)[(angles - 1) // 2 : 0 : -1]])
    return whole.T.reshape(len(images), len(references), angles)


def peak_correlation(
    images: Complex[Array, "images harmonics rings"],
    references: Complex[Array, "references harmonics rings"],
    angles: int,
    dtype: DTypeLike = np.float32,
) -> Float[Array, "images 2 references"]:
    """The maximum of `angular_correlation` over ψ, for each reference and for its mirror image.

    Half a turn negates the odd harmonics alone, so a quarter turn gives all of an even `angles`.
    The maxima only choose among references, so they take JAX's default precision, which an
    accelerator reduces. It is bound by memory here, and gains from a `dtype` of half precision.
    """
    if angles % 2:
        raise ValueError(f"The number of angles must be even, not {angles}.")
    order, quarter_turn = np.arange(images.shape[1]), np.arange(angles // 4 + 1) / angles
    kept, negated = (
        _correlation_parts(
            images[:, first::2], references[:, first::2], order[first::2], quarter_turn, None, dtype
        )
        for first in (0, 1)
    )
    peaks = []
    for (even, odd), (negated_even, negated_odd) in zip(kept, negated, strict=True):
        forward = even + odd + jnp.abs(negated_even + negated_odd)
        backward = even - odd + jnp.abs(negated_even - negated_odd)
        # Row by row, the maximum fuses with the sums. On a CPU, `max` is six times slower.
        peak = reduce(jnp.maximum, jnp.maximum(forward, backward))
        peaks.append(peak.reshape(len(images), len(references)))
    return jnp.stack(peaks, axis=1)
