"""The filtered images of a micrograph, from which every score is taken."""

from dataclasses import replace
from functools import partial
from math import ceil
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float

from jaxem.geometry import Scalar
from jaxem.imaging import CTF, Micrograph, fast_box
from jaxem.imaging.units import check_ctf, check_pixel_size
from jaxem.match.defects import measured_pixels, standardise
from jaxem.match.whitening import (
    CORNER_PER_PX,
    Transfer,
    filter_at,
    plane_frequencies,
    radial_power,
    whitening_filters,
)

_LEAST_BACKGROUND_POWER = 0.1


class CleanMicrograph(NamedTuple):
    """What `clean_micrograph` makes. It stands for its micrograph, and saves cleaning it again."""

    image: Float[np.ndarray, "rows columns"]
    pixel_size_A: float
    ctf: CTF
    measured: Bool[np.ndarray, "rows columns"]


class FilteredMicrograph(NamedTuple):
    """A whitened micrograph Y, protein white, with the template's filters moved onto it.

    The images start half a box before the micrograph, so that the patch around a pixel starts at
    that pixel's index. Y is zero outside the micrograph: nothing wraps round.
    """

    matched: Float[Array, "2 rows columns"]
    """Y filtered by the `quadrature`. A plain projection correlates with these."""
    flipped: Float[Array, "rows columns"]
    """Y with the CTF's signs undone. Its noise is white, with unit variance."""
    measured: Bool[Array, "rows columns"]
    transfer: Transfer


@partial(jax.jit, static_argnames="box")
def _filter(
    image: Float[Array, "rows columns"],
    measured: Bool[Array, "rows columns"],
    pixel_size_A: Scalar,
    ctf: CTF,
    box: int,
) -> FilteredMicrograph:
    # Finer rings than the template can tell apart, or than the image fills, are only noisier.
    rings = ceil(CORNER_PER_PX * np.clip(min(image.shape) / 4, box, 2 * box)) + 1
    for_image, for_template = whitening_filters(radial_power(image, rings, measured))
    plain = replace(ctf, scale=jnp.float32(1), phase_flipped=jnp.float32(0))
    transfer = Transfer(for_template, plain, pixel_size_A)
    margins = [(box // 2, fast_box(size + box) - size - box // 2) for size in image.shape]
    measured = jnp.pad(measured, margins)
    frequencies = plane_frequencies(measured.shape)
    mirrored = jnp.fft.rfft2(jnp.pad(-image, margins, "symmetric"))
    whitened = measured * jnp.fft.irfft2(mirrored * filter_at(for_image, frequencies))
    pair = transfer.quadrature(frequencies)
    sign = jnp.sign(pair[0])
    spectrum = jnp.fft.rfft2(whitened) * jnp.where(ctf.phase_flipped, sign, 1)
    images = jnp.fft.irfft2(spectrum[None] * jnp.concatenate([pair, sign[None]]))
    return FilteredMicrograph(images[:2], images[2], measured, transfer)


@jax.jit
def whiten_background(
    filtered: FilteredMicrograph, background: Float[ArrayLike, "rows columns"], b_factor_A2: Scalar
) -> FilteredMicrograph:
    """Whitened for the noise where `background` is 1, and filtered for a more blurred template."""
    whitening, ctf, pixel_size_A = filtered.transfer
    frequencies = plane_frequencies(filtered.flipped.shape)
    power = radial_power(filtered.flipped, len(whitening), background)
    further = jnp.maximum(power, _LEAST_BACKGROUND_POWER).at[0].set(1) ** -0.5
    gain = filter_at(further, frequencies)
    envelope = jnp.exp(-jnp.sum(frequencies**2, axis=0) * b_factor_A2 / pixel_size_A**2 / 4)
    return FilteredMicrograph(
        jnp.fft.irfft2(jnp.fft.rfft2(filtered.matched) * (envelope * gain**2)[None]),
        jnp.fft.irfft2(jnp.fft.rfft2(filtered.flipped) * gain),
        filtered.measured,
        Transfer(
            whitening * further,
            replace(ctf, b_factor_A2=ctf.b_factor_A2 + b_factor_A2),
            pixel_size_A,
        ),
    )


def check_shape(shape: tuple[int, ...], box: int, name: str = "The micrograph") -> None:
    """Refuse a micrograph that cannot hold a template of this box."""
    if len(shape) != 2 or min(shape) < box:
        raise ValueError(
            f"{name} has the shape {shape}, and must be one image with sides of at least the "
            f"template's {box} pixels. Check the pixel sizes of both."
        )


def clean_micrograph(micrograph: Micrograph) -> CleanMicrograph | None:
    """The host's work on a micrograph: see `standardise`. A blank one gives None."""
    image = np.asarray(micrograph.image, np.float32)
    measured = measured_pixels(image)
    clean = standardise(image, measured)
    return None if clean is None else CleanMicrograph(clean, *micrograph[1:], measured)


def checked_and_clean(micrograph: Micrograph | CleanMicrograph, box: int) -> CleanMicrograph:
    """Refuse a micrograph that cannot be searched for a template of this box, or else clean it."""
    check_shape(np.shape(micrograph.image), box)
    check_pixel_size(micrograph.pixel_size_A)
    check_ctf(micrograph.ctf)
    clean = micrograph if isinstance(micrograph, CleanMicrograph) else clean_micrograph(micrograph)
    if not clean:
        raise ValueError("The micrograph is blank.")
    return clean


def filter_micrograph(micrograph: Micrograph | CleanMicrograph, box: int) -> FilteredMicrograph:
    """Check and whiten a micrograph, and filter it for a template of this box."""
    clean = checked_and_clean(micrograph, box)
    scalars = jax.tree.map(lambda v: np.float32(v).reshape(()), (clean.pixel_size_A, clean.ctf))
    return _filter(clean.image, clean.measured, *scalars, box)
