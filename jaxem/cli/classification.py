"""`jaxem classify` and `jaxem select`."""

from pathlib import Path
from typing import Any

import numpy as np

from jaxem.classify import Classification, Invariants, check_classes, classify
from jaxem.cli.particles import hand_back, open_particles, record_reading
from jaxem.cli.run import Run, command_progress, record_particles, start_run
from jaxem.io import in_stored_box, particle_files, rows_in_classes, write_mrc
from jaxem.parallel import contrast_sign
from jaxem.report import classification_sections


def _record_classes(run: Run, result: Classification) -> None:
    classes = result.classes
    counts, aside = classes.counts.tolist(), classes.set_aside.tolist()
    resolutions_A = [None if np.isnan(value) else round(value, 2) for value in result.resolutions_A]
    confirmed = result.confirmed.tolist()
    run.results |= {
        "resolution": result.resolution_A and round(result.resolution_A, 2),
        "shared_limit": round(result.shared_A, 2),
        "frc_step": 1 / classes.field_A,
        "classes": [
            {
                "number": label + 1,
                "count": counts[label],
                "set_aside": aside[label],
                "resolution": resolutions_A[label],
                "confirmed": confirmed[label],
                "frc": frc.astype(float).round(3).tolist(),
            }
            for label, frc in enumerate(classes.frc)
        ],
    }
    run.facts |= result.facts()
    run.facts["Next"] = (
        "Choose classes in the report, and keep them: in the output folder, run for instance "
        "jaxem select particles.star --classes 1-5,8 --out chosen"
    )
    run.sections += classification_sections(result)


def run_classify(particles: Path, out: Path, overwrite: bool, **options: Any) -> None:
    source = open_particles(particles, options)
    source.check_diameter(options["diameter"])
    check_classes(options["classes"], source.particles.count)
    outputs = ["classes.mrcs", *particle_files(source)]
    with start_run("classify", options, source.paths, out, outputs, overwrite) as run:
        record_reading(run, source)
        with command_progress() as progress:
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
        hand_back(run, out, source, found=result)
        record_particles(run, classes.labels >= 0, pixel_size_A, result.contrast_sign)
        _record_classes(run, result)


def run_select(particles: Path, out: Path, overwrite: bool, **options: Any) -> None:
    source = open_particles(particles, options)
    rows = rows_in_classes(source, options["classes"])
    with start_run("select", options, source.paths, out, particle_files(source), overwrite) as run:
        record_reading(run, source)
        diameter_A = 0.9 * float(source.particles.field_A)
        sign = contrast_sign(source.particles, diameter_A, options["contrast"])
        hand_back(run, out, source, rows=rows, contrast_sign=sign)
        run.results["count"] = len(rows)
        contrast = "white" if sign > 0 else "dark"
        run.facts["Particles"] = f"{len(rows):,} of {source.particles.count:,}, protein {contrast}"
