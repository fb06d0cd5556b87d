"""What RELION's tables of particles and of micrographs share: rows that belong to optics groups."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import ClassVar, Self

import numpy as np
from jaxtyping import ArrayLike, Float, Int

from jaxem.imaging.units import PIXEL_SIZES_A
from jaxem.io.star import read_star
from jaxem.io.text import Table

OPTICS_LABELS = ("rlnVoltage", "rlnSphericalAberration", "rlnAmplitudeContrast")
DETECTOR_LABELS = ("rlnDetectorPixelSize", "rlnMagnification")
"""How files without optics groups state their pixel size."""
PHASE_FLIPPED, PREMULTIPLIED = "rlnCtfDataArePhaseFlipped", "rlnCtfDataAreCtfPremultiplied"
SAME_SIZE = 1e-3
"""Pixel sizes that differ by less than this share differ by rounding."""

_GROUP, _GROUP_NAME = "rlnOpticsGroup", "rlnOpticsGroupName"
_LARGEST = 1e12  # Its square still fits in a float32.


def kinds(*columns: np.ndarray) -> tuple[Int[np.ndarray, " kinds"], Int[np.ndarray, " count"]]:
    """The first row with each distinct combination of values, and which of them each row has."""
    first, kind = np.zeros(min(len(columns[0]), 1), int), np.zeros(len(columns[0]), int)
    for column in columns:
        if (column != column[:1]).any():
            values, own = np.unique(column, return_inverse=True)
            _, first, kind = np.unique(kind * len(values) + own, True, True)
    return first, kind


def distinct(names: np.ndarray) -> tuple[list, Int[np.ndarray, " count"]]:
    """The different names in the order of their first rows, and which of them each row has."""
    starts = np.flatnonzero(np.append(True, names[1:] != names[:-1])[: len(names)])
    numbers: dict[str, int] = {}
    of_run = [numbers.setdefault(name, len(numbers)) for name in names[starts].tolist()]
    return list(numbers), np.array(of_run, int).repeat(np.diff(starts, append=len(names)))


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return np.nan


def _numbers(column: np.ndarray) -> Float[np.ndarray, " rows"]:
    """NaN stands for text that is no number."""
    # Many columns hold one value, and comparing is much quicker than parsing.
    if len(column) > 1 and column[0] == column[-1] and (column == column[:1]).all():
        return np.full(len(column), _number(column[0]))
    try:
        return column.astype(float)
    except ValueError:
        return np.array(list(map(_number, column)))


@dataclass(frozen=True)
class Tables:
    """The blocks of a STAR file with one row for each image. `path` names it in messages."""

    path: Path
    blocks: dict[str, Table]
    own_labels: Mapping[str, str] = field(default_factory=dict)
    """For messages, what a file in another format calls the source of a column."""

    name_label: ClassVar[str]
    """The column that marks the table of rows."""
    pixel_size_label: ClassVar[str]
    kind: ClassVar[str]
    """What the rows are, which is also RELION's name for their table."""
    remedy: ClassVar[str]
    """What to do about a file without such rows."""
    column_remedy: ClassVar[str] = "Export it with that column."

    @classmethod
    def read(cls, path: Path | str) -> Self:
        return cls(Path(path), read_star(path)).checked_not_empty()

    def checked_not_empty(self) -> Self:
        if self.count == 0:
            raise ValueError(f"{self.path} lists no {self.kind}. {self.remedy}")
        return self

    @cached_property
    def block_name(self) -> str:
        names = [name for name, table in self.blocks.items() if self.name_label in table]
        if len(names) > 1:
            raise ValueError(
                f"{self.path} lists {self.kind} in both data_{names[0]} and data_{names[1]}. "
                "Join them in one table."
            )
        if not names and not self.blocks.get(self.kind):
            raise ValueError(
                f"{self.path} has no table with an {self.name_label} column. {self.remedy}"
            )
        return names[0] if names else self.kind

    def _table(self, name: str) -> Table:
        """RELION writes a table of one row as label-value pairs."""
        return {label: np.atleast_1d(column) for label, column in self.blocks.get(name, {}).items()}

    @cached_property
    def rows(self) -> Table:
        return self._table(self.block_name)

    @cached_property
    def optics(self) -> Table:
        return self._table("optics")

    @property
    def count(self) -> int:
        return len(next(iter(self.rows.values())))

    def has(self, label: str) -> bool:
        return label in self.rows or label in self.optics

    def named(self, label: str) -> str:
        return self.own_labels.get(label, label)

    def _parse(self, table: Table, label: str, place: str = "") -> Float[np.ndarray, " rows"]:
        if label not in table:
            raise ValueError(
                f"{self.path} has no {self.named(label)} column{place}. {self.column_remedy}"
            )
        numbers = _numbers(table[label])
        if not (sound := np.abs(numbers) < _LARGEST).all():
            row = sound.argmin()
            raise ValueError(
                f"{self.path}: {self.named(label)} is {str(table[label][row])[:40]!r} in row "
                f"{row + 1}{place}. Put a number there or remove the row."
            )
        return numbers

    @cached_property
    def optics_row(self) -> Int[np.ndarray, " count"]:
        """Each row's place in the table of optics."""
        known = self._parse(self.optics, _GROUP, " of data_optics")
        if len(known) == 1 and _GROUP not in self.rows:
            return np.zeros(self.count, int)
        wanted = self._parse(self.rows, _GROUP)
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
            return self._parse(self.optics, label, " of data_optics")[self.optics_row]
        if default is not None and label not in self.rows:
            return np.full(self.count, float(default))
        return self._parse(self.rows, label)

    def _stated_sizes_A(self) -> Float[np.ndarray, " count"]:
        """NaN where a row has none that can be believed."""
        if self.has(self.pixel_size_label) or not all(map(self.has, DETECTOR_LABELS)):
            sizes_A = self.numbers(self.pixel_size_label, 0)
        else:
            detector_um, magnification = map(self.numbers, DETECTOR_LABELS)
            sizes_A = 1e4 * detector_um / np.maximum(magnification, 1e-9)
        least_A, most_A = PIXEL_SIZES_A
        return np.where((least_A <= sizes_A) & (sizes_A <= most_A), sizes_A, np.nan)

    def pixel_sizes_A(self) -> Float[np.ndarray, " count"] | None:
        """None unless the file gives a believable one for every row."""
        return None if np.isnan(sizes_A := self._stated_sizes_A()).any() else sizes_A

    def check_no_size_is_stated(self) -> None:
        """Headers may stand in for a table's pixel sizes only if it has none."""
        if not (missing := np.isnan(self._stated_sizes_A())).all():
            raise ValueError(
                f"{self.path}: row {missing.argmax() + 1} has no believable pixel size, though "
                "others have. Correct it, or give one for all with --pixel-size."
            )

    def take(self, rows: Int[np.ndarray, " chosen"]) -> Self:
        """The same file with only these rows."""
        chosen = {label: column[rows] for label, column in self.rows.items()}
        return replace(self, blocks=self.blocks | {self.block_name: chosen})

    def under_relions_name(self) -> Self:
        """Beside a table of optics, RELION finds the rows by the name of their block."""
        names = [self.kind if name == self.block_name else name for name in self.blocks]
        return replace(self, blocks=dict(zip(names, self.blocks.values(), strict=True)))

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

    def with_optics(self, **values: ArrayLike) -> Self:
        """Put these in the table of optics, from one value for all rows or one for each.

        A group whose rows differ in them is split. A file without groups gets them first.
        """
        columns = {label: np.broadcast_to(value, self.count) for label, value in values.items()}
        if not self.optics:
            settings = (*OPTICS_LABELS, PHASE_FLIPPED, PREMULTIPLIED)
            columns = {label: self.rows[label] for label in settings if self.has(label)} | columns
        grouped = self._split_by(columns)
        optics = grouped.optics
        member = np.zeros(len(optics[_GROUP]), int)  # A group without rows takes the first row's.
        member[grouped.optics_row] = np.arange(self.count)
        names = np.array([f"opticsGroup{number}" for number in optics[_GROUP]])
        optics = {_GROUP_NAME: names} | optics | {label: c[member] for label, c in columns.items()}
        # RELION wants the optics first.
        blocks = {"optics": optics} | grouped.without(*columns).blocks | {"optics": optics}
        return replace(self, blocks=blocks)

    def _split_by(self, columns: Table) -> Self:
        """With groups in each of which these columns are constant. The first stays the first."""
        old = self.optics_row if self.optics else self.numbers(_GROUP, 1)
        first, kind = kinds(old, *map(_numbers, columns.values()))
        is_split = len(first) > len(np.unique(old))
        if self.optics and _GROUP in self.rows and not is_split:
            return self
        order = np.lexsort((first, old[first])) if self.optics else np.argsort(first)
        optics = {label: column[old[first[order]]] for label, column in self.optics.items()}
        optics[_GROUP] = np.arange(len(order)) + 1
        if is_split:
            optics.pop(_GROUP_NAME, None)
        elif not self.optics:  # The old numbers live on in the names.
            optics[_GROUP_NAME] = np.array([f"opticsGroup{n:g}" for n in old[first[order]]])
        rest = self.with_columns(rlnOpticsGroup=np.argsort(order)[kind] + 1)
        return replace(self, blocks=rest.blocks | {"optics": optics})


def known_size_A(path: Path, pixel_size_A: float | None) -> float:
    if pixel_size_A is None:
        raise ValueError(f"{path} gives no pixel size to rely on. Supply it with --pixel-size.")
    return pixel_size_A


def are_one_size(sizes_A: Float[np.ndarray, " count"]) -> bool:
    return bool(sizes_A.max() <= (1 + SAME_SIZE) * sizes_A.min())
