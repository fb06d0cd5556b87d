"""Any driver's result in one .npz file, which holds arrays and JSON, and never a pickle."""

import json
from dataclasses import is_dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from zipfile import BadZipFile, ZipFile

import jax
import numpy as np

from jaxem import abinitio, classify, ensemble, imaging, match
from jaxem.io.checkpoints import flush_to_disk

_FORMAT_VERSION = 1
# These names and the types' fields are the format. To change one, raise the version and migrate.
_KINDS: dict[str, Any] = {
    "AbInitioInfo": abinitio.Info,
    "AbInitioResult": abinitio.AbInitioResult,
    "Candidates": match.Candidates,
    "Classes": imaging.Classes,
    "Classification": classify.Classification,
    "ClassificationInfo": classify.Info,
    "Comparison": ensemble.Comparison,
    "Ensemble": ensemble.Ensemble,
    "Matches": match.Matches,
    "NoisePeaks": match.NoisePeaks,
    "Poses": imaging.Poses,
    "Preview": match.Preview,
    "Reconstruction": abinitio.Reconstruction,
    "ScoreMaps": match.ScoreMaps,
    "Verdict": abinitio.Verdict,
}
_NAME_OF_KIND = {kind: name for name, kind in _KINDS.items()}
_SEQUENCES = {"list": list, "tuple": tuple}


def _outline(value: Any, place: str, arrays: dict[str, np.ndarray]) -> dict[str, Any]:
    """The value as JSON. Its arrays go into `arrays`, named by their place."""
    if name := _NAME_OF_KIND.get(type(value)):
        fields = vars(value) if is_dataclass(value) else value._asdict()
        return {name: {key: _outline(v, f"{place}.{key}", arrays) for key, v in fields.items()}}
    if type(value) in _SEQUENCES.values():
        items = [_outline(item, f"{place}.{n}", arrays) for n, item in enumerate(value)]
        return {type(value).__name__: items}
    if isinstance(value, np.ndarray | np.generic | jax.Array):
        arrays[place] = np.asarray(value)
        return {"array": place}
    if value is None or isinstance(value, str | int | float):
        return {"value": value}
    raise TypeError(f"Expected a driver's result or a list of them, not {type(value).__name__}.")


def _rebuilt(outline: dict[str, Any], arrays: np.lib.npyio.NpzFile) -> Any:
    ((kind, content),) = outline.items()
    if kind in _KINDS:
        return _KINDS[kind](**{key: _rebuilt(part, arrays) for key, part in content.items()})
    if kind in _SEQUENCES:
        return _SEQUENCES[kind](_rebuilt(part, arrays) for part in content)
    return arrays[content][()] if kind == "array" else outline["value"]


def write_archive(path: Path, result: Any, about: Any = None) -> None:
    """`about` is any JSON that goes with the result."""
    arrays: dict[str, Any] = {}
    contents = json.dumps({"result": _outline(result, "result", arrays), "about": about})
    np.savez(path, version=_FORMAT_VERSION, contents=contents, **arrays)


def read_archive(path: Path) -> tuple[Any, Any]:
    """The result, and what went with it."""
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as saved:
            if damaged := ZipFile(file).testzip():
                raise ValueError(f"{damaged} is damaged")
            if saved["version"] != _FORMAT_VERSION:
                raise ValueError(f"it has format {saved['version']}, not {_FORMAT_VERSION}")
            contents = json.loads(str(saved["contents"]))
            return _rebuilt(contents["result"], saved), contents["about"]
    except (FileNotFoundError, PermissionError):
        raise
    except (BadZipFile, EOFError, KeyError, OSError, RuntimeError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is no result that this jaxem can read ({error}).") from None


def save_result(path: Path | str, result: Any) -> None:
    """Keep what a driver returned, or a list of such results, in a .npz file.

    A file of that name is replaced only once the new one is whole.
    """
    if (path := Path(path)).suffix != ".npz":
        raise ValueError(f"A saved result's name must end in .npz, and {path} does not.")
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".unfinished", dir=path.parent) as folder:
        write_archive(staged := Path(folder) / path.name, result)
        flush_to_disk(staged)
        staged.replace(path)


def load_result(path: Path | str) -> Any:
    """What `save_result` kept, or the `Matches` in a `matches.npz` of `jaxem match`."""
    return read_archive(Path(path))[0]
