"""The whitening filter, and its product with the CTF."""

from dataclasses import replace
from math import sqrt
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from jaxem.geometry import Scalar
from jaxem.imaging import CTF, electron_wavelength_A, evaluate_ctf, phasor

CORNER_PER_PX = sqrt(0.5)
_TAPER_PX = 16
# As shares of the power that is typical of the lower frequencies.
_EMPTY_POWER, _DAMPED_POWER = 0.01, 0.25


def plane_frequencies(shape: tuple[int, ...]) -> Float[Array, "2 rows half"]:
    """(kx, ky) in cycles per pixel, for the `rfft2` of an image of any shape."""
    return jnp.array(jnp.meshgrid(jnp.fft.rfftfreq(shape[1]), jnp.fft.fftfreq(shape[0])))


def filter_at(
    whitening: Float[Array, " rings"], frequencies_per_px: Float[ArrayLike, "2 *points"]
) -> Float[Array, "*points"]:
    """A radial filter between its rings."""
    ring = jnp.hypot(*jnp.asarray(frequencies_per_px)) * (len(whitening) - 1) / CORNER_PER_PX
    return jax.scipy.ndimage.map_coordinates(whitening, [ring], order=1, mode="nearest")


def radial_power(
    image: Float[ArrayLike, "rows columns"], rings: int, window: ArrayLike = 1.0
) -> Float[Array, " rings"]:
    """The power P inside a window, on rings from zero to the corner."""
    # Without the taper, the step between opposite edges would pass for noise.
    edges = (np.arange(size, dtype="f") + 0.5 for size in np.shape(image))
    ramps = (np.minimum(np.minimum(edge, edge[::-1]) / _TAPER_PX, 1) for edge in edges)
    rows, columns = (np.sin(np.pi / 2 * ramp) for ramp in ramps)
    window = window * jnp.outer(jnp.asarray(rows), jnp.asarray(columns))
    spectrum = jnp.fft.rfft2((image - jnp.mean(image)) * window)
    power = (spectrum.real**2 + spectrum.imag**2) / jnp.sum(window**2)
    place = jnp.hypot(*plane_frequencies(np.shape(image))) * (rings - 1) / CORNER_PER_PX
    ring = jnp.floor(place).astype(int)

    def ring_sums(values: ArrayLike) -> Array:
        # Each sample is shared between two rings. Rows are summed apart, to keep float32 exact.
        sums = jnp.zeros((len(place), rings + 1))
        row = jnp.arange(len(place))[:, None]
        sums = sums.at[row, ring].add((ring + 1 - place) * values)
        return sums.at[row, ring + 1].add((place - ring) * values).sum(axis=0)[:rings]

    return ring_sums(power) / jnp.maximum(ring_sums(1.0), 1e-9)


def whitening_filters(
    power: Float[Array, " rings"],
) -> tuple[Float[Array, " rings"], Float[Array, " rings"]]:
    """w = P^(−1/2), for the image and for the template. They differ where P is far below typical.

    A detector or a filter has there damped signal and noise alike, so the template is not boosted.
    Rings that were filtered away stay empty.
    """
    lower = power[1 : len(power) // 2]
    typical = jnp.nanmedian(
        jnp.where(lower > _EMPTY_POWER * jnp.quantile(lower, 0.75), lower, jnp.nan)
    )
    alive = (power**2 / (power**2 + (_EMPTY_POWER * typical) ** 2)).at[0].set(0)
    for_image, for_template = (
        jnp.maximum(power, typical * share) for share in (1e-9, _DAMPED_POWER)
    )
    return jnp.sqrt(alive / for_image), alive / jnp.sqrt(for_template)


class Transfer(NamedTuple):
    """What the microscope and the whitening do to a projection. Protein stays white."""

    whitening: Float[Array, " rings"]
    ctf: CTF
    pixel_size_A: Scalar

    def quadrature(
        self, frequencies_per_px: Float[ArrayLike, "2 *points"]
    ) -> Float[Array, "2 *points"]:
        """w sin χ and w cos χ. Each defocus is a `refocus` of these two."""
        ahead = replace(self.ctf, phase_shift_deg=self.ctf.phase_shift_deg + 90)
        frequencies_per_A = jnp.divide(frequencies_per_px, self.pixel_size_A)
        whitening = filter_at(self.whitening, frequencies_per_px)
        return jnp.stack(
            [whitening * evaluate_ctf(c, frequencies_per_A) for c in (self.ctf, ahead)]
        )

    def refocus(
        self, pair: Array, frequencies_per_px: Float[ArrayLike, "2 *points"], offset_A: Scalar
    ) -> Array:
        """sin(χ + δ) = sin χ cos δ + cos χ sin δ, for anything linear in the `quadrature`."""
        k2_per_A2 = jnp.sum(jnp.square(frequencies_per_px), axis=0) / self.pixel_size_A**2
        turn = phasor(electron_wavelength_A(self.ctf.voltage_kV) * offset_A * k2_per_A2 / 2)
        return pair[0] * turn.real + pair[1] * turn.imag

    def at(
        self, frequencies_per_px: Float[ArrayLike, "2 *points"], offset_A: Scalar
    ) -> Float[Array, "*points"]:
        """w · CTF, with an offset added to the defocus."""
        return self.refocus(self.quadrature(frequencies_per_px), frequencies_per_px, offset_A)
