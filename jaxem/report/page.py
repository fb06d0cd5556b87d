"""The self-contained HTML report."""

from base64 import b64encode
from io import BytesIO
from typing import NamedTuple

import jinja2
import numpy as np
from jaxtyping import Float, Int
from matplotlib.figure import Figure

from jaxem.abinitio import AbInitioResult, Reconstruction, Verdict
from jaxem.classify import Classification
from jaxem.report.classes import classes_figure, curve_figure, frc_figure
from jaxem.report.figures import convergence_figure, fsc_figure, map_figure, views_figure

_GALLERY_PAGE = 60


class Section(NamedTuple):
    heading: str
    caption: str
    figure: Figure


def reconstruction_sections(
    reconstruction: Reconstruction,
    rotations: Float[np.ndarray, "count 3 3"],
    weights: Float[np.ndarray, " count"],
    verdict: Verdict | None = None,
) -> list[Section]:
    """The map, its FSC and its views."""
    caption = "It overstates the resolution unless the half sets were aligned apart."
    if verdict:
        caption = (
            "In the shaded band the half sets shared a reference, so even noise agrees there. The "
            "shorter curve compares different views, and falls under the other in a wrong map."
        )
    return [
        Section(
            "Map",
            "Filtered by its own FSC. Only the corners of the box are masked.",
            map_figure(reconstruction),
        ),
        Section(
            "Fourier shell correlation",
            f"Inside a soft sphere. {caption}",
            fsc_figure(reconstruction, verdict.shared_A if verdict else None),
        ),
        Section(
            "Views",
            "Cells have equal area. With symmetry, views may fill only part of the sphere. "
            "Without, a wide empty band means that the map is blurred in one direction.",
            views_figure(rotations, weights),
        ),
    ]


def state_sections(
    reconstructions: list[Reconstruction],
    verdicts: dict[int, Verdict],
    rotations: Float[np.ndarray, "count 3 3"],
    labels: Int[np.ndarray, " count"],
    weights: Float[np.ndarray, " count"],
) -> list[Section]:
    """The `reconstruction_sections` of each state that is not empty. `verdicts` are by number."""
    sections = []
    for label, (number, verdict) in enumerate(verdicts.items()):
        maps = reconstructions[label]
        if verdict.status != "empty":
            members = (labels == label) & maps.usable
            prefix = f"State {number} ({verdict.status}): " * (len(verdicts) > 1)
            own = reconstruction_sections(maps, rotations[members], weights[members], verdict)
            sections += [section._replace(heading=prefix + section.heading) for section in own]
    return sections


def convergence_section(result: AbInitioResult) -> Section:
    """How the search went."""
    return Section(
        "Convergence",
        "Directions stop changing once the structure is found, except in junk, and among the "
        "equal views of a symmetric molecule. Junk gets a low weight.",
        convergence_figure(result),
    )


def classification_sections(result: Classification) -> list[Section]:
    """The gallery, the FRCs, and how the classes came about."""
    count = len(result.classes.averages)
    sections = [
        Section(
            f"Classes {first + 1} to {min(first + _GALLERY_PAGE, count)}",
            "Best first, with their particles and resolution. Leftovers are mostly faint or "
            f"cut-off picks. Tiles are {result.classes.field_A:.0f} Å wide. To keep some, run in "
            "this folder: jaxem select particles.star --classes 1-5,8 --out chosen",
            classes_figure(result, first, _GALLERY_PAGE),
        )
        for first in range(0, count, _GALLERY_PAGE)
    ]
    sections.append(
        Section(
            "Fourier ring correlation",
            "A class's halves were aligned to one average, so the FRC is optimistic, and even "
            "noise reaches the limit of the alignment. Real particles go beyond it.",
            frc_figure(result),
        )
    )
    if result.within_sums_of_squares is not None:
        elbow = curve_figure(result.within_sums_of_squares, "Classes", "Sum of squares", count)
        sections.append(Section("Elbow", "Without a clear bend, choose --classes yourself.", elbow))
    if result.history is not None:
        changed = curve_figure(100 * result.history.changed_fraction, "Iteration", "Changed (%)")
        sections.append(Section("Convergence", "Particles that changed their class.", changed))
    return sections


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
