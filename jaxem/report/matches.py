"""Figures and report sections of template matching and extraction."""

from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Float, Int
from matplotlib.collections import EllipseCollection
from matplotlib.figure import Figure
from scipy.ndimage import gaussian_filter

from jaxem.match import Candidates, Preview
from jaxem.match.preview import BLUR_RADII
from jaxem.report.canvas import WIDTH_IN, legend_above, new_figure
from jaxem.report.figures import gallery_figure
from jaxem.report.page import Section

NoiseSurvival = Callable[[np.ndarray], np.ndarray]
"""From SNR values to the number of candidates that noise alone would put above each."""

_NOISE_VALID_FROM_SNR = 5.0
_FEWEST = 0.1
_CELLS = 300
_MARK = "orangered"
_SNR = "SNR (standard deviations of noise)"


def detections_figure(preview: Preview, candidates: Candidates) -> Figure:
    """The binned and low-passed image, with a circle around each detection."""
    (rows, columns), step, radius_px = preview.image.shape, preview.step_px, preview.radius_px
    figure = new_figure(WIDTH_IN * np.clip(rows / columns, 0.25, 1))
    panel = figure.subplots()
    extent = (-0.5, columns * step - 0.5, -0.5, rows * step - 0.5)
    panel.imshow(preview.image, "gray", origin="lower", extent=extent)
    circles = EllipseCollection(
        2 * radius_px,
        2 * radius_px,
        0,
        units="xy",
        offsets=candidates.positions_px[candidates.detected],
        offset_transform=panel.transData,
        facecolors="none",
        edgecolors=_MARK,
    )
    panel.add_collection(circles, autolim=False)
    panel.set(xlabel="x (pixels)", ylabel="y (pixels)")
    return figure


def _mark_threshold(line: Callable[..., object], threshold: float) -> None:
    line(threshold, color="grey", linestyle="--", label=f"Threshold, {threshold:.2f}")


def survival_figure(
    snr: Float[np.ndarray, " count"], noise_survival: NoiseSurvival, threshold: float
) -> Figure:
    """How many candidates exceed each SNR, against how many noise would give."""
    figure = new_figure(4)
    panel, snr = figure.subplots(), np.sort(snr[np.isfinite(snr)])
    # A few strong matches must not squeeze the part where particles and noise separate.
    start = max(snr.min(initial=threshold - 1), threshold - 4)
    end = min(snr.max(initial=threshold + 1), 4 * threshold) + 0.3
    levels = np.linspace(start, end, 2000)
    panel.set(yscale="log", xlim=(start, end), ylim=(_FEWEST, 3 * max(len(snr), 10)))
    panel.plot(levels, len(snr) - np.searchsorted(snr, levels), label="Candidates")
    valid = levels[levels >= _NOISE_VALID_FROM_SNR]
    panel.plot(valid, noise_survival(valid), color="black", linestyle=":", label="Noise alone")
    _mark_threshold(panel.axvline, threshold)
    panel.set(xlabel=_SNR, ylabel="Candidates above this SNR")
    legend_above(panel)
    return figure


def _visible(candidates: Candidates) -> Int[np.ndarray, " drawn"]:
    """One candidate of each kind in each tiny cell of the plot, since more would be hidden."""
    finite = np.flatnonzero(np.isfinite(candidates.snr + candidates.z_score))
    cell = candidates.detected[finite].astype(int)
    for score in (candidates.snr[finite], candidates.z_score[finite]):
        cell = cell * (_CELLS + 2) + np.digitize(score, np.histogram_bin_edges(score, _CELLS))
    return finite[np.unique(cell, return_index=True)[1]]


def scores_figure(candidates: Candidates, threshold: float) -> Figure:
    """SNR against z-score, coloured by the p-value, with rings around the detections."""
    figure = new_figure(5.5)
    panel, drawn = figure.subplots(), _visible(candidates)
    z_score, snr = candidates.z_score[drawn], candidates.snr[drawn]
    points = panel.scatter(z_score, snr, 14, candidates.neg_log_p[drawn], linewidths=0, zorder=3)
    detected = candidates.detected[drawn]
    panel.plot(
        z_score[detected],
        snr[detected],
        "o",
        color=_MARK,
        mfc="none",
        mew=0.7,
        ms=7,
        label="Detections",
    )
    _mark_threshold(panel.axhline, threshold)
    panel.set(xlabel="z-score (standard deviations over poses)", ylabel=_SNR)
    legend_above(panel)
    figure.colorbar(points, label="−ln p")
    return figure


def matching_sections(
    examples: Sequence[tuple[str, Preview, Candidates]],
    candidates: Candidates,
    noise_survival: NoiseSurvival,
    threshold: float,
) -> list[Section]:
    """Detections on some named micrographs, and the scores of the candidates of all of them."""
    return [
        # Names stay out of the figures, whose fonts and mathtext would garble some.
        *(
            Section(
                f"Detections on {name}",
                f"{found.detected.sum():,} of {len(found.snr):,} candidates, on the low-passed "
                "image. Protein is dark. The first row of the image is at the bottom.",
                detections_figure(preview, found),
            )
            for name, preview, found in examples
        ),
        Section(
            "SNR against noise",
            "Neighbours, clutter and crowding move the cut for single candidates. "
            "Particles show as a tail to the right of the curve for noise. If the whole curve "
            "lies to its right, other molecules or ice match the template too.",
            survival_figure(candidates.snr, noise_survival, threshold),
        ),
        Section(
            "SNR against z-score",
            "The z-score tells how far the best pose stands out from the others at its place. It "
            "is low on other dense objects, but also on round particles. The p-value ranks the "
            "candidates by both scores, and is not an error rate.",
            scores_figure(candidates, threshold),
        ),
    ]


def extraction_sections(
    images: Float[np.ndarray, "count box box"], field_A: float
) -> list[Section]:
    """A gallery of the first images of a stack."""
    blur_px = BLUR_RADII * images.shape[-1] / 3
    caption = (
        f"The first images, each {field_A:.0f} Å wide and low-passed for display. "
        "Protein should be white and centred."
    )
    smooth = gaussian_filter(images, blur_px, axes=(1, 2))
    return [Section("Particles", caption, gallery_figure(smooth))]
