"""From the maxima of the scores to refined placements with exact scores."""

from itertools import pairwise
from math import ceil

import jax
import numpy as np
from jaxtyping import Float, Int

from jaxem.display import Progress, progress_between, silent
from jaxem.geometry import euler_to_matrix
from jaxem.match.exact import Placement
from jaxem.match.landscape import STEPS_TO_PEAK, Landscape
from jaxem.match.moments import mean_and_deviation
from jaxem.match.peaks import best_apart, local_maxima
from jaxem.match.scores import LatticeScores
from jaxem.parallel import NO_CHECKPOINT, Checkpoint, map_chunks

PEAK_RADIUS_PX = 10
# A seed costs as much as its box has pixels. This many scores per such pixel earn one.
_SCORES_PER_SEED_PIXEL = 800
_LEAST_POINTS_PER_SEED = 4
_HOPPING_SHARE = 0.2
_FIRST_STEPS, _MIDDLE_STEPS = 2, 4
_to_matrices = jax.vmap(euler_to_matrix)


def _highest(values: Float[np.ndarray, " all"], count: int) -> Int[np.ndarray, " chosen"]:
    return (
        np.argpartition(-values, count)[:count] if count < len(values) else np.arange(len(values))
    )


def seed_points(scores: LatticeScores, count: int) -> Int[np.ndarray, "count 3"]:
    """(row, column, sector) of the maximum of each neighbourhood, and of the highest small peaks.

    A target inflates its own σ, so the SNR ranks it better than z does. But clutter can take up
    all the highest SNRs, so some peaks are chosen by z.
    """
    mean, deviation = mean_and_deviation(scores.moments)
    radius = ceil(PEAK_RADIUS_PX / scores.spacing_px)
    wide = local_maxima((scores.snr.max(axis=2) - mean) / deviation, radius)
    wide = np.column_stack([wide, scores.snr[*wide.T].argmax(axis=1)])

    small = local_maxima(scores.snr, 1)
    snr = scores.snr[*small.T]
    z_score = (snr - mean[*small.T[:2]]) / deviation[*small.T[:2]]
    chosen = np.append(_highest(snr, count), _highest(z_score, count // 4))
    places = np.ravel_multi_index(np.vstack([wide, small[chosen]]).T, scores.snr.shape)
    return np.column_stack(np.unravel_index(np.unique(places), scores.snr.shape))


def _distinct(placements: Placement, merit: np.ndarray, radius_px: float, count: int) -> np.ndarray:
    """The best few, less those that have climbed to within a pixel of a better one."""
    best = _highest(merit, 2 * count)
    moved_px = placements.rotation[best].reshape(-1, 9) * radius_px / 4  # As a typical atom is.
    return best[
        best_apart(np.hstack([placements.position_px[best], moved_px]), merit[best], 1)[:count]
    ]


def refined_maxima(
    landscape: Landscape,
    scores: LatticeScores,
    progress: Progress = silent,
    checkpoint: Checkpoint = NO_CHECKPOINT,
) -> tuple[Placement, Float[np.ndarray, " count"]]:
    """The best placement of each neighbourhood, and its SNR.

    All seeds climb a little, and the most promising also hop to other peaks nearby.
    """
    template, lattice_points = landscape.template, scores.moments.size // 2
    per_point = scores.grid.poses / (_SCORES_PER_SEED_PIXEL * template.box**2)
    count = ceil(lattice_points * min(per_point, 1 / _LEAST_POINTS_PER_SEED))
    points = seed_points(scores, count)
    seeds = Placement(
        np.float32(points[:, 1::-1] * scores.spacing_px),
        map_chunks(
            _to_matrices, scores.grid.angles_deg(scores.orientation[*points.T]), item_bytes=36
        ),
        scores.grid.defocus_offsets_A[scores.plane[*points.T]],
    )
    phases = (
        (progress_between(progress, *span), checkpoint.part(f"phase-{number}"))
        for number, span in enumerate(pairwise((0, 0.35, 0.65, 0.85, 1)))
    )
    seeds, snr = landscape.refine(seeds, _FIRST_STEPS, *next(phases))

    merit, hopping = snr + scores.snr[*points.T], ceil(_HOPPING_SHARE * len(points))
    promising = _distinct(seeds, merit, template.radius_px, hopping)
    hops = landscape.hop(seeds.take(promising), *next(phases))
    stayed = seeds.take(np.union1d(promising, best_apart(seeds.position_px, snr, PEAK_RADIUS_PX)))
    placements = Placement._make(map(np.concatenate, zip(stayed, hops, strict=True)))
    for steps in (_MIDDLE_STEPS, STEPS_TO_PEAK):
        placements, snr = landscape.refine(placements, steps, *next(phases))
        leaders = best_apart(placements.position_px, snr, PEAK_RADIUS_PX)
        placements, snr = placements.take(leaders), snr[leaders]
    return placements, snr
