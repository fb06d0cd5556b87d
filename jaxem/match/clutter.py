"""How much of a score could be owed to some other molecule.

Most dense things resemble the template at low resolution, so a high SNR rules out only noise.
"""

import numpy as np
from jaxtyping import Float
from scipy import fft

_CLUTTER_ENERGIES = np.append(0, np.geomspace(1, 1e6, 70))
_EDGE_PX = 4

Rings = Float[np.ndarray, " rings"]


def particle_window(box: int, radius_px: float) -> Float[np.ndarray, "box box"]:
    """A soft disc that ends at the particle's radius."""
    place = np.arange(box, dtype=np.float32) - box // 2
    return np.clip((radius_px - np.hypot(place, place[:, None])) / _EDGE_PX, 0, 1)


def _evidence(yy: Rings, yt: Rings, tt: Rings, n: Rings) -> float:
    """Twice the log-likelihood ratio for the particle t in the patch y, from sums over rings.

    It is the maximum over a and β of −Σ [|y − a t|² / v + n ln v], less that with a = 0. The
    variance v = 1 + β tt / n allows for Gaussian matter of energy β with the particle's radial
    spectrum. With β = 0, this is the square of the SNR.
    """
    variance = 1 + np.outer(_CLUTTER_ENERGIES, tt / n)
    misfit = np.sum(yy / variance + n * np.log(variance), axis=1)
    explained = np.maximum(np.sum(yt / variance, axis=1), 0) ** 2 / np.sum(tt / variance, axis=1)
    return misfit.min() - (misfit - explained).min()


def clutter_discount(
    patch: Float[np.ndarray, "box box"], particle: Float[np.ndarray, "box box"], radius_px: float
) -> float:
    """The evidence for a particle in a whitened patch, over what it would be in plain noise."""
    box = len(patch)
    window, cycles = particle_window(box, radius_px), fft.fftfreq(box, 1 / box)
    ring = np.rint(np.hypot(cycles, cycles[:, None])).astype(int).ravel()
    y, t = fft.fft2([window * patch, window * particle], norm="ortho").reshape(2, -1)
    yy, yt, tt, n = (
        np.bincount(ring, terms.real)[1 : box // 2]
        for terms in (y * y.conj(), y * t.conj(), t * t.conj(), np.full(box**2, np.mean(window**2)))
    )
    height = yt.sum() / tt.sum()
    in_noise = _evidence(height**2 * tt + n, height * tt, tt, n)
    return float(np.clip(_evidence(yy, yt, tt, n) / max(in_noise, 1e-9), 0, 1))
