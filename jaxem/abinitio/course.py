"""One seed's way through a schedule."""

from functools import partial

import jax
import numpy as np
from jaxtyping import Float

from jaxem.abinitio.classes import averages_as_particles, member_poses
from jaxem.abinitio.iteration import Callback, Info, step
from jaxem.abinitio.problem import Problem
from jaxem.abinitio.progress import progress_marks
from jaxem.abinitio.source import Source
from jaxem.abinitio.stage import Schedule
from jaxem.abinitio.state import State, init
from jaxem.abinitio.transitions import begin_stage, impose_symmetry, split_states, twin
from jaxem.display import Progress
from jaxem.geometry import point_group, random_rotations
from jaxem.imaging import Poses
from jaxem.parallel import Checkpoint, Order, from_first_host, iterate

_SETTLED_FRACTION = 0.9


def _settled(diagnostics: Float[np.ndarray, " diagnostics"]) -> bool:
    return bool(Info(*diagnostics).settled_fraction > _SETTLED_FRACTION)


def _late_log_likelihood(history: Float[np.ndarray, "iterations diagnostics"]) -> float:
    return float(Info(*history[len(history) // 2 :].T).log_likelihood.mean())


class Course:
    """Runs stages, and records their iterations."""

    def __init__(
        self,
        problem: Problem,
        schedule: Schedule,
        seed: int,
        progress: Progress,
        checkpoint: Checkpoint,
        callback: Callback | None,
    ) -> None:
        particles = problem.source.particles
        self.schedule, self.seed, self.checkpoint = schedule, seed, checkpoint
        self.key, self.group = jax.random.key(seed), point_group(problem.symmetry)
        self.marks = progress_marks(schedule, particles.count)
        self.progress, self.done, self.callback = progress, 0.0, callback
        self.order = Order(
            particles,
            np.random.default_rng(seed).permutation(particles.count),
            partial(
                problem.source.usable,
                checkpoint.part("usable"),
                lambda task, _: progress(task, self.done),
            ),
        )
        self.history: list[tuple[int, np.ndarray]] = []
        """Each iteration's stage, from 1, and the fields of its `Info`."""
        self.symmetry_correlations: list[float | None] = [None]

    def start(self, source: Source, order: Order, number: int, poses: Poses | None) -> State:
        stage = self.schedule[number]
        batch = source.first_batch(stage, order, self.seed)
        return init(self.key, batch, source.halves, source.diameter_A, poses, stage.states)

    def run(self, state: State, source: Source, order: Order, numbers: range) -> State:
        for number in numbers:
            stage, self.done = self.schedule[number], self.marks[number][0]
            if stage.symmetric and len(state.group) < len(self.group):
                self.progress("Finding the symmetry axes", self.done)
                before = self.schedule[max(number - 1, numbers[0])]
                state, found = impose_symmetry(state, self.group, before)
                self.symmetry_correlations = from_first_host(found).tolist()
            if stage.states > state.states:
                state = split_states(self.key, state, stage.states)
            state = begin_stage(state, stage.box)
            starts = {"stage": state} | ({"twin": twin(state)} if stage.try_twin else {})
            ends = [self._iterate(*start, source, order, number) for start in starts.items()]
            state, history = max(ends, key=lambda end: _late_log_likelihood(end[1]))
            if callable(stage.regulariser) and not np.isfinite(history).all():
                raise ValueError(f"The regulariser of stage {number + 1} must return finite maps.")
            self.history += [(number + 1, diagnostics) for diagnostics in history]
        return state

    def _iterate(
        self, name: str, state: State, source: Source, order: Order, number: int
    ) -> tuple[State, Float[np.ndarray, "iterations diagnostics"]]:
        stage, first = self.schedule[number], len(self.history)
        task = f"Stage {number + 1} of {len(self.schedule)}"
        callback = self.callback
        return iterate(
            step,
            self.key,
            state,
            stage,
            partial(source.batches, stage, order, self.seed, first),
            first_number=first,
            settled=_settled if stage.stop_when_settled else None,
            checkpoint=self.checkpoint.part(f"{name}{number + 1}"),
            report=lambda iteration: self.progress(task, self.marks[number][iteration]),
            watch=callback and (lambda state, info: callback(state, Info(*info), stage)),
        )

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
        order = Order(images, np.stack([rows, rows + 1], axis=1).ravel(), averages.usable)
        state = self.run(self.start(averages, order, 0, None), averages, order, range(stages))
        return member_poses(classes, source.halves, state.poses)
