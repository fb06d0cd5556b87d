"""`jaxem classify` and `jaxem select`."""

from pathlib import Path
from typing import Any

import numpy as np

from jaxem.classify import Classification, Invariants, check_classes, classify, elbow_sharpness
from jaxem.cli.particles import hand_back, open_particles, record_reading
from jaxem.cli.progress import show_progress
from jaxem.cli.run import Run, record_particles, start_run
from jaxem.io import in_stored_box, particle_files, rows_in_classes, write_mrc
from jaxem.parallel import contrast_sign
from jaxem.report import classification_sections

_CLEAR_ELBOW = 2.0


def _record_classes(run: Run, result: Classification) -> None:
    classes, sums = result.classes, result.within_sums_of_squares
    counts, aside = classes.counts.tolist(), classes.set_aside.tolist()
    resolutions_A = [None if np.isnan(value) else round(value, 2) for value in result.resolutions_A]
    known_A = [value for value in resolutions_A if value]
    run.results |= {
        "resolution": min(known_A, default=None),
        "frc_step": 1 / classes.field_A,
        "classes": [
            {
                "number": label + 1,
                "count": counts[label],
                "set_aside": aside[label],
                "resolution": resolutions_A[label],
                "frc": frc.astype(float).round(3).tolist(),
            }
            for label, frc in enumerate(classes.frc)
        ],
    }
    run.facts["Classes"] = f"{len(counts)}, of {min(counts):,} to {max(counts):,} particles"
    if sums is not None:
        clear = elbow_sharpness(sums).max() > _CLEAR_ELBOW
        advice = "faint, so the images form no distinct groups. Choose --classes yourself"
        run.facts["Elbow"] = "clear" if clear else advice
    if any(aside):
        holders = ", ".join(str(label + 1) for label in np.flatnonzero(aside))
        run.facts["Set aside"] = f"{sum(aside):,} faint or cut-off picks, in classes {holders}"
    if known_A:
        run.facts["Resolution"] = (
            f"{min(known_A):.1f} Å at best and {np.median(known_A):.1f} Å in the median, "
            "at FRC = 0.143"
        )
    if result.history is not None:
        run.facts["Aligned to"] = f"{result.history.lowpass_A[-1]:.1f} Å"
    run.sections += classification_sections(result)


def run_classify(particles: Path, out: Path, overwrite: bool, **options: Any) -> None:
    source = open_particles(particles, options)
    source.check_diameter(options["diameter"])
    check_classes(options["classes"], source.particles.count)
    outputs = ["classes.mrcs", *particle_files(source)]
    with start_run("classify", options, source.paths, out, outputs, overwrite) as run:
        record_reading(run, source)
        with show_progress() as progress:
            result = classify(
                source.particles,
                options["diameter"],
                options["classes"],
                invariants=Invariants(options["features"]),
                progress=progress,
                checkpoint=run.checkpoint,
                **{name: options[name] for name in ("method", "seed", "contrast")},
            )
        if not run.writes:
            return
        classes, pixel_size_A = result.classes, float(source.particles.pixel_size_A)
        write_mrc(
            run.folder / "classes.mrcs", in_stored_box(result.averages, source.box, 2), pixel_size_A
        )
        hand_back(
            run,
            out,
            source,
            classes.poses,
            contrast_sign=result.contrast_sign,
            rlnClassNumber=classes.labels + 1,
            jaxemClassNumber=classes.labels + 1,
            jaxemClassScore=classes.scores,
        )
        record_particles(run, classes.labels >= 0, pixel_size_A, result.contrast_sign)
        _record_classes(run, result)


def run_select(particles: Path, out: Path, overwrite: bool, **options: Any) -> None:
    source = open_particles(particles, options)
    rows = rows_in_classes(source, options["classes"])
    with start_run("select", options, source.paths, out, particle_files(source), overwrite) as run:
        record_reading(run, source)
        diameter_A = 0.9 * float(source.particles.field_A)
        sign = contrast_sign(source.particles, diameter_A, options["contrast"])
        hand_back(run, out, source, None, rows=rows, contrast_sign=sign)
        run.results["count"] = len(rows)
        contrast = "white" if sign > 0 else "dark"
        run.facts["Particles"] = f"{len(rows):,} of {source.particles.count:,}, protein {contrast}"
