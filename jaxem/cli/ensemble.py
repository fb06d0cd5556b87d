"""`jaxem ensemble`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaxem.cli.run import Run, command_progress, start_run
from jaxem.display import Progress, progress_between
from jaxem.ensemble import (
    Ensemble,
    check_count,
    check_shape,
    compare_maps,
    difference_map,
)
from jaxem.io import read_map, write_mrc
from jaxem.io.mrc import known_voxel_size_A, read_layout
from jaxem.report import ensemble_sections

_MEDOID_FILE, _DOCKED_FILE, _DIFFERENCE_FILE = "medoid.mrc", "docked_{}.mrc", "difference_{}.mrc"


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
    run.facts |= ensemble.facts(names)


def _write_maps(
    folder: Path, volumes: _MapFiles, ensemble: Ensemble, resolution_A: float, progress: Progress
) -> None:
    medoid = volumes[ensemble.medoid]
    pixel_size_A = ensemble.comparison.pixel_sizes_A[ensemble.medoid]
    write_mrc(folder / _MEDOID_FILE, medoid, pixel_size_A)
    for index in range(len(volumes)):
        progress("Writing the docked maps", index / len(volumes))
        docked = ensemble.place(index, volumes[index])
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
        with command_progress() as progress:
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
