"""Figures and the HTML report."""

from jaxem.report.classes import classes_figure, frc_figure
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
from jaxem.report.matches import (
    detections_figure,
    extraction_sections,
    matching_sections,
    scores_figure,
    survival_figure,
)
from jaxem.report.page import (
    Section,
    classification_sections,
    convergence_section,
    reconstruction_sections,
    render_report,
    state_sections,
)
from jaxem.report.verdict import verdict_facts, views_missing

__all__ = [
    "Section",
    "agreement_figure",
    "classes_figure",
    "classification_sections",
    "convergence_figure",
    "convergence_section",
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
    "reconstruction_sections",
    "render_report",
    "scores_figure",
    "similarity_figure",
    "state_sections",
    "survival_figure",
    "verdict_facts",
    "views_figure",
    "views_missing",
]
