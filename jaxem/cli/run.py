"""What every computing command does with its output folder."""

import json
import platform
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import jax
import numpy as np
import psutil
import typer
from jaxtyping import Bool

from jaxem.parallel import NO_CHECKPOINT, Checkpoint
from jaxem.report import Section, render_report

SUMMARY, REPORT = "summary.json", "report.html"


@dataclass
class Run:
    """What a command hands back."""

    folder: Path
    """Where to write. The files reach the output folder only when all are complete."""
    checkpoint: Checkpoint = NO_CHECKPOINT
    """For the drivers."""
    results: dict[str, Any] = field(default_factory=dict)
    """For summary.json."""
    facts: dict[str, str] = field(default_factory=dict)
    """For people: printed, and at the top of the report."""
    sections: list[Section] = field(default_factory=list)

    @property
    def writes(self) -> bool:
        """Every host computes, and the first alone keeps the results."""
        return jax.process_index() == 0


def record_particles(
    run: Run, usable: Bool[np.ndarray, " count"], pixel_size_A: float, contrast_sign: float
) -> None:
    """State what was read, and what was made of it."""
    count, left_out = len(usable), int(np.sum(~usable))
    contrast, pixel_size_A = "white" if contrast_sign > 0 else "dark", round(pixel_size_A, 5)
    run.results |= {
        "count": count,
        "left_out": left_out,
        "contrast": contrast,
        "pixel_size": pixel_size_A,
    }
    run.facts["Particles"] = f"{count:,} at {pixel_size_A:g} Å a pixel, protein {contrast}"
    if left_out:
        run.facts["Left out"] = f"{left_out:,} blank or non-finite images"


def fingerprint(inputs: Iterable[Path]) -> str:
    """Changes when any of the files does."""
    marks = [(str(path.resolve()), path.stat().st_size, path.stat().st_mtime_ns) for path in inputs]
    return sha256(repr(marks).encode()).hexdigest()


def read_summary(out: Path) -> dict[str, Any]:
    """The summary in a folder. Empty if there is none, or if it is some other program's."""
    try:
        return dict(json.loads((out / SUMMARY).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def _is_finished(out: Path, names: list[str], request: dict[str, Any]) -> bool:
    whole = all((out / name).is_file() for name in names)
    return whole and request.items() <= read_summary(out).items()


def _remove_outdated(out: Path, names: list[str], inputs: list[Path]) -> None:
    """A replaced run's further maps would pass for this run's."""
    listed, kept = read_summary(out).get("files", []), {path.resolve() for path in inputs}
    for path in out.glob("*.mrc"):
        if path.name in listed and path.name not in names and path.resolve() not in kept:
            path.unlink()


def _claim(out: Path, names: list[str], inputs: list[Path], overwrite: bool) -> None:
    present = [out / name for name in names if (out / name).exists()]
    for path in present:
        if any(path.samefile(source) for source in inputs):
            raise FileExistsError(f"{path} is an input of this run. Choose another --out.")
    if present and not overwrite:
        raise FileExistsError(
            f"{out} already holds {present[0].name}, from other input or options. "
            "Choose another --out, or pass --overwrite."
        )


@contextmanager
def start_run(
    command: str,
    options: dict[str, Any],
    inputs: list[Path],
    out: Path,
    outputs: list[str],
    overwrite: bool,
) -> Iterator[Run]:
    """Guard the folder and print the device. Afterwards, add the summary and the report."""
    names = [*outputs, REPORT, SUMMARY]
    request = {"command": command, "options": options, "input_fingerprint": fingerprint(inputs)}
    if not overwrite and _is_finished(out, names, request):
        print(f"{out} already holds the finished results of this command.")
        raise typer.Exit
    _claim(out, names, inputs, overwrite)
    out.mkdir(parents=True, exist_ok=True)
    device = jax.local_devices()[0]
    device_name = " ".join(dict.fromkeys([device.platform, device.device_kind]))
    print(f"Device: {device_name}", flush=True)

    with TemporaryDirectory(prefix=".unfinished-", dir=out) as staging:
        run = Run(Path(staging))
        yield run
        seconds = time.time() - psutil.Process().create_time()
        settings = ", ".join(
            f"{name} {value}" for name, value in options.items() if value is not None
        )
        about = {
            "Options": settings,
            "Run": f"{seconds:.0f} s on {device_name}, jaxem {version('jaxem')}",
        }
        page = render_report(f"jaxem {command}", run.facts | about, run.sections)
        (run.folder / REPORT).write_text(page, encoding="utf-8", errors="replace")
        summary = (
            request
            | run.results
            | {
                "files": outputs,
                "seed": options.get("seed"),
                "versions": {"python": platform.python_version()}
                | {name: version(name) for name in ("jaxem", "jax", "jaxlib", "numpy")},
                "devices": [device_name],
                "times": {"wall_s": round(seconds, 1), "cpu_s": round(time.process_time(), 1)},
            }
        )
        (run.folder / SUMMARY).write_text(json.dumps(summary, indent=2) + "\n")
        _claim(out, names, inputs, overwrite)  # Another run may have finished here meanwhile.
        if read_summary(out).get("command") == command:
            _remove_outdated(out, names, inputs)
        (out / SUMMARY).unlink(missing_ok=True)
        for name in names:  # The summary comes last, and so marks the results as whole.
            (run.folder / name).replace(out / name)
    for name, fact in run.facts.items():
        print(f"{name}: {fact}")
    print(f"Report: {out / REPORT}")
