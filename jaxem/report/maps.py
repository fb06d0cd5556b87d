"""Report sections of maps, and of the runs that found them."""

import numpy as np
from jaxtyping import Float, Int

from jaxem.abinitio import AbInitioResult, Reconstruction, Verdict
from jaxem.report.figures import convergence_figure, fsc_figure, map_figure, views_figure
from jaxem.report.page import Section


def reconstruction_sections(
    reconstruction: Reconstruction,
    verdict: Verdict | None = None,
) -> list[Section]:
    """The map and its FSC."""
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
    ]


def views_section(
    rotations: Float[np.ndarray, "count 3 3"], weights: Float[np.ndarray, " count"]
) -> Section:
    """From where the particles show the map."""
    return Section(
        "Views",
        "Cells have equal area. With symmetry, views may fill only part of the sphere. "
        "Without, a wide empty band means that the map is blurred in one direction.",
        views_figure(rotations, weights),
    )


def state_sections(
    reconstructions: list[Reconstruction],
    verdicts: dict[int, Verdict],
    rotations: Float[np.ndarray, "count 3 3"],
    labels: Int[np.ndarray, " count"],
    weights: Float[np.ndarray, " count"],
) -> list[Section]:
    """The map, FSC and views of each state that is not empty. `verdicts` are by number."""
    sections = []
    for label, (number, verdict) in enumerate(verdicts.items()):
        maps = reconstructions[label]
        if verdict.status != "empty":
            members = (labels == label) & maps.usable
            prefix = f"State {number} ({verdict.status}): " * (len(verdicts) > 1)
            views = views_section(rotations[members], weights[members])
            own = [*reconstruction_sections(maps, verdict), views]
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
