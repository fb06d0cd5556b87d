"""2D template matching: scores over every pose, their statistics, and detection."""

from jaxem.match.basis import Basis, compress, unit_weights
from jaxem.match.blocks import best_orientations
from jaxem.match.candidates import refined_maxima
from jaxem.match.clutter import clutter_discount
from jaxem.match.compressed import compressed_scores, tile_features
from jaxem.match.detection import detect, explain_away
from jaxem.match.driver import judge_scores, match, score_lattice, search_micrograph
from jaxem.match.estimate import estimate_seconds
from jaxem.match.exact import Patch, Placement, exact_score
from jaxem.match.extraction import extract_boxes, extract_particles
from jaxem.match.extremes import GEV, false_positive_threshold, fit_gev, gev_threshold
from jaxem.match.filtering import (
    CleanMicrograph,
    FilteredMicrograph,
    check_shape,
    clean_micrograph,
    filter_micrograph,
)
from jaxem.match.grid import PoseGrid
from jaxem.match.landscape import Landscape, survey_landscape
from jaxem.match.local import exact_moments
from jaxem.match.many import search_micrographs
from jaxem.match.moments import mean_and_deviation, moment_forms, score_moments
from jaxem.match.peaks import best_apart, local_maxima
from jaxem.match.preview import Preview
from jaxem.match.pvalue import (
    Gaussian,
    benjamini_hochberg,
    fit_gaussian,
    neg_log_p_value,
    neg_log_tail,
    quantile_normalise,
)
from jaxem.match.reference import correlation_map, reference_scores
from jaxem.match.refine import peak_curvatures, refine_placement
from jaxem.match.results import Candidates, Matches, ScoreMaps, detection_facts
from jaxem.match.roc import ROC, roc_curve
from jaxem.match.scores import LatticeScores
from jaxem.match.search import Search, prepare_search
from jaxem.match.template import Template
from jaxem.match.threshold import NoisePeaks
from jaxem.match.whitening import Transfer, radial_power, whitening_filters

__all__ = [
    "GEV",
    "ROC",
    "Basis",
    "Candidates",
    "CleanMicrograph",
    "FilteredMicrograph",
    "Gaussian",
    "Landscape",
    "LatticeScores",
    "Matches",
    "NoisePeaks",
    "Patch",
    "Placement",
    "PoseGrid",
    "Preview",
    "ScoreMaps",
    "Search",
    "Template",
    "Transfer",
    "benjamini_hochberg",
    "best_apart",
    "best_orientations",
    "check_shape",
    "clean_micrograph",
    "clutter_discount",
    "compress",
    "compressed_scores",
    "correlation_map",
    "detect",
    "detection_facts",
    "estimate_seconds",
    "exact_moments",
    "exact_score",
    "explain_away",
    "extract_boxes",
    "extract_particles",
    "false_positive_threshold",
    "filter_micrograph",
    "fit_gaussian",
    "fit_gev",
    "gev_threshold",
    "judge_scores",
    "local_maxima",
    "match",
    "mean_and_deviation",
    "moment_forms",
    "neg_log_p_value",
    "neg_log_tail",
    "peak_curvatures",
    "prepare_search",
    "quantile_normalise",
    "radial_power",
    "reference_scores",
    "refine_placement",
    "refined_maxima",
    "roc_curve",
    "score_lattice",
    "score_moments",
    "search_micrograph",
    "search_micrographs",
    "survey_landscape",
    "tile_features",
    "unit_weights",
    "whitening_filters",
]
