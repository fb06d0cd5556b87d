"""Particle images from a micrograph, normalised as RELION's are."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int, Real

from jaxem.imaging import MIN_BOX, Micrograph, Particles, Poses
from jaxem.imaging.micrograph import made_finite
from jaxem.match.results import Candidates

_HOT_DEVIATIONS = 6.0
_HOT_ROUNDS = 3
_BACKGROUND_BEYOND_BOXES = 0.375  # RELION's default radius.
_BLANK = 1e-5


def _mirrored(indices: Int[Array, " box"], side: int) -> Int[Array, " box"]:
    folded = indices % (2 * side)
    return jnp.minimum(folded, 2 * side - 1 - folded)


def _tame_hot_pixels(image: Float[Array, "box box"]) -> Float[Array, "box box"]:
    ordinary = jnp.ones(image.shape, bool)
    for _ in range(_HOT_ROUNDS):  # The hottest pixels hide the others.
        mean, reach = image.mean(where=ordinary), _HOT_DEVIATIONS * image.std(where=ordinary)
        ordinary = jnp.abs(image - mean) <= reach
    return jnp.clip(image, mean - reach, mean + reach)


def _normalise_background(image: Float[Array, "box box"]) -> Float[Array, "box box"]:
    box = len(image)
    y, x = np.indices(image.shape, np.float32) - (box - 1) / 2
    background = np.hypot(x, y) > _BACKGROUND_BEYOND_BOXES * box
    level = image.mean(where=background)
    flat = image - level
    for ramp in (x, y):  # They are orthogonal over the background, so each is fitted alone.
        flat -= ramp * jnp.mean(flat * ramp, where=background) / np.mean(ramp[background] ** 2)
    deviation = flat.std(where=background)
    return flat / jnp.where(deviation > _BLANK * jnp.abs(level), deviation, jnp.inf)


def extract_boxes(
    image: Real[ArrayLike, "rows columns"], centres_px: Int[ArrayLike, "count 2"], box: int
) -> Float[Array, "count box box"]:
    """Boxes with the pixels (x, y) of a micrograph at index box // 2, and its dark protein white.

    Outside a circle of 3/4 of its width, each has mean 0, no slope and standard deviation 1, or it
    is all zeros if it is blank there. Hot pixels are clipped at six standard deviations. Beyond its
    edges the micrograph is mirrored, which keeps the level and spectrum of the noise.
    """
    image, offsets = jnp.asarray(image, jnp.float32), jnp.arange(box) - box // 2
    rows, columns = image.shape

    def extract(centre: Int[Array, " 2"]) -> Float[Array, "box box"]:
        x, y = centre
        cut = image[jnp.ix_(_mirrored(y + offsets, rows), _mirrored(x + offsets, columns))]
        return _normalise_background(_tame_hot_pixels(-cut))

    return jax.vmap(extract)(jnp.asarray(centres_px))


def extract_particles(
    micrograph: Micrograph, found: Candidates, box: int
) -> tuple[Particles, Poses]:
    """The `extract_boxes` of some candidates, such as `Matches.detections`, with their poses."""
    if not isinstance(micrograph, Micrograph):
        raise TypeError(
            "Expected a micrograph as jaxem.imaging.Micrograph(image, pixel_size_A, ctf)."
        )
    if not isinstance(found, Candidates) or found.snr.ndim != 1 or not len(found):
        raise ValueError("Expected one candidate or more, such as a search's .detections[:10].")
    if box % 2 or box < MIN_BOX:
        raise ValueError(f"The box must be an even number of pixels, from {MIN_BOX}, not {box}.")
    centres_px, (image, pixel_size_A, ctf) = np.rint(found.positions_px), micrograph
    image = made_finite(np.array(image, np.float32))
    images = jax.jit(extract_boxes, static_argnums=2)(image, centres_px.astype(int), box)
    u_A, v_A = (own + found.defocus_offsets_A for own in (ctf.defocus_u_A, ctf.defocus_v_A))
    particles = Particles.of(images, pixel_size_A, replace(ctf, defocus_u_A=u_A, defocus_v_A=v_A))
    return particles, Poses(found.rotations, (centres_px - found.positions_px) * pixel_size_A)
