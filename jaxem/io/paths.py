"""Where the files that a STAR file names are."""

from pathlib import Path


def find_named_file(name: str, star: Path, kind: str) -> Path:
    """RELION's paths start at the project root: above the STAR file, or the current folder."""
    folders = [*star.absolute().parents, *star.resolve().parents, Path.cwd()]
    tried = list(dict.fromkeys(folder / name for folder in folders))
    if found := next((candidate for candidate in tried if candidate.is_file()), None):
        if found != tried[0] and Path(name).is_file() and not found.samefile(name):
            raise ValueError(
                f"{star} names the {kind} {name}, which could be {found} or "
                f"{Path(name).absolute()}. Run from the root of the project that it belongs to, "
                f"or link the right {kind} beside the STAR file."
            )
        return found
    raise FileNotFoundError(
        f"{star} names the {kind} {name}, which is not at {', '.join(map(str, tried))}. "
        f"Run from the project's root, or link the {kind}s beside the STAR file."
    )
