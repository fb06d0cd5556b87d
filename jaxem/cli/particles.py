"""How the commands open a particle set, and hand it back."""

from os.path import commonpath
from pathlib import Path
from typing import Any

from jaxem.cli.run import Run
from jaxem.io import ParticleFile, read_particles, write_particles

PARTICLES_FILE, _STACKS = "particles.star", "stacks"


def open_particles(path: Path, options: dict[str, Any]) -> ParticleFile:
    """Paths among the options become absolute text, as the summary keeps them."""
    options["particles"] = str(path.resolve())
    options["passthrough"] = [
        str(other.resolve()) for other in options["passthrough"] or ()
    ] or None
    for name in ("data_dir", "stack"):
        options[name] = options[name] and str(options[name].resolve())
    return read_particles(
        path,
        options["pixel_size"],
        data_dir=options["data_dir"],
        stack=options["stack"],
        passthroughs=options["passthrough"] or (),
        voltage_kV=options["voltage"],
        spherical_aberration_mm=options["cs"],
        amplitude_contrast=options["amplitude_contrast"],
    )


def record_reading(run: Run, source: ParticleFile) -> None:
    """Say at once how the files were understood, so that a wrong run can be stopped."""
    run.results["notes"] = notes = source.notes
    if notes:
        run.facts["Input"] = ". ".join(notes)
    if run.writes:
        print("Images:", commonpath([stack.path for stack in source.places.stacks]), flush=True)
        for note in notes:
            print(f"{note}.", flush=True)


def hand_back(run: Run, out: Path, source: ParticleFile, **what: Any) -> None:
    """Links to stacks go straight into the output folder, where they stay."""
    write_particles(run.folder / PARTICLES_FILE, source, stack_folder=out / _STACKS, **what)
