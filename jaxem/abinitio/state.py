"""What an ab initio run carries from one iteration to the next."""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from jaxem.abinitio.insertion import insert_particles
from jaxem.abinitio.sampling import MAX_THRESHOLD_DEG
from jaxem.geometry import Scalar, random_rotations
from jaxem.imaging import Particles, Poses, disc_samples, disc_transform, noise_spectrum
from jaxem.maps import Sums, empty_sums


class Batch(NamedTuple):
    """`prepared` particles, with their places in the whole set."""

    particles: Particles
    indices: Int[ArrayLike, " count"]


class State(eqx.Module):
    """The running map, the noise model, and the latest estimate for every particle."""

    sums: Sums
    noise: Float[Array, " shells"]
    """σₖ² of equation 1."""
    poses: Poses
    weights: Float[Array, " particles"]
    """From 0 for junk, or a particle not yet seen, to 1."""
    halves: Int[Array, " particles"]
    group: Float[Array, "order 3 3"]
    """The symmetry that is imposed now."""
    origin_spread_A: Float[Array, ""]
    """The standard deviation of the picking error: the prior on origins."""
    thresholds_deg: Float[Array, "2"]
    """ε of section 2.3 for directions and for in-plane angles, before its cap."""
    diameter_A: Float[Array, ""]
    field_A: Float[Array, ""]
    iteration: Int[Array, ""]
    """Counted within the stage."""


@jax.jit
def init(
    key: PRNGKeyArray, batch: Batch, halves: Int[ArrayLike, " particles"], diameter_A: Scalar
) -> State:
    """The random start: one batch reconstructed at random orientations.

    `halves` puts every particle of the whole set in half set 0 or 1.
    """
    particles, halves = batch.particles, jnp.asarray(halves)
    poses = Poses(random_rotations(key, len(halves)), jnp.zeros((len(halves), 2)))
    sample = jax.tree.map(lambda field: field[batch.indices], poses)
    sums = insert_particles(
        empty_sums(particles.box),
        particles,
        sample,
        jnp.ones(particles.count),
        halves[batch.indices],
    )
    samples = disc_samples(particles.box)
    spectra = jax.vmap(lambda image: noise_spectrum(disc_transform(image), samples))(
        particles.images
    )
    diameter_A = jnp.asarray(diameter_A, jnp.float32)
    return State(
        sums=sums,
        noise=spectra.mean(axis=0),
        poses=poses,
        weights=jnp.zeros(len(halves)),
        halves=halves,
        group=jnp.eye(3)[None],
        origin_spread_A=diameter_A / 16,
        thresholds_deg=jnp.full(2, MAX_THRESHOLD_DEG, jnp.float32),
        diameter_A=diameter_A,
        field_A=jnp.asarray(particles.field_A, jnp.float32),
        iteration=jnp.zeros((), int),
    )
