"""The schedules on offer. Each is a tuple of stages, computed from the data's own dimensions."""

from collections.abc import Callable
from dataclasses import replace
from math import ceil
from typing import Literal

from jaxem.abinitio.classes import lowpass_limits_A, trusted
from jaxem.abinitio.recipes import (
    catch_up_stage,
    last_stages,
    parting_stages,
    settle_stage,
    shape_stage,
    stage_limits_A,
    twin_stage,
)
from jaxem.abinitio.stage import Regulariser, Schedule, Search, Stage
from jaxem.geometry import point_group
from jaxem.imaging import Classes, Particles, Scale

Mode = Literal["independent", "docked"]

_LEAST_CLASSES = 16


def _outline_a_map(kept: Classes) -> bool:
    """A few averages fit almost any shape."""
    return len(kept.averages) >= _LEAST_CLASSES


def default_schedule(
    particles: Particles,
    diameter_A: float,
    symmetry: str = "C1",
    classes: Classes | None = None,
    nsample: int | None = None,
    states: int = 1,
    mode: Mode = "independent",
) -> Schedule:
    """Find the shape with many small samples, settle every pose, then refine off the grid.

    The shape is found from a pool of `nsample` particles. For one map, `classes` give the start and
    that stage's limits, and halve its length. After it, the half sets are aligned apart.
    """
    scale, count = Scale.of(particles, diameter_A), particles.count
    symmetric, docked = len(point_group(symmetry)) > 1, mode == "docked" and states > 1
    at_first = 1 if docked else states
    shape = shape_stage(scale, count, at_first, nsample)
    shape_A, settle_A, _ = stage_limits_A(scale)
    stages: list[Stage] = []
    kept = classes and trusted(classes)
    if kept and _outline_a_map(kept) and at_first == 1:
        first_A, last_A = (
            max(min(limit_A, diameter_A / 6), settle_A)
            for limit_A in lowpass_limits_A(kept, len(_TABLE_1))[:2]
        )
        stages.append(_averages_stage(particles, diameter_A, kept))
        shape = replace(shape, iterations=280, lowpass_A=(first_A, last_A), box=scale.box(last_A))
    stages.append(shape)
    # An off-centre particle needs several visits to find its origin, and coarse ones are cheapest.
    # The visits also undo what the half sets have shared beyond the usual limit.
    if count > shape.pool or shape.lowpass_A[1] < shape_A:
        visits = 4 if at_first == 1 and count > shape.pool else 2
        stages.append(catch_up_stage(shape, count, visits, max(shape_A, shape.lowpass_A[1])))
    settle = settle_stage(scale, count, at_first)
    if symmetric:
        pool = 10_000 * at_first
        stages.append(
            replace(settle_stage(scale, min(count, pool), at_first), iterations=20, pool=pool)
        )
    if symmetry.upper()[0] in "TOI" and at_first == 1:
        stages.append(twin_stage(scale, count))
    stages.append(replace(settle, symmetric=symmetric))
    return *stages, *last_stages(scale, count, states, docked)


def coarse_schedule(particles: Particles, diameter_A: float, last: Stage) -> Schedule:
    """Stages that step back to a coarser limit, from which a stuck search may find its way."""
    scale, count = Scale.of(particles, diameter_A), particles.count
    shared_A = max(diameter_A / 6.5, stage_limits_A(scale)[0])
    return parting_stages(scale, count, last.states, last.docked, shared_A, last.reject_junk)


def shared_limit_A(schedule: Schedule) -> float:
    """The finest detail of a shared reference that the final poses can have followed."""
    limit_A = float("inf")
    for stage in reversed(schedule):
        limit_A = min(limit_A, max(min(stage.lowpass_A), stage.shared_A))
        if stage.search == "posterior" and stage.polish != "pose":  # It draws all poses anew.
            break
    return limit_A


# Table 1: search, regulariser, best share of each class, shift search, directions, iterations.
_TABLE_1: tuple[tuple[Search, Regulariser, float, bool, int, int], ...] = (
    ("hill_climbing", "none", 0.0, False, 500, 20),
    ("hill_climbing", "none", 0.0, False, 500, 20),
    ("hill_climbing", "ml", 0.0, True, 1000, 17),
    ("hill_climbing", "ml", 0.5, True, 1000, 17),
    ("table", "icm", 0.5, True, 1000, 17),
    ("table", "icm", 0.5, True, 1000, 17),
    ("table", "icm", 0.85, True, 2500, 15),
    ("table", "icm", 0.85, True, 2500, 30),
)


def averages_stage(particles: Particles, diameter_A: float, classes: Classes) -> Stage:
    """The start from class averages (2.9): the default's first stage, on the half averages."""
    return _averages_stage(particles, diameter_A, trusted(classes))


def _averages_stage(particles: Particles, diameter_A: float, kept: Classes) -> Stage:
    count = 2 * len(kept.averages)
    return replace(
        shape_stage(Scale.of(particles, diameter_A), count),
        on_averages=True,
        iterations=200,
        sample=-(-count // 4),
        memory=(0.1, 0.5),
        temperature=(15.0, 1.0),  # Images this clean would else keep the first poses they get.
    )


def paper_schedule(
    particles: Particles,
    diameter_A: float,
    symmetry: str = "C1",
    classes: Classes | None = None,
    nsample: int | None = None,
    states: int = 1,
    mode: Mode = "independent",
) -> Schedule:
    """The paper's Table 1 on `nsample` particles at a time, then stages on all of them.

    Table 1 aligns both half sets to one map, so their FSC is no measure of it. The added stages
    draw every pose again at low resolution, and refine the half sets apart.

    Without classes, samples are uniform, the start is random, and limits halve their gap from
    20 Å to 6 Å at each stage.
    """
    scale, count = Scale.of(particles, diameter_A), particles.count
    limits_A = [6 + 14 / 2**index for index in range(7)] + [6.0]
    kept = classes and trusted(classes)
    if kept:
        limits_A = lowpass_limits_A(kept, len(_TABLE_1))
    limits_A = [scale.attainable_A(min(limit_A, diameter_A / 4)) for limit_A in limits_A]
    sample = min(nsample or min(25_000 * states, ceil(0.9 * count)), count)
    stages, docked = [], mode == "docked" and states > 1
    if kept and _outline_a_map(kept) and (docked or states == 1):
        stages.append(_averages_stage(particles, diameter_A, kept))
    for index, (search, regulariser, share, shifts, directions, iterations) in enumerate(_TABLE_1):
        automatic, limit_A = index >= 6, limits_A[index]
        stages.append(
            Stage(
                iterations=iterations,
                sample=sample,
                balanced=True,
                top_share=share,
                lowpass_A=(limits_A[index - 1] if automatic else limit_A, limit_A),
                box=scale.box(2 * limit_A / 3),  # A pixel of a third of the limit.
                search=search,
                regulariser=regulariser,
                directions=directions,
                rings=scale.shell(limit_A),
                harmonics=scale.harmonics(limit_A),
                shift_grid=5 if shifts else 1,
                polish="shift" if shifts else "none",
                automatic_lowpass=automatic,
                memory=(1 - sample / count if index >= 4 else 0.0,) * 2,
                symmetric=len(point_group(symmetry)) > 1 and index >= 3,
                stop_when_settled=not (docked and index == 7),
                states=1 if docked and index < 7 else states,
            )
        )
    return *stages, *parting_stages(scale, count, states, docked, stage_limits_A(scale)[0], False)


SCHEDULES: dict[str, Callable[..., Schedule]] = {
    "default": default_schedule,
    "paper": paper_schedule,
}
"""The schedules that have a name."""
