"""The particles that each iteration of a run gets."""

import itertools
from collections.abc import Iterator, Sequence

import jax
import numpy as np
from jaxtyping import Int

from jaxem.imaging import Batch, Particles
from jaxem.parallel.devices import distribute, host_rows
from jaxem.parallel.hosts import least_on_any_host, share_among_hosts
from jaxem.parallel.memory import host_memory_bytes
from jaxem.parallel.pipeline import read_ahead
from jaxem.parallel.prepare import PreparedImages

EVERY_PARTICLE = 2**31 - 1
"""The size of a pool without a limit. None in its place would cost a stage its compiled code."""
_CACHE_SHARE, _MOST_CACHE_BYTES = 1 / 12, 2 << 30
_STEPS_PER_PASS, _LARGEST_SAMPLE = 48, 8192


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


def read_together(source: Particles, indices: Int[np.ndarray, " count"]) -> Particles:
    """`Particles.take`, of which each host reads its share."""
    images = share_among_hosts(source.images.__getitem__, indices)
    return Particles(images, jax.tree.map(lambda f: f[indices], source.ctf), source.pixel_size_A)


def host_share(source: Particles, indices: Int[np.ndarray, " count"]) -> Particles:
    """The `Share` of a batch for each of this host's devices, along a new leading axis."""
    own, images = indices[host_rows(len(indices))], source.images
    images = images.on_devices(own) if isinstance(images, PreparedImages) else images[own]
    ctf = jax.tree.map(lambda field: field[own], source.ctf)
    return distribute(Particles(images, ctf, np.full(len(own), source.pixel_size_A)))


def batches(
    source: Particles, pool: Int[np.ndarray, " pool"], samples: Sequence[np.ndarray]
) -> Iterator[Batch]:
    """The `host_share` of the particles at each sample's places in the pool, read ahead.

    A pool that fits in memory is read only once, if the samples would go through it more often.
    """
    room_bytes = min(_CACHE_SHARE * least_on_any_host(host_memory_bytes()), _MOST_CACHE_BYTES)
    rows = pool
    if sum(map(len, samples)) > len(pool) and 4 * source.box**2 * len(pool) <= room_bytes:
        in_file_order, rows = np.unique(pool, return_inverse=True)
        source = read_together(source, in_file_order)
    return read_ahead(lambda places: Batch(host_share(source, rows[places]), pool[places]), samples)


def large_sample(least: int, count: int) -> int:
    """The sample for a pass over a set. Where that is large, fewer steps keep many devices busy."""
    wanted = min(count // _STEPS_PER_PASS, _LARGEST_SAMPLE)
    return wanted if wanted > 1.5 * least else least  # Another size has to be compiled.
