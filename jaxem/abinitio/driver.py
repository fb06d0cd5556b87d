"""The whole method: particles in, maps and their verdicts out."""

from itertools import cycle
from typing import Any

import jax
import numpy as np
from jaxtyping import ArrayLike, Real

from jaxem.abinitio.continuation import Earlier, continued_schedule, continued_state
from jaxem.abinitio.course import Course
from jaxem.abinitio.iteration import Callback, Info
from jaxem.abinitio.problem import Problem, prepare_problem
from jaxem.abinitio.reconstruction import reconstruct_states
from jaxem.abinitio.result import AbInitioResult
from jaxem.abinitio.schedules import shared_limit_A
from jaxem.abinitio.verdict import Verdict, judge_states
from jaxem.display import Progress, progress_between, show_progress
from jaxem.imaging import CTF, Particles
from jaxem.parallel import NO_CHECKPOINT, Checkpoint


def _solve_once(
    problem: Problem,
    seed: int,
    earlier: Earlier | None,
    progress: Progress,
    checkpoint: Checkpoint,
    callback: Callback | None,
    shared_A: float = np.inf,
) -> AbInitioResult:
    source = problem.source
    schedule = continued_schedule(problem, earlier) if earlier else problem.schedule
    course = Course(problem, schedule, seed, progress, checkpoint, callback)
    first = sum(stage.on_averages for stage in schedule)
    if earlier:
        state = continued_state(course.key, problem, earlier, schedule[0])
    else:
        state = course.start(source, course.order, first, course.poses_from_classes(source, first))
    state = course.run(state, source, course.order, range(first, len(schedule)))
    poses, labels, weights = jax.device_get((state.poses, state.labels, state.weights))
    del state

    maps = reconstruct_states(
        source.particles,
        poses,
        labels,
        schedule[-1].states,
        symmetry=problem.symmetry,
        weights=weights,
        halves=source.halves,
        diameter_A=source.diameter_A,
        limit_A=schedule[-1].lowpass_A[1] * 2 / 3,
        contrast="white" if source.sign > 0 else "dark",
        unit_variance=True,
        across_views=True,
        usable=course.order.usable(),
        progress=progress_between(progress, course.marks[-1][0], 1),
        checkpoint=checkpoint,
    )
    verdicts = judge_states(maps, poses, labels, weights, min(shared_A, shared_limit_A(schedule)))
    # Docked states had one map when the axes were found.
    return AbInitioResult(
        maps,
        list(map(Verdict.with_symmetry, verdicts, cycle(course.symmetry_correlations))),
        poses,
        np.where(maps[0].usable, labels, -1),
        weights,
        source.halves,
        Info(*np.array([info for _, info in course.history]).T),
        np.array([number for number, _ in course.history]),
    ).best_first()


def _look_again(
    problem: Problem,
    seed: int,
    failed: AbInitioResult,
    progress: Progress,
    checkpoint: Checkpoint,
    callback: Callback | None,
) -> AbInitioResult:
    again = problem._replace(schedule=problem.second_look)
    if again.schedule[-1].states > len(failed.verdicts):
        # Particles among much junk gather in one state, but it takes others to draw the junk off.
        return _solve_once(again, seed, None, progress, checkpoint, callback).without_last_state()
    # Noise finds its old poses again, so what the first run shared still counts as shared.
    result = _solve_once(
        again,
        seed,
        failed.as_earlier(),
        progress,
        checkpoint,
        callback,
        failed.verdicts[0].shared_A,
    )
    # The second start was symmetric already, so only the first run tested the symmetry.
    correlation = failed.verdicts[0].symmetry_correlation
    return result._replace(
        verdicts=[verdict.with_symmetry(correlation) for verdict in result.verdicts],
        history=failed.history,
        stage_of_iteration=failed.stage_of_iteration,
    )


def solve(
    problem: Problem,
    seed: int = 0,
    earlier: Earlier | None = None,
    progress: Progress | None = None,
    checkpoint: Checkpoint = NO_CHECKPOINT,
    callback: Callback | None = None,
) -> AbInitioResult:
    """One run, from a random start or from an `earlier` run on some of the particles."""
    if not isinstance(seed, int | np.integer):
        raise TypeError(f"Expected a whole number as the seed, not {type(seed).__name__}.")
    if not isinstance(earlier, Earlier | None):
        raise TypeError(f"Expected earlier=result.as_earlier(), not {type(earlier).__name__}.")
    checkpoint = checkpoint.part(f"seed{seed}" + "-continued" * bool(earlier))
    with show_progress(progress) as shown:
        result = _solve_once(problem, seed, earlier, shown, checkpoint, callback)
        if result.resolution_A or not problem.second_look:
            return result
        again = _look_again(
            problem,
            seed,
            result,
            lambda task, done: shown(f"No structure yet. {task}", done),
            checkpoint.part("again"),
            callback,
        )
    return again if again.resolution_A else result


def abinitio(
    particles: Particles | Real[ArrayLike, "count box box"],
    diameter_A: float,
    *,
    pixel_size_A: float | None = None,
    ctf: CTF | None = None,
    seed: int = 0,
    earlier: Earlier | None = None,
    progress: Progress | None = None,
    callback: Callback | None = None,
    checkpoint: Checkpoint = NO_CHECKPOINT,
    **choices: Any,
) -> AbInitioResult:
    """Find maps and every particle's pose, given only the molecule's longest dimension.

    An array of images needs `pixel_size_A`, and `ctf` unless it has none. The `choices` are those
    of `prepare_problem`: `symmetry`, `states`, `mode`, `schedule`, `classes` and more.
    A map's hand is arbitrary, and so is its orientation, apart from the axes of `symmetry`.
    """
    particles = Particles.of(particles, pixel_size_A, ctf)
    with show_progress(progress) as shown:
        shown("Reading particles", 0.0)
        problem = prepare_problem(particles, diameter_A, **choices)
        return solve(problem, seed, earlier, shown, checkpoint, callback)
