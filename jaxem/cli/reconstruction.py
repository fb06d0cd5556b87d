"""`jaxem abinitio` and `jaxem reconstruct`."""

from pathlib import Path
from typing import Any

import numpy as np

from jaxem.abinitio import AbInitioResult, Reconstruction, abinitio, reconstruct
from jaxem.classify import average_classes, classify
from jaxem.cli.progress import show_progress
from jaxem.cli.run import Run, record_particles, start_run
from jaxem.geometry import point_group
from jaxem.imaging import Classes
from jaxem.io import ParticleFile, read_particles, write_mrc, write_particles
from jaxem.parallel import Progress
from jaxem.report import abinitio_sections, reconstruction_sections

MAP_FILES = ["map_1.mrc", "map_1_half1.mrc", "map_1_half2.mrc"]
# The halves of an ab initio run share a reference, so the usual 0.143 would overstate resolution.
_SHARED_THRESHOLD = 0.5


def record_maps(run: Run, maps: Reconstruction, threshold: float) -> None:
    """Write the three maps, and state their resolution at an FSC threshold."""
    for name, volume in zip(MAP_FILES, [maps.volume, *maps.half_maps], strict=True):
        write_mrc(run.folder / name, volume, maps.pixel_size_A)
    record_particles(run, maps.usable, maps.pixel_size_A, maps.contrast_sign)
    resolution_A, limit_A = maps.resolution_A(threshold), maps.field_A / (len(maps.fsc) - 1)
    run.results |= {
        "resolution": round(resolution_A, 2),
        "resolution_fsc_threshold": threshold,
        "band_limit": round(limit_A, 2),
        "fsc": [round(float(value), 4) for value in maps.fsc],
    }
    at_limit = " or better" if resolution_A < 1.001 * limit_A else ""
    run.facts["Resolution"] = (
        f"{resolution_A:.1f} Å{at_limit} at half-map FSC = {threshold}; band limit {limit_A:.1f} Å"
    )


def record_abinitio(run: Run, result: AbInitioResult) -> None:
    record_maps(run, result.reconstruction, _SHARED_THRESHOLD)
    kept, correlation = int(np.sum(result.weights > 0.5)), result.symmetry_correlation
    run.results |= {
        "kept": kept,
        "iterations": len(result.stage_of_iteration),
        "symmetry_correlation": correlation,
    }
    run.facts["Particles"] += f"; {kept:,} fit the map, with a weight above 0.5"
    if correlation is not None:
        run.facts["Symmetry"] = f"mates correlated at {correlation:.2f} before it was imposed"
    run.sections += abinitio_sections(result)


def _open(path: Path, options: dict[str, Any]) -> ParticleFile:
    point_group(options["symmetry"])  # Refuses a wrong name before any folder is made.
    options["particles"] = str(path.resolve())
    return read_particles(path, options["pixel_size"])


def _classes(source: ParticleFile, options: dict[str, Any], progress: Progress) -> Classes | None:
    """The file's own 2D classes. If it has none, the paper's schedule makes them first."""
    given, scores = (source.particles, options["diameter"]), source.tables.class_scores()
    shared = {"contrast": options["contrast"], "progress": progress}
    if scores is not None:
        numbers = source.tables.class_numbers()
        labels = np.where(
            numbers > 0, np.searchsorted(np.unique(numbers[numbers > 0]), numbers), -1
        )
        return average_classes(*given, labels, source.poses(), scores, **shared)
    if options["schedule"] == "paper":
        return classify(*given, seed=options["seed"], **shared).classes
    return None


def run_abinitio(path: Path, out: Path, overwrite: bool, **options: Any) -> None:
    source = _open(path, options)
    source.particles.check_diameter(options["diameter"])
    with start_run(
        "abinitio", options, source.paths, out, [*MAP_FILES, "particles.star"], overwrite
    ) as run:
        with show_progress() as progress:
            classes = _classes(source, options, progress)
        if classes:
            run.results["classes"] = len(classes.averages)
            run.facts["2D classes"] = str(len(classes.averages))
        with show_progress() as progress:
            result = abinitio(
                source.particles,
                options["diameter"],
                classes=classes,
                halves=source.tables.halves(),
                progress=progress,
                **{
                    name: options[name]
                    for name in ("symmetry", "schedule", "nsample", "seed", "contrast")
                },
            )
        record_abinitio(run, result)
        write_particles(
            run.folder / "particles.star",
            source,
            result.poses,
            rlnClassNumber=1,
            rlnRandomSubset=result.halves + 1,
            rlnParticleFigureOfMerit=result.weights,
            jaxemWeight=result.weights,
        )


def run_reconstruct(path: Path, out: Path, overwrite: bool, **options: Any) -> None:
    source = _open(path, options)
    poses, weights = source.poses(), source.tables.weights()
    with start_run("reconstruct", options, source.paths, out, MAP_FILES, overwrite) as run:
        with show_progress() as progress:
            maps = reconstruct(
                source.particles,
                poses,
                symmetry=options["symmetry"],
                weights=weights,
                halves=source.tables.halves(),
                contrast=options["contrast"],
                progress=progress,
            )
        shared_reference = source.tables.has("jaxemWeight")
        record_maps(run, maps, _SHARED_THRESHOLD if shared_reference else 0.143)
        run.facts["Symmetry"] = options["symmetry"]
        run.sections += reconstruction_sections(maps, poses.rotations, weights * maps.usable)
