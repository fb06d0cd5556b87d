"""Figures and the HTML report."""

from jaxem.report.advice import next_steps
from jaxem.report.canvas import new_figure
from jaxem.report.classes import classes_figure, classification_sections, curve_figure, frc_figure
from jaxem.report.ensemble import (
    agreement_figure,
    differences_figure,
    docked_figure,
    ensemble_sections,
    similarity_figure,
)
from jaxem.report.figures import (
    convergence_figure,
    fsc_figure,
    gallery_figure,
    map_figure,
    views_figure,
)
from jaxem.report.maps import (
    convergence_section,
    reconstruction_sections,
    state_sections,
    views_section,
)
from jaxem.report.matches import (
    detections_figure,
    extraction_sections,
    matching_sections,
    scores_figure,
    survival_figure,
)
from jaxem.report.page import Report, Section
from jaxem.report.results import describe, plot

__all__ = [
    "Report",
    "Section",
    "agreement_figure",
    "classes_figure",
    "classification_sections",
    "convergence_figure",
    "convergence_section",
    "curve_figure",
    "describe",
    "detections_figure",
    "differences_figure",
    "docked_figure",
    "ensemble_sections",
    "extraction_sections",
    "frc_figure",
    "fsc_figure",
    "gallery_figure",
    "map_figure",
    "matching_sections",
    "new_figure",
    "next_steps",
    "plot",
    "reconstruction_sections",
    "scores_figure",
    "similarity_figure",
    "state_sections",
    "survival_figure",
    "views_figure",
    "views_section",
]
