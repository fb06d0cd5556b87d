"""Checkpoints in a folder: a file of arrays for each name, and the request that they answer."""

import json
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from time import monotonic
from zipfile import BadZipFile

import numpy as np

from jaxem import __version__
from jaxem.io.requests import Request, describe_changes
from jaxem.parallel import Checkpoint

_FORMAT_VERSION = 1
# The endings tell the store's files from any others in the folder.
_WHOLE, _PARTIAL = ".checkpoint.npz", ".checkpoint.partial"
_REQUEST = "@request"  # No part of a job can have this name.
_LEAST_INTERVAL_S, _INTERVAL_IN_SAVES = 5.0, 20


def flush_to_disk(path: Path) -> None:
    """Make a file, or a folder's list of files, outlast a power cut."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _write(folder: Path, name: str, arrays: Sequence[np.ndarray]) -> None:
    partial = folder / (name + _PARTIAL)
    try:
        with partial.open("wb") as file:
            np.savez(file, *arrays, version=_FORMAT_VERSION, count=len(arrays))
        flush_to_disk(partial)
        partial.replace(folder / (name + _WHOLE))
        flush_to_disk(folder)
    finally:
        partial.unlink(missing_ok=True)


def _read(folder: Path, name: str) -> list[np.ndarray] | None:
    if not (path := folder / (name + _WHOLE)).exists():
        return None
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as saved:
            if saved["version"] != _FORMAT_VERSION:
                raise ValueError(f"it has format {saved['version']}, not {_FORMAT_VERSION}")
            return [saved[f"arr_{index}"] for index in range(saved["count"])]
    except (ValueError, KeyError, EOFError, NotImplementedError, BadZipFile) as error:
        raise ValueError(
            f"{path} is damaged or from another version of jaxem ({error}). "
            f"Delete {folder} to start the run anew."
        ) from None


class _FolderStore:
    """Leaves no trace until the first save, so a run that fails early binds no later one."""

    def __init__(self, folder: Path, request: Request) -> None:
        self.folder, self.request = folder, json.dumps(request)
        self.due_at = monotonic() + _LEAST_INTERVAL_S

    def load(self, name: str) -> list[np.ndarray] | None:
        return _read(self.folder, name)

    def save(self, name: str, arrays: Sequence[np.ndarray]) -> None:
        if not re.fullmatch(r"[\w.-]+", name):
            raise ValueError(f"Name checkpoints with letters, digits, _ and - alone, not {name!r}.")
        if any(array.dtype.hasobject for array in arrays):
            raise TypeError(f"The checkpoint {name} takes arrays, numbers and text, not objects.")
        start = monotonic()
        if not (self.folder / (_REQUEST + _WHOLE)).exists():
            self.folder.mkdir(parents=True, exist_ok=True)
            _write(self.folder, _REQUEST, [np.array(self.request.encode())])
        _write(self.folder, name, arrays)
        end = monotonic()
        self.due_at = end + max(_LEAST_INTERVAL_S, _INTERVAL_IN_SAVES * (end - start))

    def due(self) -> bool:
        return monotonic() >= self.due_at


def has_checkpoint(folder: Path | str) -> bool:
    """Whether a run has saved progress here."""
    names = {path.name for path in Path(folder).glob("*" + _WHOLE)}
    return {_REQUEST + _WHOLE} < names


def remove_checkpoint(folder: Path | str) -> None:
    """Delete the saved progress, and the folder if it holds nothing else."""
    folder = Path(folder)
    (folder / (_REQUEST + _WHOLE)).unlink(missing_ok=True)  # This voids all the rest.
    for path in [*folder.glob("*" + _WHOLE), *folder.glob("*" + _PARTIAL)]:
        path.unlink()
    with suppress(OSError):
        folder.rmdir()


def checkpoint_changes(folder: Path | str, request: Request) -> str:
    """How a request differs from the one whose progress is here. Empty if nothing is in its way."""
    saved = has_checkpoint(folder) and _read(Path(folder), _REQUEST)
    if not saved:
        return ""
    return describe_changes(json.loads(saved[0].item()), {**request, "jaxem": __version__})


def open_checkpoint(folder: Path | str, request: Request) -> Checkpoint:
    """A driver's `checkpoint`, holding whatever the same request saved in this folder before.

    Put all that the result depends on into `request`. One process at a time may use a folder.
    """
    folder = Path(folder)
    if changes := checkpoint_changes(folder, request):
        raise ValueError(
            f"{folder} holds progress made with other input or options ({changes}). "
            "Choose another folder, or delete this one to start anew."
        )
    if not has_checkpoint(folder):
        remove_checkpoint(folder)
    for path in folder.glob("*" + _PARTIAL):
        path.unlink()
    return Checkpoint(_FolderStore(folder, {**request, "jaxem": __version__}))
