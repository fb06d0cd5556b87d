"""Class averages: Σ CTF · image / Σ CTF² of the aligned members, filtered by their own FRC."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from jaxem.display import Progress, silent
from jaxem.geometry import Scalar
from jaxem.imaging import Classes, Particles, Poses, Scale
from jaxem.maps import (
    Sums,
    add_particles,
    empty_sums,
    flatten_solvent,
    fourier_correlation,
    half_maps,
    in_pairs,
    ml_map,
    particle_mask,
    soft_sphere,
)
from jaxem.parallel import (
    NO_CHECKPOINT,
    Checkpoint,
    Contrast,
    contrast_sign,
    first_usable,
    fold_particles,
    from_first_host,
    map_batches,
    prepared,
    sum_particles,
)

_LIMIT_DIAMETERS = 1 / 60


def empty_class_sums(classes: int, box: int) -> Sums:
    """Sums that hold half h of class c in row 2c + h."""
    return empty_sums(box, ndim=2, halves=2 * classes)


def add_members(
    sums: Sums,
    weights: Float[ArrayLike, " count"],
    particles: Particles,
    poses: Poses,
    labels: Int[ArrayLike, " count"],
    halves: Int[ArrayLike, " count"],
) -> Sums:
    """Add weighted particles to the sums of their classes."""
    rows = 2 * jnp.asarray(labels) + halves
    return fold_particles(add_particles, sums, weights, particles, poses, rows, pixel_bytes=40)


def solve_class(
    sums: Sums, diameter_boxes: Scalar
) -> tuple[Float[Array, "box box"], Float[Array, "2 box box"], Float[Array, " shells"]]:
    """One class's average, its unfiltered halves, and their FRC inside the diameter."""
    halves, mask = half_maps(sums), particle_mask(sums.box, diameter_boxes, ndim=2)
    frc = fourier_correlation(*jax.vmap(flatten_solvent, (0, None))(halves, mask))
    # A ring has too few points for a steady FRC, so each is averaged with its neighbours.
    padded = jnp.pad(frc[1:], (2, 1), mode="edge")
    frc = (padded[:-2] + padded[1:-1] + padded[2:]) / 3
    return ml_map(sums, frc), halves, frc


@jax.jit
def _solve_classes(sums: Sums, diameter_boxes: float) -> tuple[Array, Array, Array]:
    disc = soft_sphere(sums.box, 2, 0.48 * sums.box, 0.04 * sums.box)

    def solve(sums: Sums) -> tuple[Array, Array, Array]:
        average, halves, frc = solve_class(sums, diameter_boxes)
        return flatten_solvent(average, disc), halves, frc

    return map_batches(jax.vmap(solve), in_pairs(sums), item_bytes=200 * sums.box**2)


def _some_members(labels: Int[np.ndarray, " count"], most: int) -> Int[np.ndarray, " chosen"]:
    """Up to `most` of each class, at random."""
    shuffled = np.random.default_rng(0).permutation(np.flatnonzero(labels >= 0))
    by_class = shuffled[np.argsort(labels[shuffled], kind="stable")]
    rank = np.arange(len(by_class)) - np.searchsorted(labels[by_class], labels[by_class])
    return np.sort(by_class[rank < most])


def average_classes(
    particles: Particles,
    diameter_A: float,
    labels: Int[ArrayLike, " count"],
    poses: Poses,
    scores: Float[ArrayLike, " count"],
    *,
    most_members: int | None = None,
    contrast: Contrast = "auto",
    progress: Progress = silent,
    checkpoint: Checkpoint = NO_CHECKPOINT,
) -> Classes:
    """The averages and FRCs of classes whose members and in-plane poses are known.

    Labels count from 0. Blank or non-finite images get −1, which leaves a particle out. With
    `most_members`, only so many of each class are read.
    """
    labels = np.array(labels)
    chosen = _some_members(labels, most_members or len(labels))
    averaged = np.full(len(labels), -1)
    usable = first_usable(particles, chosen, len(chosen))
    averaged[usable] = labels[usable]
    labels[chosen] = averaged[chosen]
    sign = contrast_sign(particles, diameter_A, contrast)
    classes = average_usable(
        particles, diameter_A, averaged, poses, scores, sign, progress, checkpoint
    )
    return classes._replace(labels=labels.astype(np.int32))


def average_usable(
    particles: Particles,
    diameter_A: float,
    labels: Int[np.ndarray, " count"],
    poses: Poses,
    scores: Float[ArrayLike, " count"],
    sign: float,
    progress: Progress,
    checkpoint: Checkpoint,
) -> Classes:
    """`average_classes`, where the contrast is known and unusable images already have label −1."""
    scale, labels = Scale.of(particles, diameter_A), labels.astype(np.int32)
    halves = np.argsort(np.argsort(labels, kind="stable")) % 2  # Members take turns.
    poses = Poses(*(np.asarray(field, np.float32) for field in poses))
    box = scale.box(_LIMIT_DIAMETERS * diameter_A)
    sums = sum_particles(
        add_members,
        jax.eval_shape(partial(empty_class_sums, int(labels.max()) + 1, box)),
        prepared(particles, sign, scale.window, box),
        (labels >= 0).astype(np.float32),
        (poses, labels, halves),
        read_box=particles.box,
        checkpoint=checkpoint.part("averages"),
        progress=progress,
        task="Averaging",
    )
    averages, pairs, frc = from_first_host(_solve_classes(sums, diameter_A / scale.field_A))
    return Classes(
        labels, poses, np.asarray(scores, np.float32), averages, pairs, frc, scale.field_A
    )
