"""Maps and their verdicts, as files, summary and facts."""

from collections.abc import Iterable

import numpy as np
from jaxtyping import Float, Int

from jaxem.abinitio import AbInitioResult, Reconstruction, Verdict, verdict_facts, views_missing
from jaxem.cli.run import Run, record_particles
from jaxem.imaging import Poses
from jaxem.io import in_stored_box, write_mrc
from jaxem.report import convergence_section, next_steps, state_sections


def map_files(numbers: Iterable[int] = (1,)) -> list[str]:
    return [f"map_{n}{half}.mrc" for n in numbers for half in ("", "_half1", "_half2")]


def _curve(values: np.ndarray | None) -> list[float] | None:
    return None if values is None else [round(float(value), 4) for value in values]


def record_maps(
    run: Run, reconstructions: list[Reconstruction], numbers: Iterable[int], box: int
) -> None:
    """Write each state's three maps, in the input's box."""
    first = reconstructions[0]
    volumes = [volume for maps in reconstructions for volume in (maps.volume, *maps.half_maps)]
    for name, volume in zip(map_files(numbers), volumes, strict=True):
        write_mrc(run.folder / name, in_stored_box(volume, box, 3), first.pixel_size_A)
    record_particles(run, first.usable, first.pixel_size_A, first.contrast_sign)
    run.results |= {"band_limit": round(first.band_limit_A, 2), "fsc": _curve(first.fsc)}


def record_states(
    run: Run,
    reconstructions: list[Reconstruction],
    verdicts: dict[int, Verdict],
    poses: Poses,
    labels: Int[np.ndarray, " count"],
    weights: Float[np.ndarray, " count"],
    box: int,
) -> None:
    """Write the maps, and say what to make of them. `verdicts` are by the states' numbers."""
    record_maps(run, reconstructions, verdicts, box)
    count, found = reconstructions[0].usable.sum(), [v for v in verdicts.values() if v.resolution_A]
    states = [
        {
            "number": number,
            "count": verdict.members,
            "population": round(verdict.members / count, 4),
            "kept": verdict.kept,
            "resolution": verdict.resolution_A and round(verdict.resolution_A, 2),
            "verdict": verdict.status,
            "junk": bool(found) and verdict.status == "no structure",
            "views_missing": views_missing(verdict),
            "view_coverage": round(verdict.view_coverage, 3),
            "symmetry_correlation": verdict.symmetry_correlation,
            "fsc": _curve(maps.fsc),
            "cross_view_fsc": _curve(maps.cross_view_fsc),
        }
        for maps, (number, verdict) in zip(reconstructions, verdicts.items(), strict=True)
    ]
    kept = sum(verdict.kept for verdict in found)
    first = next(iter(verdicts.values()))
    run.results |= {
        "resolution": states[0]["resolution"],
        "verdict": first.status,
        "shared_limit": round(first.shared_A, 2),
        "kept": kept,
        "states": states,
    }
    if stateless := np.sum((labels < 0) & reconstructions[0].usable):
        run.facts["In no state"] = f"{stateless:,} particles, with class 0"
    if found:
        run.facts["Particles"] += f"; {kept:,} fit a structure, with a weight above 0.5"
    run.facts |= verdict_facts(verdicts, reconstructions[0].band_limit_A) | next_steps(verdicts)
    run.sections += state_sections(reconstructions, verdicts, poses.rotations, labels, weights)


def record_abinitio(run: Run, result: AbInitioResult, box: int) -> None:
    verdicts = dict(enumerate(result.verdicts, 1))
    record_states(
        run, result.reconstructions, verdicts, result.poses, result.labels, result.weights, box
    )
    run.results["iterations"] = len(result.stage_of_iteration)
    run.sections.append(convergence_section(result))
