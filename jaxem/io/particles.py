"""Opening a particle set: a table in any program's format with its stacks, or a bare stack."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from numpy.dtypes import StringDType

from jaxem.display import Tile, displayed
from jaxem.imaging import MIN_BOX, NO_CTF, Particles, Poses
from jaxem.imaging.units import check_pixel_size
from jaxem.io import cistem
from jaxem.io.cryosparc import CryosparcTables, read_cryosparc
from jaxem.io.hints import python_hints
from jaxem.io.mrc import MAX_BOX, MrcLayout, is_mrc, read_layout
from jaxem.io.optics import OPTION_OF_LABEL, read_ctf
from jaxem.io.paths import find_named_files
from jaxem.io.relion import ParticleTables
from jaxem.io.stacks import ImagePlaces, LazyImages
from jaxem.io.star import read_star
from jaxem.io.tables import SAME_SIZE, are_one_size, distinct, known_size_A
from jaxem.io.text import check_rows

_MAX_ZOOM = 16
_FORMAT_SUFFIX = re.compile(r"(?<=.):mrcs?$")


@displayed
class ParticleFile(NamedTuple):
    """A particle set, with what is needed to hand results back."""

    particles: Particles
    """All with the pixel size and, less a pixel if it is odd, the box of the first optics group."""
    tables: ParticleTables
    pixel_sizes_A: Float[np.ndarray, " count"]
    """Of the images as they are stored."""
    box: int
    """That of the first optics group, in which maps are handed back."""

    @property
    def places(self) -> ImagePlaces:
        return self.particles.images.places

    @property
    def paths(self) -> list[Path]:
        """Every file that the set is read from."""
        return [self.tables.path, *self.tables.more_paths, *(s.path for s in self.places.stacks)]

    @property
    def image_names(self) -> np.ndarray:
        """Each image's number and absolute path."""
        return self.places.names(stack.path for stack in self.places.stacks)

    @property
    def notes(self) -> list[str]:
        """What users should know of how the set was understood."""
        notes = list(self.tables.notes)
        if count := np.sum((self.particles.images.zooms != 1) | (self.places.boxes != self.box)):
            notes.append(
                f"{count:,} images were brought to the first optics group's {self.box} pixels of "
                f"{self.particles.pixel_size_A:g} Å"
            )
        return notes

    def facts(self) -> dict[str, str]:
        """What the file holds, in words."""
        notes = {"Input": ". ".join(self.notes)} if self.notes else {}
        return {"File": str(self.tables.path)} | self.particles.facts() | notes

    def tiles(self) -> list[Tile]:
        return self.particles.tiles()

    def check_diameter(self, diameter_A: float) -> None:
        try:
            self.particles.check_diameter(diameter_A)
        except ValueError as error:
            raise ValueError(f"{self.tables.path}: {error}") from None

    @python_hints()
    def poses(self, symmetry: str = "C1") -> Poses:
        """The file's poses. Given the symmetry that they were found under, on RELION's axes."""
        return self.tables.poses(self.pixel_sizes_A, symmetry)


def read_tables(
    path: Path, stack: Path | None = None, passthroughs: Sequence[Path] = ()
) -> ParticleTables:
    """A table of any format in RELION's terms, without a look at its images."""
    tables: ParticleTables
    if path.suffix.lower() == ".cs":
        tables = read_cryosparc(path, passthroughs)
    elif path.suffix.lower() == ".csg":
        raise ValueError(f"{path} only lists files. Give the .cs file that it names for blob.")
    elif path.suffix.lower() == ".par":
        tables = cistem.read_par(path, stack)
    else:
        blocks = read_star(path)
        tables = ParticleTables(path, blocks)
        own = [n for n, table in blocks.items() if any(s.startswith(cistem.PREFIX) for s in table)]
        if own and tables.name_label not in blocks[own[0]]:
            tables = cistem.from_cistem(path, blocks[own[0]], stack)
    for option, given, kind, program in [
        ("--stack", stack, cistem.CistemTables, "cisTEM"),
        ("--passthrough", passthroughs, CryosparcTables, "cryoSPARC"),
    ]:
        if given and not isinstance(tables, kind):
            raise ValueError(
                f"{option} is for {program}'s files, and {path} is none. Leave it out."
            )
    return tables


def _check_stack(stack: MrcLayout) -> None:
    count, height, width = stack.shape
    if height != width or not MIN_BOX <= width <= MAX_BOX:
        raise ValueError(
            f"{stack.path} holds images of {width} × {height} pixels. "
            f"Extract particles in a square box, from {MIN_BOX} to {MAX_BOX}."
        )
    check_rows(stack.path, count)


def _split_names(
    tables: ParticleTables,
) -> tuple[list[str], Int[np.ndarray, " count"], Int[np.ndarray, " count"]]:
    """The distinct stacks, and each row's stack and number, which is −1 if it gives none."""
    if not tables.has(tables.name_label):
        raise ValueError(
            f"{tables.path} names no images (no {tables.named(tables.name_label)}). {tables.remedy}"
        )
    names = tables.rows[tables.name_label]
    head, mark, tail = np.strings.partition(names, np.array("@", StringDType()))
    plain = (mark == "") | ~np.strings.isdecimal(head) | (np.strings.str_len(head) > 18)
    head[plain], tail[plain] = "-1", names[plain]
    (stacks, stack_of_row), numbers = distinct(tail), head.astype(int)
    if "" in stacks:
        raise ValueError(
            f"{tables.path}: row {np.argmax(tail == '') + 1} names no stack. "
            "Name it there, or for cisTEM's files give it with --stack."
        )
    return [_FORMAT_SUFFIX.sub("", name) for name in stacks], stack_of_row, numbers


def find_images(tables: ParticleTables, data_dir: Path | None = None) -> ImagePlaces:
    """Find the stacks that the rows name, and check that each named image is there."""
    names, stack, numbers = _split_names(tables)
    try:
        paths = find_named_files(names, tables.path, "stack", data_dir)
    except FileNotFoundError as error:
        is_cistems = isinstance(tables, cistem.CistemTables)
        raise FileNotFoundError(f"{error}{' Or name it with --stack.' * is_cistems}") from None
    stacks = list(map(read_layout, paths))
    for layout in stacks:
        _check_stack(layout)
    lengths = np.array([layout.shape[0] for layout in stacks])[stack]
    section = np.where((numbers < 0) & (lengths == 1), 0, numbers - 1)
    if not (inside := (section >= 0) & (section < lengths)).all():
        row = int(inside.argmin())
        asked = "no image" if numbers[row] < 0 else f"image {numbers[row]}"
        raise ValueError(
            f"{tables.path}: row {row + 1} asks for {asked} of {stacks[stack[row]].path}, which "
            f"has images 1 to {lengths[row]}. Use the table that was written with this stack."
        )
    places = ImagePlaces(stacks, stack, section)
    stated = tables.numbers("rlnImageSize") if tables.has("rlnImageSize") else places.boxes
    if (wrong := stated != places.boxes).any():
        row = int(wrong.argmax())
        raise ValueError(
            f"{tables.path}: row {row + 1} has an {tables.named('rlnImageSize')} other than the "
            f"{places.boxes[row]} pixels of {stacks[stack[row]].path}. "
            "If the stack was resized, correct that column and the pixel size."
        )
    return places


def _pixel_sizes_A(
    tables: ParticleTables, places: ImagePlaces, given_A: float | None
) -> Float[np.ndarray, " count"]:
    """The given one, or else those of the table, or else those of the headers."""
    stated_A = tables.pixel_sizes_A()
    if given_A is not None:
        if stated_A is not None and not are_one_size(stated_A):
            raise ValueError(
                f"{tables.path} has pixel sizes from {stated_A.min():g} to {stated_A.max():g} Å, "
                "and --pixel-size cannot stand for all. Correct them in the file."
            )
        return np.full(tables.count, float(given_A))
    if stated_A is None:
        tables.check_no_size_is_stated()
        in_headers_A = [known_size_A(tables.path, s.credible_pixel_size_A) for s in places.stacks]
        return np.array(in_headers_A)[places.stack_of_image]
    return stated_A


def _on_one_grid(
    tables: ParticleTables, places: ImagePlaces, sizes_A: Float[np.ndarray, " count"]
) -> tuple[LazyImages, float, int]:
    """That of the first optics group, on which RELION wants a reference."""
    first = tables.optics_row.argmin() if tables.optics else 0
    box, ratios = int(places.boxes[first]), sizes_A / sizes_A[first]
    if (extreme := np.abs(np.log(ratios)) > np.log(_MAX_ZOOM)).any():
        raise ValueError(
            f"{tables.path}: row {extreme.argmax() + 1} has a pixel size of "
            f"{sizes_A[extreme][0]:g} Å, and row {first + 1} of {sizes_A[first]:g} Å. Correct one."
        )
    zooms = np.where(np.abs(ratios - 1) <= SAME_SIZE, 1, ratios.round(4))
    return LazyImages(places, zooms, box - box % 2), float(sizes_A[first]), box


def _with_given_optics(tables: ParticleTables, *given: float | None) -> ParticleTables:
    values = {label: v for label, v in zip(OPTION_OF_LABEL, given, strict=True) if v is not None}
    if not values:
        return tables
    options = {label: OPTION_OF_LABEL[label] for label in values}
    tables = replace(tables, own_labels={**tables.own_labels, **options})
    return tables.with_optics(**values) if tables.optics else tables.with_columns(**values)


@python_hints()
def read_particles(
    path: Path | str,
    pixel_size_A: float | None = None,
    *,
    data_dir: Path | str | None = None,
    stack: Path | str | None = None,
    passthroughs: Sequence[Path | str] = (),
    voltage_kV: float | None = None,
    spherical_aberration_mm: float | None = None,
    amplitude_contrast: float | None = None,
) -> ParticleFile:
    """Open a STAR, .cs or .par file, or a bare stack, without reading its images.

    Stacks are first looked for under `data_dir`. `stack` is the one that a table of cisTEM's
    describes. Given optics and a given pixel size supply or override the file's.
    """
    path, optics = Path(path), (voltage_kV, spherical_aberration_mm, amplitude_contrast)
    check_pixel_size(pixel_size_A)
    if is_mrc(path):
        if stack or passthroughs or optics != (None,) * 3:
            raise ValueError(f"{path} is a bare stack, without a CTF. Give the table of its rows.")
        _check_stack(layout := read_layout(path))
        size_A = known_size_A(path, pixel_size_A or layout.pixel_size_A)
        count, _, box = layout.shape
        tables = ParticleTables.describe(path, path.name, count, box, size_A, NO_CTF)
        places = ImagePlaces(
            [layout._replace(path=path.absolute())], np.zeros(count, int), np.arange(count)
        )
        ctf = NO_CTF
    else:
        tables = read_tables(path, Path(stack) if stack else None, list(map(Path, passthroughs)))
        tables = _with_given_optics(tables.checked_not_empty(), *optics)
        ctf, places = read_ctf(tables), find_images(tables, Path(data_dir) if data_dir else None)
    sizes_A = _pixel_sizes_A(tables, places, pixel_size_A)
    if pixel_size_A is None and (is_mrc(path) or tables.pixel_sizes_A() is None):
        tables = replace(tables, notes=(*tables.notes, "The pixel size is from the stack's header"))
    images, size_A, box = _on_one_grid(tables, places, sizes_A)
    return ParticleFile(Particles.from_arrays(images, size_A, ctf), tables, sizes_A, box)
