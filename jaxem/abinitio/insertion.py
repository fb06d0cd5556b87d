"""Particles at known poses into the sums of equation 5."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Complex, Float, Int

from jaxem.geometry import Scalar, compose
from jaxem.imaging import (
    CTF,
    Particles,
    Poses,
    centring_phase,
    disc_samples,
    disc_transform,
    evaluate_ctf,
)
from jaxem.maps import Sums, add_particles
from jaxem.parallel import fold_batches


def spectrum_and_transfer(
    image: Float[Array, "box box"], ctf: CTF, field_A: Scalar
) -> tuple[Complex[Array, " points"], Float[Array, " points"]]:
    """One particle's spectrum and CTF at `disc_samples`."""
    return disc_transform(image), evaluate_ctf(ctf, disc_samples(len(image)).frequencies / field_A)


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
    """Add weighted particles to the sums of their half sets, 0 or 1."""
    frequencies = disc_samples(particles.box).frequencies / particles.field_A

    def centre(image: Array, ctf: CTF, origin_A: Array) -> tuple[Array, Array]:
        observed, transfer = spectrum_and_transfer(image, ctf, particles.field_A)
        return observed * centring_phase(origin_A, frequencies), transfer

    def add(
        sums: Sums,
        valid: Array,
        images: Array,
        ctf: CTF,
        poses: Poses,
        weights: Array,
        halves: Array,
    ) -> Sums:
        centred, transfer = jax.vmap(centre)(images, ctf, poses.origins_A)
        return add_particles(
            sums, centred, transfer, poses.rotations, jnp.where(valid, weights, 0), halves
        )

    items = (particles.images, particles.ctf, poses, weights, halves)
    return fold_batches(add, sums, *items, item_bytes=200 * frequencies.shape[1])
