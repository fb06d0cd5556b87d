"""The whole method: particles in, a map out."""

from collections.abc import Iterator
from itertools import chain, islice
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import ArrayLike, Float, Int

from jaxem.abinitio.classes import averages_as_particles, balanced_samples, member_poses, trusted
from jaxem.abinitio.iteration import Info, step
from jaxem.abinitio.progress import progress_marks
from jaxem.abinitio.reconstruction import Reconstruction, reconstruct
from jaxem.abinitio.schedules import SCHEDULES, Schedule
from jaxem.abinitio.stage import Stage
from jaxem.abinitio.state import State, init
from jaxem.abinitio.transitions import begin_stage, impose_symmetry
from jaxem.geometry import point_group, random_rotations
from jaxem.imaging import Batch, Classes, Particles, Poses, Scale
from jaxem.parallel import (
    Contrast,
    Progress,
    batches,
    contrast_sign,
    cycle,
    prepared,
    progress_between,
    shuffled_usable,
    silent,
)

_SETTLED_FRACTION = 0.9
_fold_in = jax.jit(jax.random.fold_in)


class AbInitioResult(NamedTuple):
    reconstruction: Reconstruction
    poses: Poses
    weights: Float[np.ndarray, " count"]
    """Each particle's weight in the maps, from 0 for junk to 1."""
    halves: Int[np.ndarray, " count"]
    history: Info
    """Each field has one entry per iteration."""
    stage_of_iteration: Int[np.ndarray, " iterations"]
    symmetry_correlation: float | None
    """Between the symmetry mates of the C1 map, before the group was imposed."""


class _Source(NamedTuple):
    """The images that stages draw on: the particles, or their classes' half averages."""

    particles: Particles
    sign: float
    diameter_A: float
    order: Int[np.ndarray, " usable"]
    halves: Int[np.ndarray, " count"]
    classes: Classes | None

    def batches(self, stage: Stage, seed: int, start: int, opening: bool) -> Iterator[Batch]:
        """A stage's batches from iteration `start` on. If `opening`, one for `init` comes first."""
        window = Scale.of(self.particles, self.diameter_A).window
        images = prepared(self.particles, self.sign, window, stage.box)
        classes = self.classes if stage.balanced else None
        pool = np.arange(images.count) if classes else self.order[: stage.pool]

        def samples(start: int) -> Iterator[np.ndarray]:
            if classes is None:
                return cycle(len(pool), stage.sample, start)
            generator = np.random.default_rng([seed, start])
            return balanced_samples(generator, classes, stage.sample, stage.top_share)

        return batches(images, pool, chain(islice(samples(0), int(opening)), samples(start)))


def _checked(
    schedule: str | Schedule,
    particles: Particles,
    diameter_A: float,
    symmetric: bool,
    classes: Classes | None,
    nsample: int | None,
) -> Schedule:
    if classes and (len(classes.labels) != particles.count or not classes.counts.any()):
        raise ValueError(f"The classes must be those of these {particles.count} particles.")
    if isinstance(schedule, str):
        if schedule not in SCHEDULES:
            raise ValueError(f"Unknown schedule {schedule!r}: choose from {', '.join(SCHEDULES)}.")
        return SCHEDULES[schedule](particles, diameter_A, symmetric, classes, nsample)
    if nsample:
        raise ValueError("Stages hold their own sample sizes. Give nsample to the schedule.")
    if symmetric and not any(stage.symmetric for stage in schedule):
        raise ValueError("To impose symmetry, the schedule needs a stage with symmetric=True.")
    on_averages = [stage.on_averages for stage in schedule]
    if any(on_averages) and (
        not classes or on_averages[-1] or on_averages != sorted(on_averages)[::-1]
    ):
        raise ValueError("Stages on averages need classes, and must precede stages on particles.")
    return schedule


def abinitio(
    particles: Particles,
    diameter_A: float,
    *,
    symmetry: str = "C1",
    schedule: str | Schedule = "default",
    classes: Classes | None = None,
    nsample: int | None = None,
    seed: int = 0,
    contrast: Contrast = "auto",
    halves: Int[ArrayLike, " count"] | None = None,
    progress: Progress = silent,
) -> AbInitioResult:
    """Find a map and every particle's pose, given only the molecule's longest dimension.

    The map's hand is arbitrary, and so is its orientation, apart from the axes of `symmetry`.
    `classes` steer the search as far as the schedule asks, and `nsample` goes to a named schedule.
    """
    group, diameter_A = point_group(symmetry), float(diameter_A)
    particles.check_diameter(diameter_A)
    schedule = _checked(schedule, particles, diameter_A, len(group) > 1, classes, nsample)
    progress("Reading particles", 0.0)
    order, halves = shuffled_usable(particles, seed), particles.half_sets(halves)
    sign = contrast_sign(particles, diameter_A, contrast)
    classes = classes and trusted(classes)
    source = _Source(particles, sign, diameter_A, order, halves, classes)
    key, marks = jax.random.key(seed), progress_marks(schedule, particles.count)
    history: list[tuple[int, Info]] = []

    def run(source: _Source, numbers: range, poses: Poses | None) -> tuple[State, float | None]:
        """Some stages, from a start at the given poses or at random ones."""
        correlation = None
        for number in numbers:
            stage, opening = schedule[number], number == numbers[0]
            stage_batches = source.batches(stage, seed, len(history), opening)
            if opening:
                state = init(key, next(stage_batches), source.halves, diameter_A, poses)
            if stage.symmetric and len(state.group) < len(group):
                progress("Finding the symmetry axes", marks[number][0])
                state, found = impose_symmetry(state, group, schedule[max(number - 1, numbers[0])])
                correlation = float(found)
            # Each of a stage's numbers would else be sent to the device at every step.
            state, settings = begin_stage(state, stage.box), jax.device_put(stage)
            for done, batch in zip(marks[number], stage_batches, strict=False):
                progress(f"Stage {number + 1} of {len(schedule)}", done)
                state, info = step(_fold_in(key, len(history)), state, batch, settings)
                history.append((number + 1, jax.device_get(info)))
                if stage.stop_when_settled and info.settled_fraction > _SETTLED_FRACTION:
                    break
        return state, correlation

    on_averages, poses = sum(stage.on_averages for stage in schedule), None
    if classes and on_averages:
        averages = averages_as_particles(classes)
        rows = np.random.default_rng(seed).permutation(len(classes.averages)) * 2
        rows = np.stack([rows, rows + 1], axis=1).ravel()
        of_averages = _Source(averages, 1.0, diameter_A, rows, averages.half_sets(None), None)
        poses = member_poses(classes, halves, run(of_averages, range(on_averages), None)[0].poses)
    elif classes:
        poses = Poses(
            jax.jit(random_rotations, static_argnums=1)(key, particles.count),
            classes.poses.origins_A,
        )
    state, symmetry_correlation = run(source, range(on_averages, len(schedule)), poses)

    poses, weights = jax.device_get((state.poses, state.weights))
    del state
    reconstruction = reconstruct(
        particles,
        poses,
        symmetry=symmetry,
        weights=weights,
        halves=halves,
        diameter_A=diameter_A,
        limit_A=schedule[-1].lowpass_A[1] * 2 / 3,
        contrast="white" if sign > 0 else "dark",
        unit_variance=True,
        progress=progress_between(progress, marks[-1][0], 1),
    )
    return AbInitioResult(
        reconstruction,
        poses,
        weights,
        halves,
        Info(*np.array([info for _, info in history]).T),
        np.array([number for number, _ in history]),
        symmetry_correlation,
    )
