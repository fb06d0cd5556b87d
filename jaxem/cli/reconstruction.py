"""`jaxem abinitio` and `jaxem reconstruct`."""

from pathlib import Path
from typing import Any

import numpy as np

from jaxem.abinitio import check_states, judge_states, prepare_problem, reconstruct_states, solve
from jaxem.classify import average_classes, classify
from jaxem.cli.growth import earlier_run, image_digest
from jaxem.cli.maps import map_files, record_abinitio, record_maps, record_states
from jaxem.cli.particles import hand_back, open_particles, record_reading
from jaxem.cli.repeats import medoid_of_repeats
from jaxem.cli.run import command_progress, start_run
from jaxem.display import Progress
from jaxem.ensemble import MAX_MAPS
from jaxem.geometry import point_group
from jaxem.imaging import Classes
from jaxem.io import ParticleFile, particle_files
from jaxem.parallel import Checkpoint
from jaxem.report import reconstruction_sections, views_section

_PROBLEM_OPTIONS = ("symmetry", "states", "mode", "schedule", "nsample", "contrast")
# Averages that only steer a run gain nothing from more, in all or in each class.
_AVERAGED_PARTICLES, _AVERAGED_MEMBERS = 20_000, 200


def _open(path: Path, options: dict[str, Any]) -> ParticleFile:
    point_group(options["symmetry"])  # Refuses a wrong name before any folder is made.
    return open_particles(path, options)


def _classes(
    source: ParticleFile, options: dict[str, Any], progress: Progress, checkpoint: Checkpoint
) -> Classes | None:
    """The file's own 2D classes. If it has none, the paper's schedule makes them first."""
    given, scores = (source.particles, options["diameter"]), source.tables.class_scores()
    shared = {"contrast": options["contrast"], "progress": progress, "checkpoint": checkpoint}
    if scores is not None:
        numbers = source.tables.class_numbers()
        labels = np.where(
            numbers > 0, np.searchsorted(np.unique(numbers[numbers > 0]), numbers), -1
        )
        most = max(_AVERAGED_MEMBERS, _AVERAGED_PARTICLES // (labels.max() + 1))
        return average_classes(*given, labels, source.poses(), scores, most_members=most, **shared)
    if options["schedule"] == "paper":
        return classify(*given, seed=options["seed"], **shared).classes
    return None


def run_abinitio(particles: Path, out: Path, overwrite: bool, **options: Any) -> None:
    states, repeats = options["states"], options["repeats"]
    if repeats * states > MAX_MAPS:
        raise ValueError(f"Ask for fewer repeats: times the states, up to {MAX_MAPS} are compared.")
    if options["mode"] == "docked" and states == 1:
        raise ValueError("--mode docked splits one map into states. Give --states 2 or more.")
    source = _open(particles, options)
    source.check_diameter(options["diameter"])
    check_states(states)
    earlier = None if overwrite else earlier_run(out, source, options)
    files = [*map_files(range(1, states + 1)), *particle_files(source)]
    replace = overwrite or bool(earlier)
    with start_run("abinitio", options, source.paths, out, files, replace) as run:
        record_reading(run, source)
        if earlier and repeats > 1 and not earlier.converged:
            earlier = None  # New starts are likelier to succeed than a map that failed.
        with command_progress() as progress:
            classes = _classes(source, options, progress, run.checkpoint)
        if classes:
            run.results["classes"] = len(classes.averages)
            run.facts["2D classes"] = str(len(classes.averages))
        problem = prepare_problem(
            source.particles,
            options["diameter"],
            classes=classes,
            halves=source.tables.halves(),
            **{name: options[name] for name in _PROBLEM_OPTIONS},
        )
        if repeats > 1 and not earlier:
            result = medoid_of_repeats(run, problem, options["seed"], repeats)
        else:
            if earlier:
                run.facts["Continued"] = f"from the result for {len(earlier.rows):,} particles"
                print("Continuing", run.facts["Continued"], flush=True)
            with command_progress() as progress:
                result = solve(problem, options["seed"], earlier, progress, run.checkpoint)
        if not run.writes:
            return
        comparison, run.sections = run.sections, []
        record_abinitio(run, result, source.box)
        run.sections += comparison
        run.results["continued_from"] = len(earlier.rows) if earlier else None
        run.results["image_digest"] = image_digest(source)
        hand_back(run, out, source, found=result, symmetry=options["symmetry"])


def _own_limits_A(source: ParticleFile) -> tuple[float, float] | None:
    """The diameter and shared limit of the run that made this file, if its half sets remain."""
    tables, labels = source.tables, ("jaxemDiameter", "jaxemSharedLimit")
    if tables.states() is None or tables.halves() is None or not all(map(tables.has, labels)):
        return None
    stated_A = tables.pixel_sizes_A()
    scale = 1 if stated_A is None else source.pixel_sizes_A[0] / stated_A[0]
    diameter_A, shared_A = (float(scale * np.median(tables.numbers(label))) for label in labels)
    return diameter_A, shared_A


def run_reconstruct(particles: Path, out: Path, overwrite: bool, **options: Any) -> None:
    source = _open(particles, options)
    tables, limits_A = source.tables, _own_limits_A(source)
    poses, weights, states = source.poses(options["symmetry"]), tables.weights(), tables.states()
    states = np.ones(tables.count, int) if states is None else states
    numbers = np.unique(states[states > 0]).tolist() or [1]
    labels = np.where(states > 0, np.searchsorted(numbers, states), -1)
    with start_run("reconstruct", options, source.paths, out, map_files(numbers), overwrite) as run:
        record_reading(run, source)
        with command_progress() as progress:
            maps = reconstruct_states(
                source.particles,
                poses,
                labels,
                len(numbers),
                symmetry=options["symmetry"],
                weights=weights,
                halves=tables.halves(),
                diameter_A=limits_A[0] if limits_A else None,
                contrast=options["contrast"],
                across_views=bool(limits_A),
                progress=progress,
                checkpoint=run.checkpoint,
            )
        if not run.writes:
            return
        if limits_A:
            verdicts = judge_states(maps, poses, labels, weights, limits_A[1])
            numbered = dict(zip(numbers, verdicts, strict=True))
            record_states(run, maps, numbered, poses, labels, weights, source.box)
        else:
            record_maps(run, maps, numbers, source.box)
            resolution_A, used = maps[0].resolution_A(), weights * maps[0].usable * (labels == 0)
            run.results["resolution"] = round(resolution_A, 2)
            run.facts |= maps[0].facts()
            run.sections += [
                *reconstruction_sections(maps[0]),
                views_section(poses.rotations, used),
            ]
        run.facts["Symmetry"] = options["symmetry"]
