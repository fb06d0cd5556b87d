"""Figures and the HTML report."""

from jaxem.report.classes import classes_figure, frc_figure
from jaxem.report.figures import (
    convergence_figure,
    fsc_figure,
    gallery_figure,
    map_figure,
    views_figure,
)
from jaxem.report.page import (
    Section,
    abinitio_sections,
    classification_sections,
    reconstruction_sections,
    render_report,
)

__all__ = [
    "Section",
    "abinitio_sections",
    "classes_figure",
    "classification_sections",
    "convergence_figure",
    "frc_figure",
    "fsc_figure",
    "gallery_figure",
    "map_figure",
    "reconstruction_sections",
    "render_report",
    "views_figure",
]
