"""The whole method: particles in, maps and their verdicts out."""

from itertools import cycle
from typing import Any

import jax
import numpy as np

from jaxem.abinitio.classes import averages_as_particles, member_poses
from jaxem.abinitio.continuation import Earlier, continued_schedule, continued_state
from jaxem.abinitio.iteration import Info, step
from jaxem.abinitio.problem import Problem, prepare_problem
from jaxem.abinitio.progress import progress_marks
from jaxem.abinitio.reconstruction import reconstruct_states
from jaxem.abinitio.result import AbInitioResult
from jaxem.abinitio.schedules import shared_limit_A
from jaxem.abinitio.source import Source
from jaxem.abinitio.stage import Schedule
from jaxem.abinitio.state import State, init
from jaxem.abinitio.transitions import begin_stage, impose_symmetry, split_states, twin
from jaxem.abinitio.verdict import Verdict, judge_states
from jaxem.geometry import point_group, random_rotations
from jaxem.imaging import Particles, Poses
from jaxem.parallel import Progress, progress_between, silent

_SETTLED_FRACTION = 0.9
_fold_in = jax.jit(jax.random.fold_in)


def _late_log_likelihood(infos: list[Info]) -> float:
    return float(np.mean([info.log_likelihood for info in infos[len(infos) // 2 :]]))


class _Search:
    """One seed's way through a schedule, with a record of its iterations."""

    def __init__(self, problem: Problem, schedule: Schedule, seed: int, progress: Progress) -> None:
        self.schedule, self.seed, self.progress = schedule, seed, progress
        self.key, self.group = jax.random.key(seed), point_group(problem.symmetry)
        self.marks = progress_marks(schedule, problem.source.particles.count)
        self.history: list[tuple[int, Info]] = []
        self.symmetry_correlations: list[float | None] = [None]

    def start(self, source: Source, order: np.ndarray, number: int, poses: Poses | None) -> State:
        stage = self.schedule[number]
        batch = next(source.batches(stage, order, self.seed, 0))
        return init(self.key, batch, source.halves, source.diameter_A, poses, stage.states)

    def run(self, state: State, source: Source, order: np.ndarray, numbers: range) -> State:
        for number in numbers:
            stage = self.schedule[number]
            if stage.symmetric and len(state.group) < len(self.group):
                self.progress("Finding the symmetry axes", self.marks[number][0])
                before = self.schedule[max(number - 1, numbers[0])]
                state, found = impose_symmetry(state, self.group, before)
                self.symmetry_correlations = found.tolist()
            if stage.states > state.states:
                state = split_states(self.key, state, stage.states)
            state = begin_stage(state, stage.box)
            starts = [state, twin(state)] if stage.try_twin else [state]
            ends = [self._iterate(start, source, order, number) for start in starts]
            state, infos = max(ends, key=lambda end: _late_log_likelihood(end[1]))
            self.history += [(number + 1, info) for info in infos]
        return state

    def _iterate(
        self, state: State, source: Source, order: np.ndarray, number: int
    ) -> tuple[State, list[Info]]:
        stage, first, infos = self.schedule[number], len(self.history), []
        settings = jax.device_put(stage)  # Its numbers would else be sent at every step.
        batches = source.batches(stage, order, self.seed, first)
        for iteration, (done, batch) in enumerate(
            zip(self.marks[number], batches, strict=False), first
        ):
            self.progress(f"Stage {number + 1} of {len(self.schedule)}", done)
            state, info = step(_fold_in(self.key, iteration), state, batch, settings)
            infos.append(jax.device_get(info))
            if stage.stop_when_settled and info.settled_fraction > _SETTLED_FRACTION:
                break
        return state, infos

    def poses_from_classes(self, source: Source, stages: int) -> Poses | None:
        """The 2D origins, with orientations from the first stages' work on the averages (2.9)."""
        if not (classes := source.classes):
            return None
        if not stages:
            rotations = jax.jit(random_rotations, static_argnums=1)(self.key, len(source.halves))
            return Poses(rotations, classes.poses.origins_A)
        images = averages_as_particles(classes)
        averages = Source(images, 1.0, source.diameter_A, images.half_sets(None))
        rows = np.random.default_rng(self.seed).permutation(len(classes.averages)) * 2
        rows = np.stack([rows, rows + 1], axis=1).ravel()
        state = self.run(self.start(averages, rows, 0, None), averages, rows, range(stages))
        return member_poses(classes, source.halves, state.poses)


def _solve_once(
    problem: Problem,
    seed: int,
    earlier: Earlier | None,
    progress: Progress,
    shared_A: float = np.inf,
) -> AbInitioResult:
    source, order = problem.source, np.random.default_rng(seed).permutation(problem.usable)
    schedule = continued_schedule(problem, earlier) if earlier else problem.schedule
    search, first = _Search(problem, schedule, seed, progress), sum(s.on_averages for s in schedule)
    if earlier:
        state = continued_state(search.key, problem, earlier, schedule[0])
    else:
        state = search.start(source, order, first, search.poses_from_classes(source, first))
    state = search.run(state, source, order, range(first, len(schedule)))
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
        progress=progress_between(progress, search.marks[-1][0], 1),
    )
    verdicts = judge_states(maps, poses, labels, weights, min(shared_A, shared_limit_A(schedule)))
    # Docked states had one map when the axes were found.
    return AbInitioResult(
        maps,
        list(map(Verdict.with_symmetry, verdicts, cycle(search.symmetry_correlations))),
        poses,
        np.where(maps[0].usable, labels, -1),
        weights,
        source.halves,
        Info(*np.array([info for _, info in search.history]).T),
        np.array([number for number, _ in search.history]),
    ).best_first()


def _look_again(
    problem: Problem, seed: int, failed: AbInitioResult, progress: Progress
) -> AbInitioResult:
    again = problem._replace(schedule=problem.second_look)
    if again.schedule[-1].states > len(failed.verdicts):
        # Particles among much junk gather in one state, but it takes others to draw the junk off.
        return _solve_once(again, seed, None, progress).without_last_state()
    # Noise finds its old poses again, so what the first run shared still counts as shared.
    result = _solve_once(again, seed, failed.as_earlier(), progress, failed.verdicts[0].shared_A)
    # The second start was symmetric already, so only the first run tested the symmetry.
    correlation = failed.verdicts[0].symmetry_correlation
    return result._replace(
        verdicts=[verdict.with_symmetry(correlation) for verdict in result.verdicts],
        history=failed.history,
        stage_of_iteration=failed.stage_of_iteration,
    )


def solve(
    problem: Problem, seed: int = 0, earlier: Earlier | None = None, progress: Progress = silent
) -> AbInitioResult:
    """One run, from a random start or from an `earlier` run on some of the particles."""
    result = _solve_once(problem, seed, earlier, progress)
    if result.resolution_A or not problem.second_look:
        return result
    again = _look_again(
        problem, seed, result, lambda task, done: progress(f"No structure yet. {task}", done)
    )
    return again if again.resolution_A else result


def abinitio(
    particles: Particles,
    diameter_A: float,
    *,
    seed: int = 0,
    earlier: Earlier | None = None,
    progress: Progress = silent,
    **choices: Any,
) -> AbInitioResult:
    """Find maps and every particle's pose, given only the molecule's longest dimension.

    The `choices` are those of `prepare_problem`: `symmetry`, `states`, `mode`, `schedule` and more.
    A map's hand is arbitrary, and so is its orientation, apart from the axes of `symmetry`.
    """
    progress("Reading particles", 0.0)
    return solve(prepare_problem(particles, diameter_A, **choices), seed, earlier, progress)
