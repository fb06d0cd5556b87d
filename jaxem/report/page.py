"""The self-contained HTML report."""

from base64 import b64encode
from io import BytesIO
from typing import NamedTuple

import jinja2
import numpy as np
from jaxtyping import Float
from matplotlib.figure import Figure

from jaxem.abinitio import AbInitioResult, Reconstruction
from jaxem.report.figures import convergence_figure, fsc_figure, map_figure, views_figure


class Section(NamedTuple):
    heading: str
    caption: str
    figure: Figure


def reconstruction_sections(
    reconstruction: Reconstruction,
    rotations: Float[np.ndarray, "count 3 3"],
    weights: Float[np.ndarray, " count"],
) -> list[Section]:
    """The map, its FSC and its views."""
    return [
        Section(
            "Map",
            "Filtered by its own FSC. Only the corners of the box are masked.",
            map_figure(reconstruction),
        ),
        Section(
            "Fourier shell correlation",
            "Inside a soft sphere. Half sets that were aligned to one map share some noise, so "
            "their FSC is optimistic.",
            fsc_figure(reconstruction),
        ),
        Section(
            "Views",
            "Cells have equal area. With symmetry, views may fill only part of the sphere. "
            "Without, a wide empty band means that the map is blurred in one direction.",
            views_figure(rotations, weights),
        ),
    ]


def abinitio_sections(result: AbInitioResult) -> list[Section]:
    """The sections of a reconstruction, and how the search went."""
    return [
        *reconstruction_sections(result.reconstruction, result.poses.rotations, result.weights),
        Section(
            "Convergence",
            "Directions stop changing once the structure is found, except in junk, and among the "
            "equal views of a symmetric molecule. Junk gets a low weight.",
            convergence_figure(result),
        ),
    ]


def _png_base64(figure: Figure) -> str:
    buffer = BytesIO()
    figure.savefig(buffer, format="png", dpi=100, metadata={"Software": None})
    return b64encode(buffer.getvalue()).decode()


def render_report(title: str, facts: dict[str, str], sections: list[Section]) -> str:
    """A page that needs no other file and no network. All text is escaped."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("jaxem.report", "."), autoescape=True
    )
    environment.filters["png_base64"] = _png_base64
    return environment.get_template("page.html").render(title=title, facts=facts, sections=sections)
