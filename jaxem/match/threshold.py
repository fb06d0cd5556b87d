"""How high noise scores when position, pose and defocus are all refined.

The score is then a smooth Gaussian field, and its expected number of peaks above a level is known:
Adler and Taylor, Random Fields and Geometry (2007), theorem 12.4.1.
"""

from math import pi
from typing import NamedTuple

import numpy as np
from jaxtyping import ArrayLike, Float
from scipy.special import eval_hermitenorm


class NoisePeaks(NamedTuple):
    """The size of a search along each kind of axis, in units of the width of a peak."""

    positions: float
    orientations: float
    defocus: float

    @classmethod
    def of(
        cls,
        curvature: Float[np.ndarray, "views 6 6"],
        area_px2: float,
        symmetry_order: int,
        defocus_span: float,
    ) -> "NoisePeaks":
        """From the `peak_curvatures` of some views. The span is in that function's units."""
        plane, poses, whole = (
            np.sqrt(np.abs(np.linalg.det(np.float64(curvature[:, :n, :n])))).mean() + 1e-30
            for n in (2, 5, 6)
        )
        orientations = 8 * pi**2 / symmetry_order * poses / plane
        return cls(area_px2 * plane, orientations, defocus_span * whole / poses)

    def expected_above(self, snr: ArrayLike) -> np.ndarray:
        """The mean number of peaks that noise raises above an SNR. It holds from about 5."""
        snr = np.asarray(snr, float)

        def density(axes: int) -> np.ndarray:
            return (
                eval_hermitenorm(axes - 1, snr)
                * np.exp(-(snr**2) / 2)
                / (2 * pi) ** ((axes + 1) / 2)
            )

        # The terms of fewer axes count what remains of a round template or of a short range.
        in_focus = density(2) + self.orientations * density(5)
        return self.positions * (
            in_focus + self.defocus * (density(3) + self.orientations * density(6))
        )

    def threshold(self, false_positives: float) -> float:
        """The SNR that noise exceeds this many times in a search, on average."""
        levels = np.arange(3, 12, 0.001)
        return round(float(np.interp(-false_positives, -self.expected_above(levels), levels)), 3)
