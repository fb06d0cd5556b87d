"""What multi-reference alignment carries from one iteration to the next."""

from functools import partial

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from jaxem.classify.averages import add_members, empty_class_sums
from jaxem.geometry import Scalar, inplane_rotation
from jaxem.imaging import Batch, Objective, Poses
from jaxem.maps import Sums


class State(eqx.Module):
    """The running averages, the noise model, and the latest estimate for every particle."""

    sums: Sums
    """Half h of class c is in row 2c + h."""
    occupancy: Float[Array, " classes"]
    """The share of recent particles that each class drew."""
    objective: Objective
    labels: Int[Array, " particles"]
    poses: Poses
    scores: Float[Array, " particles"]
    weights: Float[Array, " particles"]
    """`particle_weights` against the particle's own class."""
    aside: Bool[Array, " particles"]
    """Which particles may only join the classes that are marked in `leftovers`."""
    leftovers: Bool[Array, " classes"]
    halves: Int[Array, " particles"]
    iteration: Int[Array, ""]
    """Counted within the stage."""


@partial(jax.jit, static_argnames="classes")
def init(
    batch: Batch,
    labels: Int[ArrayLike, " count"],
    angles_deg: Float[ArrayLike, " count"],
    halves: Int[ArrayLike, " particles"],
    classes: int,
    diameter_A: Scalar,
) -> State:
    """The start: one batch averaged in given classes, at given in-plane angles.

    `halves` puts every particle of the whole set in half set 0 or 1.
    """
    (particles, indices), halves = batch, jnp.asarray(halves)
    count = len(halves)
    rotations = jax.vmap(inplane_rotation)(jnp.zeros(count).at[indices].set(angles_deg))
    poses = Poses(rotations, jnp.zeros((count, 2)))
    sums = add_members(
        empty_class_sums(classes, particles.box),
        jnp.ones(particles.count),
        particles,
        jax.tree.map(lambda field: field[indices], poses),
        labels,
        halves[indices],
    )
    return State(
        sums=sums,
        occupancy=jnp.full(classes, 1 / classes, jnp.float32),
        objective=Objective.initial(particles, diameter_A),
        labels=jnp.zeros(count, int).at[indices].set(labels),
        poses=poses,
        scores=jnp.zeros(count),
        weights=jnp.zeros(count),
        aside=jnp.zeros(count, bool),
        leftovers=jnp.zeros(classes, bool),
        halves=halves,
        iteration=jnp.zeros((), int),
    )
