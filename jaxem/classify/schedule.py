"""The stages of multi-reference alignment, computed from the data's own dimensions."""

from dataclasses import replace
from math import ceil

import equinox as eqx

from jaxem.imaging import Particles, Polish, Scale
from jaxem.parallel import EVERY_PARTICLE, large_sample


class Stage(eqx.Module):
    """How to run some iterations. Stages whose static fields and sample agree share compiled code.

    A pair of numbers gives the values at the first and last iteration, with even steps between.
    """

    iterations: int
    sample: int
    """Particles per iteration."""
    lowpass_A: tuple[float, float]
    memory: tuple[float, float]
    """The share of the running sums that outlives an iteration."""
    box: int = eqx.field(static=True)
    rings: int = eqx.field(static=True)
    """The shells on which all classes are scored."""
    harmonics: int = eqx.field(static=True)
    trial_origins: int = eqx.field(static=True)
    shift_grid: int = eqx.field(static=True)
    polish: Polish = eqx.field(static=True)
    exploring: bool = False
    """Centre the classes, and let a dwindling one start again as a copy of the largest."""
    sorting: bool = False
    """Begin with `set_aside`."""
    pool: int = EVERY_PARTICLE
    """Draw samples from only this many particles."""


def default_schedule(particles: Particles, diameter_A: float, classes: int) -> tuple[Stage, ...]:
    """Form the classes at low resolution from a pool, settle every particle, and sort out junk."""
    scale, count = Scale.of(particles, diameter_A), particles.count
    scan_A, coarse_A, fine_A = (max(diameter_A / ratio, 4.0) for ratio in (7, 10, 18))
    pool, small = max(3000, 150 * classes), min(max(256, 12 * classes), count)
    sample = small if count <= pool else large_sample(small, count)
    settle = Stage(
        iterations=max(16, ceil(2 * count / sample)),
        sample=sample,
        lowpass_A=(coarse_A, fine_A),
        memory=(0.8, max(0.8, 1 - 2 * sample / count)),
        box=scale.box(fine_A),
        rings=scale.shell(scan_A),
        harmonics=scale.harmonics(scan_A),
        trial_origins=7,
        shift_grid=5,
        polish="pose",
    )
    sort = replace(
        settle,
        iterations=max(8, ceil(count / sample)),
        lowpass_A=(fine_A, fine_A),
        memory=(settle.memory[1],) * 2,
        sorting=True,
    )
    form = replace(
        settle,
        iterations=48,
        sample=small,
        pool=pool,
        lowpass_A=(scan_A, coarse_A),
        memory=(0.5, 0.8),
        exploring=True,
    )
    if count <= pool:
        # A smaller box would save less time than it takes to compile, so detail costs nothing.
        form = replace(form, lowpass_A=settle.lowpass_A)
        return form, replace(settle, lowpass_A=sort.lowpass_A), sort
    form = replace(form, iterations=100, box=scale.box(coarse_A), polish="none")
    # An off-centre particle needs several visits to find its origin, and coarse ones are cheapest.
    catch_up = replace(
        form,
        iterations=ceil(2 * count / sample),
        sample=sample,
        pool=EVERY_PARTICLE,
        lowpass_A=(coarse_A, coarse_A),
        memory=(0.9, 0.9),
    )
    return form, catch_up, settle, sort
