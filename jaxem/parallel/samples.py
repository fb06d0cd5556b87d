"""The particles that each iteration of a run gets."""

import itertools
from collections.abc import Iterable, Iterator

import numpy as np

from jaxem.imaging import Batch, Particles

EVERY_PARTICLE = 2**31 - 1
"""The size of a pool without a limit. None in its place would cost a stage its compiled code."""
_CACHE_BYTES = 256 << 20


def cycle(count: int, sample: int, start: int) -> Iterator[np.ndarray]:
    """Endless samples in a fixed order, so that a particle's noise has faded when it returns."""
    sample = min(sample, count)
    for iteration in itertools.count(start):
        yield (iteration * sample + np.arange(sample)) % count


def batches(source: Particles, pool: np.ndarray, samples: Iterable[np.ndarray]) -> Iterator[Batch]:
    """The particles at each sample's places in the pool. A small pool is prepared only once."""
    cached = source.take(pool) if 4 * source.box**2 * len(pool) <= _CACHE_BYTES else None
    for places in samples:
        yield Batch(cached.take(places) if cached else source.take(pool[places]), pool[places])
