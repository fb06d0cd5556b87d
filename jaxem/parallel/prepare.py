"""Raw images to what the kernels expect: finite, normalised, protein white, and downscaled."""

from math import ceil
from typing import Any, Literal, get_args

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxem.imaging import Particles, Scale, fourier_crop, rewindow
from jaxem.parallel.chunks import map_rows
from jaxem.parallel.devices import map_devices
from jaxem.parallel.hosts import from_every_host
from jaxem.parallel.memory import batch_size, images_per_transfer

Contrast = Literal["auto", "white", "dark"]
"""How protein looks in the images."""

_CONTRAST_SAMPLE, _DEVIATION_SAMPLE = 4000, 100
_QUEUED_TRANSFERS = 24


def _normalise(
    images: Float[Array, "count full full"], sign: float, least: float, window: int, box: int
) -> Float[Array, "count box box"]:
    def one(image: Array) -> Array:
        image = rewindow(image.astype(jnp.float32), window)
        standardised = (image - image.mean()) * (sign / jnp.maximum(image.std(), least))
        return fourier_crop(jnp.where(jnp.isfinite(standardised).all(), standardised, 0), box)

    return jax.vmap(one)(images)


def _join(chunks: list[Array], count: int) -> Float[Array, "count box box"]:
    return jnp.concatenate(chunks)[:count]


class PreparedImages:
    """Images that are prepared as they are read, so that no whole set has to fit in memory."""

    def __init__(self, source: Any, sign: float, window: int, box: int, least: float) -> None:
        self.source = source
        self.sizes: dict[str, Any] = {"window": window, "box": box}
        self.per_transfer = images_per_transfer(source.shape[-1])
        self.scales = np.float32(sign), np.float32(least)
        self.shape = (source.shape[0], box, box)

    def __getitem__(self, indices: np.ndarray) -> Float[np.ndarray, "count box box"]:
        def read(rows: np.ndarray) -> np.ndarray:
            return np.asarray(self.source[indices[rows]])

        size = self.per_transfer
        return map_rows(_normalise, read, len(indices), size, *self.scales, **self.sizes)

    def on_devices(
        self, indices: Int[np.ndarray, "devices count"]
    ) -> Float[Array, "devices count box box"]:
        """A row of images on each of this host's devices, which may still be busy with other work.

        They never return to the host, so reading goes on while they wait their turn.
        """
        count, chunks = indices.shape[1], list[Array]()
        size = batch_size(count, 1, self.per_transfer)
        for start in range(0, count, size):
            chosen = indices.take(start + np.arange(size), axis=1, mode="clip")
            raw = np.reshape(self.source[chosen.ravel()], (*chosen.shape, *self.source.shape[1:]))
            chunks.append(map_devices(_normalise, raw, *self.scales, **self.sizes))
            jax.block_until_ready(chunks[:-_QUEUED_TRANSFERS])
        return chunks[0] if size == count else map_devices(_join, chunks, count=count)


def prepared(
    particles: Particles, sign: float, window: int, box: int, least_deviation: float = 0.0
) -> Particles:
    """Particles cut to a window, standardised, multiplied by `sign` and Fourier-cropped to `box`.

    Each is divided by its standard deviation or by `least_deviation`, whichever is larger. Images
    that are blank or not finite become zero.
    """
    images = PreparedImages(particles.images, sign, window, box, least_deviation)
    return Particles(images, particles.ctf, np.float32(particles.pixel_size_A * window / box))


def typical_deviation(particles: Particles, usable: Bool[np.ndarray, " count"]) -> float:
    """The median standard deviation of the usable images, from a sample."""
    chosen = np.random.default_rng(0).permutation(np.flatnonzero(usable))[:_DEVIATION_SAMPLE]
    return float(np.median([np.std(particles.images[i[None]], dtype=float) for i in chosen]))


def contrast_sign(particles: Particles, diameter_A: float, contrast: Contrast = "auto") -> float:
    """+1 if protein is white and −1 if it is dark.

    The mean image's density within a growing circle is greatest in size at the molecule's edge,
    even if the molecule is hollow. Beyond it, the CTF's halo cancels most of that density.
    """
    if contrast not in get_args(Contrast):
        raise ValueError(f"Unknown contrast {contrast!r}: choose auto, white or dark.")
    if contrast != "auto":
        return 1.0 if contrast == "white" else -1.0
    window = Scale.of(particles, diameter_A).window
    count = min(particles.count, _CONTRAST_SAMPLE)
    chosen = np.arange(count) * particles.count // count
    own = chosen[jax.process_index() :: jax.process_count()]
    size = images_per_transfer(particles.box) * jax.local_device_count()
    images, total = prepared(particles, 1.0, window, window).images, np.zeros((window, window))
    for start in range(0, len(own), size):
        total += images[own[start : start + size]].sum(axis=0)
    total = np.sum(from_every_host(total), axis=0)
    radius_px = diameter_A / 2 * particles.box / particles.field_A
    distance = np.hypot(*np.indices(total.shape) - window // 2).round().astype(int)
    enclosed = np.cumsum(np.bincount(distance.ravel(), total.ravel()))[: ceil(radius_px) + 1]
    return 1.0 if enclosed.max() >= -enclosed.min() else -1.0
