"""`jaxem simulate` and `jaxem demo`."""

from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from jaxem.abinitio import abinitio, default_schedule
from jaxem.cli.maps import map_files, record_abinitio
from jaxem.cli.run import Run, command_progress, start_run
from jaxem.cli.templates import (
    TEMPLATE_OPTIONS,
    load_template,
    read_sized_map,
    template_options,
)
from jaxem.imaging import CTF, Micrograph
from jaxem.io import ParticleTables, is_mrc, read_atoms, write_mrc, write_star
from jaxem.io.micrographs import MicrographTables
from jaxem.io.optics import ctf_columns
from jaxem.io.relion import angle_columns
from jaxem.maps import docked_correlation, resolution_A
from jaxem.report import Section, gallery_figure
from jaxem.simulate import (
    PHANTOM_DIAMETER_A,
    MontageTruth,
    map_from_atoms,
    map_in_box,
    phantom,
    simulate_montage,
    simulate_particles,
)

_TEMPLATE, _MONTAGE = "template.mrc", ("micrograph.mrc", "micrographs.star", "truth.star")
_MODEL_PIXEL_SIZE_A, _PARTICLE_SNR, _MONTAGE_SNR = 2.5, 0.05, 11.0
_DEMO_COUNT, _DEMO_BOX, _DEMO_PIXEL_SIZE_A, _DEMO_SNR = 1500, 40, 5.0, 0.1


def _load_volume(
    source: Path | None, box: int | None, pixel_size_A: float | None
) -> tuple[np.ndarray, float]:
    if source and is_mrc(source):
        volume, pixel_size_A = read_sized_map(source, pixel_size_A, "--pixel-size")
        return map_in_box(volume, box), pixel_size_A
    pixel_size_A = pixel_size_A or _MODEL_PIXEL_SIZE_A
    if source is None:
        return phantom(box, pixel_size_A), pixel_size_A
    atoms = read_atoms(source)
    scattering = atoms.occupancies * atoms.amplitudes_A.sum(axis=1)
    return map_from_atoms(atoms.positions_A, scattering, box, pixel_size_A), pixel_size_A


def _start(
    command: str,
    source: Path | None,
    out: Path,
    outputs: list[str],
    overwrite: bool,
    options: dict[str, Any],
) -> AbstractContextManager[Run]:
    files = {"source": source, "decoy": options.get("decoy")}
    inputs = {name: path for name, path in files.items() if path}
    named = {"source": "phantom"} | {name: str(path.resolve()) for name, path in inputs.items()}
    return start_run(command, options | named, [*inputs.values()], out, outputs, overwrite)


def _run_particles(
    source: Path | None, out: Path, overwrite: bool, options: dict[str, Any]
) -> None:
    volume, pixel_size_A = _load_volume(source, options["box"], options["pixel_size"])
    outputs = ["particles.mrcs", "particles.star", "truth.star", "truth.mrc"]
    with _start("simulate", source, out, outputs, overwrite, options) as run:
        particles, poses = simulate_particles(
            volume,
            pixel_size_A,
            options["count"],
            snr=options["snr"] or _PARTICLE_SNR,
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


def _template_of(source: Path | None, options: dict[str, Any]) -> tuple[np.ndarray, float]:
    pixel_size_A = options["pixel_size"] or _MODEL_PIXEL_SIZE_A
    if source and is_mrc(source) and not options["pixel_size"]:
        _, pixel_size_A = read_sized_map(source, options["map_pixel_size"], "--map-pixel-size")
    return load_template(source, pixel_size_A, **template_options(options)), pixel_size_A


def _record_template(run: Run, template: np.ndarray, pixel_size_A: float) -> None:
    write_mrc(run.folder / _TEMPLATE, template, pixel_size_A)
    run.results |= {"box": len(template), "pixel_size": pixel_size_A}
    run.facts["Template"] = f"{len(template)} voxels a side at {pixel_size_A:g} Å"
    views = np.array([template.sum(axis) for axis in range(3)])
    run.sections.append(Section("Template", "Projections along z, y and x.", gallery_figure(views)))


def _run_template(source: Path | None, out: Path, overwrite: bool, options: dict[str, Any]) -> None:
    with _start("simulate template", source, out, [_TEMPLATE], overwrite, options) as run:
        _record_template(run, *_template_of(source, options))


def _write_montage(folder: Path, micrograph: Micrograph, truth: MontageTruth) -> None:
    image, star, truth_star = (folder / name for name in _MONTAGE)
    write_mrc(image, micrograph.image[None], micrograph.pixel_size_A)
    rows = {"rlnMicrographName": np.array([image.name]), **ctf_columns(micrograph.ctf, 1)}
    tables = MicrographTables(star, {"micrographs": rows})
    tables = tables.with_optics(rlnMicrographPixelSize=micrograph.pixel_size_A)
    write_star(star, tables.blocks)
    particles = tables.take(np.zeros(len(truth.is_target), int)).with_columns(
        rlnDefocusU=micrograph.ctf.defocus_u_A + truth.defocus_offsets_A,
        rlnDefocusV=micrograph.ctf.defocus_v_A + truth.defocus_offsets_A,
        rlnCoordinateX=truth.positions_px[:, 0],
        rlnCoordinateY=truth.positions_px[:, 1],
        **angle_columns(truth.rotations),
        rlnClassNumber=np.where(truth.is_target, 1, 2),
    )
    write_star(truth_star, {"optics": particles.optics, "particles": particles.rows})


def _run_montage(source: Path | None, out: Path, overwrite: bool, options: dict[str, Any]) -> None:
    with _start("simulate montage", source, out, [*_MONTAGE, _TEMPLATE], overwrite, options) as run:
        (template, pixel_size_A), defocus_A = _template_of(source, options), options["defocus"]
        settings = template_options(options)
        settings.update(box=None, map_pixel_size=None)  # These describe the target alone.
        decoy = options["decoy"] and load_template(options["decoy"], pixel_size_A, **settings)
        micrograph, truth = simulate_montage(
            template,
            pixel_size_A,
            cells=options["cells"],
            cell_px=options["cell_size"],
            ctf=CTF(defocus_A, defocus_A),
            snr=options["snr"] or _MONTAGE_SNR,
            decoy=decoy,
            defocus_spread_A=options["defocus_spread"],
            seed=options["seed"],
        )
        _write_montage(run.folder, micrograph, truth)
        targets, decoys = int(np.sum(truth.is_target)), int(np.sum(~truth.is_target))
        run.results |= {"targets": targets, "decoys": decoys, "shape": micrograph.image.shape}
        run.facts["Montage"] = (
            f"{len(micrograph.image)} pixels a side, with {targets:,} targets and {decoys:,} decoys"
        )
        _record_template(run, template, pixel_size_A)


_MONTAGE_OPTIONS = ("snr", "cells", "cell_size", "decoy", "defocus", "defocus_spread", "seed")
_KINDS = {
    "particles": (_run_particles, ("count", "box", "pixel_size", "snr", "shift", "seed")),
    "montage": (_run_montage, ("pixel_size", *_MONTAGE_OPTIONS, *TEMPLATE_OPTIONS)),
    "template": (_run_template, ("pixel_size", *TEMPLATE_OPTIONS)),
}


def run_simulate(
    source: Path | None,
    out: Path,
    overwrite: bool,
    kind: str,
    options: dict[str, Any],
    changed: set[str],
) -> None:
    """Make one kind of data from the options that it takes. No other may have been `changed`."""
    run, taken = _KINDS[kind]
    if stray := sorted(changed - {"source", "out", "overwrite", "make", *taken}):
        option = "--" + stray[0].replace("_", "-")
        raise ValueError(f"{option} has no effect with --make {kind}. Change one of the two.")
    run(source, out, overwrite, {name: options[name] for name in taken})


def run_demo(out: Path, overwrite: bool, seed: int) -> None:
    with start_run("demo", {"seed": seed}, [], out, [*map_files(), "truth.mrc"], overwrite) as run:
        box, pixel_size_A = _DEMO_BOX, _DEMO_PIXEL_SIZE_A
        print(f"Simulating {_DEMO_COUNT:,} noisy particles, and forgetting their poses.")
        truth = phantom(box, pixel_size_A)
        particles, _ = simulate_particles(
            truth, pixel_size_A, _DEMO_COUNT, snr=_DEMO_SNR, seed=seed
        )
        # Particles this clean need less than the whole default schedule.
        shape, *_, refine = default_schedule(particles, PHANTOM_DIAMETER_A)
        schedule = replace(shape, iterations=250), refine
        with command_progress() as progress:
            result = abinitio(
                particles,
                PHANTOM_DIAMETER_A,
                schedule=schedule,
                seed=seed,
                progress=progress,
                checkpoint=run.checkpoint,
            )
        record_abinitio(run, result, _DEMO_BOX)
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
