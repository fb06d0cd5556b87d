"""How long a search will take on this device."""

import time
from collections import Counter
from collections.abc import Iterable

import jax
import numpy as np

from jaxem.match.blocks import device_blocks, view_peaks
from jaxem.match.search import Search

_REPEATS = 5
_COMPILATION_S = 12
SCORING_SHARE = 0.7
"""Of the time for a micrograph. Refinement takes the rest."""


def estimate_seconds(search: Search, shapes: Iterable[tuple[int, ...]]) -> float:
    """The rough wall time for micrographs of these shapes, from timing one block of scores."""
    grid, blocks, times_s = search.grid, device_blocks(), []
    sizes = ((count, *search.basis.weights.shape[1:]) for count in (blocks.pixels, blocks.views))
    block = jax.device_put([np.ones(size, np.complex64) for size in sizes])
    score = jax.jit(view_peaks, static_argnums=(2, 3, 4))
    for _ in range(1 + _REPEATS):
        start = time.perf_counter()
        score(*block, grid.angles, 1, blocks).block_until_ready()
        times_s.append(time.perf_counter() - start)
    score_s = np.median(times_s[1:]) / (2 * blocks.pixels * blocks.views * grid.angles)
    plane_scores = sum(
        count * search.tiling(shape).cost(shape, search.basis.size, grid.orientations)
        for shape, count in Counter(shapes).items()
    )
    return _COMPILATION_S + score_s * plane_scores * len(grid.defocus_offsets_A) / SCORING_SHARE
