"""`jaxem simulate` and `jaxem demo`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from jaxem.abinitio import abinitio, default_schedule
from jaxem.cli.progress import show_progress
from jaxem.cli.reconstruction import MAP_FILES, record_abinitio
from jaxem.cli.run import start_run
from jaxem.io import MRC_SUFFIXES, ParticleTables, read_atoms, read_map, write_mrc, write_star
from jaxem.maps import docked_correlation, resolution_A
from jaxem.report import Section, gallery_figure
from jaxem.simulate import (
    PHANTOM_DIAMETER_A,
    map_from_atoms,
    map_in_box,
    phantom,
    phantom_atoms,
    simulate_particles,
)

_MODEL_PIXEL_SIZE_A = 2.5
_DEMO_COUNT, _DEMO_BOX, _DEMO_PIXEL_SIZE_A, _DEMO_SNR = 1500, 40, 5.0, 0.1


def _load_volume(
    source: Path | None, box: int | None, pixel_size_A: float | None
) -> tuple[np.ndarray, float]:
    if source and source.suffix.lower() in MRC_SUFFIXES:
        volume, stated_A = read_map(source)
        pixel_size_A = pixel_size_A or stated_A
        if pixel_size_A is None:
            raise ValueError(f"{source} gives no pixel size. Supply it with --pixel-size.")
        return map_in_box(volume, box), pixel_size_A
    pixel_size_A = pixel_size_A or _MODEL_PIXEL_SIZE_A
    atoms = read_atoms(source) if source else phantom_atoms()
    return map_from_atoms(*atoms, box, pixel_size_A), pixel_size_A


def run_simulate(source: Path | None, out: Path, overwrite: bool, **options: Any) -> None:
    volume, pixel_size_A = _load_volume(source, options["box"], options["pixel_size"])
    options["source"] = str(source.resolve()) if source else "phantom"
    outputs = ["particles.mrcs", "particles.star", "truth.star", "truth.mrc"]
    with start_run("simulate", options, [source] if source else [], out, outputs, overwrite) as run:
        particles, poses = simulate_particles(
            volume,
            pixel_size_A,
            options["count"],
            snr=options["snr"],
            shift_A=options["shift"],
            seed=options["seed"],
        )
        stack, star, truth_star, truth_map = (run.folder / name for name in outputs)
        tables = ParticleTables.describe(
            star, stack.name, particles.count, particles.box, pixel_size_A, particles.ctf
        )
        write_mrc(stack, particles.images, pixel_size_A)
        write_star(star, tables.blocks)
        write_star(truth_star, tables.with_poses(poses, pixel_size_A).blocks)
        write_mrc(truth_map, volume, pixel_size_A)
        run.results |= {"count": particles.count, "box": particles.box, "pixel_size": pixel_size_A}
        run.facts["Particles"] = (
            f"{particles.count:,} of {particles.box} pixels at {pixel_size_A:g} Å"
        )
        run.sections.append(
            Section("Particles", "The first images of the stack.", gallery_figure(particles.images))
        )


def run_demo(out: Path, overwrite: bool, seed: int) -> None:
    with start_run("demo", {"seed": seed}, [], out, [*MAP_FILES, "truth.mrc"], overwrite) as run:
        box, pixel_size_A = _DEMO_BOX, _DEMO_PIXEL_SIZE_A
        print(f"Simulating {_DEMO_COUNT:,} noisy particles, and forgetting their poses.")
        truth = phantom(box, pixel_size_A)
        particles, _ = simulate_particles(
            truth, pixel_size_A, _DEMO_COUNT, snr=_DEMO_SNR, seed=seed
        )
        # Particles this clean need less than the whole default schedule.
        shape, *_, refine = default_schedule(particles, PHANTOM_DIAMETER_A)
        schedule = replace(shape, iterations=250), refine
        with show_progress() as progress:
            result = abinitio(
                particles, PHANTOM_DIAMETER_A, schedule=schedule, seed=seed, progress=progress
            )
        record_abinitio(run, result)
        write_mrc(run.folder / "truth.mrc", truth, pixel_size_A)
        field_A = box * pixel_size_A
        fsc = docked_correlation(result.reconstruction.volume, truth, PHANTOM_DIAMETER_A / field_A)
        agreement_A = float(resolution_A(fsc, field_A, 0.5))
        run.results["resolution_against_truth"] = round(agreement_A, 2)
        run.facts["Agreement with the truth"] = (
            f"FSC above 0.5 out to {agreement_A:.1f} Å, and {float(fsc[2:].mean()):.2f} on average"
        )
        run.sections.insert(
            0,
            Section(
                "Particles", "The first of the simulated images.", gallery_figure(particles.images)
            ),
        )
