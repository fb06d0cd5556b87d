"""The one Fourier layout, for square images [y, x] and cubic maps [z, y, x] of even size.

The real-space origin is index n // 2. A spectrum holds kx ≥ 0 on its last axis, and has zero
frequency at index n // 2 on the others. Coefficients are means, not sums, so cropping keeps scale.
Frequencies are (x, y[, z]) in cycles per box, unless a name says otherwise.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Complex, Float, Inexact, Int


def _check_shape(shape: tuple[int, ...]) -> None:
    if len(set(shape)) != 1 or shape[0] % 2:
        raise ValueError(
            f"Expected one image or map with equal, even sides, not {shape}. For a stack, use vmap."
        )


def to_fourier(values: Float[ArrayLike, "..."]) -> Complex[Array, "..."]:
    """The half spectrum of one image or map."""
    _check_shape(np.shape(values))
    spectrum = jnp.fft.rfftn(jnp.fft.ifftshift(values), norm="forward")
    return jnp.fft.fftshift(spectrum, axes=range(spectrum.ndim - 1))


def to_real(spectrum: Complex[Array, "..."]) -> Float[Array, "..."]:
    """The inverse of `to_fourier`."""
    spectrum = jnp.fft.ifftshift(spectrum, axes=range(spectrum.ndim - 1))
    return jnp.fft.fftshift(jnp.fft.irfftn(spectrum, norm="forward"))


def frequency_axes(box: int, ndim: int) -> list[Float[Array, "..."]]:
    """The frequencies (x, y[, z]) of a half spectrum, each shaped to broadcast against it."""
    axes = [jnp.arange(box) - box / 2] * (ndim - 1) + [jnp.arange(box // 2 + 1.0)]
    return list(jnp.meshgrid(*axes, indexing="ij", sparse=True))[::-1]


def frequency_radius(box: int, ndim: int) -> Float[Array, "..."]:
    """|k| at every entry of a half spectrum."""
    return jnp.sqrt(sum(axis**2 for axis in frequency_axes(box, ndim)))


def shell_index(box: int, ndim: int) -> Int[Array, "..."]:
    """|k|, rounded, at every entry of a half spectrum. Corners lie beyond shell box // 2."""
    return jnp.rint(frequency_radius(box, ndim)).astype(int)


def shell_mean(values: Float[Array, "..."]) -> Float[Array, " shells"]:
    """The mean, over each whole shell below Nyquist, of a quantity laid out as a half spectrum."""
    box = len(values)
    shell = shell_index(box, values.ndim)
    # Entries with kx > 0 stand for their Friedel mates too.
    count = jnp.broadcast_to(1.0 + (frequency_axes(box, values.ndim)[0] > 0), values.shape)
    total = jnp.zeros(box // 2)
    return total.at[shell].add(count * values, mode="drop") / total.at[shell].add(
        count, mode="drop"
    )


def resize_spectrum(spectrum: Inexact[Array, "..."], box: int) -> Inexact[Array, "..."]:
    """Crop or zero-pad a half spectrum to that of another box. Nyquist terms are dropped."""
    old, keep = len(spectrum), min(len(spectrum), box) // 2
    centred = spectrum.ndim - 1
    kept = spectrum[(slice(old // 2 - keep + 1, old // 2 + keep),) * centred + (slice(keep),)]
    margin = box // 2 - keep
    return jnp.pad(kept, [(margin + 1, margin)] * centred + [(0, margin + 1)])


def fourier_crop(values: Float[ArrayLike, "..."], box: int) -> Float[Array, "..."]:
    """Resample an image or map to another box, smaller or larger, over the same field of view."""
    values = jnp.asarray(values)
    _check_shape(values.shape)
    _check_shape((box,) * values.ndim)
    return values if box == len(values) else to_real(resize_spectrum(to_fourier(values), box))


def rewindow(values: Float[ArrayLike, "..."], box: int) -> Float[Array, "..."]:
    """Cut or zero-pad an image or map about its centre, at the same pixel size."""
    values = jnp.asarray(values)
    _check_shape(values.shape)
    _check_shape((box,) * values.ndim)
    margin = (box - len(values)) // 2
    return jax.lax.pad(values, jnp.zeros((), values.dtype), [(margin, margin, 0)] * values.ndim)


def sin_turns(turns: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """sin(2π·turns) to float32 accuracy. XLA vectorises this series on CPUs, but not `sin`."""
    half_turns = jnp.rint(2 * turns)
    angle = 2 * jnp.pi * (turns - half_turns / 2)  # Within ±π/2.
    series = jnp.zeros_like(angle)
    for term in reversed(range(6)):
        series = series * angle**2 + (-1) ** term / math.factorial(2 * term + 1)
    return (1 - 2 * (half_turns - 2 * jnp.floor(half_turns / 2))) * angle * series


@jax.custom_jvp
def phasor(turns: Float[Array, "*shape"]) -> Complex[Array, "*shape"]:
    """exp(2πi·turns)."""
    return jax.lax.complex(sin_turns(turns + 0.25), sin_turns(turns))


@phasor.defjvp
def _phasor_slope(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    """The closed form is much cheaper than differentiating the series."""
    wave, angle = phasor(primals[0]), 2 * jnp.pi * tangents[0]
    return wave, jax.lax.complex(-wave.imag * angle, wave.real * angle)


def fourier_shift(
    values: Float[ArrayLike, "*shape"], shift_px: Float[ArrayLike, " ndim"]
) -> Float[Array, "*shape"]:
    """Move the content of an image or map by (x, y[, z]) pixels, wrapping round the edges."""
    box, ndim = np.shape(values)[0], np.ndim(values)
    if np.shape(shift_px) != (ndim,):
        raise ValueError(
            f"Expected a shift of {ndim} numbers, not {np.shape(shift_px)}. For many, use jax.vmap."
        )
    moves = zip(frequency_axes(box, ndim), jnp.asarray(shift_px), strict=True)
    turns = jnp.asarray(sum(frequency * shift / box for frequency, shift in moves))
    return to_real(to_fourier(values) * phasor(-turns))
