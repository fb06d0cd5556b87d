"""A template from a file of either kind: a map or an atomic model."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

from jaxem.io.hints import python_hints
from jaxem.io.model import read_atoms
from jaxem.io.mrc import is_mrc, known_voxel_size_A, read_map
from jaxem.simulate import template_from_atoms, template_from_map


@python_hints()
def read_template(
    path: Path | str,
    pixel_size_A: float,
    *,
    map_pixel_size_A: float | None = None,
    assembly: bool = True,
    **options: Any,
) -> Float[np.ndarray, "box box box"]:
    """An MRC map, or a PDB or mmCIF model, at the micrographs' pixel size.

    The options are those of `template_from_map` or `template_from_atoms`, such as `b_factor_A2`.
    `map_pixel_size_A` supplies or overrides a map's own.
    """
    if not is_mrc(path := Path(path)):
        build = partial(template_from_atoms, read_atoms(path, assembly=assembly))
    elif options.keys() & {"b_scale", "solvent"}:
        raise ValueError("--b-scale and --solvent need a PDB or mmCIF model. Leave them out.")
    else:
        volume, stated_A = read_map(path)
        size_A = map_pixel_size_A or known_voxel_size_A(path, stated_A, "--map-pixel-size")
        build = partial(template_from_map, volume, size_A)
    try:
        return build(pixel_size_A, **options)
    except ValueError as error:
        raise ValueError(f"{path} at {pixel_size_A:g} Å: {error}") from None
