"""Figures and report sections of an ensemble of maps."""

import numpy as np
from jaxtyping import Float
from matplotlib.figure import Figure

from jaxem.ensemble import AGREEING, Ensemble, difference_map
from jaxem.report.canvas import WIDTH_IN, new_figure
from jaxem.report.figures import resolution_axis
from jaxem.report.page import Section

_MAPS_ACROSS = 2
_MOST_LABELLED = 14


def _colour(ensemble: Ensemble, index: int) -> str:
    if index == ensemble.medoid:
        return "black"
    return "firebrick" if ensemble.outliers[index] else "steelblue"


def similarity_figure(ensemble: Ensemble) -> Figure:
    """The matrix, with maps numbered from 1."""
    count = len(ensemble.similarity)
    figure = new_figure(min(2 + 0.4 * count, 7), "compressed")
    panel = figure.subplots()
    edges = (0.5, count + 0.5, count + 0.5, 0.5)
    image = panel.imshow(ensemble.similarity, "viridis", vmin=0, vmax=1, extent=edges)
    if count <= _MOST_LABELLED:
        for (row, column), value in np.ndenumerate(ensemble.similarity):
            colour = "black" if value > 0.6 else "white"
            panel.text(
                column + 1, row + 1, f"{value:.2f}", ha="center", va="center", c=colour, size=8
            )
    panel.set(xlabel="Map", ylabel="Map")
    panel.locator_params(integer=True, nbins=_MOST_LABELLED + 1)
    figure.colorbar(image, label="Similarity (mean FSC)")
    return figure


def agreement_figure(ensemble: Ensemble) -> Figure:
    """Every map's FSC with the medoid, and the band that counts."""
    pairs = ensemble.comparison
    figure = new_figure(3.4)
    shells = min(pairs.fsc.shape[-1], int(pairs.field_A / (2 * pairs.pixel_sizes_A.min())) + 1)
    panel, frequency = figure.subplots(), np.arange(1, shells) / pairs.field_A
    band = (1 / pairs.low_resolution_A, 1 / pairs.resolution_A)
    panel.axvspan(*band, color="whitesmoke", label="Compared")
    for index, curve in enumerate(pairs.fsc[:, ensemble.medoid, 1:shells]):
        if index != ensemble.medoid:
            colour = _colour(ensemble, index)
            panel.plot(frequency, curve, color=colour, linewidth=1)
            if ensemble.outliers[index]:
                panel.annotate(f" {index + 1}", (frequency[-1], curve[-1]), color=colour, size=8)
    resolution_axis(panel, frequency[-1], "FSC with the medoid")
    return figure


def _strips_figure(
    ensemble: Ensemble,
    views: dict[int, list[Float[np.ndarray, "box box"]]],
    colours: str,
    low: float,
) -> Figure:
    """Three views of each map side by side, on a scale from `low` to 1."""
    rows, width, height = -(-len(views) // _MAPS_ACROSS), 3.1, 1.2
    figure = new_figure(WIDTH_IN * rows * height / (_MAPS_ACROSS * width), layout=None)
    panel = figure.add_axes((0, 0, 1, 1))
    for place, (index, images) in enumerate(views.items()):
        left, top = place % _MAPS_ACROSS * width, -(place // _MAPS_ACROSS) * height - 0.17
        extent = (left, left + 3, top - 1, top)
        panel.imshow(np.hstack(images), colours, vmin=low, vmax=1, origin="lower", extent=extent)
        caption = f"Map {index + 1}: {ensemble.describe(index)}"
        panel.text(left, top + 0.03, caption, color=_colour(ensemble, index))
    panel.set(xlim=(0, _MAPS_ACROSS * width), ylim=(-rows * height, 0))
    panel.set_axis_off()
    return figure


def docked_figure(ensemble: Ensemble, docked: list[Float[np.ndarray, "box box box"]]) -> Figure:
    """Projections of each `Ensemble.docked_copy` along z, y and x."""
    views = {}
    for index, copy in enumerate(docked):
        projections = np.array([copy.sum(axis) for axis in range(3)])
        views[index] = list(projections / max(np.abs(projections).max(), 1e-30))
    return _strips_figure(ensemble, views, "gray", -0.1)


def differences_figure(
    ensemble: Ensemble, docked: list[Float[np.ndarray, "box box box"]]
) -> Figure:
    """The largest difference from the medoid along z, y and x, as a share of the medoid's peak."""
    pairs, medoid, views = ensemble.comparison, docked[ensemble.medoid], {}
    for index, copy in enumerate(docked):
        if index != ensemble.medoid:
            change = difference_map(copy, medoid, pairs.field_A / len(copy), pairs.resolution_A)
            extremes = [(change.min(axis), change.max(axis)) for axis in range(3)]
            views[index] = [np.where(-a > b, a, b) / medoid.max() for a, b in extremes]
    return _strips_figure(ensemble, views, "RdBu_r", -1)


def ensemble_sections(ensemble: Ensemble, *, differences: bool = True) -> list[Section]:
    """The similarities, the FSCs, and the maps as they lie on the medoid."""
    pairs = ensemble.comparison
    docked = [ensemble.docked_copy(index) for index in range(len(pairs.copies))]
    sections = [
        Section(
            "Similarity",
            f"The mean FSC from {pairs.low_resolution_A:.1f} to {pairs.resolution_A:.1f} Å, after "
            f"docking in the better hand. From {AGREEING}, two maps show the same structure.",
            similarity_figure(ensemble),
        ),
        Section(
            "Agreement with the medoid",
            "A failed run has the right outline at most, so its curve falls before the shaded "
            "band. Outliers are red.",
            agreement_figure(ensemble),
        ),
        Section(
            "Docked maps",
            f"Projections along the medoid's z, y and x, {pairs.field_A:.0f} Å wide.",
            docked_figure(ensemble, docked),
        ),
    ]
    if differences:
        caption = (
            "The largest difference along each line of sight. Red is density that the medoid "
            "lacks, and blue is density that this map lacks. Full colour is the medoid's peak."
        )
        sections.append(Section("Differences", caption, differences_figure(ensemble, docked)))
    return sections
