"""Matplotlib figures of maps, runs and particles."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import ArrayLike, Float
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jaxem.abinitio import GOLD_STANDARD, AbInitioResult, Reconstruction
from jaxem.report.canvas import WIDTH_IN, legend_above, new_figure

_GALLERY = 16


def resolution_axis(panel: Axes, last_per_A: float, correlation: str) -> None:
    """Label a plot of correlation against frequency."""
    ticks = np.linspace(0, last_per_A, 9)[1:]
    panel.set_xticks(ticks, [f"{1 / tick:.1f}" for tick in ticks])
    panel.set(xlabel="Resolution (Å)", ylabel=correlation, xlim=0, ylim=(-0.1, 1.05))
    legend_above(panel)


def map_figure(reconstruction: Reconstruction) -> Figure:
    """Central slices and projections along the three axes."""
    volume, half_A = reconstruction.volume, reconstruction.field_A / 2
    figure = new_figure(6.4)
    slices = [volume.take(len(volume) // 2, axis) for axis in range(3)]
    projections = [volume.sum(axis) for axis in range(3)]
    for panels, images, kind in zip(
        figure.subplots(2, 3),
        (slices, projections),
        ("Slice across", "Projection along"),
        strict=True,
    ):
        low, high = np.percentile(images, [0.1, 99.95])
        for panel, image, (normal, up, across) in zip(
            panels, images, map(tuple, ("zyx", "yzx", "xzy")), strict=True
        ):
            panel.imshow(
                image, "gray", vmin=low, vmax=high, origin="lower", extent=(-half_A, half_A) * 2
            )
            panel.set(title=f"{kind} {normal}", xlabel=f"{across} (Å)", ylabel=f"{up} (Å)")
    return figure


def fsc_figure(reconstruction: Reconstruction, shared_A: float | None = None) -> Figure:
    """The half maps' FSC, and the band in which they shared a reference."""
    figure = new_figure(3.4)
    panel = figure.subplots()
    frequency = np.arange(len(reconstruction.fsc)) / reconstruction.field_A
    if shared_A:
        panel.axvspan(0, min(1 / shared_A, frequency[-1]), color="0.92")
    panel.plot(frequency[1:], reconstruction.fsc[1:], marker=".", label="Half sets")
    if (across := reconstruction.cross_view_fsc) is not None:
        panel.plot(frequency[1 : len(across)], across[1:], label="Across views")
    panel.axhline(GOLD_STANDARD, color="grey", linestyle=":", label=f"FSC = {GOLD_STANDARD}")
    resolution_axis(panel, frequency[-1], "FSC of the half maps")
    return figure


def views_figure(
    rotations: Float[np.ndarray, "count 3 3"], weights: Float[np.ndarray, " count"]
) -> Figure:
    """A histogram of viewing directions, in cells of equal area."""
    figure = new_figure(3.8)
    panel = figure.subplots()
    x, y, z = rotations[:, 2].T
    rows = int(np.clip(np.sqrt(len(x) / 20), 6, 36))
    *_, mesh = panel.hist2d(
        np.degrees(np.arctan2(y, x)),
        z.clip(-1, 1),
        bins=(2 * rows, rows),
        range=((-180, 180), (-1, 1)),
        weights=weights,
        vmin=0,
    )
    tilts = np.array([0, 45, 60, 90, 120, 135, 180])
    panel.set_yticks(np.cos(np.radians(tilts)), map(str, tilts))
    panel.set(xlabel="Rot (°)", ylabel="Tilt (°)", xticks=np.arange(-180, 181, 60))
    figure.colorbar(mesh, label="Particles, weighted")
    return figure


def convergence_figure(result: AbInitioResult) -> Figure:
    """Resolution, pose changes and the share kept, by iteration, with every stage equally wide."""
    history, stage = result.history, result.stage_of_iteration
    numbers, first, lengths = np.unique(stage, return_index=True, return_counts=True)
    which = np.searchsorted(numbers, stage)
    position = stage + (np.arange(len(stage)) - first[which] + 0.5) / lengths[which] - 0.5
    figure = new_figure(6.4)
    resolution, change, kept = figure.subplots(3, sharex=True)
    resolution.plot(position, history.resolution_A, label="Running half maps, FSC = 0.5")
    resolution.plot(position, history.lowpass_A, label="Low-pass limit")
    resolution.set(ylabel="Resolution (Å)", yscale="log")
    resolution.yaxis.set_major_formatter("{x:g}")
    resolution.yaxis.set_minor_formatter(
        lambda value, _: f"{value:g}" if f"{value:e}"[0] in "2357" else ""
    )
    legend_above(resolution)
    change.plot(position, history.direction_change_deg)
    change.set(ylabel="Median change\nof direction (°)", ylim=0)
    kept.plot(position, 100 * history.kept_fraction)
    kept.set(
        ylabel="Mean weight (%)",
        ylim=(0, 102),
        xlabel="Stage (iterations)",
        xlim=(0.5, stage[-1] + 0.5),
    )
    kept.set_xticks(
        numbers, [f"{n} ({length})" for n, length in zip(numbers, lengths, strict=True)]
    )
    for panel in (resolution, change, kept):
        for number in numbers[1:]:
            panel.axvline(number - 0.5, color="lightgrey")
    return figure


def gallery_figure(
    images: Float[ArrayLike, "count box box"] | Sequence[Float[ArrayLike, "box box"]],
    titles: Sequence[str] = (),
    columns: int = 8,
) -> Figure:
    """The first images of a stack, up to 16 or one for each title, each on its own grey scale."""
    shown = np.asarray(images[: len(titles) or _GALLERY])  # type: ignore[index]
    if shown.ndim != 3:
        raise ValueError(f"Expected images [count, rows, columns], not {shown.shape}.")
    columns = min(columns, max(len(shown), 4))
    rows = -(-len(shown) // columns)
    figure = new_figure(rows * (WIDTH_IN / columns + 0.3 * bool(titles)))
    for place, image in enumerate(shown):
        panel = figure.add_subplot(rows, columns, place + 1)
        panel.imshow(image, "gray", origin="lower")
        panel.set_title(titles[place] if titles else "", fontsize=10, parse_math=False)
        panel.set_axis_off()
    return figure
