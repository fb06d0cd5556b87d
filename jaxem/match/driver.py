"""Template matching from arrays to detections."""

from typing import Any

import jax
import numpy as np
from jaxtyping import ArrayLike, Float, Real

from jaxem.display import Progress, progress_between, show_progress, silent
from jaxem.geometry import matrix_to_euler
from jaxem.imaging import CTF, Micrograph
from jaxem.match.candidates import refined_maxima
from jaxem.match.compressed import compressed_scores
from jaxem.match.detection import detect
from jaxem.match.filtering import (
    CleanMicrograph,
    FilteredMicrograph,
    checked_and_clean,
    filter_micrograph,
)
from jaxem.match.landscape import Landscape, survey_landscape
from jaxem.match.local import exact_moments
from jaxem.match.moments import mean_and_deviation
from jaxem.match.preview import Preview
from jaxem.match.pvalue import neg_log_p_value
from jaxem.match.reference import reference_scores
from jaxem.match.results import Candidates, Matches, ScoreMaps
from jaxem.match.resuming import saved_together, stamped
from jaxem.match.scores import LatticeScores
from jaxem.match.search import Search, prepare_search
from jaxem.parallel import NO_CHECKPOINT, Checkpoint, map_chunks

FALSE_POSITIVES = 0.2
SCORING_SHARE = 0.7
"""Of the time for a micrograph. Refinement takes the rest."""
_to_angles = jax.vmap(matrix_to_euler)


def score_lattice(
    search: Search,
    filtered: FilteredMicrograph,
    shape: tuple[int, ...],
    progress: Progress = silent,
    checkpoint: Checkpoint = NO_CHECKPOINT,
) -> LatticeScores:
    """The scores of the search's grid all over a micrograph of this shape, by its method."""
    if search.method == "reference":
        return reference_scores(filtered, search.template, search.grid, shape, progress)
    return compressed_scores(
        filtered,
        search.basis,
        search.template.box,
        search.grid,
        search.tiling(shape),
        shape,
        progress,
        checkpoint,
    )


def _maps(
    search: Search, scores: LatticeScores, shape: tuple[int, ...], found: Candidates
) -> ScoreMaps:
    """A screen's maps are rough, so they take the exact values at the candidates."""
    maps = scores.maps(shape)
    if search.method == "screen":
        angles_deg = map_chunks(_to_angles, found.rotations, item_bytes=36).T
        exact = (
            found.snr,
            found.mean,
            found.deviation,
            found.z_score,
            *angles_deg,
            found.defocus_offsets_A,
        )
        x, y = np.rint(found.positions_px).astype(int).T
        for field, values in zip(maps, exact, strict=True):
            field[y, x] = values
    return maps


def judge_scores(
    search: Search,
    landscape: Landscape,
    scores: LatticeScores,
    false_positives: float = FALSE_POSITIVES,
    progress: Progress = silent,
    checkpoint: Checkpoint = NO_CHECKPOINT,
) -> Candidates:
    """The refined maxima of the scores with their exact statistics and verdicts."""
    climbing, rest = (progress_between(progress, *span) for span in ((0, 0.95), (0.95, 1)))
    placements, snr = refined_maxima(landscape, scores, climbing, checkpoint)
    moments = exact_moments(
        landscape.replicas[0], search, placements.position_px, rest, checkpoint.part("moments")
    )
    mean, deviation = mean_and_deviation(moments)
    z_score = (snr - mean) / deviation
    detected = detect(search, landscape, placements, snr, z_score, false_positives)

    # Peaks at the edge have kept their flanks from passing for particles, and are now dropped.
    order = np.lexsort([-snr, ~detected])
    order = order[landscape.is_clear(placements.position_px[order])]
    snr, z_score = snr[order], z_score[order]
    statistics = snr, mean[order], deviation[order], z_score, neg_log_p_value(z_score, snr)
    return Candidates(*placements.take(order), *statistics, detected[order])


def _choices(search: Search) -> tuple:
    """What tells searches apart, less the values that an accelerator rounds anew in each run."""
    grids = [(len(grid.views), *grid[1:]) for grid in (search.grid, search.survey)]
    return search.method, search.template[1:], search.basis.weights.shape, grids


def search_micrograph(
    search: Search,
    micrograph: Micrograph | CleanMicrograph,
    *,
    false_positives: float = FALSE_POSITIVES,
    maps: bool = True,
    progress: Progress = silent,
    checkpoint: Checkpoint = NO_CHECKPOINT,
) -> Matches:
    """Score, refine and judge. Noise alone gives about `false_positives` detections.

    It uses every device of this host. One `checkpoint` serves all the micrographs of a search, and
    holds the progress of the latest.
    """
    if not np.isclose(micrograph.pixel_size_A, search.pixel_size_A, rtol=1e-3):
        raise ValueError(
            f"The search was prepared for {search.pixel_size_A:g} Å a pixel, and the micrograph "
            f"has {micrograph.pixel_size_A:g} Å."
        )
    if not false_positives > 0:
        raise ValueError(f"The number of false positives must be above 0, not {false_positives}.")
    micrograph = checked_and_clean(micrograph, search.template.box)
    filtered, shape = filter_micrograph(micrograph, search.template.box), np.shape(micrograph.image)
    checkpoint = saved_together(stamped(checkpoint, (micrograph, _choices(search))))
    scoring, judging = (
        progress_between(progress, *span) for span in ((0, SCORING_SHARE), (SCORING_SHARE, 1))
    )
    scores = score_lattice(search, filtered, shape, scoring, checkpoint.part("scores"))
    landscape = survey_landscape(search, filtered, shape)
    candidates = judge_scores(search, landscape, scores, false_positives, judging, checkpoint)
    score_maps = _maps(search, scores, shape, candidates) if maps else None
    preview = Preview.of(micrograph.image, search.template.radius_px) if maps else None
    threshold = landscape.noise.threshold(false_positives)
    return Matches(candidates, score_maps, threshold, landscape.noise, preview)


def match(
    micrograph: Micrograph | Real[ArrayLike, "rows columns"],
    volume: Float[ArrayLike, "box box box"],
    *,
    pixel_size_A: float | None = None,
    ctf: CTF | None = None,
    false_positives: float = FALSE_POSITIVES,
    progress: Progress | None = None,
    checkpoint: Checkpoint = NO_CHECKPOINT,
    **options: Any,
) -> Matches:
    """Find a map, of the same pixel size, in one micrograph whose protein is dark.

    An array needs `pixel_size_A` and `ctf`. The options are those of `prepare_search`: `symmetry`,
    `defocus_range_A` and more.
    """
    micrograph = Micrograph.of(micrograph, pixel_size_A, ctf)
    with show_progress(progress) as shown:
        shown("Preparing the template", 0.0)
        return search_micrograph(
            prepare_search(volume, micrograph, **options),
            micrograph,
            false_positives=false_positives,
            progress=shown,
            checkpoint=checkpoint,
        )
