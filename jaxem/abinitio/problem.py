"""A data set and the choices about it, checked: all that runs with different seeds share."""

from functools import partial
from typing import NamedTuple

import numpy as np
from jaxtyping import ArrayLike, Int

from jaxem.abinitio.classes import trusted
from jaxem.abinitio.schedules import SCHEDULES, Mode, coarse_schedule
from jaxem.abinitio.source import Source
from jaxem.abinitio.stage import Schedule, Stage
from jaxem.geometry import point_group
from jaxem.imaging import Classes, Particles
from jaxem.parallel import MIN_PARTICLES, Contrast, check_enough, contrast_sign, first_usable

MAX_STATES = 12
"""The most maps in one run."""


class Problem(NamedTuple):
    """What `prepare_problem` makes, and `solve` takes."""

    source: Source
    symmetry: str
    schedule: Schedule
    second_look: Schedule
    """Tried if no structure is found: from a new start if it has more states, or else onward."""


def check_states(states: int) -> None:
    """Refuse more states than a run can afford, since its cost grows as their square."""
    if not 1 <= states <= MAX_STATES:
        raise ValueError(f"Ask for 1 to {MAX_STATES} states, not {states}.")


def _check_stages(schedule: Schedule, symmetric: bool, classes: Classes | None) -> None:
    for stage in schedule:
        if min(stage.iterations, stage.sample) < 1:
            raise ValueError("A stage needs at least one iteration, and a sample of at least one.")
        for name in ("lowpass_A", "memory", "temperature", "selective"):
            if np.shape(ends := getattr(stage, name)) != (2,):
                raise ValueError(f"A stage's {name} is a pair, (first, last), not {ends}.")
    if symmetric and not any(stage.symmetric for stage in schedule):
        raise ValueError("To impose symmetry, the schedule needs a stage with symmetric=True.")
    on_averages = [stage.on_averages for stage in schedule]
    if any(on_averages) and (
        not classes or on_averages[-1] or on_averages != sorted(on_averages)[::-1]
    ):
        raise ValueError("Stages on averages need classes, and must precede stages on particles.")
    states = [stage.states for stage in schedule]
    if states != sorted(states) or len(set(states) - {1}) > 1:
        raise ValueError("Stages with one state come first, and the others must agree in number.")
    if any(stage.shared_A and stage.regulariser != "ml" for stage in schedule):
        raise ValueError('A stage with shared_A needs regulariser="ml".')


def prepare_problem(
    particles: Particles,
    diameter_A: float,
    *,
    symmetry: str = "C1",
    states: int = 1,
    mode: Mode = "independent",
    schedule: str | Schedule = "default",
    classes: Classes | None = None,
    nsample: int | None = None,
    contrast: Contrast = "auto",
    halves: Int[ArrayLike, " count"] | None = None,
) -> Problem:
    """Check the choices, read the images' contrast, and lay out the stages.

    `states` maps are sought, each from its own start or, with `mode="docked"`, split from one map.
    `classes` steer the search as far as the schedule asks. `states`, `mode` and `nsample` go to a
    named schedule.
    """
    particles = Particles.of(particles, None, None)
    if classes is not None and not isinstance(classes, Classes):
        raise TypeError("Expected classes=classify(…).classes. For several maps, give states=.")
    symmetric, diameter_A = len(point_group(symmetry)) > 1, float(diameter_A)
    particles.check_diameter(diameter_A)
    if classes and (len(classes.labels) != particles.count or not classes.counts.any()):
        raise ValueError(f"The classes must be those of these {particles.count} particles.")
    check_states(states)
    if mode not in ("independent", "docked"):
        raise ValueError(f"Unknown mode {mode!r}: choose independent or docked.")
    second_look: Schedule = ()
    if isinstance(schedule, str):
        if schedule not in SCHEDULES:
            raise ValueError(f"Unknown schedule {schedule!r}: choose from {', '.join(SCHEDULES)}.")
        named = partial(SCHEDULES[schedule], particles, diameter_A, symmetry, classes, nsample)
        schedule = named(states, mode)
        if states > 1 and mode == "independent":
            second_look = named(states + 1, mode)
        else:
            second_look = coarse_schedule(particles, diameter_A, schedule[-1])
    elif not isinstance(schedule, tuple | list) or set(map(type, schedule)) != {Stage}:
        raise TypeError("Expected a schedule's name, or a tuple of stages such as (stage,).")
    elif nsample or states not in (1, schedule[-1].states):
        raise ValueError("Stages hold their own sizes. Give nsample and states to the schedule.")
    _check_stages(schedule, symmetric, classes)

    usable = first_usable(particles, np.arange(particles.count), MIN_PARTICLES * states)
    check_enough(len(usable))
    if len(usable) < MIN_PARTICLES * states:
        raise ValueError(
            f"{len(usable)} particles are too few for {states} states. Ask for fewer states."
        )
    sign = contrast_sign(particles, diameter_A, contrast)
    halves = particles.half_sets(halves)
    source = Source(particles, sign, diameter_A, halves, classes and trusted(classes))
    return Problem(source, symmetry, schedule, second_look)
