"""What RELION's STAR files of particles and of micrographs share: optics groups and the CTF."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import ClassVar, Self

import numpy as np
from jaxtyping import ArrayLike, Float, Int

from jaxem.imaging import CTF
from jaxem.io.star import Table, read_star

# CTF field: (label, value when the file has no such column).
CTF_COLUMNS = {
    "defocus_u_A": ("rlnDefocusU", None),
    "defocus_v_A": ("rlnDefocusV", None),
    "astigmatism_angle_deg": ("rlnDefocusAngle", None),
    "voltage_kV": ("rlnVoltage", None),
    "spherical_aberration_mm": ("rlnSphericalAberration", None),
    "amplitude_contrast": ("rlnAmplitudeContrast", None),
    "phase_shift_deg": ("rlnPhaseShift", 0.0),
    "b_factor_A2": ("rlnCtfBfactor", 0.0),
    "scale": ("rlnCtfScalefactor", 1.0),
    "phase_flipped": ("rlnCtfDataArePhaseFlipped", 0.0),
}
OPTICS_LABELS = ("rlnVoltage", "rlnSphericalAberration", "rlnAmplitudeContrast")
DETECTOR_LABELS = ("rlnDetectorPixelSize", "rlnMagnification")
"""How files without optics groups state their pixel size."""
PHASE_FLIPPED, PREMULTIPLIED = "rlnCtfDataArePhaseFlipped", "rlnCtfDataAreCtfPremultiplied"


def ctf_columns(ctf: CTF, count: int) -> Table:
    """Every field under RELION's label."""
    columns = {
        label: np.broadcast_to(getattr(ctf, field), count)
        for field, (label, _) in CTF_COLUMNS.items()
    }
    return columns | {PHASE_FLIPPED: columns[PHASE_FLIPPED].astype(int)}


@dataclass(frozen=True)
class Tables:
    """The blocks of a STAR file with one row for each image. `path` names it in messages."""

    path: Path
    blocks: dict[str, Table]

    name_label: ClassVar[str]
    """The column that marks the table of rows."""
    pixel_size_label: ClassVar[str]
    kind: ClassVar[str]
    """What the rows are, for messages."""
    remedy: ClassVar[str]
    """What to do about a file without such rows."""

    @classmethod
    def read(cls, path: Path) -> Self:
        tables = cls(Path(path), read_star(path))
        if tables.count == 0:
            raise ValueError(f"{path} lists no {cls.kind}. {cls.remedy}")
        return tables

    @property
    def block_name(self) -> str:
        for name, table in self.blocks.items():
            if self.name_label in table and table[self.name_label].ndim == 1:
                return name
        raise ValueError(
            f"{self.path} has no table with an {self.name_label} column. {self.remedy}"
        )

    @property
    def rows(self) -> Table:
        return self.blocks[self.block_name]

    @property
    def optics(self) -> Table:
        return {label: np.ravel(column) for label, column in self.blocks.get("optics", {}).items()}

    @property
    def count(self) -> int:
        return len(self.rows[self.name_label])

    def has(self, label: str) -> bool:
        return label in self.rows or label in self.optics

    def _parse(self, table: Table, label: str) -> Float[np.ndarray, " rows"]:
        if label not in table:
            raise ValueError(f"{self.path} has no {label} column. Export it with that column.")
        try:
            return np.asarray_chkfinite(table[label], float)
        except ValueError:
            row = next(n for n, text in enumerate(table[label]) if not _is_number(text))
            raise ValueError(
                f"{self.path}: {label} is {table[label][row]!r} in row {row + 1}. "
                "Put a number there or remove the row."
            ) from None

    @cached_property
    def _optics_row(self) -> Int[np.ndarray, " count"]:
        known, wanted = (self._parse(table, "rlnOpticsGroup") for table in (self.optics, self.rows))
        if (unknown := ~np.isin(wanted, known)).any():
            raise ValueError(
                f"{self.path}: row {unknown.argmax() + 1} is in optics group "
                f"{wanted[unknown][0]:g}. Add that group to data_optics."
            )
        if len(np.unique(known)) < len(known):
            raise ValueError(f"{self.path} lists an optics group twice. Give each its own number.")
        order = np.argsort(known)
        return order[np.searchsorted(known[order], wanted)]

    def numbers(self, label: str, default: float | None = None) -> Float[np.ndarray, " count"]:
        """A value per row: its own, or else its optics group's, or else the default."""
        if label in self.optics and label not in self.rows:
            return self._parse(self.optics, label)[self._optics_row]
        if default is not None and label not in self.rows:
            return np.full(self.count, default)
        return self._parse(self.rows, label)

    def pixel_sizes_A(self) -> Float[np.ndarray, " count"] | None:
        if self.has(self.pixel_size_label):
            return self.numbers(self.pixel_size_label)
        if all(map(self.has, DETECTOR_LABELS)):
            detector_um, magnification = map(self.numbers, DETECTOR_LABELS)
            return 1e4 * detector_um / magnification
        return None

    def ctf(self) -> CTF:
        """The optics of every row, unless the file needs a model that jaxem lacks."""
        for data, unsupported in {
            "CTF-premultiplied images": self.numbers(PREMULTIPLIED, 0).any(),
            "helical segments": self.has("rlnHelicalTubeID"),
            "tilt-series particles": self.has("rlnTomoName"),
        }.items():
            if unsupported:
                raise ValueError(f"{self.path} holds {data}. jaxem takes plain single particles.")
        ctf = CTF(**{field: self.numbers(*column) for field, column in CTF_COLUMNS.items()})
        for problem, found in {
            "rlnDefocusU looks like µm, and must be in Å": 0 < np.abs(ctf.defocus_u_A).max() < 50,
            "rlnVoltage must be in kV": not 0
            < np.min(ctf.voltage_kV)
            <= np.max(ctf.voltage_kV)
            < 5e3,
            "rlnSphericalAberration must be in mm": np.max(ctf.spherical_aberration_mm) > 50,
            "rlnCtfScalefactor is 0 in every row": not np.any(ctf.scale),
            "rlnAmplitudeContrast must be a fraction": np.abs(ctf.amplitude_contrast).max() > 1,
        }.items():
            if found:
                raise ValueError(f"{self.path}: {problem}. Correct the values.")
        return ctf

    def take(self, rows: Int[np.ndarray, " chosen"]) -> Self:
        """The same file with only these rows."""
        chosen = {label: column[rows] for label, column in self.rows.items()}
        return replace(self, blocks=self.blocks | {self.block_name: chosen})

    def without(self, *labels: str) -> Self:
        """The same file without these columns, wherever it has them."""
        blocks = {
            name: {label: column for label, column in table.items() if label not in labels}
            for name, table in self.blocks.items()
        }
        return replace(self, blocks=blocks)

    def with_columns(self, **columns: ArrayLike) -> Self:
        """Add or replace columns. A single value serves every row."""
        rows = self.rows | {label: np.broadcast_to(c, self.count) for label, c in columns.items()}
        return replace(self, blocks=self.blocks | {self.block_name: rows})

    def with_optics(self, **values: float) -> Self:
        """Give every optics group these values. A file without groups gets them first."""
        grouped = self if self.optics else self._grouped()
        count = len(grouped.optics["rlnOpticsGroup"])
        optics = grouped.optics | {label: np.full(count, value) for label, value in values.items()}
        others = grouped.without(*values).blocks
        # RELION wants the optics first.
        return replace(self, blocks={"optics": optics} | others | {"optics": optics})

    def _grouped(self) -> Self:
        """Move the microscope's settings to a table with a group for each distinct set of them."""
        labels = [label for label in (*OPTICS_LABELS, PHASE_FLIPPED) if self.has(label)]
        settings = np.array([self.numbers(label) for label in labels])
        _, first, group = np.unique(settings, axis=1, return_index=True, return_inverse=True)
        numbers = np.arange(1, len(first) + 1)
        optics = {
            "rlnOpticsGroupName": np.array([f"opticsGroup{number}" for number in numbers]),
            "rlnOpticsGroup": numbers,
            **{label: self.rows[label][first] for label in labels},
        }
        rest = self.without(*labels).with_columns(rlnOpticsGroup=group.ravel() + 1)
        return replace(self, blocks=rest.blocks | {"optics": optics})


def one_pixel_size_A(path: Path, stated: ArrayLike | None, remedy: str) -> float:
    """The pixel size that all images share. The remedy is for a file that mixes several."""
    if stated is None or np.min(stated) <= 0:
        raise ValueError(f"{path} gives no pixel size. Supply it with --pixel-size.")
    if np.max(stated) > 1.001 * np.min(stated):
        raise ValueError(
            f"{path} mixes pixel sizes from {np.min(stated):g} to {np.max(stated):g} Å. {remedy}"
        )
    return float(np.median(np.asarray(stated)))


def _is_number(text: str) -> bool:
    try:
        return bool(np.isfinite(float(text)))
    except ValueError:
        return False
