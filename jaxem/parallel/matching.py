"""The global and the local search, for any number of particles."""

from collections.abc import Callable
from functools import partial

import jax
from jaxtyping import Array, Complex, Float, Int, PRNGKeyArray

from jaxem.geometry import Scalar
from jaxem.imaging import CTF, Fit, Objective, Particles, Polish, Poses, Scan, align_particle
from jaxem.parallel.batching import map_batches


def scan_particles(
    scan: Scan,
    references: Complex[Array, "references harmonics rings"],
    particles: Particles,
    origins_A: Float[Array, "count 2"],
) -> tuple[
    Complex[Array, "count rings samples"],
    Float[Array, "count 2 references"],
    Int[Array, "count 2 references"],
]:
    """Each particle after `Scan.match_filter`, and the two tables of `Scan.score`."""
    matched, ring_gain = map_batches(
        jax.vmap(scan.match_filter),
        particles.images,
        particles.ctf,
        origins_A,
        item_bytes=4 * particles.box * scan.samples.area.size,
    )
    return matched, *map_batches(
        partial(scan.score, references),
        matched,
        ring_gain,
        origins_A,
        item_bytes=scan.score_bytes(len(references)),
    )


def align_particles(
    key: PRNGKeyArray,
    particles: Particles,
    candidates: Poses,
    labels: Int[Array, "count candidates"],
    spectrum_of: Callable[[Int[Array, ""]], Complex[Array, "*grid half"]],
    objective: Objective,
    limit_shell: Scalar,
    shift_grid: int,
    polish: Polish,
) -> tuple[Int[Array, " count"], Poses, Fit]:
    """`align_particle` for each: its label, pose and fit. A label names a reference."""

    def align(
        key: PRNGKeyArray, labels: Array, image: Array, ctf: CTF, candidates: Poses
    ) -> tuple[Array, Poses, Fit]:
        drawn, pose, fit = align_particle(
            key,
            image,
            ctf,
            candidates,
            lambda candidate: spectrum_of(labels[candidate]),
            objective,
            limit_shell,
            shift_grid,
            polish,
        )
        return labels[drawn], pose, fit

    return map_batches(
        jax.vmap(align),
        jax.random.split(key, particles.count),
        labels,
        particles.images,
        particles.ctf,
        candidates,
        item_bytes=(36 + 12 * labels.shape[1]) * particles.box**2,
    )
