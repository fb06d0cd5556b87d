"""The stages that schedules are made of, sized from the data's own dimensions."""

from dataclasses import replace
from math import ceil

from jaxem.abinitio.stage import Schedule, Stage
from jaxem.imaging import Scale
from jaxem.parallel import EVERY_PARTICLE, large_sample

_SHAPE_POOL = 3000
_UNSHARED_SHELLS = 4


def stage_limits_A(scale: Scale) -> tuple[float, float, float]:
    """Where the shape, settling and refining stages end.

    They are fractions of the diameter, since the number of views that a limit can tell apart, and
    so the difficulty and the cost, depends on that ratio alone.
    """
    shape_A, settle_A, final_A = (max(scale.diameter_A / ratio, 4.0) for ratio in (9, 15, 40))
    shape_A = max(shape_A, scale.field_A / (scale.window // 2 - _UNSHARED_SHELLS))
    return shape_A, min(settle_A, shape_A), final_A


def shape_stage(scale: Scale, count: int, states: int = 1, pool: int | None = None) -> Stage:
    """Many small samples at low resolution, which lead away from a random start."""
    shape_A, scanned_A = stage_limits_A(scale)[0], scale.diameter_A / 7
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


def catch_up_stage(shape: Stage, count: int, visits: int, limit_A: float) -> Stage:
    """The shape stage's search for every particle, against a map that changes slowly."""
    sample = large_sample(shape.sample, count)
    return replace(
        shape,
        iterations=ceil(visits * count / sample),
        sample=sample,
        pool=EVERY_PARTICLE,
        lowpass_A=(limit_A, limit_A),
        memory=(0.9, 0.9),
        selective=(0.0, 0.0),
    )


def twin_stage(scale: Scale, count: int) -> Stage:
    """A molecule of polyhedral symmetry is nearly round, and its views differ in detail alone."""
    shape = shape_stage(scale, count)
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


def settle_stage(scale: Scale, count: int, states: int) -> Stage:
    """A finer global search, in which the half sets part."""
    shape_A, settle_A, _ = stage_limits_A(scale)
    sample = min(large_sample(512 * states, count), -(-count // 2))
    return replace(
        shape_stage(scale, count, states),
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
    shape_A, settle_A, final_A = stage_limits_A(scale)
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
    settle_A, sample = (
        stage_limits_A(scale)[1],
        min(large_sample(256 * states, count), -(-count // 2)),
    )
    return replace(
        _refine_stage(scale, count, states, docked=True),
        iterations=max(100, ceil(count / sample)),
        sample=sample,
        lowpass_A=(settle_A, settle_A),
        box=scale.box(settle_A),
        memory=(0.3, 0.8),
        temperature=(1.0, 1.0),
    )


def last_stages(scale: Scale, count: int, states: int, docked: bool) -> Schedule:
    """The local refinement, after the split if the states are docked."""
    refine = _refine_stage(scale, count, states, docked)
    return (_split_stage(scale, count, states), refine) if docked else (refine,)


def parting_stages(
    scale: Scale, count: int, states: int, docked: bool, shared_A: float, reject_junk: bool
) -> Schedule:
    """From any maps, draw all poses anew at the shared limit, and refine the half sets apart."""
    again = catch_up_stage(shape_stage(scale, count, states), count, 2, shared_A)
    apart = settle_stage(scale, count, states), *last_stages(scale, count, states, docked)
    stages = again, *(replace(stage, shared_A=shared_A) for stage in apart)
    return tuple(replace(stage, symmetric=True, reject_junk=reject_junk) for stage in stages)
