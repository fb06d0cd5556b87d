"""STAR files as tables of text, so that columns we don't know come back out unchanged."""

import re
from collections.abc import Iterator
from itertools import chain, groupby
from pathlib import Path

import numpy as np

from jaxem.io.text import EMPTY, Lines, Table, check_encoding, open_lines, split_rows

_STATEMENT = re.compile(r"""(data_\S*|loop_|_\S+(?:\s+(?:"(?:[^"]|"")*+"|\S+))?)\s*$""")
# A quote or a comment starts a value. A quote ends where a blank follows it.
_MARKED = r"""(["'])(?<!\S.)(.*?)(?:(\1)(?!\S)|$)|#(?<!\S.).*"""
_MARKED_VALUE, _ANY_VALUE = (re.compile(_MARKED + plain, re.ASCII) for plain in ("", r"|\S+"))
# As in cisTEM's rows: single quotes that pair up within their lines, with no empty pair at the end.
_PLAIN_QUOTES = re.compile(r"(?:[^']*+(?<!\S)'(?!'[ \t]*+(?:\n|\Z))[^'\n]*+'(?!\S))*+[^']*+")
_NEEDS_QUOTES = re.compile(r"""$|[_#$;'"]|(?i:data|save|loop|stop|global)_|\S*+\s""")
_NUMERALS = re.compile(r"[-+.0-9eE]*+")
_ROWS_AT_ONCE = 10_000


def _in_double_quotes(value: re.Match[str]) -> str:
    quote, text, closing = value.groups()
    if quote and not closing:
        raise ValueError(f"the quote in {value[0][:40]!r} is never closed")
    if value[0].startswith("#"):
        return ""
    if not quote and value[0].split() == [value[0]]:
        return value[0]
    return '"' + (text if quote else value[0]).replace('"', '""') + '"'


def _for_numpy(line: str) -> str:
    """Without a comment, and with the one kind of quote that `split_rows` knows."""
    # A name may hold one of Unicode's other blanks.
    line = (_MARKED_VALUE if line.isascii() else _ANY_VALUE).sub(_in_double_quotes, line).strip()
    check_encoding(line)
    return line[:-2] + EMPTY if line[-3:].lstrip() == '""' else line


def _lines_for_numpy(lines: Lines, piece: str) -> Iterator[str]:
    """Most pieces need no look at each line, which would take as long as all the rest."""
    is_plain = piece.isascii() and "#" not in piece and '"' not in piece
    if is_plain and ("'" not in piece or _PLAIN_QUOTES.fullmatch(piece)):
        return map(str.strip, lines.counted(piece.replace("'", '"').split("\n")))
    return map(_for_numpy, lines.counted(piece.split("\n")))


def _blocks(lines: Iterator[str]) -> dict[str, Table]:
    blocks: dict[str, Table] = {}
    table, looped = None, False
    for statement, group in groupby(lines, _STATEMENT.match):
        if statement is None:
            if not table or not looped:
                raise ValueError("a data_ line, loop_ and the labels must come before any row")
            table.update(split_rows(group, list(table)))
            looped = False
            continue
        word, *value = statement[1].split(maxsplit=1)
        name = word.removeprefix("data").removeprefix("_")
        if word.startswith("data_"):
            if name in blocks:
                raise ValueError(f"there is a second {word}")
            table, looped = blocks.setdefault(name, {}), False
        elif table is None:
            raise ValueError("a data_ line must come first")
        elif word == "loop_" and not table:
            looped = True
        elif word == "loop_" or name in table or looped == bool(value):
            raise ValueError(f"{word} is repeated or out of place")
        else:
            column = split_rows(value, [name])[name]
            table[name] = column if looped else column.reshape(())
    for name, table in blocks.items():
        if len({column.shape for column in table.values()}) > 1:
            raise ValueError(f"data_{name} has a label after its rows")
    return blocks


def read_star(path: Path | str) -> dict[str, Table]:
    """Every data block of a STAR file, by name. As in RELION, a row takes one line."""
    with open_lines(Path(path), "STAR") as lines:
        parts = (_lines_for_numpy(lines, piece) for piece in lines.pieces())
        return _blocks(filter(None, chain.from_iterable(parts)))


def in_quotes(text: str, quotes: str = "\"'") -> str:
    """In the first of these that the text would not end early."""
    for quote in quotes:
        if not re.search(rf"{quote}\s|[\r\n]", text):
            return quote + text + quote
    raise ValueError(f"A STAR file cannot hold the text {text!r}. Change that name.")


def _values(column: np.ndarray) -> list:
    values = np.ravel(column).tolist()
    if column.dtype.kind in "fiu":
        return values
    if column.dtype.kind == "T" and all(values) and _NUMERALS.fullmatch("".join(values)):
        return values
    # Texts repeat a lot, so each is examined once.
    quoted = {text: in_quotes(text) for text in set(values) if _NEEDS_QUOTES.match(str(text))}
    return [quoted.get(text, text) for text in values] if quoted else values


def _format(column: np.ndarray) -> str:
    return "%.6f" if column.dtype.kind == "f" else "%s"


def _row_lines(columns: list[np.ndarray]) -> Iterator[str]:
    line = " ".join(map(_format, columns)) + "\n"
    for start in range(0, max(map(len, columns)), _ROWS_AT_ONCE):
        parts = [_values(column[start : start + _ROWS_AT_ONCE]) for column in columns]
        yield "".join([line % row for row in zip(*parts, strict=True)])


def write_star(path: Path | str, tables: dict[str, Table]) -> None:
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
