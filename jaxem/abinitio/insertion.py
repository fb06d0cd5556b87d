"""Particles at known poses into the sums of equation 5."""

import jax.numpy as jnp
from jaxtyping import ArrayLike, Float, Int

from jaxem.geometry import compose
from jaxem.imaging import Particles, Poses
from jaxem.maps import Sums, add_particles
from jaxem.parallel import fold_particles


def spread_over_mates(
    poses: Poses, group: Float[ArrayLike, "order 3 3"], turns: Int[ArrayLike, " count"]
) -> Poses:
    """Equivalent poses that take the group's members in turn, and so cover the whole sphere."""
    mates = jnp.asarray(group)[jnp.asarray(turns) % jnp.shape(group)[0]]
    return Poses(compose(poses.rotations, mates), poses.origins_A)


def insert_particles(
    sums: Sums,
    particles: Particles,
    poses: Poses,
    weights: Float[ArrayLike, " count"],
    halves: Int[ArrayLike, " count"],
) -> Sums:
    """`add_particles` for any number of them, in batches."""
    return fold_particles(add_particles, sums, weights, particles, poses, halves, pixel_bytes=80)
