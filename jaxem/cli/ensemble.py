"""`jaxem ensemble`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaxem.cli.progress import show_progress
from jaxem.cli.run import Run, start_run
from jaxem.ensemble import (
    AGREEING,
    Ensemble,
    check_count,
    check_shape,
    compare_maps,
    difference_map,
    move_to_medoid,
)
from jaxem.io import read_map, write_mrc
from jaxem.io.mrc import known_voxel_size_A, read_layout
from jaxem.parallel import Progress, progress_between
from jaxem.report import ensemble_sections

_MEDOID_FILE, _DOCKED_FILE, _DIFFERENCE_FILE = "medoid.mrc", "docked_{}.mrc", "difference_{}.mrc"
_ODD_EXTENT = 1.4  # Times the diameter, or its inverse.


class _MapFiles(Sequence):
    """Maps that are read whenever they are indexed, so that few are in memory at once."""

    def __init__(self, paths: list[Path]) -> None:
        self.paths = paths

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: Any) -> Any:
        return read_map(self.paths[index])[0]


def _pixel_sizes_A(paths: list[Path], given_A: list[float] | None) -> list[float]:
    """Each map's pixel size, after a check of all that the headers can tell."""
    check_count(len(paths))
    sizes_A = []
    for path in paths:
        layout = read_layout(path)
        check_shape(layout.shape, str(path))
        if not given_A:
            sizes_A.append(known_voxel_size_A(path, layout.voxel_size_A, "--pixel-size"))
    if given_A and len(given_A) not in (1, len(paths)):
        raise ValueError(f"Give --pixel-size once, or once for each of the {len(paths)} maps.")
    return given_A * (len(paths) // len(given_A)) if given_A else sizes_A


def _numbers(chosen: np.ndarray) -> str:
    return ", ".join(str(index + 1) for index in np.flatnonzero(chosen))


def _verdict(ensemble: Ensemble) -> str:
    pairs, count = ensemble.comparison, len(ensemble.agreement)
    band = f"from {pairs.low_resolution_A:.1f} to {pairs.resolution_A:.1f} Å"
    if not ensemble.has_consensus:
        best = np.triu(ensemble.similarity, 1).max()
        return (
            f"No two maps agree: the best pair has a mean FSC of {best:.2f} {band}, and "
            f"{AGREEING} is needed. So the medoid means little, and no outlier can be named"
        )
    kept = np.delete(ensemble.agreement, [ensemble.medoid, *np.flatnonzero(ensemble.outliers)])
    verdict = f"{len(kept) + 1} of {count} maps agree, at a mean FSC of {kept.mean():.2f} {band}"
    return f"{verdict}; outliers: {_numbers(ensemble.outliers) or 'none'}" if count > 2 else verdict


def record_ensemble(run: Run, ensemble: Ensemble, names: list[str]) -> None:
    """State how the maps relate. The summary counts maps from 0, and the facts from 1."""
    pairs = ensemble.comparison
    run.results |= {
        "maps": names,
        "medoid": ensemble.medoid,
        "outliers": np.flatnonzero(ensemble.outliers).tolist(),
        "consensus": ensemble.has_consensus,
        "agreement": ensemble.agreement.round(4).tolist(),
        "similarity": ensemble.similarity.round(4).tolist(),
        "rotations": pairs.matrices[:, ensemble.medoid].round(6).tolist(),
        "shifts": ensemble.shifts_A.round(3).tolist(),
        "mirrored": ensemble.mirrored.tolist(),
        "pixel_sizes": pairs.pixel_sizes_A.tolist(),
        "diameter": round(pairs.diameter_A, 1),
        "band": [round(pairs.low_resolution_A, 2), round(pairs.resolution_A, 2)],
    }
    for index, name in enumerate(names):
        notes = [f"agreement {ensemble.agreement[index]:.2f}"]
        notes += ["mirrored"] * int(ensemble.mirrored[index])
        notes += ["outlier"] * int(ensemble.outliers[index])
        note = "the medoid" if index == ensemble.medoid else ", ".join(notes)
        run.facts[f"Map {index + 1}"] = f"{name}: {note}"
    run.facts["Agreement"] = _verdict(ensemble)
    ratio = pairs.extents_A / pairs.diameter_A
    if odd := _numbers((ratio > _ODD_EXTENT) | (ratio < 1 / _ODD_EXTENT)):
        run.facts["Sizes"] = (
            f"the molecule is far from {pairs.diameter_A:.0f} Å across in map {odd}. "
            "Check the pixel size, and that protein is white"
        )


def _write_maps(
    folder: Path, volumes: _MapFiles, ensemble: Ensemble, resolution_A: float, progress: Progress
) -> None:
    medoid = volumes[ensemble.medoid]
    pixel_size_A = ensemble.comparison.pixel_sizes_A[ensemble.medoid]
    write_mrc(folder / _MEDOID_FILE, medoid, pixel_size_A)
    for index in range(len(volumes)):
        progress("Writing the docked maps", index / len(volumes))
        docked = move_to_medoid(ensemble, index, volumes[index])
        write_mrc(folder / _DOCKED_FILE.format(index + 1), docked, pixel_size_A)
        difference = difference_map(docked, medoid, pixel_size_A, resolution_A)
        write_mrc(folder / _DIFFERENCE_FILE.format(index + 1), difference, pixel_size_A)


def run_ensemble(paths: list[Path], out: Path, overwrite: bool, **options: Any) -> None:
    sizes_A, names = _pixel_sizes_A(paths, options["pixel_size"]), list(map(str, paths))
    numbered = [
        name.format(index + 1)
        for index in range(len(paths))
        for name in (_DOCKED_FILE, _DIFFERENCE_FILE)
    ]
    with start_run("ensemble", options, paths, out, [_MEDOID_FILE, *numbered], overwrite) as run:
        volumes = _MapFiles(paths)
        with show_progress() as progress:
            ensemble = compare_maps(
                volumes,
                sizes_A,
                diameter_A=options["diameter"],
                resolution_A=options["resolution"],
                names=names,
                progress=progress_between(progress, 0, 0.6),
            )
            resolution_A = options["resolution"] or ensemble.comparison.resolution_A
            resolution_A = max(resolution_A, 2 * sizes_A[ensemble.medoid])
            writing = progress_between(progress, 0.6, 1)
            _write_maps(run.folder, volumes, ensemble, resolution_A, writing)
        record_ensemble(run, ensemble, names)
        run.results["difference_resolution"] = round(resolution_A, 2)
        run.facts["Differences"] = f"each map less the medoid, at {resolution_A:.1f} Å"
        run.sections += ensemble_sections(ensemble)
