"""The images that a run's stages draw on."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

import numpy as np
from jaxtyping import Bool, Int

from jaxem.abinitio.classes import balanced_samples
from jaxem.abinitio.stage import Stage
from jaxem.display import Progress, silent
from jaxem.imaging import Batch, Classes, Particles, Scale
from jaxem.parallel import (
    NO_CHECKPOINT,
    Checkpoint,
    Order,
    batches,
    cycle,
    cycle_by_half,
    prepared,
    read_together,
    usable_images,
)


@dataclass(frozen=True)
class Source:
    """Particles, or their classes' half averages."""

    particles: Particles
    sign: float
    diameter_A: float
    halves: Int[np.ndarray, " count"]
    classes: Classes | None = None
    _usable: list[np.ndarray] = field(default_factory=list)

    def usable(
        self, checkpoint: Checkpoint = NO_CHECKPOINT, progress: Progress = silent
    ) -> Bool[np.ndarray, " count"]:
        """The `usable_images`, which all seeds share."""
        if not self._usable:
            self._usable.append(usable_images(self.particles, checkpoint, progress))
        return self._usable[0]

    def at_box(self, box: int) -> Particles:
        return prepared(
            self.particles, self.sign, Scale.of(self.particles, self.diameter_A).window, box
        )

    def _samples(
        self, stage: Stage, order: Order, seed: int, iteration: int
    ) -> tuple[Int[np.ndarray, " pool"], Iterator[np.ndarray]]:
        """A stage's pool and endless places in it, if it begins at this iteration of the run."""
        if stage.balanced and self.classes and not stage.shared_A:
            generator = np.random.default_rng([seed, iteration])
            samples = balanced_samples(generator, self.classes, stage.sample, stage.top_share)
            return np.arange(self.particles.count), samples
        pool = order.pool(stage.pool)
        if stage.shared_A:
            return pool, cycle_by_half(self.halves[pool], stage.sample)
        return pool, cycle(len(pool), stage.sample, iteration)

    def first_batch(self, stage: Stage, order: Order, seed: int) -> Batch:
        """The whole of a run's first sample."""
        pool, samples = self._samples(stage, order, seed, 0)
        indices = pool[next(samples)]
        return Batch(read_together(self.at_box(stage.box), indices), indices)

    def batches(
        self, stage: Stage, order: Order, seed: int, iteration: int, done: int
    ) -> Iterator[Batch]:
        """What remains, after `done`, of a stage that began at this iteration of the run."""
        pool, samples = self._samples(stage, order, seed, iteration)
        return batches(self.at_box(stage.box), pool, list(islice(samples, done, stage.iterations)))
