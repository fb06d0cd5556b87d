"""What 2D classes give a run: its samples (2.6), its low-pass limits (2.7) and its start (2.9)."""

from collections.abc import Iterator

import jax
import numpy as np
from jaxtyping import Float, Int

from jaxem.imaging import LEAST_MEMBERS, Classes, Particles, Poses
from jaxem.maps import resolution_A

_FIRST_FRC, _LAST_FRC = 0.8, 0.143
_LAST_LIMIT_A = 4.5, 6.0


def class_quotas(sizes: Int[np.ndarray, " classes"], total: int) -> Int[np.ndarray, " classes"]:
    """Shares of the total that are as equal as the classes' sizes allow."""
    quotas, left = np.zeros_like(sizes), min(total, sizes.sum())
    for done, label in enumerate(np.argsort(sizes)):
        quotas[label] = min(sizes[label], left // (len(sizes) - done))
        left -= quotas[label]
    return quotas


def balanced_samples(
    generator: np.random.Generator, classes: Classes, size: int, top_share: float
) -> Iterator[Int[np.ndarray, " size"]]:
    """Endless samples that take each class's quota at random from its best-scoring share.

    The share is widened where it is smaller than the quota, so 0 takes the top-ranking particles.
    """
    sizes = classes.counts
    ranked = np.lexsort((-classes.scores, classes.labels))[len(classes.labels) - sizes.sum() :]
    members = np.split(ranked, np.cumsum(sizes)[:-1])
    while True:
        turn = generator.permutation(len(sizes))  # Remainders go to other classes each time.
        yield np.concatenate(
            [
                generator.choice(
                    members[label][: max(quota, int(top_share * sizes[label]))],
                    quota,
                    replace=False,
                )
                for label, quota in zip(turn, class_quotas(sizes[turn], size), strict=True)
            ]
        )


def trusted(classes: Classes) -> Classes:
    """Without the classes that are too small to judge, or that mostly hold doubtful picks."""
    kept = (classes.counts >= LEAST_MEMBERS) & ~classes.leftover
    return classes.reordered(np.flatnonzero(kept if kept.any() else classes.counts))


def lowpass_limits_A(classes: Classes, stages: int) -> list[float]:
    """Limits in even steps down the mean FRC, from 0.8 to where the three best classes end."""
    read = jax.jit(resolution_A)
    frc = np.maximum(classes.frc, 0)
    best = np.argsort([read(curve, classes.field_A, _LAST_FRC) for curve in frc])[:3]
    last_A = np.clip(read(frc[best].mean(axis=0), classes.field_A, _LAST_FRC), *_LAST_LIMIT_A)
    mean = frc.mean(axis=0)
    at_last = np.interp(classes.field_A / last_A, np.arange(len(mean)), mean)
    levels = np.linspace(_FIRST_FRC, min(at_last, _FIRST_FRC), stages)[:-1]
    limits_A = [max(read(mean, classes.field_A, level), last_A) for level in levels]
    return [float(limit_A) for limit_A in (*limits_A, last_A)]


def averages_as_particles(classes: Classes) -> Particles:
    """Half h of class c as particle 2c + h, with no CTF."""
    box = classes.half_averages.shape[-1]
    return Particles.from_arrays(classes.half_averages.reshape(-1, box, box), classes.field_A / box)


def member_poses(classes: Classes, halves: Int[np.ndarray, " count"], of_averages: Poses) -> Poses:
    """Every particle's 2D pose, composed with the 3D pose of one of its class's half averages."""
    rotations, origins_A = (np.asarray(p)[2 * classes.labels + halves] for p in of_averages)
    turns: Float[np.ndarray, "count 3 3"] = classes.poses.rotations
    moved_A = np.einsum("nij,nj->ni", turns[:, :2, :2], origins_A)
    return Poses(turns @ rotations, classes.poses.origins_A + moved_A)
