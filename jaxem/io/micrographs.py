"""Micrographs on disk: a list by RELION or CTFFIND with its images, or one MRC file."""

from dataclasses import dataclass
from pathlib import Path

import jax
import numpy as np
from jaxtyping import Float, Int

from jaxem.imaging import CTF, Micrograph
from jaxem.imaging.micrograph import made_finite
from jaxem.imaging.units import check_pixel_size
from jaxem.io.ctffind import Fit, find_ctffind, read_ctffind, read_fits
from jaxem.io.hints import python_hints
from jaxem.io.mrc import MrcLayout, is_mrc, read_layout
from jaxem.io.optics import ctf_columns, read_ctf
from jaxem.io.paths import find_named_files
from jaxem.io.tables import Tables, are_one_size, distinct, known_size_A

MAX_SIDE = 16384


class MicrographTables(Tables):
    """The blocks of a STAR file whose rows name micrographs."""

    name_label = "rlnMicrographName"
    pixel_size_label = "rlnMicrographPixelSize"
    kind = "micrographs"
    remedy = "Give the STAR file of a CTF estimation, such as RELION's micrographs_ctf.star."

    def ctf(self) -> CTF:
        if not self.has("rlnDefocusU"):
            raise ValueError(
                f"{self.path} has no CTF (no rlnDefocusU column). Estimate it, for instance with "
                "CTFFIND, and give a STAR file with the defocus in every row."
            )
        if np.any((ctf := read_ctf(self)).premultiplied):
            raise ValueError(
                f"{self.path} lists CTF-premultiplied micrographs. Give them as they were recorded."
            )
        return ctf


@dataclass(frozen=True)
class MicrographFile:
    """Micrographs whose headers have been checked. `load` reads one."""

    tables: MicrographTables
    """One row for each micrograph. Its path is that of the file that gave the CTF."""
    layouts: list[MrcLayout]
    pixel_size_A: float
    ctf: CTF
    """Every field has one entry per micrograph."""

    def __len__(self) -> int:
        return len(self.layouts)

    @property
    def image_paths(self) -> list[Path]:
        """Absolute paths, in the file's order."""
        return [layout.path for layout in self.layouts]

    @property
    def shapes(self) -> list[tuple[int, int]]:
        """Rows and columns of each image."""
        return [layout.shape[1:] for layout in self.layouts]

    @property
    def paths(self) -> list[Path]:
        """Every file that is read."""
        return list(dict.fromkeys([self.tables.path.absolute(), *self.image_paths]))

    def load(self, index: int) -> Micrograph:
        """One micrograph, in float32."""
        ctf = jax.tree.map(lambda field: float(field[index]), self.ctf)
        return Micrograph(read_image(self.layouts[index]), self.pixel_size_A, ctf)


def read_image(layout: MrcLayout) -> Float[np.ndarray, "rows columns"]:
    """A micrograph's pixels, `made_finite`."""
    return made_finite(layout.values()[0])


def _checked_layout(path: Path) -> MrcLayout:
    layout = read_layout(path)
    sections, rows, columns = layout.shape
    if sections > 1:
        raise ValueError(
            f"{path} holds {sections} images, so it is a movie, a stack or a map. "
            "Give a micrograph: one motion-corrected sum of frames."
        )
    if max(rows, columns) > MAX_SIDE:
        raise ValueError(
            f"{path} is {columns} × {rows} pixels. Bin or crop it to at most {MAX_SIDE} a side."
        )
    return layout


def open_layouts(
    tables: MicrographTables, data_dir: Path | None
) -> tuple[list[MrcLayout], Int[np.ndarray, " rows"]]:
    """The checked header of each distinct micrograph name, and which of them each row has."""
    if not tables.has(tables.name_label):
        raise ValueError(f"{tables.path} has no {tables.name_label} column. {tables.remedy}")
    names, number_of_row = distinct(tables.rows[tables.name_label])
    paths = find_named_files(names, tables.path, "micrograph", data_dir)
    return list(map(_checked_layout, paths)), number_of_row


def micrograph_pixel_size_A(
    tables: MicrographTables, layouts: list[MrcLayout], given_A: float | None
) -> float:
    """The one that is given, or else that of the tables, or else that of every header."""
    check_pixel_size(given_A)
    if given_A is not None:
        return float(given_A)
    sizes_A = tables.pixel_sizes_A()
    if sizes_A is None:
        tables.check_no_size_is_stated()
        sizes_A = np.array([known_size_A(mrc.path, mrc.credible_pixel_size_A) for mrc in layouts])
    if not are_one_size(sizes_A):
        raise ValueError(
            f"{tables.path} mixes pixel sizes from {sizes_A.min():g} to {sizes_A.max():g} Å. "
            "List the micrographs of each pixel size in a file of their own."
        )
    return float(np.median(sizes_A))


def is_ctffind(path: Path) -> bool:
    return path.suffix.lower() == ".txt"


def tables_of_fits(path: Path, fits: list[Fit]) -> MicrographTables:
    """A row for the input of each. The pixel size of a spectrum is not its micrograph's."""
    if not fits:
        raise ValueError(f"{path} holds no fit. Give the summaries that CTFFIND wrote.")
    ctf = jax.tree.map(lambda *fields: np.array(fields), *(fit.ctf for fit in fits))
    rows = {
        MicrographTables.name_label: np.array([fit.input_name for fit in fits], object),
        **ctf_columns(ctf, len(fits)),
    }
    if not any(fit.is_of_spectrum for fit in fits):
        rows[MicrographTables.pixel_size_label] = np.array([fit.pixel_size_A for fit in fits])
    return MicrographTables(path, {"micrographs": rows})


def check_not_of_spectra(path: Path, fits: list[Fit]) -> None:
    if spectra := [fit.input_name for fit in fits if fit.is_of_spectrum]:
        raise ValueError(
            f"{path} is a fit to the power spectrum {spectra[0]}, and names no micrograph. "
            "Give RELION's micrographs_ctf.star, or the micrograph with --ctffind."
        )


def _read_list(path: Path) -> MicrographTables:
    if not is_ctffind(path):
        return MicrographTables.read(path)
    check_not_of_spectra(path, fits := read_fits(path))
    return tables_of_fits(path, fits)


def _open_list(path: Path, data_dir: Path | None) -> tuple[MicrographTables, CTF, list[MrcLayout]]:
    tables = _read_list(path)
    ctf, (layouts, number_of_row) = tables.ctf(), open_layouts(tables, data_dir)
    files, first_rows = [layout.path.resolve() for layout in layouts], dict[Path, int]()
    for row, number in enumerate(number_of_row, 1):
        if (first := first_rows.setdefault(files[number], row)) != row:
            raise ValueError(
                f"{path} lists {layouts[number].path} twice, in rows {first} and {row}. "
                "Give a STAR file with one row for each micrograph, not for each particle."
            )
    return tables, ctf, layouts


def _open_mrc(
    path: Path, ctffind: Path | None, optics: CTF | None
) -> tuple[MicrographTables, CTF, list[MrcLayout]]:
    layout, source = _checked_layout(path.absolute()), path
    if optics is None:
        source = ctffind or find_ctffind(path)
        optics = read_ctffind(source)
    rows = {MicrographTables.name_label: np.array([str(layout.path)]), **ctf_columns(optics, 1)}
    tables = MicrographTables(source, {"micrographs": rows})
    return tables, tables.ctf(), [layout]


@python_hints()
def read_micrographs(
    path: Path | str,
    *,
    pixel_size_A: float | None = None,
    ctffind: Path | str | None = None,
    optics: CTF | None = None,
    data_dir: Path | str | None = None,
) -> MicrographFile:
    """Open micrographs without reading their images. A given pixel size overrides the files'.

    A STAR file, or a file of CTFFIND's summaries, states the CTFs. Its micrographs are first looked
    for under `data_dir`. One MRC file takes its CTF from `optics`, from the summary `ctffind`, or
    else from the only CTFFIND summary of it that lies beside it.
    """
    path = Path(path)
    if (not is_mrc(path)) + (ctffind is not None) + (optics is not None) > 1:
        raise ValueError(
            f"The CTF of {path} is given twice. Give a list alone, or an MRC file with "
            "either --ctffind or --defocus."
        )
    if is_mrc(path):
        tables, ctf, layouts = _open_mrc(path, None if ctffind is None else Path(ctffind), optics)
    else:
        tables, ctf, layouts = _open_list(path, Path(data_dir) if data_dir else None)
    return MicrographFile(
        tables, layouts, micrograph_pixel_size_A(tables, layouts, pixel_size_A), ctf
    )
