"""STAR files as tables of text, so that columns we don't know come back out unchanged."""

import re
from pathlib import Path
from typing import cast
from urllib.parse import quote, unquote

import numpy as np
from gemmi import cif

Table = dict[str, np.ndarray]
"""Columns of `str` by label. In a block of label-value pairs, each column is zero-dimensional."""

# The CIF grammar knows ASCII alone, so everything else crosses the parser percent-encoded.
_TO_ENCODE = re.compile(r"[%\x80-\U0010ffff]+")
_NEEDS_QUOTES = re.compile(r"""\s|^$|^[_#$;'"]|^(data|save|loop|stop|global)_""", re.IGNORECASE)


def _column(raw: list[str]) -> np.ndarray:
    return np.array([unquote(text[1:-1] if text[0] in "'\"" else text) for text in raw], object)


def read_star(path: Path) -> dict[str, Table]:
    """Every data block of a STAR file, by name."""
    text = Path(path).read_text(encoding="utf-8-sig", errors="replace")
    try:
        document = cif.read_string(_TO_ENCODE.sub(lambda match: quote(match[0]), text))
    except (ValueError, RuntimeError) as error:
        cause = re.sub(r"^string:(\d+)(:\S*)?", r"line \1:", str(error))
        raise ValueError(
            f"{path} is not a valid STAR file ({cause}). Each table needs a data_ line, its "
            "labels, and one value per label in every row; quote values that hold spaces."
        ) from None
    tables: dict[str, Table] = {}
    for block in document:
        table = tables[unquote(block.name.strip())] = {}
        for item in block:
            if item.pair is not None:
                tag, value = cast(tuple[str, str], item.pair)
                table[unquote(tag[1:])] = _column([value]).reshape(())
            elif item.loop is not None:
                values, width = item.loop.values, item.loop.width()
                for position, tag in enumerate(item.loop.tags):
                    table[unquote(tag[1:])] = _column(values[position::width])
    return tables


def _cells(column: np.ndarray) -> list[str]:
    values = np.ravel(column).tolist()
    if column.dtype.kind == "f":
        return [f"{value:.6f}" for value in values]
    return [f'"{text}"' if _NEEDS_QUOTES.search(text) else text for text in map(str, values)]


def write_star(path: Path, tables: dict[str, Table]) -> None:
    """Write tables of text or numbers in the form that RELION reads."""
    with Path(path).open("w", encoding="utf-8", newline="\n") as file:
        for name, table in tables.items():
            # RELION takes a file without this comment for one from before optics groups.
            file.write(("# version 30001\n\n" if "optics" in tables else "") + f"data_{name}\n\n")
            if all(column.ndim == 0 for column in table.values()):
                file.writelines(f"_{label} {_cells(value)[0]}\n" for label, value in table.items())
            else:
                file.write("loop_\n")
                file.writelines(f"_{label} #{n}\n" for n, label in enumerate(table, 1))
                rows = zip(*map(_cells, table.values()), strict=True)
                file.writelines(" ".join(row) + "\n" for row in rows)
            file.write("\n")
