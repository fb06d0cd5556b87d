"""Sets of points that cover the independent half of an image's Fourier plane."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Complex, Float, Int

from jaxem.imaging.fourier import to_fourier


class Samples(NamedTuple):
    """Fixed points in the Fourier plane, with the weights that turn sums into integrals."""

    frequencies: Float[np.ndarray, "2 *points"]
    """(kx, ky) in cycles per box."""
    shell: Int[np.ndarray, "*points"]
    area: Float[np.ndarray, "*points"]
    """How many independent Fourier coefficients each point stands for."""


def disc_samples(box: int) -> Samples:
    """An image's own Fourier coefficients below Nyquist, one of each Friedel pair."""
    ky, kx = np.mgrid[-box // 2 : box // 2, : box // 2]
    shell = np.rint(np.hypot(kx, ky)).astype(np.int32)
    keep = (shell < box // 2) & ((kx > 0) | (ky >= 0))
    area = np.where(shell[keep] == 0, 0.5, 1).astype(np.float32)
    return Samples(np.array([kx[keep], ky[keep]], np.float32), shell[keep], area)


def polar_samples(rings: int, angles: int) -> Samples:
    """Rings of radius 1 … `rings`, each at `angles` equal steps over a half circle."""
    radius, step = np.mgrid[1 : rings + 1, :angles]
    theta = np.pi * step / angles
    frequencies = np.array([radius * np.cos(theta), radius * np.sin(theta)], np.float32)
    return Samples(
        frequencies, radius.astype(np.int32), (np.pi * radius / angles).astype(np.float32)
    )


def disc_transform(image: Float[ArrayLike, "box box"]) -> Complex[Array, " points"]:
    """An image's spectrum at `disc_samples`."""
    box = np.shape(image)[0]
    kx, ky = disc_samples(box).frequencies.astype(np.int32)
    return jnp.ravel(to_fourier(image))[(ky + box // 2) * (box // 2 + 1) + kx]
