"""Matplotlib figures of a 2D classification."""

import jax
import numpy as np
from matplotlib.figure import Figure

from jaxem.classify import Classification
from jaxem.report.canvas import WIDTH_IN, new_figure
from jaxem.report.figures import resolution_axis
from jaxem.report.page import Section

_COLUMNS, _GALLERY_PAGE = 6, 60


def classes_figure(result: Classification, first: int = 0, count: int = _GALLERY_PAGE) -> Figure:
    """Some of the averages, each on its own grey scale, with its number, size and resolution."""
    classes, captions = result.classes, result.captions()
    labels = range(first, min(first + count, len(classes.averages)))
    rows, caption = -(-len(labels) // _COLUMNS), 0.16
    height = rows * (1 + caption)
    figure = new_figure(WIDTH_IN / _COLUMNS * height, layout=None)
    # One panel for all tiles draws far faster than a panel for each.
    panel = figure.add_axes((0, 0, 1, 1))
    for place, label in enumerate(labels):
        left, top = place % _COLUMNS, -(place // _COLUMNS) * (1 + caption)
        extent = (left + 0.01, left + 0.99, top - 0.98, top)
        panel.imshow(classes.averages[label], "gray", origin="lower", extent=extent)
        colour = "firebrick" if classes.leftover[label] else "black"
        panel.text(left + 0.5, top - 1.09, captions[label], ha="center", color=colour, fontsize=9)
        badge = {"facecolor": "white", "linewidth": 0, "pad": 2}
        panel.text(left + 0.04, top - 0.04, str(label + 1), va="top", fontweight="bold", bbox=badge)
    panel.set(xlim=(0, _COLUMNS), ylim=(-height, 0))
    panel.set_axis_off()
    return figure


def frc_figure(result: Classification) -> Figure:
    """The FRC of every class, with the best few in colour."""
    figure = new_figure(3.4)
    panel, frc = figure.subplots(), result.classes.frc[:, 1:]
    frequency = np.arange(1, frc.shape[1] + 1) / result.classes.field_A
    panel.axvspan(0, min(1 / result.shared_A, frequency[-1]), color="0.95")
    panel.plot(frequency, frc.T, color="lightgrey", linewidth=0.7)
    for label, curve in enumerate(frc[:3]):
        panel.plot(frequency, curve, label=f"Class {label + 1}")
    panel.plot(frequency, frc.mean(axis=0), color="black", label="Mean")
    panel.axhline(0.143, color="grey", linestyle=":")
    resolution_axis(panel, frequency[-1], "FRC of the halves")
    return figure


def curve_figure(
    values: np.ndarray | jax.Array, across: str, up: str, marked: int | None = None
) -> Figure:
    """Values against 1, 2, 3 …"""
    figure = new_figure(2.8)
    panel = figure.subplots()
    panel.plot(np.arange(1, len(values) + 1), values, marker=".")
    if marked:
        panel.axvline(marked, color="grey", linestyle=":")
    panel.set(xlabel=across, ylabel=up, ylim=0)
    panel.locator_params("x", integer=True)
    return figure


def classification_sections(result: Classification) -> list[Section]:
    """The gallery, the FRCs, and how the classes came about."""
    count = len(result.classes.averages)
    sections = [
        Section(
            f"Classes {first + 1} to {min(first + _GALLERY_PAGE, count)}",
            "Best first, with their particles and resolution. After ≥, the resolution is no finer "
            "than noise can reach, and the truth may be worse. Leftovers are mostly faint or "
            f"cut-off picks. Tiles are {result.classes.field_A:.0f} Å wide.",
            classes_figure(result, first, _GALLERY_PAGE),
        )
        for first in range(0, count, _GALLERY_PAGE)
    ]
    sections.append(
        Section(
            "Fourier ring correlation",
            "In the shaded band a class's halves were aligned to one average, so even noise "
            "agrees there. Only real particles go beyond it.",
            frc_figure(result),
        )
    )
    if result.within_sums_of_squares is not None:
        elbow = curve_figure(result.within_sums_of_squares, "Classes", "Sum of squares", count)
        sections.append(
            Section("Elbow", "Without a clear bend, choose the number yourself.", elbow)
        )
    if result.history is not None:
        changed = curve_figure(100 * result.history.changed_fraction, "Iteration", "Changed (%)")
        sections.append(Section("Convergence", "Particles that changed their class.", changed))
    return sections
