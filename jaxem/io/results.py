"""Handing a particle set back, to RELION and to the program that it came from."""

import os
from collections.abc import Iterable
from hashlib import sha256
from pathlib import Path

import numpy as np
from jaxtyping import ArrayLike, Float, Int

from jaxem.abinitio import AbInitioResult
from jaxem.classify import Classification
from jaxem.geometry import point_group
from jaxem.imaging import Poses
from jaxem.io.cryosparc import CryosparcTables
from jaxem.io.mrc import MrcLayout, write_stack
from jaxem.io.particles import ParticleFile
from jaxem.io.records import write_records
from jaxem.io.stacks import ImagePlaces
from jaxem.io.star import write_star


def particle_files(source: ParticleFile, name: str = "particles.star") -> list[str]:
    """What `write_particles` writes for this source."""
    ends = (".cs", ".csg") if isinstance(source.tables, CryosparcTables) else ()
    return [name, *(Path(name).with_suffix(end).name for end in ends)]


def in_stored_box(
    values: Float[np.ndarray, "..."], box: int, axes: int
) -> Float[np.ndarray, "..."]:
    """Maps or images, with the zeros that their last axes lack if the input's box was odd."""
    return np.pad(values, [(0, 0)] * (values.ndim - axes) + [(0, box - values.shape[-1])] * axes)


def _stack_for_relion(stack: MrcLayout, pixel_size_A: float, folder: Path) -> str:
    """RELION takes only plain stacks, named .mrcs. Others get a link in the folder, or a copy."""
    target = stack.path.resolve()
    if stack.is_plain and stack.path.suffix == target.suffix == ".mrcs":
        return str(stack.path)
    # Names follow from what they stand for, so none that an earlier result uses is ever replaced.
    version = b"" if stack.is_plain else b"%d" % target.stat().st_mtime_ns
    mark = sha256(os.fsencode(target) + version).hexdigest()[:8]
    path = folder.absolute() / f"{target.name.partition('.')[0][:200]}_{mark}.mrcs"
    folder.mkdir(exist_ok=True)
    if not path.exists() and stack.is_plain:
        try:
            path.symlink_to(target)
        except OSError:  # Cloud drives have no links. This is RELION's own way to name a format.
            return f"{target}:mrcs"
    elif not path.exists():
        write_stack(path.with_suffix(".part"), stack.shape, pixel_size_A, enumerate(stack.planes()))
        path.with_suffix(".part").replace(path)
    return str(path)


def _names_for_relion(
    places: ImagePlaces, sizes_A: Float[np.ndarray, " count"], folder: Path
) -> np.ndarray:
    size_of_stack_A = np.zeros(len(places.stacks))  # It stays 0 for those that no row names.
    size_of_stack_A[places.stack_of_image] = sizes_A
    return places.names(
        _stack_for_relion(stack, size_A, folder) if size_A else ""
        for stack, size_A in zip(places.stacks, size_of_stack_A, strict=True)
    )


def rows_in_classes(source: ParticleFile, numbers: Iterable[int]) -> Int[np.ndarray, " chosen"]:
    """The rows of the classes with these numbers, in their old order."""
    path, wanted = source.tables.path, set(numbers)
    found = source.tables.numbers("rlnClassNumber", 0)
    if not found.any():
        raise ValueError(f"{path} has no classes. Make them with `jaxem classify`.")
    if not wanted:
        raise ValueError("Choose at least one class.")
    if missing := wanted - set(found):
        raise ValueError(
            f"{path} has no particle in class {min(missing)}. "
            f"Choose among those in use, from {found.min():g} to {found.max():g}."
        )
    return np.flatnonzero(np.isin(found, list(wanted)))


def _findings(result: AbInitioResult | Classification) -> tuple[Poses, float, dict[str, ArrayLike]]:
    """A result's poses, contrast sign and columns."""
    if isinstance(result, Classification):
        classes = result.classes
        numbers = dict.fromkeys(["rlnClassNumber", "jaxemClassNumber"], classes.labels + 1)
        return classes.poses, result.contrast_sign, {**numbers, "jaxemClassScore": classes.scores}
    columns: dict[str, ArrayLike] = {
        "rlnClassNumber": result.labels + 1,
        "rlnRandomSubset": result.halves + 1,
        "rlnParticleFigureOfMerit": result.weights,
        "jaxemState": result.labels + 1,
        "jaxemWeight": result.weights,
        "jaxemSharedLimit": result.verdicts[0].shared_A,
        "jaxemDiameter": result.reconstruction.diameter_A,
    }
    return result.poses, result.reconstruction.contrast_sign, columns


def write_particles(
    path: Path | str,
    source: ParticleFile,
    found: AbInitioResult | Classification | Poses | None = None,
    *,
    rows: Int[np.ndarray, " chosen"] | None = None,
    symmetry: str = "C1",
    contrast_sign: float | None = None,
    stack_folder: Path | None = None,
    **columns: ArrayLike,
) -> None:
    """Write the source's rows, or some, as a STAR file with what was `found` for those rows.

    A driver's result brings its poses, classes, weights and contrast, as in the command's file.
    A set from cryoSPARC also goes into a .cs file of the same name, on that program's axes for the
    `symmetry`. Image paths become absolute, so that they resolve wherever the file is read from.
    Stacks that RELION would refuse get a link or a copy in `stack_folder`, by default `stacks`
    beside the file. A `contrast_sign` of −1 tells RELION that protein is dark.
    """
    path, tables, places, sizes_A = Path(path), source.tables, source.places, source.pixel_sizes_A
    if rows is not None:
        tables, places, sizes_A = tables.take(rows), places.take(rows), sizes_A[rows]
    poses: Poses | None
    if isinstance(found, AbInitioResult | Classification):
        poses, contrast_sign, own_columns = _findings(found)
        columns = own_columns | columns
    else:
        poses = found
    if poses is not None:
        if len(poses.rotations) != tables.count:
            raise ValueError(
                f"Expected poses for the {tables.count} rows that are written, not "
                f"{len(poses.rotations)}. For a run on some of the particles, give their rows=."
            )
        poses = poses.checked(tables.count)
    if isinstance(tables, CryosparcTables):
        order = len(point_group(symmetry))
        if isinstance(found, AbInitioResult) and len(found.reconstruction.group) != order:
            raise ValueError("Give the run's symmetry=, which decides cryoSPARC's axes.")
        paths = np.array([os.fsencode(stack.path) for stack in places.stacks])
        own = tables.with_blobs(paths[places.stack_of_image], sizes_A)
        if poses is not None:
            own = own.with_results(poses, sizes_A, symmetry, **columns)
        write_records(path.with_suffix(".cs"), own.fields)
    names = _names_for_relion(places, sizes_A, stack_folder or path.parent / "stacks")
    tables = tables.with_columns(rlnImageName=names, **columns).for_relion(
        places.boxes, sizes_A, poses
    )
    if contrast_sign is not None:
        tables = tables.with_contrast(contrast_sign)
    write_star(path, tables.blocks)
