"""What an ab initio run carries from one iteration to the next."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from jaxem.abinitio.insertion import insert_particles
from jaxem.abinitio.sampling import MAX_THRESHOLD_DEG
from jaxem.geometry import Scalar, random_rotations
from jaxem.imaging import Batch, Objective, Poses
from jaxem.maps import Sums, empty_sums


class State(eqx.Module):
    """The running map, the noise model, and the latest estimate for every particle."""

    sums: Sums
    objective: Objective
    poses: Poses
    weights: Float[Array, " particles"]
    """From 0 for junk, or a particle not yet seen, to 1."""
    halves: Int[Array, " particles"]
    group: Float[Array, "order 3 3"]
    """The symmetry that is imposed now."""
    thresholds_deg: Float[Array, "2"]
    """ε of section 2.3 for directions and for in-plane angles, before its cap."""
    iteration: Int[Array, ""]
    """Counted within the stage."""


@jax.jit
def init(
    key: PRNGKeyArray,
    batch: Batch,
    halves: Int[ArrayLike, " particles"],
    diameter_A: Scalar,
    poses: Poses | None = None,
) -> State:
    """The start: one batch reconstructed at the given poses, or else at random orientations.

    `halves` and `poses` have an entry for every particle of the whole set. Half sets are 0 and 1.
    """
    particles, halves = batch.particles, jnp.asarray(halves)
    poses = poses or Poses(random_rotations(key, len(halves)), jnp.zeros((len(halves), 2)))
    sample = jax.tree.map(lambda field: field[batch.indices], poses)
    sums = insert_particles(
        empty_sums(particles.box),
        particles,
        sample,
        jnp.ones(particles.count),
        halves[batch.indices],
    )
    return State(
        sums=sums,
        objective=Objective.initial(particles, diameter_A),
        poses=poses,
        weights=jnp.zeros(len(halves)),
        halves=halves,
        group=jnp.eye(3)[None],
        thresholds_deg=jnp.full(2, MAX_THRESHOLD_DEG, jnp.float32),
        iteration=jnp.zeros((), int),
    )
