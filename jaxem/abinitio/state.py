"""What an ab initio run carries from one iteration to the next."""

from functools import partial

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from jaxem.abinitio.insertion import insert_particles
from jaxem.abinitio.sampling import MAX_THRESHOLD_DEG, deal
from jaxem.geometry import Scalar, random_rotations
from jaxem.imaging import Batch, Objective, Poses
from jaxem.maps import Sums, empty_sums


class State(eqx.Module):
    """The running map, the noise model, and the latest estimate for every particle."""

    sums: Sums
    """Half set h of state s is entry 2s + h."""
    objective: Objective
    poses: Poses
    labels: Int[Array, " particles"]
    """Each particle's state, from 0."""
    weights: Float[Array, " particles"]
    """From 0 for junk, or a particle not yet seen, to 1."""
    halves: Int[Array, " particles"]
    group: Float[Array, "order 3 3"]
    """The symmetry that is imposed now."""
    thresholds_deg: Float[Array, "2"]
    """ε of section 2.3 for directions and for in-plane angles, before its cap."""
    iteration: Int[Array, ""]
    """Counted within the stage."""

    @property
    def states(self) -> int:
        return len(self.sums.numerator) // 2


@partial(jax.jit, static_argnames="states")
def init(
    key: PRNGKeyArray,
    batch: Batch,
    halves: Int[ArrayLike, " particles"],
    diameter_A: Scalar,
    poses: Poses | None = None,
    states: int = 1,
    labels: Int[ArrayLike, " particles"] | None = None,
) -> State:
    """The start: one batch reconstructed at the given poses, or else at random orientations.

    `halves`, `poses` and `labels` have an entry for every particle of the whole set. Half sets are
    0 and 1. Without labels, the particles are dealt to the states at random.
    """
    particles, halves = batch.particles, jnp.asarray(halves)
    poses = poses or Poses(random_rotations(key, len(halves)), jnp.zeros((len(halves), 2)))
    labels = deal(key, len(halves), states) if labels is None else jnp.asarray(labels)
    sample = jax.tree.map(lambda field: field[batch.indices], poses)
    sums = insert_particles(
        empty_sums(particles.box, halves=2 * states),
        particles,
        sample,
        jnp.ones(particles.count),
        (2 * labels + halves)[batch.indices],
    )
    return State(
        sums=sums,
        objective=Objective.initial(particles, diameter_A),
        poses=poses,
        labels=labels,
        weights=jnp.zeros(len(halves)),
        halves=halves,
        group=jnp.eye(3)[None],
        thresholds_deg=jnp.full(2, MAX_THRESHOLD_DEG, jnp.float32),
        iteration=jnp.zeros((), int),
    )
