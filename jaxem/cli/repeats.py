"""`jaxem abinitio --repeats`."""

import numpy as np

from jaxem.abinitio import AbInitioResult, Problem, solve
from jaxem.cli.run import Run, command_progress
from jaxem.display import Progress, silent
from jaxem.ensemble import (
    AGREEING,
    Ensemble,
    compare_maps,
    find_medoid,
    find_outliers,
    group_similarity,
)
from jaxem.imaging import fourier_crop
from jaxem.report import ensemble_sections

_COMPARED_BOX = 256  # Particles may have larger boxes than an ensemble takes.


def _numbered(progress: Progress, number: int, repeats: int) -> Progress:
    return lambda task, done: progress(f"Run {number + 1}, {task}", (number + done) / repeats)


def medoid_of_repeats(run: Run, problem: Problem, first_seed: int, repeats: int) -> AbInitioResult:
    """Of the runs with the best verdict, the one most like the others. The rest are described."""
    seeds = list(range(first_seed, first_seed + repeats))
    with command_progress() as progress:
        results = [
            solve(problem, seed, None, _numbered(progress, number, repeats), run.checkpoint)
            for number, seed in enumerate(seeds)
        ]
    if not run.writes:
        return results[0]
    # Junk states never agree, so they would hide how well the others do.
    volumes, runs = zip(
        *(
            (maps.volume, number)
            for number, result in enumerate(results)
            for maps, verdict in zip(result.reconstructions, result.verdicts, strict=True)
            if verdict.resolution_A or maps is result.reconstruction
        ),
        strict=True,
    )
    first = results[0].reconstruction
    box = min(len(first.volume), _COMPARED_BOX)
    small = [np.asarray(fourier_crop(volume, box)) for volume in volumes]
    ensemble = compare_maps(
        small, first.field_A / box, diameter_A=first.diameter_A, progress=silent
    )
    similarity = group_similarity(ensemble.similarity, np.array(runs))
    ranks = np.array([result.verdicts[0].rank for result in results])
    eligible = np.flatnonzero(ranks == ranks.min())
    medoid = int(eligible[find_medoid(similarity[np.ix_(eligible, eligible)])])

    others = np.delete(similarity[medoid], medoid)
    run.results |= {
        "medoid_seed": seeds[medoid],
        "agreement": round(float(others.mean()), 4),
        "repeats": [
            {
                "seed": seed,
                "verdict": result.verdicts[0].status,
                "resolution": result.resolution_A and round(result.resolution_A, 2),
                "agreement": round(float(agreement), 4),
            }
            for seed, result, agreement in zip(seeds, results, similarity[medoid], strict=True)
        ],
    }
    run.facts["Repeats"] = (
        f"seed {seeds[medoid]} is the medoid of {repeats}; {np.sum(others >= AGREEING)} of the "
        f"other runs agree with it, and their mean FSC with it is {others.mean():.2f}"
    )
    for entry in run.results["repeats"]:
        run.facts[f"Seed {entry['seed']}"] = (
            f"{entry['verdict']}, agreement {entry['agreement']:.2f}"
        )
    if len(volumes) == repeats:
        chosen = Ensemble(ensemble.comparison, medoid, find_outliers(similarity, medoid))
        run.sections += ensemble_sections(chosen, differences=False)
    result = results[medoid]
    if len(eligible) > 1 and np.sum(similarity[medoid, eligible] >= AGREEING) == 1:
        return result._replace(verdicts=[verdict.doubted() for verdict in result.verdicts])
    return result
