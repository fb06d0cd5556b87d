"""Array sizes that follow from a data set's dimensions."""

from math import ceil, pi
from typing import NamedTuple

from scipy.fft import next_fast_len

from jaxem.imaging.particles import Particles

# Diameters. The margin holds off-centre particles and what the CTF spreads out.
_WINDOW = 1.4


def fast_box(least: float | int) -> int:
    """The smallest even size from `least` that FFTs handle well."""
    return 2 * next_fast_len(ceil(least / 2), real=True)


class Scale(NamedTuple):
    """Converts resolutions into array sizes, for the part of each image that alignment looks at."""

    window: int
    """The side of that part, in input pixels."""
    field_A: float
    diameter_A: float

    @classmethod
    def of(cls, particles: Particles, diameter_A: float | int) -> "Scale":
        pixel_size_A = float(particles.pixel_size_A)
        window = min(particles.box, fast_box(_WINDOW * diameter_A / pixel_size_A))
        return cls(window, window * pixel_size_A, float(diameter_A))

    def attainable_A(self, resolution_A: float) -> float:
        return max(resolution_A, self.field_A / (self.window // 2 - 1))

    def shell(self, resolution_A: float) -> int:
        return round(self.field_A / self.attainable_A(resolution_A))

    def box(self, resolution_A: float) -> int:
        return min(fast_box(2 * self.shell(resolution_A) + 2), self.window)

    def harmonics(self, resolution_A: float) -> int:
        """Enough for the density within 0.8 of the radius, which is nearly all of it."""
        return ceil(pi * 0.8 * self.diameter_A / self.attainable_A(resolution_A)) + 2
