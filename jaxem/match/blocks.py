"""The matrix products that find a pixel's best views, in blocks that suit the device."""

from math import ceil
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Complex, Float, Int

from jaxem.imaging import angular_correlation, peak_correlation
from jaxem.parallel import batch_size

SECTORS = 8


class Blocks(NamedTuple):
    """How many pixels meet how many views at once, and in what form."""

    pixels: int
    views: int
    multiple: int
    """Of which the sides of a product are padded to be."""
    dtype: Any


def device_blocks() -> Blocks:
    """A CPU wants a block's scores in cache. An accelerator wants many, and is bound by memory.

    Half precision only chooses views. Their scores are taken again in full.
    """
    if (backend := jax.default_backend()) == "cpu":
        return Blocks(72, 60, 1, jnp.float32)
    return Blocks(8192, 256, 8, jnp.bfloat16 if backend == "tpu" else jnp.float16)


def view_peaks(
    features: Complex[Array, "pixels harmonics rank"],
    weights: Complex[Array, "views harmonics rank"],
    angles: int,
    runs: int,
    blocks: Blocks,
) -> Float[Array, "pixels 2 runs length"]:
    """The `peak_correlation` with the views in equal runs. The last view fills the last run."""
    (views, harmonics, rank), step = weights.shape, blocks.multiple
    size = step * ceil(batch_size(ceil(views / runs), 1, blocks.views) / step)
    sides = [(0, 0), (0, -harmonics % (2 * step)), (0, -rank % step)]
    weights = jnp.pad(weights, [(0, -views % (runs * size)), (0, 0), (0, 0)], "edge")
    features, weights = jnp.pad(features, sides), jnp.pad(weights, sides)
    peaks = jax.lax.map(
        lambda block: peak_correlation(features, block, angles, blocks.dtype),
        weights.reshape(-1, size, *weights.shape[1:]),
    )
    return peaks.transpose(1, 2, 0, 3).reshape(len(features), 2, runs, -1)


def best_orientations(
    features: Complex[Array, "pixels harmonics rank"],
    weights: Complex[Array, "views harmonics rank"],
    angles: int,
    blocks: Blocks | None = None,
) -> tuple[Float[Array, "pixels sectors"], Int[Array, "pixels sectors"]]:
    """Each pixel's highest score in each sector of the views, and the orientation that has it.

    A sector is a run of views, from the front or from behind.
    """
    peaks = view_peaks(features, weights, angles, SECTORS // 2, blocks or device_blocks())
    view = peaks.argmax(axis=3) + peaks.shape[3] * np.arange(SECTORS // 2)[None, None]
    view, opposite = jnp.minimum(view, len(weights) - 1), np.arange(2)[None, :, None]

    # Only maxima were kept. The angle is found again, for the winning views alone.
    winners = jnp.where(opposite[..., None, None], weights[view], weights[view].conj())
    products = jnp.sum(features[:, None, None] * winners, axis=-1).reshape(view.size, -1, 1)
    curves = angular_correlation(products, jnp.ones_like(products[:1]), angles)
    curves = curves.reshape(len(features), SECTORS, angles)
    first = angles * (2 * view + opposite).reshape(len(features), SECTORS)
    return curves.max(axis=2), first + curves.argmax(axis=2)
