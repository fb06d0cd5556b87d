"""STAR files as tables of text, so that columns we don't know come back out unchanged."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import cast

import numpy as np
from gemmi import cif
from numpy.dtypes import StringDType

Table = dict[str, np.ndarray]
"""Columns of `str` by label. In a block of label-value pairs, each column is zero-dimensional."""

_NEEDS_QUOTES = re.compile(r"""$|[_#$;'"]|(?i:data|save|loop|stop|global)_|\S*+\s""")
_NUMERALS = re.compile(r"[-+.0-9eE]*+")
_ROWS_AT_ONCE = 10_000


def _escaped(text: str) -> str:
    """The CIF grammar knows ASCII alone, so everything else crosses the parser as escapes."""
    text = text.replace("\\", "\\\\")
    return text if text.isascii() else text.encode("ascii", "backslashreplace").decode()


def _unescaped(text: str) -> str:
    return text.encode().decode("unicode_escape")


def _column(raw: list[str]) -> np.ndarray:
    joined = "".join(raw)
    if any(mark in joined for mark in "'\"\\"):
        raw = [_unescaped(text[1:-1] if text[0] in "'\"" else text) for text in raw]
    # A number takes 16 bytes this way, and 70 as an object.
    return np.array(raw, StringDType())


def read_star(path: Path) -> dict[str, Table]:
    """Every data block of a STAR file, by name."""
    try:
        document = cif.read_string(_escaped(Path(path).read_text("utf-8-sig", "replace")))
    except (ValueError, RuntimeError) as error:
        cause = re.sub(r"^string:(\d+)(:\S*)?", r"line \1:", str(error))
        raise ValueError(
            f"{path} is not a valid STAR file ({cause}). Each table needs a data_ line, its "
            "labels, and one value per label in every row; quote values that hold spaces."
        ) from None
    tables: dict[str, Table] = {}
    for block in document:
        table = tables[_unescaped(block.name.strip())] = {}
        for item in block:
            if item.pair is not None:
                tag, value = cast(tuple[str, str], item.pair)
                table[_unescaped(tag[1:])] = _column([value]).reshape(())
            elif item.loop is not None:
                for tag in item.loop.tags:
                    table[_unescaped(tag[1:])] = _column(list(block.find_loop(tag)))
    return tables


def _values(column: np.ndarray) -> list:
    values = np.ravel(column).tolist()
    if column.dtype.kind in "fiu":
        return values
    if column.dtype.kind == "T" and all(values) and _NUMERALS.fullmatch("".join(values)):
        return values
    # Texts repeat a lot, so each is examined once.
    quoted = {text: f'"{text}"' for text in set(values) if _NEEDS_QUOTES.match(str(text))}
    return [quoted.get(text, text) for text in values] if quoted else values


def _format(column: np.ndarray) -> str:
    return "%.6f" if column.dtype.kind == "f" else "%s"


def _row_lines(columns: list[np.ndarray]) -> Iterator[str]:
    line = " ".join(map(_format, columns)) + "\n"
    for start in range(0, max(map(len, columns)), _ROWS_AT_ONCE):
        parts = [_values(column[start : start + _ROWS_AT_ONCE]) for column in columns]
        yield "".join([line % row for row in zip(*parts, strict=True)])


def write_star(path: Path, tables: dict[str, Table]) -> None:
    """Write tables of text or numbers in the form that RELION reads."""
    with Path(path).open("w", encoding="utf-8", newline="\n") as file:
        for name, table in tables.items():
            # RELION takes a file without this comment for one from before optics groups.
            file.write(("# version 30001\n\n" if "optics" in tables else "") + f"data_{name}\n\n")
            if all(column.ndim == 0 for column in table.values()):
                for label, value in table.items():
                    file.write(f"_{label} {_format(value) % _values(value)[0]}\n")
            else:
                file.write("loop_\n")
                file.writelines(f"_{label} #{n}\n" for n, label in enumerate(table, 1))
                file.writelines(_row_lines(list(table.values())))
            file.write("\n")
