"""What every computing command does around its own work."""

import json
import platform
import sys
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jax
import numpy as np
import psutil
import typer
from jaxtyping import Bool

from jaxem.cli.devices import Machines, survey_machines
from jaxem.cli.folder import (
    CHECKPOINT,
    INPUTS,
    REPORT,
    SUMMARY,
    claim,
    finish_publishing,
    is_finished,
    locked,
    make_request,
    publish,
    staging,
)
from jaxem.cli.hosts import check_same_request
from jaxem.display import Progress, show_progress
from jaxem.io import file_marks, has_checkpoint, open_checkpoint
from jaxem.parallel import NO_CHECKPOINT, Checkpoint, from_first_host
from jaxem.report import Report, Section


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


def command_progress() -> AbstractContextManager[Progress]:
    """A command's progress goes with the rest of what it prints."""
    return show_progress(log=sys.stdout)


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
        run.facts["Left out"] = (
            f"{left_out:,} blank or non-finite images. RELION fails on those, "
            "so for it keep the classes from 1 up with jaxem select"
        )


def _write_records(
    run: Run, command: str, options: dict[str, Any], outputs: list[str], machines: Machines
) -> None:
    seconds = time.time() - psutil.Process().create_time()
    settings = ", ".join(f"{name} {value}" for name, value in options.items() if value is not None)
    about = {"Options": settings, "Run": f"{seconds:.0f} s on {machines}, jaxem {version('jaxem')}"}
    if machines.warnings:
        about["Warning"] = machines.warnings[0]
    Report(f"jaxem {command}", run.facts | about, run.sections).save(run.folder / REPORT)
    summary = {
        "command": command,
        "options": options,
        **run.results,
        "files": outputs,
        "seed": options.get("seed"),
        "versions": {"python": platform.python_version()}
        | {name: version(name) for name in ("jaxem", "jax", "jaxlib", "numpy")},
        **machines._asdict(),
        "times": {"wall_s": round(seconds, 1), "cpu_s": round(time.process_time(), 1)},
    }
    (run.folder / SUMMARY).write_text(json.dumps(summary, indent=2) + "\n")


@contextmanager
def start_run(
    command: str,
    options: dict[str, Any],
    inputs: list[Path],
    out: Path,
    outputs: list[str],
    overwrite: bool,
) -> Iterator[Run]:
    """Guard the folder, print the devices and resume. Afterwards, add the summary and the report.

    The first host decides, and the others touch no file in the folder.
    """
    names, marks = [*outputs, INPUTS, REPORT, SUMMARY], file_marks(inputs)
    request, machines = make_request(command, options, marks), survey_machines()
    check_same_request(request)
    if jax.process_index():
        if not from_first_host(True):
            raise typer.Exit
        yield Run(out / "written-by-the-first-host")
        return

    with locked(out):
        finish_publishing(out, inputs)
        if not overwrite and is_finished(out, names, request):
            print(f"{out} already holds the finished results of this command.")
            from_first_host(False)
            raise typer.Exit
        claim(out, names, request, inputs, overwrite)
        checkpoint = open_checkpoint(out / CHECKPOINT, request)
        from_first_host(True)
        print(f"Device: {machines}", flush=True)
        for warning in machines.warnings:
            print(f"jaxem: {warning}", file=sys.stderr)
        if has_checkpoint(out / CHECKPOINT):
            print(f"Resuming the unfinished run in {out}.", flush=True)
        with staging(out) as folder:
            run = Run(folder, checkpoint)
            yield run
            _write_records(run, command, options, outputs, machines)
            (folder / INPUTS).write_text(json.dumps(marks) + "\n")
            claim(out, names, request, inputs, overwrite)  # The user may have put files here since.
            publish(folder, out, inputs)
    for name, fact in run.facts.items():
        print(f"{name}: {fact}")
    print(f"Report: {out / REPORT}", flush=True)
