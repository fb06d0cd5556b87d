"""What a file holds, from its metadata alone."""

from pathlib import Path
from typing import Any

import numpy as np

from jaxem.io.micrographs import MicrographTables, open_layouts
from jaxem.io.mrc import MRC_SUFFIXES, read_layout
from jaxem.io.particles import open_images
from jaxem.io.relion import ParticleTables
from jaxem.io.star import read_star

_OPTICS = {
    "group": "rlnOpticsGroup",
    "voltage_kV": "rlnVoltage",
    "spherical_aberration_mm": "rlnSphericalAberration",
    "amplitude_contrast": "rlnAmplitudeContrast",
}


def _describe_mrc(path: Path) -> dict[str, Any]:
    layout = read_layout(path)
    sections, rows, columns = layout.shape
    # Some programs name their stacks .mrc, and no map is much longer than it is wide.
    is_stack = path.suffix.lower() == ".mrcs" or sections == 1 or sections > 2 * rows == 2 * columns
    return {
        "count": layout.shape[0] if is_stack else 1,
        "shape": list(layout.shape[1:]) if is_stack else [layout.shape[a] for a in layout.axes],
        "pixel_size": layout.pixel_size_A,
        "optics": [],
    }


def _image_shape(tables: ParticleTables) -> list[int] | None:
    if tables.has("rlnImageSize"):
        sizes = np.unique(tables.numbers("rlnImageSize"))
        return [int(sizes[0])] * 2 if len(sizes) == 1 else None
    try:
        return list(open_images(tables).shape[1:])
    except FileNotFoundError:
        return None


def _micrograph_shape(tables: MicrographTables) -> list[int] | None:
    try:
        shapes = {layout.shape[1:] for layout in open_layouts(tables)[0]}
    except FileNotFoundError:
        return None
    return list(shapes.pop()) if len(shapes) == 1 else None


def _describe_star(path: Path) -> dict[str, Any]:
    blocks = read_star(path)
    labels = {label for table in blocks.values() for label in table}
    tables: ParticleTables | MicrographTables
    # Particles name their micrographs too.
    if MicrographTables.name_label in labels and ParticleTables.name_label not in labels:
        tables = MicrographTables(path, blocks)
        shape = _micrograph_shape(tables)
    else:
        tables = ParticleTables(path, blocks)
        shape = _image_shape(tables) if tables.count else None
    sizes = tables.pixel_sizes_A() if tables.count else None
    wanted = _OPTICS | {"pixel_size": tables.pixel_size_label}
    columns = {name: tables.numbers(label) for name, label in wanted.items() if tables.has(label)}
    groups = zip(
        *np.unique(np.array(list(columns.values())).T, axis=0, return_counts=True), strict=True
    )
    return {
        "count": tables.count,
        "shape": shape,
        "pixel_size": round(sizes[0], 6)
        if sizes is not None and np.ptp(sizes) < 1e-3 * sizes[0]
        else None,
        "optics": [
            dict(zip(columns, row.tolist(), strict=True), count=int(n)) for row, n in groups
        ],
    }


def describe_file(path: Path | str) -> dict[str, Any]:
    """`count`, `shape`, `pixel_size` and `optics`. What is unknown, or not one value, is None."""
    path = Path(path)
    return _describe_mrc(path) if path.suffix.lower() in MRC_SUFFIXES else _describe_star(path)
