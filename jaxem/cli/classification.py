"""`jaxem classify` and `jaxem select`."""

from pathlib import Path
from typing import Any

import numpy as np

from jaxem.classify import Invariants, check_classes, classify
from jaxem.cli.progress import show_progress
from jaxem.cli.run import record_particles, start_run
from jaxem.io import read_particles, select_classes, write_mrc, write_particles
from jaxem.report import classification_sections


def run_classify(path: Path, out: Path, overwrite: bool, **options: Any) -> None:
    source = read_particles(path, options["pixel_size"])
    particles, options["particles"] = source.particles, str(path.resolve())
    particles.check_diameter(options["diameter"])
    check_classes(options["classes"], particles.count)
    outputs = ["classes.mrcs", "particles.star"]
    with start_run("classify", options, source.paths, out, outputs, overwrite) as run:
        with show_progress() as progress:
            result = classify(
                particles,
                options["diameter"],
                options["classes"],
                invariants=Invariants(options["features"]),
                progress=progress,
                **{name: options[name] for name in ("method", "seed", "contrast")},
            )
        classes, pixel_size_A = result.classes, float(particles.pixel_size_A)
        write_mrc(run.folder / "classes.mrcs", result.averages, pixel_size_A)
        write_particles(
            run.folder / "particles.star",
            source,
            classes.poses,
            rlnClassNumber=classes.labels + 1,
            jaxemClassScore=classes.scores,
        )
        record_particles(run, classes.labels >= 0, pixel_size_A, result.contrast_sign)
        counts, resolutions_A = classes.counts.tolist(), result.resolutions_A.round(2).tolist()
        run.results |= {
            "resolution": min(resolutions_A),
            "frc_step": 1 / classes.field_A,
            "classes": [
                {"number": number, "count": count, "resolution": resolution_A, "frc": frc}
                for number, count, resolution_A, frc in zip(
                    range(1, len(counts) + 1),
                    counts,
                    resolutions_A,
                    classes.frc.astype(float).round(3).tolist(),
                    strict=True,
                )
            ],
        }
        chosen = "" if result.within_sums_of_squares is None else ", as the elbow chose"
        run.facts["Classes"] = (
            f"{len(counts)}{chosen}, of {min(counts):,} to {max(counts):,} particles"
        )
        run.facts["Resolution"] = (
            f"{min(resolutions_A):.1f} Å at best and {np.median(resolutions_A):.1f} Å in the "
            "median, at FRC = 0.143"
        )
        run.sections += classification_sections(result)


def run_select(path: Path, out: Path, overwrite: bool, classes: list[int]) -> None:
    source = read_particles(path)
    chosen = select_classes(source, classes)
    options = {"particles": str(path.resolve()), "classes": classes}
    with start_run("select", options, source.paths, out, ["particles.star"], overwrite) as run:
        write_particles(run.folder / "particles.star", chosen)
        run.results["count"] = chosen.tables.count
        run.facts["Particles"] = f"{chosen.tables.count:,} of {source.tables.count:,}"
