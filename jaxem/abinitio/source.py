"""The images that a run's stages draw on."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from jaxtyping import Int

from jaxem.abinitio.classes import balanced_samples
from jaxem.abinitio.stage import Stage
from jaxem.imaging import Batch, Classes, Particles, Scale
from jaxem.parallel import batches, cycle, cycle_by_half, in_memory_if_small, prepared


@dataclass(frozen=True)
class Source:
    """Particles, or their classes' half averages. Stages and seeds share what it has prepared."""

    particles: Particles
    sign: float
    diameter_A: float
    halves: Int[np.ndarray, " count"]
    classes: Classes | None = None
    _by_box: dict[int, Particles] = field(default_factory=dict)

    def at_box(self, box: int) -> Particles:
        if box not in self._by_box:
            window = Scale.of(self.particles, self.diameter_A).window
            self._by_box[box] = in_memory_if_small(prepared(self.particles, self.sign, window, box))
        return self._by_box[box]

    def batches(
        self, stage: Stage, order: Int[np.ndarray, " usable"], seed: int, iteration: int
    ) -> Iterator[Batch]:
        """A stage's batches, from this iteration of the run on. Pools are the first in `order`."""
        images, pool = self.at_box(stage.box), order[: stage.pool]
        if stage.shared_A:
            samples = cycle_by_half(self.halves[pool], stage.sample)
        elif stage.balanced and self.classes:
            pool, generator = np.arange(images.count), np.random.default_rng([seed, iteration])
            samples = balanced_samples(generator, self.classes, stage.sample, stage.top_share)
        else:
            samples = cycle(len(pool), stage.sample, iteration)
        return batches(images, pool, samples)
