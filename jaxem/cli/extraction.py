"""`jaxem extract`."""

from collections.abc import Iterator
from pathlib import Path

import jax
import numpy as np

from jaxem.cli.run import Run, command_progress, start_run
from jaxem.display import Progress
from jaxem.imaging import MIN_BOX
from jaxem.io import (
    MAX_BOX,
    PickFile,
    read_image,
    read_particles,
    read_picks,
    write_extracted,
    write_stack,
)
from jaxem.match.extraction import extract_boxes
from jaxem.report import extraction_sections

_STACK, _STAR = "particles.mrcs", "particles.star"
_BATCH = 8  # One size for all micrographs, so that their counts cause no compilations.
_GALLERY = 16

_extract = jax.jit(extract_boxes, static_argnames="box")


def _boxes(picks: PickFile, box: int, progress: Progress) -> Iterator[tuple[int, np.ndarray]]:
    """Each row with its image, micrograph by micrograph, so that each is read once."""
    centres_px, done = picks.centres_px, 0
    for number, layout in enumerate(picks.layouts):
        progress("Extracting", done / len(centres_px))
        image = jax.device_put(read_image(layout))
        rows = np.flatnonzero(picks.micrograph_of_row == number)
        for batch in np.split(rows, range(_BATCH, len(rows), _BATCH)):
            images = _extract(image, centres_px[np.resize(batch, _BATCH)], box)
            yield from zip(batch, np.asarray(images), strict=False)
        done += len(rows)


def _record(run: Run, picks: PickFile, box: int) -> None:
    count, pixel_size_A = picks.tables.count, round(picks.pixel_size_A, 5)
    at_edge = int(picks.crosses_edge(box).sum())
    run.results |= {
        "count": count,
        "micrographs": len(picks.layouts),
        "at_edge": at_edge,
        "pixel_size": pixel_size_A,
    }
    run.facts["Micrographs"] = f"{len(picks.layouts):,}"
    run.facts["Particles"] = (
        f"{count:,} in boxes of {box} pixels at {pixel_size_A:g} Å a pixel, protein white"
    )
    if at_edge:
        run.facts["At an edge"] = f"{at_edge:,}, filled with the micrograph's mirror image"
    if undetected := int(np.sum(picks.tables.numbers("jaxemDetected", 1) == 0)):
        run.facts["Not detections"] = f"{undetected:,}; matches.star holds the detections alone"
    first = read_particles(run.folder / _STACK, pixel_size_A).particles.images[:_GALLERY]
    run.sections += extraction_sections(first, box * pixel_size_A)


def run_extract(
    matches: Path,
    out: Path,
    overwrite: bool,
    *,
    box: int,
    pixel_size: float | None,
    data_dir: Path | None = None,
) -> None:
    if box % 2 or not MIN_BOX <= box <= MAX_BOX:
        raise ValueError(f"--box must be even, from {MIN_BOX} to {MAX_BOX}, not {box}.")
    picks = read_picks(matches, pixel_size, data_dir)
    options = {"matches": str(matches.resolve()), "box": box, "pixel_size": pixel_size}
    with start_run("extract", options, picks.paths, out, [_STACK, _STAR], overwrite) as run:
        with command_progress() as progress:
            shape, boxes = (picks.tables.count, box, box), _boxes(picks, box, progress)
            write_stack(run.folder / _STACK, shape, picks.pixel_size_A, boxes)
        write_extracted(run.folder / _STAR, picks, out.resolve() / _STACK, box)
        _record(run, picks, box)
