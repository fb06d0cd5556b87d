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


def cycle_by_half(halves: np.ndarray, sample: int) -> Iterator[np.ndarray]:
    """As `cycle`, but each sample is from one half set. They take turns, as their sizes ask."""
    members = [np.flatnonzero(halves == half) for half in np.unique(halves)]
    drawn = np.zeros(len(members), int)
    while True:
        turn = np.argmin(drawn / [len(places) for places in members])
        yield members[turn].take(drawn[turn] + np.arange(sample), mode="wrap")
        drawn[turn] += sample


def in_memory_if_small(source: Particles) -> Particles:
    """Lazy particles, read once if they fit the cache."""
    small = 4 * source.box**2 * source.count <= _CACHE_BYTES
    return source.take(np.arange(source.count)) if small else source


def batches(source: Particles, pool: np.ndarray, samples: Iterable[np.ndarray]) -> Iterator[Batch]:
    """The particles at each sample's places in the pool. A small pool is prepared only once."""
    lazy = not isinstance(source.images, np.ndarray)
    cached = source.take(pool) if lazy and 4 * source.box**2 * len(pool) <= _CACHE_BYTES else None
    for places in samples:
        yield Batch(cached.take(places) if cached else source.take(pool[places]), pool[places])
