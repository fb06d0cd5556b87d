"""How a micrograph is cut into tiles that fit a memory budget, and shared among devices.

Scores depend a little on the size of the tiles, so that does not depend on the number of devices.
Devices that would be idle share a tile instead: each transforms it, and scores a band of its rows.
"""

from itertools import product, starmap
from math import ceil, prod
from typing import NamedTuple

import jax

from jaxem.imaging import fast_box
from jaxem.parallel import device_memory_bytes, host_memory_bytes

LATTICE = 8
"""The lattice of scored positions has this many points to a whole number of pixels."""
# One point of a Fourier transform takes about as long as this many scores.
_TRANSFORM_COST = 12
_LARGEST_TRANSFORM = 1024
_MEMORY_SHARE = 8
_LARGEST_CPU_BYTES = 1 << 30  # Larger tiles would save a CPU little time.
_FEATURE_BYTES = 16  # They are complex, and are held twice while they are put in order.


class Band(NamedTuple):
    """The work of one device at a time, on the lattice."""

    corner: tuple[int, ...]
    """The first (row, column) of its tile."""
    first_row: int
    """Within the tile."""


class Tiling(NamedTuple):
    """Square tiles on a lattice of positions. Sizes count its points."""

    spacing_px: float
    transformed: int
    """The side that is Fourier transformed."""
    scored: int
    """The side of the part that the template's reach leaves unwrapped."""
    band_rows: int
    """How many rows of that part one device scores."""

    def to_px(self, points: int) -> int:
        return round(points * self.spacing_px)

    def cost(self, shape: tuple[int, ...], kernels: int, orientations: int, devices: int) -> int:
        """Each device's work on one defocus plane of a micrograph, counted in scores."""
        rounds = ceil(prod(self.counts(shape)) * ceil(self.scored / self.band_rows) / devices)
        transforms = _TRANSFORM_COST * kernels * self.transformed**2
        return rounds * (transforms + orientations * self.scored * self.band_rows)

    def counts(self, shape: tuple[int, ...]) -> list[int]:
        """How many tiles cover the rows and the columns of a micrograph."""
        return [ceil(size / self.to_px(self.scored)) for size in shape]

    def bands(self, shape: tuple[int, ...]) -> list[Band]:
        """Those that cover a micrograph once. A tile's last band may reach beyond it."""
        corners = product(*(range(0, n * self.scored, self.scored) for n in self.counts(shape)))
        return list(starmap(Band, product(corners, range(0, self.scored, self.band_rows))))


def choose_tiling(
    shape: tuple[int, ...],
    box: int,
    spacing_px: float,
    kernels: int,
    orientations: int,
    budget_bytes: int | None = None,
) -> Tiling:
    """The tiling that costs least, of those whose features fit the budget."""
    devices, band_bytes = jax.local_device_count(), device_memory_bytes() // _MEMORY_SHARE
    on_cpu_bytes = min(host_memory_bytes() // _MEMORY_SHARE, _LARGEST_CPU_BYTES)
    tile_bytes = budget_bytes or (on_cpu_bytes if jax.default_backend() == "cpu" else band_bytes)
    largest = min(int((tile_bytes / (_FEATURE_BYTES * kernels)) ** 0.5), _LARGEST_TRANSFORM)

    def tiling(scored: int) -> Tiling:
        transformed = LATTICE // 2 * fast_box((scored + box / spacing_px) * 2 / LATTICE)
        return Tiling(spacing_px, transformed, scored, scored)

    tilings = map(tiling, range(LATTICE, max(largest, LATTICE) + 1, LATTICE))
    whole = min(tilings, key=lambda tiling: tiling.cost(shape, kernels, orientations, 1))
    # CPU devices share their memory, so one of them may not hold a whole tile.
    fewest = ceil(_FEATURE_BYTES * kernels * whole.scored**2 / band_bytes)
    banded = (whole._replace(band_rows=ceil(whole.scored / (fewest + n))) for n in range(devices))
    return min(banded, key=lambda tiling: tiling.cost(shape, kernels, orientations, devices))
