"""Going on from an earlier run, when more particles have arrived."""

from dataclasses import replace
from math import ceil
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float, Int, PRNGKeyArray

from jaxem.abinitio.insertion import spread_over_mates
from jaxem.abinitio.problem import Problem
from jaxem.abinitio.stage import Schedule, Stage
from jaxem.abinitio.state import State, init
from jaxem.geometry import point_group
from jaxem.imaging import Batch, Poses
from jaxem.parallel import read_together

_START_PARTICLES = 1000
_LEAST_SHARE = 0.1


class Earlier(NamedTuple):
    """What a run found for some of the particles. Its maps follow from this."""

    rows: Int[np.ndarray, " known"]
    """Their indices in the grown set."""
    poses: Poses
    labels: Int[np.ndarray, " known"]
    weights: Float[np.ndarray, " known"]
    converged: bool


def continued_schedule(problem: Problem, earlier: Earlier) -> Schedule:
    """A converged map needs no annealing, and the first stage only for its share of new images."""
    first, *later = (stage for stage in problem.schedule if not stage.on_averages)
    if earlier.converged:
        new_share = 1 - len(earlier.rows) / min(first.pool, problem.source.particles.count)
        first = replace(
            first,
            iterations=ceil(first.iterations * max(new_share, _LEAST_SHARE)),
            lowpass_A=(first.lowpass_A[1],) * 2,
            memory=(first.memory[1],) * 2,
            selective=(0.0, 0.0),
        )
    return first, *later


def continued_state(key: PRNGKeyArray, problem: Problem, earlier: Earlier, first: Stage) -> State:
    """The earlier maps at the first stage's box, rebuilt from particles that fitted them well."""
    source, count = problem.source, problem.source.particles.count
    rows, group = np.asarray(earlier.rows), point_group(problem.symmetry)
    if not len(rows) or len(rows) != len(earlier.labels) or not 0 <= min(rows) <= max(rows) < count:
        raise ValueError(f"The earlier run's rows must be among these {count} particles.")
    poses = Poses(np.tile(np.eye(3, dtype="f"), (count, 1, 1)), np.zeros((count, 2), "f"))
    labels = np.zeros(count, np.int32)
    # The first stages impose no symmetry, so the views must cover the whole sphere.
    poses.rotations[rows], poses.origins_A[rows] = jax.jit(spread_over_mates)(
        earlier.poses, group, np.arange(len(rows)) // 2
    )
    labels[rows] = np.clip(earlier.labels, 0, first.states - 1)
    fitted = rows[earlier.weights >= np.median(earlier.weights)]
    chosen = np.random.default_rng(0).permutation(fitted)[: _START_PARTICLES * first.states]
    batch = Batch(read_together(source.at_box(first.box), chosen), chosen)
    return init(key, batch, source.halves, source.diameter_A, poses, first.states, labels)
