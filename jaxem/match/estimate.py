"""How long a search will take on these devices and hosts."""

import time
from collections.abc import Sequence

import jax
import numpy as np
from jaxtyping import Array

from jaxem.match.blocks import device_blocks, view_peaks
from jaxem.match.driver import SCORING_SHARE
from jaxem.match.many import deal
from jaxem.match.search import Search
from jaxem.parallel import map_devices, replicate

_REPEATS = 5
_COMPILATION_S = 12


def _score_block(_: Array, features: Array, weights: Array, angles: int) -> Array:
    return view_peaks(features, weights, angles, 1, device_blocks())


def _score_seconds(search: Search) -> float:
    """The time for one score on one device. All are kept busy, since CPU devices share cores."""
    angles, blocks, terms = search.grid.angles, device_blocks(), search.basis.weights.shape[1:]
    block = replicate([np.ones((n, *terms), np.complex64) for n in (blocks.pixels, blocks.views)])
    devices, times_s = np.zeros(jax.local_device_count()), []
    for _ in range(1 + _REPEATS):
        start = time.perf_counter()
        map_devices(_score_block, devices, *block, angles=angles).block_until_ready()
        times_s.append(time.perf_counter() - start)
    return float(np.median(times_s[1:])) / (2 * blocks.pixels * blocks.views * angles)


def estimate_seconds(search: Search, shapes: Sequence[tuple[int, ...]]) -> float:
    """The rough wall time for micrographs of these shapes, if the other hosts are like this one."""
    sizes = search.basis.size, search.grid.orientations, jax.local_device_count()
    costs = {shape: search.tiling(shape).cost(shape, *sizes) for shape in set(shapes)}
    plane_scores = sum(max(costs[shape] for shape in dealt) for dealt in deal(shapes))
    scores = plane_scores * len(search.grid.defocus_offsets_A)
    return _COMPILATION_S + _score_seconds(search) * scores / SCORING_SHARE
