"""The schedules on offer. Each is a tuple of stages, computed from the data's own dimensions."""

from collections.abc import Callable
from dataclasses import replace
from math import ceil

from jaxem.abinitio.classes import lowpass_limits_A, trusted
from jaxem.abinitio.stage import Regulariser, Search, Stage
from jaxem.imaging import Classes, Particles, Scale
from jaxem.parallel import EVERY_PARTICLE

Schedule = tuple[Stage, ...]

_SHAPE_POOL = 3000
_LEAST_CLASSES = 16


def _outline_a_map(kept: Classes) -> bool:
    """A few averages fit almost any shape."""
    return len(kept.averages) >= _LEAST_CLASSES


def default_schedule(
    particles: Particles,
    diameter_A: float,
    symmetric: bool = False,
    classes: Classes | None = None,
    nsample: int | None = None,
) -> Schedule:
    """Find the shape with many small samples, settle every pose, then refine off the grid.

    Limits are fractions of the diameter, since the number of views that a limit can tell apart,
    and so the difficulty and the cost, depends on that ratio alone. The shape is found from a pool
    of `nsample` particles. `classes` give the start and that stage's limits, and halve its length.
    """
    scale, count = Scale.of(particles, diameter_A), particles.count
    pool = nsample or _SHAPE_POOL
    shape_A, settle_A, final_A = (max(diameter_A / ratio, 4.0) for ratio in (9, 15, 40))
    shape = Stage(
        iterations=560,
        sample=min(128, count),
        pool=pool,
        lowpass_A=(max(diameter_A / 6, shape_A), shape_A),
        box=scale.box(shape_A),
        search="posterior",
        regulariser="none",
        directions=300,
        rings=scale.shell(diameter_A / 7),
        harmonics=scale.harmonics(diameter_A / 7),
        trial_origins=7,
        shift_grid=7,
        memory=(0.1, 0.7),
        positive=True,
        reject_junk=True,
    )
    start: Schedule = ()
    kept = classes and trusted(classes)
    if kept and _outline_a_map(kept):
        limits_A = lowpass_limits_A(kept, len(_TABLE_1))[:2]
        first_A, shape_A = (max(min(limit_A, diameter_A / 6), settle_A) for limit_A in limits_A)
        start = (_averages_stage(particles, diameter_A, kept),)
        shape = replace(shape, iterations=280, lowpass_A=(first_A, shape_A), box=scale.box(shape_A))
    # An off-centre particle needs several visits to find its origin, and coarse ones are cheapest.
    catch_up = replace(
        shape,
        iterations=ceil(4 * count / shape.sample),
        pool=EVERY_PARTICLE,
        lowpass_A=(shape_A, shape_A),
        memory=(0.9, 0.9),
    )
    coarse = (*start, shape, catch_up) if count > pool else (*start, shape)
    sample = min(512, count)
    settle = replace(
        shape,
        iterations=max(30, ceil(2 * count / sample)),
        sample=sample,
        pool=EVERY_PARTICLE,
        lowpass_A=(shape_A, settle_A),
        box=scale.box(settle_A),
        regulariser="ml",
        directions=700,
        rings=scale.shell(diameter_A / 11),
        harmonics=scale.harmonics(diameter_A / 11),
        trial_origins=4,
        polish="pose",
        memory=(0.4, 0.8),
    )
    sample = min(max(1024, count // 16), 8192, count)
    refine = Stage(
        iterations=max(8, ceil(2 * count / sample)),
        sample=sample,
        lowpass_A=(settle_A, final_A),
        box=scale.box(final_A),
        search="local",
        regulariser="ml",
        polish="pose",
        memory=(1 - sample / count,) * 2,
        positive=True,
        reject_junk=True,
        symmetric=True,
    )
    if not symmetric:
        return *coarse, settle, refine
    before_axes = replace(settle, iterations=20, pool=10_000)
    return *coarse, before_axes, replace(settle, symmetric=True), refine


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
    shape, count = default_schedule(particles, diameter_A)[0], 2 * len(kept.averages)
    return replace(
        shape,
        on_averages=True,
        iterations=200,
        sample=-(-count // 4),
        memory=(0.1, 0.5),
        temperature=(15.0, 1.0),  # Images this clean would else keep the first poses they get.
    )


def paper_schedule(
    particles: Particles,
    diameter_A: float,
    symmetric: bool = False,
    classes: Classes | None = None,
    nsample: int | None = None,
) -> Schedule:
    """The paper's Table 1 on `nsample` particles at a time, then one visit to every particle.

    Without classes, samples are uniform, the start is random, and limits halve their gap from
    20 Å to 6 Å at each stage.
    """
    scale, count = Scale.of(particles, diameter_A), particles.count
    limits_A = [6 + 14 / 2**index for index in range(7)] + [6.0]
    kept = classes and trusted(classes)
    if kept:
        limits_A = lowpass_limits_A(kept, len(_TABLE_1))
    limits_A = [scale.attainable_A(min(limit_A, diameter_A / 4)) for limit_A in limits_A]
    sample = min(nsample or min(25_000, ceil(0.9 * count)), count)
    stages = []
    if kept and _outline_a_map(kept):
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
                symmetric=symmetric and index >= 3,
                stop_when_settled=True,
            )
        )
    everyone = ceil(count / sample)
    return *stages, replace(
        stages[-1], iterations=everyone, balanced=False, stop_when_settled=False
    )


SCHEDULES: dict[str, Callable[..., Schedule]] = {
    "default": default_schedule,
    "paper": paper_schedule,
}
