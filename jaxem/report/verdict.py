"""Verdicts in plain words."""

from jaxem.abinitio import Reconstruction, Verdict

_MISSING_VIEWS, _UNEVEN_VIEWS = 0.1, 0.35


def views_missing(verdict: Verdict) -> bool | None:
    """None without a structure, whose views would mean nothing."""
    return verdict.view_coverage < _MISSING_VIEWS if verdict.resolution_A else None


def _views(verdict: Verdict) -> str:
    least = f"the worst direction has {verdict.view_coverage:.0%} of an even share"
    if views_missing(verdict):
        return f"views are missing, so the map is blurred one way: {least}"
    if verdict.view_coverage < _UNEVEN_VIEWS:
        return f"views are uneven, but none is missing: {least}"
    return "no views are missing"


def _resolution(verdict: Verdict, maps: Reconstruction) -> str:
    if not verdict.resolution_A:
        return "none"
    better = " or better" if verdict.resolution_A < 1.001 * maps.band_limit_A else ""
    return f"{verdict.resolution_A:.1f} Å{better}"


def _state(verdict: Verdict, maps: Reconstruction, count: int, any_structure: bool) -> str:
    members = f"{verdict.members:,} particles ({verdict.members / count:.0%})"
    if verdict.status == "empty":
        return f"{members}; empty, with a map of zeros"
    if not verdict.resolution_A:
        return f"{members}; {'junk: ' * any_structure}no structure"
    return f"{members}; {verdict.status}, at {_resolution(verdict, maps)}; {_views(verdict)}"


def _overall(verdicts: list[Verdict]) -> str:
    statuses = {verdict.status for verdict in verdicts}
    if "converged" in statuses:
        return (
            "The run converged. Half sets that were aligned apart agree, and so do different views"
        )
    if "doubtful" in statuses:
        return (
            "The run may not have converged. The half sets agree only in coarse detail, or "
            "different views disagree, so the map may be wrong in part"
        )
    return (
        "The run found no structure. The half sets agree only where they shared a reference, as "
        "pure noise does too. Do not interpret the map"
    )


def _advice(verdicts: list[Verdict], symmetric: bool) -> list[str]:
    statuses, advice = [verdict.status for verdict in verdicts], []
    if "converged" not in statuses:
        advice = [
            "Check the diameter, the pixel size and the contrast.",
            "Try --repeats 3: runs that found the structure agree.",
            f"Give junk and other molecules room with --states {len(verdicts) + 2}.",
            *["Check the symmetry by a run without it."] * symmetric,
            "If nothing helps, pick more particles.",
        ]
    elif set(statuses) != {"converged"}:
        good = ",".join(str(n + 1) for n, status in enumerate(statuses) if status == "converged")
        advice.append(f"Keep the good states with `jaxem select particles.star --classes {good}`.")
    if sum(bool(verdict.resolution_A) for verdict in verdicts) > 1:
        advice.append("See whether and where the states differ with `jaxem ensemble`.")
    if any(map(views_missing, verdicts)):
        advice.append("Add the missing views, such as from a tilted specimen.")
    if "converged" in statuses:
        advice.append("Refine the map further, and check its hand, which is arbitrary.")
    return advice


def verdict_facts(verdicts: list[Verdict], reconstructions: list[Reconstruction]) -> dict[str, str]:
    """Whether to believe the maps, what each holds, and what to try next."""
    first, facts = verdicts[0], {"Verdict": _overall(verdicts)}
    if len(verdicts) > 1:
        count, found = sum(v.members for v in verdicts), any(v.resolution_A for v in verdicts)
        for number, (verdict, maps) in enumerate(zip(verdicts, reconstructions, strict=True), 1):
            facts[f"State {number}"] = _state(verdict, maps, count, found)
    else:
        facts["Resolution"] = _resolution(first, reconstructions[0])
        if first.resolution_A:
            facts["Views"] = _views(first)
    return facts | {"Next": " ".join(_advice(verdicts, len(reconstructions[0].group) > 1))}
