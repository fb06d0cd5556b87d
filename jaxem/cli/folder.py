"""The output folder: who holds it, what may be replaced, and how results enter it."""

import errno
import fcntl
import json
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from jaxem.io import (
    Request,
    checkpoint_changes,
    describe_changes,
    flush_to_disk,
    remove_checkpoint,
)

SUMMARY, REPORT, INPUTS, CHECKPOINT = "summary.json", "report.html", "inputs.json", ".checkpoint"
_LOCK, _STAGING, _COMPLETE = ".lock", ".unfinished-results", ".complete"
_ARGUMENTS = ("particles", "micrographs", "template", "matches", "source")
_REMEDY = "Choose another --out, or pass --overwrite."


def make_request(command: str, options: dict[str, Any], marks: list) -> Request:
    """With options named as they are typed."""
    typed = {
        name if name in _ARGUMENTS else "--" + name.replace("_", "-"): value
        for name, value in options.items()
    }
    return {"command": command, **typed, "inputs": marks}


def read_summary(out: Path) -> dict[str, Any]:
    """The summary in a folder. Empty if there is none, or if it is some other program's."""
    try:
        return dict(json.loads((out / SUMMARY).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


@contextmanager
def locked(out: Path) -> Iterator[None]:
    """Hold the folder. The system frees the lock when the process dies."""
    out.mkdir(parents=True, exist_ok=True)
    path = out / _LOCK
    with path.open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # A run that has just ended deletes the file, and a lock on that would stop nobody.
            held = path.stat().st_ino == os.fstat(file.fileno()).st_ino
        except (BlockingIOError, FileNotFoundError):
            held = False
        except OSError as error:
            if error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
                raise
            print(f"jaxem: {out} cannot be locked. Start no other run there.", file=sys.stderr)
            held = True
        if not held:
            raise BlockingIOError(
                f"Another run is using {out}. Wait for it to end, or choose another --out."
            )
        try:
            yield
        finally:
            path.unlink(missing_ok=True)


def _changes_since_results(out: Path, request: Request) -> str | None:
    """None unless a finished run has left its request."""
    summary = read_summary(out)
    with suppress(OSError, ValueError, TypeError, KeyError, AttributeError):
        marks = json.loads((out / INPUTS).read_bytes())
        answered = make_request(summary["command"], summary["options"], marks)
        return describe_changes(answered, request)
    return None


def is_finished(out: Path, names: list[str], request: Request) -> bool:
    whole = all((out / name).is_file() for name in names)
    return whole and _changes_since_results(out, request) == ""


def _identity(path: Path) -> tuple[int, int]:
    state = path.stat()
    return state.st_dev, state.st_ino


def claim(
    out: Path, names: list[str], request: Request, inputs: list[Path], overwrite: bool
) -> None:
    """Refuse what the request would destroy unasked, and discard progress that is not its own."""
    present = {_identity(out / name): name for name in names if (out / name).exists()}
    if present and (read := present.keys() & map(_identity, inputs)):
        path = out / present[min(read)]
        raise FileExistsError(f"{path} is an input of this run. Choose another --out.")
    if present and not overwrite:
        changes, first = _changes_since_results(out, request), next(iter(present.values()))
        if changes == "":
            missing = next(name for name in names if not (out / name).is_file())
            raise FileExistsError(f"{out} holds this run's results, less {missing}. {_REMEDY}")
        raise FileExistsError(
            f"{out} already holds {first}, from other input or options"
            f"{f' ({changes})' if changes else ''}. {_REMEDY}"
        )
    if changes := checkpoint_changes(out / CHECKPOINT, request):
        if not overwrite:
            raise FileExistsError(
                f"{out} holds an unfinished run with other input or options ({changes}). {_REMEDY}"
            )
        print(f"Discarding the unfinished run in {out} ({changes}).", flush=True)
        remove_checkpoint(out / CHECKPOINT)


@contextmanager
def staging(out: Path) -> Iterator[Path]:
    """An empty folder for results, which is gone afterwards. So are those of killed runs."""
    for stale in out.glob(".unfinished-*"):
        shutil.rmtree(stale)
    (folder := out / _STAGING).mkdir()
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def publish(staged: Path, out: Path, inputs: list[Path]) -> None:
    """Move the results in. One rename commits them, and the next run can do what is left."""
    for path in [*staged.iterdir(), staged]:
        flush_to_disk(path)  # A network disk may report only now that it is full.
    staged.rename(out / _COMPLETE)
    flush_to_disk(out)
    finish_publishing(out, inputs)


def _remove_outdated(out: Path, summary: dict[str, Any], inputs: list[Path]) -> None:
    """A replaced run's further files would pass for this run's."""
    if (old := read_summary(out)).get("command") == summary["command"]:
        outdated = set(old.get("files", [])) - set(summary["files"])
        for path in out.iterdir():
            if path.name in outdated and _identity(path) not in map(_identity, inputs):
                path.unlink()


def finish_publishing(out: Path, inputs: list[Path]) -> None:
    """Move in whatever results are committed. It may be cut short and repeated."""
    if not (complete := out / _COMPLETE).exists():
        return
    if summary := read_summary(complete):
        remove_checkpoint(out / CHECKPOINT)
        _remove_outdated(out, summary, inputs)
        (out / SUMMARY).unlink(missing_ok=True)
        # The summary comes last, and so marks the results as whole.
        for path in sorted(complete.iterdir(), key=lambda path: path.name == SUMMARY):
            path.replace(out / path.name)
    complete.rmdir()
