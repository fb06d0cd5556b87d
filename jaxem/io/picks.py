"""STAR files of positions on micrographs, and the particle STAR file that extraction makes."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxem.io.hints import python_hints
from jaxem.io.micrographs import MicrographTables, micrograph_pixel_size_A, open_layouts
from jaxem.io.mrc import MrcLayout
from jaxem.io.relion import ORIGINS_A, ORIGINS_PX, ParticleTables
from jaxem.io.star import write_star
from jaxem.io.tables import DETECTOR_LABELS, PHASE_FLIPPED, PREMULTIPLIED

_COORDINATES = ("rlnCoordinateX", "rlnCoordinateY")


class _PickTables(MicrographTables):
    kind = "particles"
    remedy = "Give a STAR file of coordinates with CTF, such as the matches.star of `jaxem match`."


class PickFile(NamedTuple):
    """Where particles lie on micrographs whose headers have been checked."""

    tables: MicrographTables
    """One row for each particle."""
    layouts: list[MrcLayout]
    micrograph_of_row: Int[np.ndarray, " count"]
    positions_px: Float[np.ndarray, "count 2"]
    """The particle's centre as (x, y), counted from zero, with any origin applied."""
    pixel_size_A: float

    @property
    def paths(self) -> list[Path]:
        """Every file that is read."""
        return [self.tables.path, *(layout.path for layout in self.layouts)]

    @property
    def centres_px(self) -> Int[np.ndarray, "count 2"]:
        """The pixels that boxes are centred on."""
        return np.rint(self.positions_px).astype(int)

    def crosses_edge(self, box: int) -> Bool[np.ndarray, " count"]:
        """Which boxes reach beyond their micrographs."""
        sides = _sides(self.layouts)[self.micrograph_of_row]
        return ((self.centres_px < box // 2) | (self.centres_px > sides - box // 2)).any(axis=1)


def _sides(layouts: list[MrcLayout]) -> Int[np.ndarray, "micrographs 2"]:
    return np.array([(layout.shape[2], layout.shape[1]) for layout in layouts])


class _EarlierImages(ParticleTables):
    """Picks, read for the origins and pixel size of images that may have been cut at them."""

    name_label = MicrographTables.name_label


def _origins_px(images: _EarlierImages, pixel_size_A: float) -> Float[np.ndarray, "count 2"]:
    """In pixels of the micrographs, which earlier images may have been binned from."""
    image_sizes_A = images.pixel_sizes_A()
    return images.origins_A(pixel_size_A if image_sizes_A is None else image_sizes_A) / pixel_size_A


@python_hints()
def read_picks(
    path: Path | str, pixel_size_A: float | None = None, data_dir: Path | None = None
) -> PickFile:
    """Open a STAR file of coordinates with CTF. A given pixel size overrides the micrographs'."""
    tables = _PickTables.read(Path(path))
    images = _EarlierImages(tables.path, tables.blocks)
    if tables.has(ParticleTables.name_label):
        # These then describe the images of an earlier extraction, and not the micrographs.
        tables = tables.without(*DETECTOR_LABELS, PHASE_FLIPPED, PREMULTIPLIED)
    if not all(map(tables.has, _COORDINATES)):
        raise ValueError(f"{path} has no {' and '.join(_COORDINATES)}. {tables.remedy}")
    tables.ctf()  # A stack without a sound CTF would be of no use.
    layouts, micrograph_of_row = open_layouts(tables, data_dir)
    pixel_size_A = micrograph_pixel_size_A(tables, layouts, pixel_size_A)
    coordinates = np.stack([tables.numbers(label) for label in _COORDINATES], axis=1)
    sides = _sides(layouts)[micrograph_of_row]
    if (outside := ((coordinates < -1) | (coordinates > sides)).any(axis=1)).any():
        row = int(outside.argmax())
        (x, y), (width, height) = coordinates[row], sides[row]
        raise ValueError(
            f"{path}: row {row + 1} is at ({x:g}, {y:g}), outside the {width} × {height} pixels of "
            f"{layouts[micrograph_of_row[row]].path}. Give coordinates in pixels of that image."
        )
    positions_px = coordinates - _origins_px(images, pixel_size_A)
    return PickFile(tables, layouts, micrograph_of_row, positions_px, pixel_size_A)


def write_extracted(path: Path | str, picks: PickFile, stack: Path, box: int) -> None:
    """Write the picks' rows as the images of a stack, cut at `centres_px` in the same order.

    Paths become absolute, so that they resolve wherever the file is read from.
    """
    names = np.array([str(layout.path) for layout in picks.layouts], object)
    # A particle sits at minus its origin.
    origins_A = (picks.centres_px - picks.positions_px) * picks.pixel_size_A
    tables = (
        picks.tables.without(*ORIGINS_PX, *DETECTOR_LABELS)
        .with_optics(rlnMicrographPixelSize=picks.pixel_size_A)
        .with_columns(
            rlnMicrographName=names[picks.micrograph_of_row],
            **dict(zip(_COORDINATES, picks.centres_px.T.astype(float), strict=True)),
            **dict(zip(ORIGINS_A, origins_A.T, strict=True)),
        )
    )
    blocks = tables.under_relions_name().blocks
    stack_name = str(Path(stack).absolute())
    described = ParticleTables.of_stack(Path(path), blocks, stack_name, box, picks.pixel_size_A)
    write_star(Path(path), described.blocks)
