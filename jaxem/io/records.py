"""cryoSPARC's .cs files as arrays of records: reading, joining on the uid, and writing."""

import warnings
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from tokenize import TokenError

import numpy as np
from jaxtyping import Int

from jaxem.io.text import Table, check_rows

SLOT_2D, SLOT_3D, CLASS_SLOTS = "alignments2D", "alignments3D", "alignments_class_"
OWN_SLOT = "jaxem"
"""The slot for our own columns, and how their labels start."""

# NumPy's own limit of 10,000 is too small for the fields of 100 classes.
_MAX_HEADER_BYTES = 2_000_000
_REMEDY = "Export the particles from cryoSPARC again."


def slot_of(field: str) -> str:
    """cryoSPARC's unit of results: the fields with one prefix."""
    return field.partition("/")[0]


def _mapped(path: Path) -> np.ndarray:
    """A memory map never unpickles, and allocates nothing for a header's claims."""
    with path.open("rb") as file:
        if file.read(6)[1:] == b"CSDAT":
            raise ValueError(
                f"{path} is in cryoSPARC's compressed format. Save it as a NumPy array, which is "
                "the default of Dataset.save in cryosparc-tools."
            )
    try:
        with warnings.catch_warnings(action="ignore"):
            return np.lib.format.open_memmap(path, "r", max_header_size=_MAX_HEADER_BYTES)
    except (ValueError, TypeError, IndexError, OverflowError, SyntaxError, TokenError) as error:
        cause = str(error).partition("\n")[0][:100]
    if "Python objects" in cause:
        cause = "it holds a pickle, which could run any code"
    elif "mmap length" in cause:
        cause = "it is truncated: its header describes more rows than it holds"
    raise ValueError(f"{path} is not a .cs file that can be read ({cause}). {_REMEDY}")


def read_records(path: Path) -> Table:
    """Every field, by name."""
    records = _mapped(path)
    names = records.dtype.names or ()
    if "uid" not in names or records["uid"].ndim != 1 or records["uid"].dtype.kind not in "iu":
        raise ValueError(f"{path} has no uid for each row, so it is no .cs file. {_REMEDY}")
    check_rows(path, len(records))
    return {name: np.array(records[name]) for name in names}


def _rows_of(uids: Int[np.ndarray, " count"], other: Table) -> Int[np.ndarray, " count"]:
    """Where the other file has each, or −1."""
    theirs, wanted = other["uid"].astype(np.uint64), uids.astype(np.uint64)
    if not len(theirs):
        return np.full(len(uids), -1)
    order = np.argsort(theirs)
    rows = order.take(np.searchsorted(theirs[order], wanted), mode="clip")
    return np.where(theirs[rows] == wanted, rows, -1)


def read_joined(path: Path, passthroughs: Sequence[Path]) -> tuple[Table, list[Path]]:
    """A file's fields, then the slots that it lacks, and the passthrough files that gave them.

    If none is named, those beside it are taken that list all of its particles.
    """
    own = read_records(path)
    beside = sorted(path.parent.glob("*passthrough*.cs")) if "passthrough" not in path.name else []
    slots, added, used = set(map(slot_of, own)), Table(), list[Path]()
    for other_path in passthroughs or beside:
        other = read_records(other_path)
        if (absent := (rows := _rows_of(own["uid"], other)) < 0).any():
            if not passthroughs:
                continue
            raise ValueError(
                f"{other_path} lacks uid {own['uid'][absent][0]}, of row {absent.argmax() + 1} in "
                f"{path}. Give the passthrough file of the same output."
            )
        used.append(other_path)
        for name in (name for name in other if slot_of(name) not in slots):
            column = other[name][rows]
            if (earlier := added.setdefault(name, column)) is column or passthroughs:
                continue
            if not np.array_equal(earlier, column, column.dtype.kind == "f"):
                raise ValueError(
                    f"{used[0]} and {other_path} both list the particles of {path}, and differ in "
                    f"{name}. Choose one with --passthrough."
                )
    return own | added, used


def write_records(path: Path, fields: Table) -> None:
    """Write a .cs file of particles, and beside it the .csg file that cryoSPARC imports it by."""
    types = [(name, column.dtype, column.shape[1:]) for name, column in fields.items()]
    records = np.empty(len(fields["uid"]), types)
    for name, column in fields.items():
        records[name] = column
    with path.open("wb") as file, warnings.catch_warnings(action="ignore", category=UserWarning):
        np.save(file, records, allow_pickle=False)  # It warns of a header too long for NumPy 1.8.
    lines = [f"created: {datetime.now(UTC).isoformat(' ')}", "group:"]
    lines += ["  description: Particles from jaxem", "  name: particles", "  type: particle"]
    lines += ["results:"]
    metafile = path.name.replace("'", "''")
    for slot in dict.fromkeys(slot_of(name) for name in fields if "/" in name):
        if slot.isidentifier() and slot != OWN_SLOT:
            kind = SLOT_3D if slot.startswith(CLASS_SLOTS) else slot
            lines += [f"  {slot}:", f"    metafile: '>{metafile}'"]
            lines += [f"    num_items: {len(records)}", f"    type: particle.{kind}"]
    path.with_suffix(".csg").write_text("\n".join([*lines, "version: v4.4.1\n"]), "utf-8")
