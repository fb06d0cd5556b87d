"""`jaxem simulate` and `jaxem demo`."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from jaxem.abinitio import abinitio, default_schedule
from jaxem.cli.progress import show_progress
from jaxem.cli.reconstruction import MAP_FILES, record_abinitio
from jaxem.cli.run import Run, start_run
from jaxem.imaging import CTF, Micrograph
from jaxem.io import MRC_SUFFIXES, ParticleTables, read_atoms, read_map, write_mrc, write_star
from jaxem.io.micrographs import MicrographTables
from jaxem.io.relion import angle_columns
from jaxem.io.tables import ctf_columns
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
    template_from_atoms,
    template_from_map,
)

TEMPLATE_OPTIONS = (
    "map_pixel_size",
    "box",
    "b_factor",
    "b_scale",
    "dose",
    "voltage",
    "solvent",
    "assembly",
)
"""The keywords of `load_template`."""

_TEMPLATE, _MONTAGE = "template.mrc", ("micrograph.mrc", "micrographs.star", "truth.star")
_MODEL_PIXEL_SIZE_A = 2.5
_DEMO_COUNT, _DEMO_BOX, _DEMO_PIXEL_SIZE_A, _DEMO_SNR = 1500, 40, 5.0, 0.1


def _is_map(source: Path) -> bool:
    return source.name.lower().removesuffix(".gz").endswith(MRC_SUFFIXES)


def _read_map(source: Path, given_A: float | None, option: str) -> tuple[np.ndarray, float]:
    volume, stated_A = read_map(source)
    pixel_size_A = given_A or stated_A
    if pixel_size_A is None:
        raise ValueError(f"{source} gives no pixel size. Supply it with {option}.")
    return volume, pixel_size_A


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def load_template(
    source: Path | None,
    pixel_size_A: float,
    *,
    map_pixel_size: float | None = None,
    box: int | None = None,
    b_factor: float | None = None,
    b_scale: float | None = None,
    dose: float | None = None,
    voltage: float = 300.0,
    solvent: float | None = None,
    assembly: bool = True,
) -> np.ndarray:
    """The template of a map or a model, or else of the phantom. None leaves an option's default."""
    of_atoms = _given(b_scale=b_scale, solvent=solvent)
    shared = _given(box=box, b_factor_A2=b_factor, dose_e_per_A2=dose, voltage_kV=voltage)
    build: Callable[..., np.ndarray]
    if source and not _is_map(source):
        atoms = read_atoms(source, assembly=assembly)
        build = partial(template_from_atoms, atoms, **of_atoms)
    elif of_atoms:
        raise ValueError("--b-scale and --solvent need a PDB or mmCIF model. Leave them out.")
    elif source:
        volume, map_pixel_size_A = _read_map(source, map_pixel_size, "--map-pixel-size")
        build = partial(template_from_map, volume, map_pixel_size_A)
    else:
        build = partial(template_from_map, phantom(None, pixel_size_A), pixel_size_A)
    try:
        return build(pixel_size_A, **shared)
    except ValueError as error:
        raise ValueError(f"{source or 'The phantom'} at {pixel_size_A:g} Å: {error}") from None


def _load_volume(
    source: Path | None, box: int | None, pixel_size_A: float | None
) -> tuple[np.ndarray, float]:
    if source and _is_map(source):
        volume, pixel_size_A = _read_map(source, pixel_size_A, "--pixel-size")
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


def run_simulate(source: Path | None, out: Path, overwrite: bool, **options: Any) -> None:
    volume, pixel_size_A = _load_volume(source, options["box"], options["pixel_size"])
    outputs = ["particles.mrcs", "particles.star", "truth.star", "truth.mrc"]
    with _start("simulate", source, out, outputs, overwrite, options) as run:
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


def _template_options(options: dict[str, Any]) -> dict[str, Any]:
    return {name: options[name] for name in TEMPLATE_OPTIONS if name in options}


def _record_template(run: Run, template: np.ndarray, pixel_size_A: float) -> None:
    write_mrc(run.folder / _TEMPLATE, template, pixel_size_A)
    run.results |= {"box": len(template), "pixel_size": pixel_size_A}
    run.facts["Template"] = f"{len(template)} voxels a side at {pixel_size_A:g} Å"
    views = np.array([template.sum(axis) for axis in range(3)])
    run.sections.append(Section("Template", "Projections along z, y and x.", gallery_figure(views)))


def run_simulate_template(source: Path | None, out: Path, overwrite: bool, **options: Any) -> None:
    """Takes `pixel_size`, and any of `TEMPLATE_OPTIONS`."""
    with _start("simulate template", source, out, [_TEMPLATE], overwrite, options) as run:
        template = load_template(source, options["pixel_size"], **_template_options(options))
        _record_template(run, template, options["pixel_size"])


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


def run_simulate_montage(source: Path | None, out: Path, overwrite: bool, **options: Any) -> None:
    """Takes `pixel_size`, `cells`, `cell_size`, `snr`, `decoy`, `defocus`, `defocus_spread` and
    `seed`, and any of `TEMPLATE_OPTIONS`.
    """
    with _start("simulate montage", source, out, [*_MONTAGE, _TEMPLATE], overwrite, options) as run:
        pixel_size_A, defocus_A = options["pixel_size"], float(options["defocus"])
        settings = _template_options(options)
        template = load_template(source, pixel_size_A, **settings)
        settings.update(box=None, map_pixel_size=None)  # These describe the target alone.
        decoy = options["decoy"] and load_template(options["decoy"], pixel_size_A, **settings)
        micrograph, truth = simulate_montage(
            template,
            pixel_size_A,
            cells=options["cells"],
            cell_px=options["cell_size"],
            ctf=CTF(defocus_A, defocus_A, voltage_kV=float(options.get("voltage", 300))),
            snr=options["snr"],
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
