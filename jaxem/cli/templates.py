"""From a command's file and options to a template."""

from pathlib import Path
from typing import Any

import numpy as np

from jaxem.io import read_map, read_template
from jaxem.io.mrc import known_voxel_size_A
from jaxem.simulate import phantom, template_from_map

TEMPLATE_OPTIONS = (
    "map_pixel_size",
    "box",
    "b_factor",
    "b_scale",
    "dose",
    "solvent",
    "assembly",
)
"""The options that commands pass on to `load_template`."""


def template_options(options: dict[str, Any]) -> dict[str, Any]:
    return {name: options[name] for name in TEMPLATE_OPTIONS}


def read_sized_map(source: Path, given_A: float | None, option: str) -> tuple[np.ndarray, float]:
    volume, stated_A = read_map(source)
    return volume, given_A or known_voxel_size_A(source, stated_A, option)


def given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def load_template(
    source: Path | None,
    pixel_size_A: float,
    *,
    map_pixel_size: float | None = None,
    box: int | None = None,
    b_factor: float | None = None,
    b_scale: float | None = None,
    dose: float | None = None,
    voltage: float = 300.0,
    solvent: float | None = None,
    assembly: bool = True,
) -> np.ndarray:
    """The template of a map or a model, or else of the phantom. None leaves an option's default."""
    of_atoms = given(b_scale=b_scale, solvent=solvent)
    shared = given(box=box, b_factor_A2=b_factor, dose_e_per_A2=dose, voltage_kV=voltage)
    if source:
        of_file = given(map_pixel_size_A=map_pixel_size, assembly=assembly)
        return read_template(source, pixel_size_A, **of_file, **of_atoms, **shared)
    if of_atoms:
        raise ValueError("The phantom is a map, and takes neither --b-scale nor --solvent.")
    return template_from_map(phantom(None, pixel_size_A), pixel_size_A, pixel_size_A, **shared)
