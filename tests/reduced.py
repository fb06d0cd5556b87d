"""Schedules cut short, for tests of what surrounds them.

As a program, it is the `jaxem` command with a shorter first stage.
"""

from contextlib import ExitStack
from dataclasses import replace
from unittest.mock import patch

import small_jobs

from jaxem import abinitio, cli
from jaxem.abinitio import default_schedule

_SHAPE_ITERATIONS = 160


def _first_stage_alone(*arguments, **named):
    """It has the small jobs' sizes, and so their compiled code. Docked states are also split."""
    stages = default_schedule(*arguments, **named)
    first = next(stage for stage in stages if not stage.on_averages)
    first = replace(first, iterations=130, sample=small_jobs.SAMPLE)
    if stages[-1].docked:
        return first, replace(stages[-2], iterations=50)
    return first, replace(first, iterations=12, memory=(0.7, 0.7))


def one_stage_each():
    """Until the returned context ends, the drivers' defaults compile one step each."""
    patches = ExitStack()
    for change in (
        patch.dict(abinitio.SCHEDULES, default=_first_stage_alone),
        patch("jaxem.abinitio.default_schedule", _first_stage_alone),
        patch("jaxem.abinitio.problem.coarse_schedule", lambda *_: ()),
        patch("jaxem.classify.driver.default_schedule", lambda p, *_: small_jobs.class_stages(p)),
    ):
        patches.enter_context(change)
    return patches


def _brief_schedule(*arguments):
    stages = default_schedule(*arguments)
    return tuple(replace(s, iterations=min(s.iterations, _SHAPE_ITERATIONS)) for s in stages)


if __name__ == "__main__":
    abinitio.SCHEDULES["default"] = _brief_schedule
    cli.main()
