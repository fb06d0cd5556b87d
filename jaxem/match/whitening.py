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
# Rings with less than this share of the mean power were filtered away, and are not restored.
_EMPTY_RING = 1e-3


def plane_frequencies(shape: tuple[int, ...]) -> Float[Array, "2 rows half"]:
    """(kx, ky) in cycles per pixel, for the `rfft2` of an image of any shape."""
    return jnp.array(jnp.meshgrid(jnp.fft.rfftfreq(shape[1]), jnp.fft.fftfreq(shape[0])))


def filter_at(
    whitening: Float[Array, " rings"], frequencies_per_px: Float[ArrayLike, "2 *points"]
) -> Float[Array, "*points"]:
    """A `whitening_filter` between its rings."""
    ring = jnp.hypot(*jnp.asarray(frequencies_per_px)) * (len(whitening) - 1) / CORNER_PER_PX
    return jax.scipy.ndimage.map_coordinates(whitening, [ring], order=1, mode="nearest")


def whitening_filter(
    image: Float[ArrayLike, "rows columns"], rings: int, window: ArrayLike = 1.0
) -> Float[Array, " rings"]:
    """w = P^(−1/2) on rings from zero to the corner, for the radial power P inside a window."""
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

    profile = ring_sums(power) / jnp.maximum(ring_sums(1.0), 1e-9)
    floor = _EMPTY_RING * jnp.median(profile[: rings // 2])
    return jnp.sqrt(profile / (profile**2 + floor**2)).at[0].set(0)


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
