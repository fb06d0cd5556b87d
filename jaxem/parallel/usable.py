"""Which images are finite and not blank."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np
from jaxtyping import Bool, Int

from jaxem.display import Progress, silent
from jaxem.imaging import Particles
from jaxem.parallel.checkpoint import NO_CHECKPOINT, Checkpoint
from jaxem.parallel.hosts import share_among_hosts
from jaxem.parallel.memory import images_per_transfer
from jaxem.parallel.passes import collect_rows
from jaxem.parallel.pipeline import read_ahead

MIN_PARTICLES = 20
"""The fewest for a classification, or for each state."""


def _check(particles: Particles, indices: Int[np.ndarray, " count"]) -> Bool[np.ndarray, " count"]:
    size, usable = images_per_transfer(particles.box), []
    chunks = np.split(indices, range(size, len(indices), size))
    for images in map(np.asarray, read_ahead(particles.images.__getitem__, chunks)):
        low, high = images.min(axis=(1, 2)), images.max(axis=(1, 2))
        usable.append(np.isfinite(low) & np.isfinite(high) & (low < high))
    return np.concatenate(usable)


def usable_images(
    particles: Particles, checkpoint: Checkpoint = NO_CHECKPOINT, progress: Progress = silent
) -> Bool[np.ndarray, " count"]:
    """The answer for every image, which takes a pass over them all."""
    check, indices = partial(_check, particles), np.arange(particles.count)
    return collect_rows(check, indices, np.empty(0, bool), checkpoint, progress, "Checking images")


def first_usable(
    particles: Particles, order: Int[np.ndarray, " candidates"], count: int
) -> Int[np.ndarray, " usable"]:
    """The first `count` usable images in an order, or all there are. It reads few others."""
    found, start = order[:0], 0
    while len(found) < count and start < len(order):
        block = order[start : start + max(count - len(found), start // 8)]
        found = np.append(found, block[share_among_hosts(partial(_check, particles), block)])
        start += len(block)
    return found[:count]


class Order:
    """The usable images in an order. A run can start from the first few before all are checked."""

    def __init__(
        self,
        particles: Particles,
        indices: Int[np.ndarray, " count"],
        usable: Callable[[], Bool[np.ndarray, " count"]],
    ) -> None:
        self.particles, self.indices = particles, indices
        self.usable = cache(usable)
        """Gives the `usable_images`, and is not called before they are all needed."""
        self._first = cache(partial(first_usable, particles, indices))

    def pool(self, count: int) -> Int[np.ndarray, " pool"]:
        """The first `count` of them, or all there are."""
        if count < len(self.indices):
            return self._first(count)
        return self.indices[self.usable()[self.indices]]


def check_enough(usable_count: int) -> None:
    """Refuse a set that is too small for any run."""
    if usable_count < MIN_PARTICLES:
        raise ValueError(
            f"Only {usable_count} images are finite and not blank, and a run needs {MIN_PARTICLES} "
            "at the very least. Give it more particles: a few thousand is usual."
        )
