"""Maps and their verdicts, as files, summary and facts."""

import numpy as np
from jaxtyping import Float, Int

from jaxem.abinitio import AbInitioResult, Reconstruction, Verdict
from jaxem.cli.run import Run, record_particles
from jaxem.imaging import Poses
from jaxem.io import write_mrc
from jaxem.report import convergence_section, state_sections, verdict_facts, views_missing


def map_files(states: int) -> list[str]:
    return [f"map_{n + 1}{half}.mrc" for n in range(states) for half in ("", "_half1", "_half2")]


def _curve(values: np.ndarray | None) -> list[float] | None:
    return None if values is None else [round(float(value), 4) for value in values]


def record_maps(run: Run, reconstructions: list[Reconstruction]) -> None:
    """Write each state's three maps."""
    first = reconstructions[0]
    volumes = [volume for maps in reconstructions for volume in (maps.volume, *maps.half_maps)]
    for name, volume in zip(map_files(len(reconstructions)), volumes, strict=True):
        write_mrc(run.folder / name, volume, first.pixel_size_A)
    record_particles(run, first.usable, first.pixel_size_A, first.contrast_sign)
    run.results |= {"band_limit": round(first.band_limit_A, 2), "fsc": _curve(first.fsc)}


def record_states(
    run: Run,
    reconstructions: list[Reconstruction],
    verdicts: list[Verdict],
    poses: Poses,
    labels: Int[np.ndarray, " count"],
    weights: Float[np.ndarray, " count"],
) -> None:
    """Write the maps, and say what to make of them."""
    record_maps(run, reconstructions)
    count, found = sum(v.members for v in verdicts), any(v.resolution_A for v in verdicts)
    states = [
        {
            "number": number,
            "count": verdict.members,
            "population": round(verdict.members / count, 4),
            "kept": verdict.kept,
            "resolution": verdict.resolution_A and round(verdict.resolution_A, 2),
            "verdict": verdict.status,
            "junk": found and verdict.status == "no structure",
            "views_missing": views_missing(verdict),
            "view_coverage": round(verdict.view_coverage, 3),
            "fsc": _curve(maps.fsc),
            "cross_view_fsc": _curve(maps.cross_view_fsc),
        }
        for number, (maps, verdict) in enumerate(zip(reconstructions, verdicts, strict=True), 1)
    ]
    kept = sum(verdict.kept for verdict in verdicts if verdict.resolution_A)
    run.results |= {
        "resolution": states[0]["resolution"],
        "verdict": verdicts[0].status,
        "shared_limit": round(verdicts[0].shared_A, 2),
        "kept": kept,
        "states": states,
    }
    if found:
        run.facts["Particles"] += f"; {kept:,} fit a structure, with a weight above 0.5"
    run.facts |= verdict_facts(verdicts, reconstructions)
    run.sections += state_sections(reconstructions, verdicts, poses.rotations, labels, weights)


def record_abinitio(run: Run, result: AbInitioResult) -> None:
    record_states(
        run, result.reconstructions, result.verdicts, result.poses, result.labels, result.weights
    )
    correlations = result.symmetry_correlations
    run.results |= {
        "iterations": len(result.stage_of_iteration),
        "symmetry_correlations": correlations,
    }
    if correlations:
        listed = ", ".join(f"{correlation:.2f}" for correlation in correlations)
        run.facts["Symmetry"] = f"mates correlated at {listed} before it was imposed"
    run.sections.append(convergence_section(result))
