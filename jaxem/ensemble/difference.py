"""Differences between docked maps. They are taken on the host, where any shape costs the same."""

import numpy as np
from jaxtyping import Complex, Float
from scipy import fft

from jaxem.ensemble.survey import standardised

_EDGE = 0.2  # Half the width of the filter's fall, over its limit. A sharper one would ring.


def _shells(shape: tuple[int, ...]) -> Float[np.ndarray, "z y half_x"]:
    """|k| in cycles per longest side, in the layout of `rfftn`."""
    axes = [fft.fftfreq(shape[0]), fft.fftfreq(shape[1]), fft.rfftfreq(shape[2])]
    z, y, x = np.ix_(*(np.float32(max(shape)) * axis.astype("f") for axis in axes))
    return np.sqrt(z**2 + y**2 + x**2)


def _power(spectrum: Complex[np.ndarray, " terms"], shell: np.ndarray) -> np.ndarray:
    return np.bincount(np.rint(shell).astype(int), np.abs(spectrum) ** 2) + 1e-30


def difference_map(
    volume: Float[np.ndarray, "z y x"],
    reference: Float[np.ndarray, "z y x"],
    pixel_size_A: float,
    resolution_A: float,
) -> Float[np.ndarray, "z y x"]:
    """A docked map less a reference, in the reference's units, low-passed at `resolution_A`.

    Both first get the same power in every shell, so scale, sharpness and background drop out.
    """
    if volume.shape != reference.shape:
        raise ValueError(
            f"Maps of the shapes {volume.shape} and {reference.shape} have no difference. "
            "Put them on one grid with Ensemble.place."
        )
    shell, limit = _shells(volume.shape), max(volume.shape) * pixel_size_A / resolution_A
    passed = shell < (1 + _EDGE) * limit
    shell, (scaled, unit) = shell[passed], standardised(reference)
    spectra = fft.rfftn(standardised(volume)[0])[passed], fft.rfftn(scaled)[passed]
    powers = [_power(spectrum, shell) for spectrum in spectra]
    # Each shell goes down to the weaker of the two, since raising the other would raise its noise.
    common = np.minimum(powers[0] * powers[1].sum() / powers[0].sum(), powers[1])
    first, second = (
        spectrum * np.interp(shell, np.arange(len(power)), np.sqrt(common / power))
        for spectrum, power in zip(spectra, powers, strict=True)
    )
    fall = np.clip((shell / limit - 1) / _EDGE, -1, 1)
    difference = np.zeros(passed.shape, np.complex64)
    difference[passed] = (first - second) * (1 - np.sin(np.pi / 2 * fall)) / 2
    return fft.irfftn(difference, volume.shape) * np.float32(unit)
