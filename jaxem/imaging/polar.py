"""The polar NUDFT, angular harmonics, and correlation over every in-plane angle."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Complex, Float

from jaxem.imaging.fourier import phasor
from jaxem.imaging.samples import polar_samples

_einsum = partial(jnp.einsum, precision="highest")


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


def _folded_correlation(
    images: Complex[Array, "images harmonics rings"],
    references: Complex[Array, "references harmonics rings"],
    angles: int,
) -> list[tuple[Float[Array, "half images references"], Float[Array, "half images references"]]]:
    """The parts of the correlation that are even and odd in ψ, for ψ in [0, π].

    The first pair is for the references, the second for their mirror images, whose harmonics are
    the conjugates. Both come from the same four real products.
    """
    order = np.arange(images.shape[1])
    phase = 2 * np.pi * np.outer(np.arange(angles // 2 + 1), order) / angles
    multiplicity = np.where(order == 0, 1, 2)
    cos, sin = ((wave(phase) * multiplicity).astype("f") for wave in (np.cos, np.sin))
    images, references = images.transpose(1, 0, 2), references.transpose(1, 2, 0)

    def synthesis(dft: np.ndarray, left: Array, right: Array) -> Array:
        products = _einsum("mik,mkr->mir", left, right)
        flat = _einsum("am,mx->ax", dft, products.reshape(len(order), -1))
        return flat.reshape(-1, *products.shape[1:])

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
    even, odd = _folded_correlation(images, references, angles)[0]
    whole = jnp.concatenate([even + odd, (even - odd)[(angles - 1) // 2 : 0 : -1]])
    return whole.transpose(1, 2, 0)


def peak_correlation(
    images: Complex[Array, "images harmonics rings"],
    references: Complex[Array, "references harmonics rings"],
    angles: int,
) -> Float[Array, "images 2 references"]:
    """The maximum of `angular_correlation` over ψ, for each reference and for its mirror image."""
    parts = _folded_correlation(images, references, angles)
    return jnp.stack([jnp.max(even + jnp.abs(odd), axis=0) for even, odd in parts], axis=1)
