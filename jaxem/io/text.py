"""Text files with a row on each line, read so that any complaint names its line."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain, count
from operator import itemgetter
from pathlib import Path
from typing import TextIO

import numpy as np
from numpy.dtypes import StringDType

Table = dict[str, np.ndarray]
"""Columns by label. In a STAR block of label-value pairs, each column is zero-dimensional."""

EMPTY = "\a"
"""Stands for an empty value at the end of a row, which NumPy would not count."""
MAX_ROWS = 20_000_000
_MAX_BYTES, _MAX_LINE, _PIECE = 20 * 10**9, 100_000, 2**16
_OTHER_LINES = 100_000  # Labels, optics groups and comments.


class Lines:
    """The lines of a file, one by one or in large pieces. They are counted as they are used."""

    def __init__(self, file: TextIO) -> None:
        self._file, self._numbers = file, count()

    def pieces(self) -> Iterator[str]:
        """Whole lines, less the last line end. Their users pass the lines through `counted`."""
        while piece := self._file.read(_PIECE):
            rest = self._file.readline(_MAX_LINE)
            if len(rest) == _MAX_LINE:
                raise ValueError(f"or soon after, a line has over {_MAX_LINE:,} characters")
            yield (piece + rest).removesuffix("\n")

    def counted(self, lines: Iterable[str]) -> Iterator[str]:
        return map(itemgetter(0), zip(lines, self._numbers, strict=False))

    def __iter__(self) -> Iterator[str]:
        return chain.from_iterable(self.counted(piece.split("\n")) for piece in self.pieces())

    def last_number(self) -> int:
        """That of the latest line. This ends the counting."""
        return next(self._numbers)


def check_rows(path: Path, rows: int) -> None:
    if rows > MAX_ROWS:
        raise ValueError(f"{path} has over {MAX_ROWS:,} rows, which is the limit. Split it.")


def _check_file(path: Path) -> None:
    with path.open("rb") as file:
        if b"\0" in file.read(1024):
            raise ValueError(
                f"{path} is not UTF-8 text. Unpack it if it is compressed, or save it as UTF-8."
            )
    size = path.stat().st_size
    if size > _MAX_BYTES:
        raise ValueError(f"{path} is over {_MAX_BYTES // 10**9} GB, which is the limit. Split it.")
    if size > MAX_ROWS:
        with path.open("rb") as file:
            chunks = (np.frombuffer(part, "u1") for part in iter(partial(file.read, 2**18), b""))
            lines = sum(int(np.count_nonzero(chunk == ord("\n"))) for chunk in chunks)
        check_rows(path, lines - _OTHER_LINES)


@contextmanager
def open_lines(path: Path, kind: str) -> Iterator[Lines]:
    """A `ValueError` from within is taken to be about the latest line."""
    _check_file(path)
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        lines = Lines(file)
        try:
            yield lines
        except ValueError as error:
            raise ValueError(
                f"{path} is not a valid {kind} file: at line {lines.last_number()}, {error}. "
                "Correct that line, or export the file again."
            ) from None


def check_encoding(text: str) -> None:
    """For what is kept. Comments may hold anything."""
    if "\ufffd" in text:
        raise ValueError("the text is not in UTF-8")


def split_rows(rows: Iterable[str], labels: list[str]) -> Table:
    """A column of text for each label, from rows whose values may be in double quotes."""
    pattern = "- " * len(labels)  # NumPy holds every row to the length of the first.
    try:
        # A number takes 16 bytes as this type of text, and 70 as an object.
        cells = np.loadtxt(chain([pattern], rows), StringDType(), None, quotechar='"', ndmin=2)
    except ValueError as error:
        if found := re.match(r"the number of columns changed from \d+ to (\d+)", str(error)):
            raise ValueError(
                f"a row has {found[1]} values for {len(labels)} columns "
                "(a value that holds spaces needs quotes)"
            ) from None
        raise
    cells[cells[:, -1] == EMPTY, -1] = ""
    return dict(zip(labels, cells[1:].T, strict=True))
