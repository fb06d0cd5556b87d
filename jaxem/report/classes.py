"""Matplotlib figures of a 2D classification."""

import jax
import numpy as np
from matplotlib.figure import Figure

from jaxem.classify import Classification
from jaxem.report.figures import WIDTH_IN, resolution_axis

_COLUMNS = 6


def classes_figure(result: Classification, first: int, count: int) -> Figure:
    """Some of the averages, each on its own grey scale, with its number, size and resolution."""
    classes = result.classes
    labels = range(first, min(first + count, len(classes.averages)))
    rows, caption = -(-len(labels) // _COLUMNS), 0.16
    height = rows * (1 + caption)
    figure = Figure((WIDTH_IN, WIDTH_IN / _COLUMNS * height))
    # One panel for all tiles draws far faster than a panel for each.
    panel = figure.add_axes((0, 0, 1, 1))
    for place, label in enumerate(labels):
        left, top = place % _COLUMNS, -(place // _COLUMNS) * (1 + caption)
        extent = (left + 0.01, left + 0.99, top - 0.98, top)
        panel.imshow(classes.averages[label], "gray", origin="lower", extent=extent)
        resolution_A, leftover = result.resolutions_A[label], classes.leftover[label]
        detail = "" if np.isnan(resolution_A) else f" at {resolution_A:.1f} Å"
        caption_text = f"{classes.counts[label]:,}{' leftovers' if leftover else detail}"
        colour = "firebrick" if leftover else "black"
        panel.text(left + 0.5, top - 1.09, caption_text, ha="center", color=colour, fontsize=9)
        badge = {"facecolor": "white", "linewidth": 0, "pad": 2}
        panel.text(left + 0.04, top - 0.04, str(label + 1), va="top", fontweight="bold", bbox=badge)
    panel.set(xlim=(0, _COLUMNS), ylim=(-height, 0))
    panel.set_axis_off()
    return figure


def frc_figure(result: Classification) -> Figure:
    """The FRC of every class, with the best few in colour."""
    figure = Figure((WIDTH_IN, 3.4), layout="constrained")
    panel, frc = figure.subplots(), result.classes.frc[:, 1:]
    frequency = np.arange(1, frc.shape[1] + 1) / result.classes.field_A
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
    figure = Figure((WIDTH_IN, 2.8), layout="constrained")
    panel = figure.subplots()
    panel.plot(np.arange(1, len(values) + 1), values, marker=".")
    if marked:
        panel.axvline(marked, color="grey", linestyle=":")
    panel.set(xlabel=across, ylabel=up, ylim=0)
    panel.locator_params("x", integer=True)
    return figure
