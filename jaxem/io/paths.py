"""Where the files that a STAR file names are."""

from collections.abc import Iterator
from pathlib import Path


def _folders(star: Path) -> Iterator[Path]:
    """Lazily, since resolving costs a request to the file system for each part of the path."""
    yield from star.absolute().parents
    yield from star.resolve().parents
    yield Path.cwd()


def find_named_file(name: str, star: Path, kind: str) -> Path:
    """RELION's paths start at the project root: above the STAR file, or the current folder."""
    named, tried = Path(name), []
    for folder in _folders(star):
        if not (found := folder / named).is_file():
            tried.append(found)
            continue
        if tried and named.is_file() and not found.samefile(named):
            raise ValueError(
                f"{star} names the {kind} {name}, which could be {found} or "
                f"{named.absolute()}. Run from the root of the project that it belongs to, "
                f"or link the right {kind} beside the STAR file."
            )
        return found
    raise FileNotFoundError(
        f"{star} names the {kind} {name}, which is not at "
        f"{', '.join(map(str, dict.fromkeys(tried)))}. "
        f"Run from the project's root, or link the {kind}s beside the STAR file."
    )
