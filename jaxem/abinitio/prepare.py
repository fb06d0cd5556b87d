"""Raw images to what the kernels expect: finite, normalised, protein white, and downscaled."""

from functools import partial
from math import ceil
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float
from scipy.fft import next_fast_len

from jaxem.imaging import Particles, fourier_crop, rewindow
from jaxem.parallel import map_stream, stream

Contrast = Literal["auto", "white", "dark"]

# Diameters. The margin holds off-centre particles and what the CTF spreads out.
_WINDOW = 1.4
_CONTRAST_SAMPLE = 4000


def fast_box(least: float) -> int:
    """The smallest even size from `least` that FFTs handle well."""
    return 2 * next_fast_len(ceil(least / 2), real=True)


def search_window(particles: Particles, diameter_A: float) -> int:
    """The side, in input pixels, of the part of each image that alignment looks at."""
    return min(particles.box, fast_box(_WINDOW * diameter_A * particles.box / particles.field_A))


def usable_images(particles: Particles) -> Bool[np.ndarray, " count"]:
    """Which images are finite and not blank."""

    def check(indices: np.ndarray) -> np.ndarray:
        images = np.asarray(particles.images[indices])
        low, high = images.min(axis=(1, 2)), images.max(axis=(1, 2))
        return np.isfinite(low) & np.isfinite(high) & (low < high)

    return map_stream(check, particles.count, 4 * particles.box**2)


@partial(jax.jit, static_argnames=("window", "box"))
def _normalise(
    images: Float[Array, "count full full"], sign: float, window: int, box: int, unit_variance: bool
) -> Float[Array, "count box box"]:
    def one(image: Array) -> Array:
        image = rewindow(image.astype(jnp.float32), window)
        standardised = (image - image.mean()) / image.std()
        usable = jnp.isfinite(standardised).all()
        return fourier_crop(
            jnp.where(usable, sign * jnp.where(unit_variance, standardised, image), 0), box
        )

    return jax.vmap(one)(images)


class _PreparedImages:
    """Images that are prepared as they are read, so that no whole set has to fit in memory."""

    def __init__(
        self, source: Any, sign: float, window: int, box: int, unit_variance: bool
    ) -> None:
        self.source = source
        self.prepare = partial(
            _normalise, sign=sign, window=window, box=box, unit_variance=unit_variance
        )
        self.shape = (source.shape[0], box, box)

    def __getitem__(self, indices: np.ndarray) -> Float[np.ndarray, "count box box"]:
        def read(positions: np.ndarray) -> Array:
            return self.prepare(self.source[indices[positions]])

        return map_stream(read, len(indices), 4 * self.source.shape[-1] ** 2)


def prepared(
    particles: Particles, sign: float, window: int, box: int, unit_variance: bool = True
) -> Particles:
    """Particles cut to a window, standardised, multiplied by `sign` and Fourier-cropped to `box`.

    Images that are blank or not finite become zero.
    """
    images = _PreparedImages(particles.images, sign, window, box, unit_variance)
    return Particles(
        images, particles.ctf, np.float32(particles.field_A / particles.box * window / box)
    )


def contrast_sign(particles: Particles, diameter_A: float, contrast: Contrast = "auto") -> float:
    """+1 if protein is white and −1 if it is dark.

    The mean image's density within a growing circle is greatest in size at the molecule's edge,
    even if the molecule is hollow. Beyond it, the CTF's halo cancels most of that density.
    """
    if contrast != "auto":
        return {"white": 1.0, "dark": -1.0}[contrast]
    window = search_window(particles, diameter_A)
    count = min(particles.count, _CONTRAST_SAMPLE)
    chosen = np.arange(count) * particles.count // count
    total = np.zeros((window, window))
    for positions, valid in stream(count, 4 * particles.box**2):
        total += (
            prepared(particles, 1.0, window, window).images[chosen[positions]][valid].sum(axis=0)
        )
    radius_px = diameter_A / 2 * particles.box / particles.field_A
    distance = np.hypot(*np.indices(total.shape) - window // 2).round().astype(int)
    enclosed = np.cumsum(np.bincount(distance.ravel(), total.ravel()))[: ceil(radius_px) + 1]
    return 1.0 if enclosed.max() >= -enclosed.min() else -1.0
