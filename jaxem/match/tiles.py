"""How a micrograph is cut into tiles that fit a memory budget."""

from itertools import product
from math import ceil, prod
from typing import NamedTuple

import jax

from jaxem.imaging import fast_box
from jaxem.parallel import device_memory_bytes

LATTICE = 8
"""The lattice of scored positions has this many points to a whole number of pixels."""
# One point of a Fourier transform takes about as long as this many scores.
_TRANSFORM_COST = 12
_LARGEST_TRANSFORM = 1024


class Tiling(NamedTuple):
    """Square tiles on a lattice of positions. Sizes count its points."""

    spacing_px: float
    transformed: int
    """The side that is Fourier transformed."""
    scored: int
    """The side of the part that the template's reach leaves unwrapped."""

    def to_px(self, points: int) -> int:
        return round(points * self.spacing_px)

    def cost(self, shape: tuple[int, ...], kernels: int, orientations: int) -> int:
        """The work on one defocus plane of a micrograph, counted in scores."""
        transforms = _TRANSFORM_COST * kernels * self.transformed**2
        return prod(self.counts(shape)) * (transforms + orientations * self.scored**2)

    def counts(self, shape: tuple[int, ...]) -> list[int]:
        """How many tiles cover the rows and the columns of a micrograph."""
        return [ceil(size / self.to_px(self.scored)) for size in shape]


def choose_tiling(
    shape: tuple[int, ...],
    box: int,
    spacing_px: float,
    kernels: int,
    orientations: int,
    budget_bytes: int | None = None,
) -> Tiling:
    """The tiling that costs least, of those whose features fit the budget."""
    budget_bytes = budget_bytes or device_memory_bytes() // 8
    if jax.default_backend() == "cpu":  # Larger tiles would save it little time.
        budget_bytes = min(budget_bytes, 1 << 30)
    # Features are complex, and are held twice while they are put in order.
    largest = min(int((budget_bytes / (16 * kernels)) ** 0.5), _LARGEST_TRANSFORM)

    def tiling(scored: int) -> Tiling:
        transformed = LATTICE // 2 * fast_box((scored + box / spacing_px) * 2 / LATTICE)
        return Tiling(spacing_px, transformed, scored)

    tilings = map(tiling, range(LATTICE, max(largest, LATTICE) + 1, LATTICE))
    return min(tilings, key=lambda tiling: tiling.cost(shape, kernels, orientations))


def tile_corners(tiling: Tiling, shape: tuple[int, ...]) -> list[tuple[int, ...]]:
    """The first (row, column) of each tile, on the lattice."""
    return list(
        product(*(range(0, n * tiling.scored, tiling.scored) for n in tiling.counts(shape)))
    )
