"""The whole method: particles in, a map out."""

from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import ArrayLike, Float, Int

from jaxem.abinitio.iteration import Info, step
from jaxem.abinitio.progress import progress_marks
from jaxem.abinitio.reconstruction import Reconstruction, reconstruct
from jaxem.abinitio.schedules import SCHEDULES, Schedule
from jaxem.abinitio.state import init
from jaxem.abinitio.transitions import begin_stage, impose_symmetry
from jaxem.geometry import point_group
from jaxem.imaging import Batch, Particles, Poses, Scale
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


def abinitio(
    particles: Particles,
    diameter_A: float,
    *,
    symmetry: str = "C1",
    schedule: str | Schedule = "default",
    seed: int = 0,
    contrast: Contrast = "auto",
    halves: Int[ArrayLike, " count"] | None = None,
    progress: Progress = silent,
) -> AbInitioResult:
    """Find a map and every particle's pose, given only the molecule's longest dimension.

    The map's hand is arbitrary, and so is its orientation, apart from the axes of `symmetry`.
    """
    group, diameter_A = point_group(symmetry), float(diameter_A)
    particles.check_diameter(diameter_A)
    if isinstance(schedule, str):
        if schedule not in SCHEDULES:
            raise ValueError(f"Unknown schedule {schedule!r}: choose from {', '.join(SCHEDULES)}.")
        schedule = SCHEDULES[schedule](particles, diameter_A, len(group) > 1)
    if len(group) > 1 and not any(stage.symmetric for stage in schedule):
        raise ValueError(f"To impose {symmetry}, the schedule needs a stage with symmetric=True.")
    progress("Reading particles", 0.0)
    order, halves = shuffled_usable(particles, seed), particles.half_sets(halves)
    sign = contrast_sign(particles, diameter_A, contrast)
    window = Scale.of(particles, diameter_A).window

    key, first = jax.random.key(seed), schedule[0]
    start = order[: first.sample]
    batch = Batch(prepared(particles, sign, window, first.box).take(start), start)
    state, symmetry_correlation = init(key, batch, halves, diameter_A), None
    marks = progress_marks(schedule, particles.count)
    history: list[tuple[int, Info]] = []
    for number, stage in enumerate(schedule):
        if stage.symmetric and len(state.group) < len(group):
            progress("Finding the symmetry axes", marks[number][0])
            previous = schedule[max(number - 1, 0)]
            state, symmetry_correlation = impose_symmetry(state, group, previous)
        state = begin_stage(state, stage.box)
        source = prepared(particles, sign, window, stage.box)
        pool = order[: stage.pool]
        samples = cycle(len(pool), stage.sample, len(history), stage.iterations)
        for done, batch in zip(marks[number], batches(source, pool, samples), strict=True):
            progress(f"Stage {number + 1} of {len(schedule)}", done)
            state, info = step(jax.random.fold_in(key, len(history)), state, batch, stage)
            history.append((number + 1, jax.device_get(info)))
            if stage.stop_when_settled and info.settled_fraction > _SETTLED_FRACTION:
                break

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
        None if symmetry_correlation is None else float(symmetry_correlation),
    )
