"""Particle sets on disk: a RELION STAR file with its stacks, or a bare stack."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import ArrayLike

from jaxem.imaging import NO_CTF, Particles, Poses
from jaxem.io.mrc import MRC_SUFFIXES, LazyImages, read_layout
from jaxem.io.paths import find_named_file
from jaxem.io.relion import ParticleTables
from jaxem.io.star import write_star
from jaxem.io.tables import one_pixel_size_A

MIN_BOX, MAX_BOX = 16, 1024
_MIXED_REMEDY = "Extract all particles at one pixel size."
_IMAGE_NAME = re.compile(r"(?:(\d{1,9})@)?(.+)")
_FORMAT_SUFFIX = re.compile(r"(?<=.):mrcs?$")


class ParticleFile(NamedTuple):
    """A particle set, with the tables that are needed to hand results back."""

    particles: Particles
    tables: ParticleTables

    @property
    def paths(self) -> list[Path]:
        """Every file that the set is read from."""
        return [self.tables.path, *(stack.path for stack in self.particles.images.stacks)]

    @property
    def image_names(self) -> list[str]:
        """Each image's number and absolute path."""
        return _absolute_names(self.particles.images)

    def poses(self) -> Poses:
        """The poses that the file records."""
        return self.tables.poses(float(self.particles.pixel_size_A))


def open_images(tables: ParticleTables) -> LazyImages:
    """Find the stacks that the rows name, and check that each named image is there."""
    numbers: dict[str, int] = {}
    stack, section = np.empty((2, tables.count), int)
    for row, image_name in enumerate(tables.rows["rlnImageName"]):
        match = _IMAGE_NAME.fullmatch(image_name)
        if not match:
            raise ValueError(
                f"{tables.path}: row {row + 1} needs an rlnImageName like 1@stack.mrcs."
            )
        stack[row] = numbers.setdefault(match[2], len(numbers))
        section[row] = int(match[1] or 1) - 1
    names = (_FORMAT_SUFFIX.sub("", name) for name in numbers)
    stacks = [read_layout(find_named_file(name, tables.path, "stack")) for name in names]
    for layout in stacks:
        if layout.shape[1:] != stacks[0].shape[1:]:
            raise ValueError(
                f"{layout.path} and {stacks[0].path} hold images of different sizes. "
                "Extract all particles with one box."
            )
    lengths = np.array([layout.shape[0] for layout in stacks])[stack]
    if (outside := (section < 0) | (section >= lengths)).any():
        row = int(outside.argmax())
        raise ValueError(
            f"{tables.path}: row {row + 1} asks for image {section[row] + 1} of "
            f"{stacks[stack[row]].path}, which has images 1 to {lengths[row]}. "
            "Use the STAR file that was written with this stack."
        )
    return LazyImages(stacks, stack, section)


def read_particles(path: Path | str, pixel_size_A: float | None = None) -> ParticleFile:
    """Open a particle set without reading its images. A given pixel size overrides the file's."""
    path = Path(path)
    if path.suffix.lower() in MRC_SUFFIXES:
        layout = read_layout(path)
        count, _, box = layout.shape
        pixel_size_A = pixel_size_A or one_pixel_size_A(path, layout.pixel_size_A, _MIXED_REMEDY)
        tables = ParticleTables.describe(path, path.name, count, box, pixel_size_A, NO_CTF)
    else:
        tables = ParticleTables.read(path)
    ctf, images = tables.ctf(), open_images(tables)
    if pixel_size_A is None:
        stated = tables.pixel_sizes_A()
        in_header = images.stacks[0].credible_pixel_size_A
        pixel_size_A = one_pixel_size_A(
            path, in_header if stated is None else stated, _MIXED_REMEDY
        )
    _, height, width = images.shape
    if (tables.numbers("rlnImageSize", width) != width).any():
        raise ValueError(
            f"{path} states an rlnImageSize other than the {width} pixels of its stacks. "
            "If they were resized, correct that column and the pixel size."
        )
    if height != width or width % 2 or not MIN_BOX <= width <= MAX_BOX:
        raise ValueError(
            f"{path} holds images of {width} × {height} pixels. "
            f"Extract particles in a square box of even size, from {MIN_BOX} to {MAX_BOX}."
        )
    return ParticleFile(Particles.from_arrays(images, pixel_size_A, ctf), tables)


def _absolute_names(images: LazyImages) -> list[str]:
    paths = [str(stack.path) for stack in images.stacks]
    places = zip(images.section_of_image.tolist(), images.stack_of_image.tolist(), strict=True)
    return [f"{section + 1:06d}@{paths[stack]}" for section, stack in places]


def _with_absolute_paths(tables: ParticleTables, images: LazyImages) -> ParticleTables:
    return tables.with_columns(rlnImageName=np.array(_absolute_names(images), object))


def select_classes(tables: ParticleTables, numbers: Iterable[int]) -> ParticleTables:
    """The rows of the classes with these numbers, in their old order, for `write_star`."""
    found, wanted = tables.numbers("rlnClassNumber", 0).astype(int), set(numbers)
    if not found.any():
        raise ValueError(f"{tables.path} has no classes. Make them with `jaxem classify`.")
    if not wanted:
        raise ValueError("Choose at least one class.")
    if missing := wanted - set(found):
        raise ValueError(
            f"{tables.path} has no particle in class {min(missing)}. "
            f"Choose among those in use, from {found.min()} to {found.max()}."
        )
    chosen = tables.take(np.flatnonzero(np.isin(found, list(wanted))))
    return _with_absolute_paths(chosen, open_images(chosen))


def write_particles(
    path: Path | str, source: ParticleFile, poses: Poses, **columns: ArrayLike
) -> None:
    """Write the source's rows with new poses and any further columns.

    Image paths become absolute, so that they resolve wherever the file is read from.
    """
    tables = _with_absolute_paths(source.tables, source.particles.images).with_columns(**columns)
    write_star(Path(path), tables.with_poses(poses, float(source.particles.pixel_size_A)).blocks)
