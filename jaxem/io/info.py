"""What a file holds, from its metadata alone."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from jaxem.io.ctffind import read_fits
from jaxem.io.micrographs import (
    MicrographTables,
    check_not_of_spectra,
    is_ctffind,
    open_layouts,
    tables_of_fits,
)
from jaxem.io.mrc import is_mrc, read_layout, unpacked_name
from jaxem.io.optics import read_ctf
from jaxem.io.particles import find_images, read_tables
from jaxem.io.relion import ParticleTables
from jaxem.io.tables import are_one_size, kinds

_OPTICS = {
    "group": "rlnOpticsGroup",
    "voltage_kV": "rlnVoltage",
    "spherical_aberration_mm": "rlnSphericalAberration",
    "amplitude_contrast": "rlnAmplitudeContrast",
    "box": "rlnImageSize",
}


def _describe_mrc(path: Path) -> dict[str, Any]:
    layout = read_layout(path)
    count, rows, columns = layout.shape
    suffix = unpacked_name(path).suffix.lower()
    # Some programs name their stacks .mrc. No map is much flatter or longer than it is wide.
    is_flat_or_long = rows == columns and not rows / 2 <= count <= 2 * rows
    is_stack = suffix == ".mrcs" or count == 1 or (suffix == ".mrc" and is_flat_or_long)
    return {
        "count": count if is_stack else 1,
        "shape": [rows, columns] if is_stack else [count, rows, columns],
        "pixel_size": layout.pixel_size_A if is_stack else layout.voxel_size_A,
        "optics": [],
        "notes": [],
        "problem": None,
    }


def _shapes(tables: ParticleTables | MicrographTables, data_dir: Path | None) -> set[tuple]:
    if isinstance(tables, MicrographTables):
        return {layout.shape[1:] for layout in open_layouts(tables, data_dir)[0]}
    if tables.has("rlnImageSize"):
        return {(int(box),) * 2 for box in np.unique(tables.numbers("rlnImageSize"))}
    return {layout.shape[1:] for layout in find_images(tables, data_dir).stacks}


def _problem(check: Callable[[], object]) -> str | None:
    try:
        check()
    except (ValueError, OSError) as error:
        return str(error)
    return None


def _describe_tables(
    tables: ParticleTables | MicrographTables, data_dir: Path | None
) -> dict[str, Any]:
    shapes = set[tuple]()
    problem = _problem(lambda: read_ctf(tables.checked_not_empty()))
    if tables.count:
        unopened = _problem(lambda: shapes.update(_shapes(tables, data_dir)))
        problem = problem or unopened
    sizes_A = tables.pixel_sizes_A() if tables.count else None
    is_one_size = sizes_A is not None and are_one_size(sizes_A)
    columns = {name: tables.numbers(label) for name, label in _OPTICS.items() if tables.has(label)}
    columns |= {} if sizes_A is None else {"pixel_size": sizes_A}
    first, kind = kinds(*columns.values()) if columns else kinds(np.empty(0))
    return {
        "count": tables.count,
        "shape": list(shapes.pop()) if len(shapes) == 1 else None,
        "pixel_size": round(columns["pixel_size"][0], 6) if is_one_size else None,
        "optics": [
            {name: round(float(column[row]), 6) for name, column in columns.items()}
            | {"count": count}
            for row, count in zip(first, np.bincount(kind).tolist(), strict=True)
        ],
        "notes": list(tables.notes) if isinstance(tables, ParticleTables) else [],
        "problem": problem,
    }


def describe_file(path: Path | str, data_dir: Path | None = None) -> dict[str, Any]:
    """`count`, `shape`, `pixel_size` and `optics`. What is unknown, or not one value, is None.

    `notes` say how a table was understood. `problem` is what it shows to stand in the way of a run.
    """
    if is_mrc(path := Path(path)):
        return _describe_mrc(path)
    if is_ctffind(path):
        description = _describe_tables(tables_of_fits(path, fits := read_fits(path)), data_dir)
        problem = _problem(lambda: check_not_of_spectra(path, fits))
        return description | {"problem": problem or description["problem"]}
    tables = read_tables(path)
    labels = {label for table in tables.blocks.values() for label in table}
    # Particles name their micrographs too.
    if (
        MicrographTables.name_label in labels
        and tables.name_label not in labels
        and not tables.own_labels
    ):
        return _describe_tables(MicrographTables(path, tables.blocks), data_dir)
    return _describe_tables(tables, data_dir)
