"""What a run was asked to do, and how two such requests differ."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

Request = Mapping[str, Any]
"""Settings by name, as JSON can hold them. Under "inputs", the `file_marks` of what is read."""

_NAMED_FILES = 3


def file_marks(paths: Iterable[Path | str]) -> list[tuple[str, int, int]]:
    """Each file's place, size and time of change."""
    states = ((path.resolve(), path.stat()) for path in map(Path, paths))
    return [(str(path), state.st_size, state.st_mtime_ns) for path, state in states]


def _file_changes(old: list[list], new: list[list]) -> list[str]:
    was, now = ({path: mark for path, *mark in marks} for marks in (old, new))
    changes = [
        *(f"{path} has changed" for path in now if path in was and was[path] != now[path]),
        *(f"{path} is a new input" for path in now if path not in was),
        *(f"{path} is no longer an input" for path in was if path not in now),
    ]
    if len(changes) > _NAMED_FILES:
        changes[_NAMED_FILES:] = [f"{len(changes) - _NAMED_FILES:,} more files differ"]
    return changes or ["the input files come in another order"] * (old != new)


def describe_changes(old: Request, new: Request) -> str:
    """Names the settings and files that differ. Empty if none does."""
    was, now = json.loads(json.dumps([dict(old), dict(new)]))
    files = _file_changes(was.pop("inputs", []), now.pop("inputs", []))
    names = [name for name in was | now if json.dumps(was.get(name)) != json.dumps(now.get(name))]
    if "command" in names:  # Then all else differs too.
        names, files = ["command"], []

    def show(value: Any) -> str:
        return "not given" if value is None else str(value)

    settings = [f"{name}: {show(was.get(name))} → {show(now.get(name))}" for name in names]
    return "; ".join(settings + files)
