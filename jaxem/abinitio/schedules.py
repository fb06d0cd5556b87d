"""The schedules on offer. Each is a tuple of stages, computed from the data's own dimensions."""

from collections.abc import Callable
from dataclasses import replace
from math import ceil
from typing import Literal

from jaxem.abinitio.classes import lowpass_limits_A, trusted
from jaxem.abinitio.stage import Regulariser, Search, Stage
from jaxem.geometry import point_group
from jaxem.imaging import Classes, Particles, Scale
from jaxem.parallel import EVERY_PARTICLE

Schedule = tuple[Stage, ...]
Mode = Literal["independent", "docked"]

_SHAPE_POOL = 3000
_LEAST_CLASSES = 16
_UNSHARED_SHELLS = 4


def _outline_a_map(kept: Classes) -> bool:
    """A few averages fit almost any shape."""
    return len(kept.averages) >= _LEAST_CLASSES


def _limits_A(scale: Scale) -> tuple[float, float, float]:
    """Where the shape, settling and refining stages end.

    They are fractions of the diameter, since the number of views that a limit can tell apart, and
    so the difficulty and the cost, depends on that ratio alone.
    """
    shape_A, settle_A, final_A = (max(scale.diameter_A / ratio, 4.0) for ratio in (9, 15, 40))
    shape_A = max(shape_A, scale.field_A / (scale.window // 2 - _UNSHARED_SHELLS))
    return shape_A, min(settle_A, shape_A), final_A


def _shape_stage(scale: Scale, count: int, states: int = 1, pool: int | None = None) -> Stage:
    shape_A, scanned_A = _limits_A(scale)[0], scale.diameter_A / 7
    return Stage(
        iterations=560 if states == 1 else 280,
        sample=min(128 * states, count),
        pool=pool or _SHAPE_POOL * states,
        lowpass_A=(max(scale.diameter_A / 6, shape_A), shape_A),
        box=scale.box(shape_A),
        search="posterior",
        regulariser="none",
        directions=300,
        rings=scale.shell(scanned_A),
        harmonics=scale.harmonics(scanned_A),
        trial_origins=7,
        shift_grid=7,
        memory=(0.1, 0.7),
        # Junk is lumpier than particles, and would else shape the map that they gather in.
        selective=(2.0, -1.0) if states > 1 else (0.0, 0.0),
        states=states,
        positive=True,
        reject_junk=True,
    )


def _catch_up_stage(shape: Stage, count: int, visits: int) -> Stage:
    return replace(
        shape,
        iterations=ceil(visits * count / shape.sample),
        pool=EVERY_PARTICLE,
        lowpass_A=(shape.lowpass_A[1],) * 2,
        memory=(0.9, 0.9),
        selective=(0.0, 0.0),
    )


def _twin_stage(scale: Scale, count: int) -> Stage:
    """A molecule of polyhedral symmetry is nearly round, and its views differ in detail alone."""
    shape = _shape_stage(scale, count)
    limit_A = shape.lowpass_A[1]
    return replace(
        shape,
        iterations=180,
        sample=min(64, count),
        lowpass_A=(limit_A, limit_A),
        directions=1200,
        rings=scale.shell(limit_A),
        harmonics=scale.harmonics(limit_A),
        trial_origins=2,
        memory=(0.3, 0.7),
        positive=False,
        symmetric=True,
        try_twin=True,
    )


def _settle_stage(scale: Scale, count: int, states: int) -> Stage:
    shape_A, settle_A, _ = _limits_A(scale)
    sample = min(512 * states, -(-count // 2))
    return replace(
        _shape_stage(scale, count, states),
        iterations=max(30 if states == 1 else 20, ceil(2 * count / sample)),
        sample=sample,
        pool=EVERY_PARTICLE,
        lowpass_A=(shape_A, settle_A),
        box=scale.box(settle_A),
        regulariser="ml",
        shared_A=shape_A,
        directions=700,
        rings=scale.shell(scale.diameter_A / 11),
        harmonics=scale.harmonics(scale.diameter_A / 11),
        trial_origins=4,
        polish="pose",
        memory=(0.2, 0.65),
        selective=(0.0, 0.0),
    )


def _refine_stage(scale: Scale, count: int, states: int, docked: bool) -> Stage:
    shape_A, settle_A, final_A = _limits_A(scale)
    # Each half set is covered by a whole number of samples, and four at the least in all.
    samples = 2 * max(min(round(count / (2048 * states)), 8), ceil(count / 16_384), 2)
    return Stage(
        iterations=2 * samples,
        sample=ceil(count / samples),
        lowpass_A=(settle_A, final_A),
        box=scale.box(final_A),
        search="local",
        regulariser="ml",
        shared_A=shape_A,
        polish="pose",
        memory=(1 - 2 / samples,) * 2,
        # Docked states overlap, and the likeliest is right more often than a draw.
        temperature=(0.1, 0.1) if docked else (1.0, 1.0),
        states=states,
        docked=docked,
        positive=True,
        reject_junk=True,
        symmetric=True,
    )


def _split_stage(scale: Scale, count: int, states: int) -> Stage:
    """Docked states start alike, and grow apart by what their samples happen to differ in."""
    settle_A, sample = _limits_A(scale)[1], min(256 * states, -(-count // 2))
    return replace(
        _refine_stage(scale, count, states, docked=True),
        iterations=max(100, ceil(count / sample)),
        sample=sample,
        lowpass_A=(settle_A, settle_A),
        box=scale.box(settle_A),
        memory=(0.3, 0.8),
        temperature=(1.0, 1.0),
    )


def _last_stages(scale: Scale, count: int, states: int, docked: bool) -> Schedule:
    refine = _refine_stage(scale, count, states, docked)
    return (_split_stage(scale, count, states), refine) if docked else (refine,)


def _parting_stages(
    scale: Scale, count: int, states: int, docked: bool, shared_A: float, reject_junk: bool
) -> Schedule:
    """From any maps, draw all poses anew at the shared limit, and refine the half sets apart."""
    again = _catch_up_stage(_shape_stage(scale, count, states), count, visits=2)
    apart = _settle_stage(scale, count, states), *_last_stages(scale, count, states, docked)
    stages = (
        replace(again, lowpass_A=(shared_A, shared_A)),
        *(replace(stage, shared_A=shared_A) for stage in apart),
    )
    return tuple(replace(stage, symmetric=True, reject_junk=reject_junk) for stage in stages)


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
    shape = _shape_stage(scale, count, at_first, nsample)
    stages: list[Stage] = []
    kept = classes and trusted(classes)
    if kept and _outline_a_map(kept) and at_first == 1:
        first_A, last_A = (
            max(min(limit_A, diameter_A / 6), shape.lowpass_A[1])
            for limit_A in lowpass_limits_A(kept, len(_TABLE_1))[:2]
        )
        stages.append(_averages_stage(particles, diameter_A, kept))
        shape = replace(shape, iterations=280, lowpass_A=(first_A, last_A))
    stages.append(shape)
    # An off-centre particle needs several visits to find its origin, and coarse ones are cheapest.
    if count > shape.pool:
        stages.append(_catch_up_stage(shape, count, visits=4 if at_first == 1 else 2))
    settle = _settle_stage(scale, count, at_first)
    if symmetric:
        stages.append(replace(settle, iterations=20, pool=10_000 * at_first))
    if symmetry.upper()[0] in "TOI" and at_first == 1:
        stages.append(_twin_stage(scale, count))
    stages.append(replace(settle, symmetric=symmetric))
    return *stages, *_last_stages(scale, count, states, docked)


def coarse_schedule(particles: Particles, diameter_A: float, last: Stage) -> Schedule:
    """Stages that part the half sets sooner, for a map whose detail ends where they were joined."""
    scale, count = Scale.of(particles, diameter_A), particles.count
    shared_A = max(diameter_A / 6.5, _limits_A(scale)[0])
    return _parting_stages(scale, count, last.states, last.docked, shared_A, last.reject_junk)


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
        _shape_stage(Scale.of(particles, diameter_A), count),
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
    return *stages, *_parting_stages(scale, count, states, docked, _limits_A(scale)[0], False)


SCHEDULES: dict[str, Callable[..., Schedule]] = {
    "default": default_schedule,
    "paper": paper_schedule,
}
