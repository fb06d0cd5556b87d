"""What to try after an ab initio run."""

from jaxem.abinitio import MAX_STATES, Verdict, views_missing


def next_steps(verdicts: dict[int, Verdict]) -> dict[str, str]:
    """Facts for a report. States are given by their numbers."""
    good = [number for number, verdict in verdicts.items() if verdict.status == "converged"]
    found = [verdict for verdict in verdicts.values() if verdict.resolution_A]
    several, more = len(verdicts) > 1, min(len(verdicts) + 2, MAX_STATES)
    applies = {
        "Check the symmetry, which the map lacked before it was imposed: run without it": any(
            verdict.lacks_symmetry for verdict in found
        ),
        "Check the diameter, the pixel size and the contrast": not good,
        "Run again with other seeds, or with --repeats 3: right maps agree": not good,
        f"Give junk room with --states {more}, or pick more particles": not good,
        "Keep the good states: in the output folder, run: jaxem select particles.star --classes "
        f"{','.join(map(str, good))} --out good": good
        and any(verdict.status == "no structure" for verdict in verdicts.values()),
        "See whether and where the maps differ with jaxem ensemble": len(found) > 1,
        "Try fewer states, since these may have split by view"
        if several
        else "Add the missing views, such as from a tilted specimen": any(
            map(views_missing, found)
        ),
        "Refine the map further, and check its hand, which is arbitrary": good,
    }
    steps = [step for step, wanted in applies.items() if wanted]
    return {f"Next ({n})" if steps[1:] else "Next": step for n, step in enumerate(steps, 1)}
