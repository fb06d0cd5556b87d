"""Where the files that a table names are."""

from collections.abc import Iterable, Iterator
from os.path import isfile  # Unlike `Path.is_file`, it bears names that no file can have.
from pathlib import Path

from jaxem.io.mrc import COMPRESSORS


def _folders(table: Path) -> Iterator[Path]:
    """Lazily, since resolving costs a request to the file system for each part of the path."""
    yield from table.absolute().parents
    yield from table.resolve().parents
    yield Path.cwd()


def _under(data_dir: Path | None, named: Path) -> list[Path]:
    """The whole name under that folder, then ever less of it, down to the file's own name."""
    parts = named.parts[named.is_absolute() :] if data_dir else ()
    return [Path(data_dir or "", *parts[start:]).absolute() for start in range(len(parts))]


def _first_file(places: Iterable[Path], tried: list[Path]) -> Path | None:
    for place in places:
        # Files that were compressed later are still listed under their old names.
        for ending in ("", *COMPRESSORS):
            if isfile(f"{place}{ending}"):  # noqa: PTH113
                return Path(f"{place}{ending}") if ending else place
        tried.append(place)
    return None


def _find(named: Path, table: Path, kind: str, data_dir: Path | None) -> Path:
    under, tried = _under(data_dir, named), list[Path]()
    if found := _first_file(under, []):
        return found
    if not (found := _first_file((folder / named for folder in _folders(table)), tried)):
        raise FileNotFoundError(
            f"{table} names the {kind} {named}, which is not at "
            f"{', '.join(map(str, dict.fromkeys(under + tried)))}. "
            f"Give the project's root, or the folder of the {kind}s, with --data-dir."
        )
    if tried and named.is_file() and not found.samefile(named):
        raise ValueError(
            f"{table} names the {kind} {named}, which could be {found} or "
            f"{named.absolute()}. Choose the project's root with --data-dir."
        )
    return found


def find_named_files(
    names: Iterable[str], table: Path, kind: str, data_dir: Path | None = None
) -> list[Path]:
    """Absolute paths. They start at the project's root: above the table, or the current folder."""
    paths, name_of_path = [], dict[Path, Path]()
    for named in map(Path, names):
        paths.append(path := _find(named, table, kind, data_dir))
        if (other := name_of_path.setdefault(path, named)) is named:
            continue
        # Unless one is the end of the other, two names that lost their folders were two files.
        folders = zip(named.parent.parts[::-1], other.parent.parts[::-1], strict=False)
        if any(mine != theirs for mine, theirs in folders):
            raise ValueError(
                f"{table} names the {kind}s {other} and {named}, and both lead to {path}. "
                "Give --data-dir the folder above them."
            )
    return paths
