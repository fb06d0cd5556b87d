"""The global and the local search, for any number of particles."""

from collections.abc import Callable
from functools import partial

import jax
from jaxtyping import Array, Complex, Float, Int, Key, PRNGKeyArray

from jaxem.geometry import Scalar, inplane_rotation
from jaxem.imaging import (
    CTF,
    Candidates,
    Fit,
    Objective,
    Particles,
    Polish,
    Poses,
    Scan,
    align_particle,
)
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


def orient_particles(
    keys: Key[Array, " count"],
    scan: Scan,
    references: Complex[Array, "references harmonics rings"],
    matched: Complex[Array, "count rings samples"],
    chosen: Int[Array, "count candidates"],
    offsets_A: Float[Array, "count candidates 2"],
    draw_angle: Callable[[PRNGKeyArray, Float[Array, " angles"]], Int[Array, ""]] | None = None,
) -> Float[Array, "count candidates 3 3"]:
    """The in-plane rotation from each chosen reference to its particle, after `scan_particles`.

    It is the best of `Scan.angle_scores`, or the one that `draw_angle` picks from them.
    """

    def orient(key: PRNGKeyArray, matched: Array, reference: Array, offset_A: Array) -> Array:
        scores = scan.angle_scores(references[reference], matched, offset_A)
        angle = draw_angle(key, scores) if draw_angle else scores.argmax()
        return inplane_rotation(360 * angle / len(scores))

    return map_batches(
        jax.vmap(jax.vmap(orient, (None, None, 0, 0))),
        keys,
        matched,
        chosen,
        offsets_A,
        item_bytes=40 * chosen.shape[1] * scan.samples.area.size,
    )


def align_particles(
    keys: Key[Array, " count"],
    particles: Particles,
    candidates: Candidates,
    spectra: Complex[Array, "references *grid half"],
    objective: Objective,
    limit_shell: Scalar,
    shift_grid: int,
    polish: Polish,
) -> tuple[Int[Array, " count"], Poses, Fit]:
    """`align_particle` for each: its label, pose and fit."""

    def align(key: PRNGKeyArray, image: Array, ctf: CTF, own: Candidates) -> tuple:
        return align_particle(
            key, image, ctf, own, spectra, objective, limit_shell, shift_grid, polish
        )

    return map_batches(
        jax.vmap(align),
        keys,
        particles.images,
        particles.ctf,
        candidates,
        item_bytes=(36 + 12 * candidates.labels.shape[1]) * particles.box**2,
    )
