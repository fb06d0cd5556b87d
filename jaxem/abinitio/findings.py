"""Verdicts in plain words. States are given by their numbers."""

from jaxem.abinitio.verdict import Verdict

_MISSING_VIEWS, _UNEVEN_VIEWS = 0.1, 0.35
_OVERALL = {
    "converged": "The run converged. Half sets that were aligned apart agree, and so do "
    "different views",
    "doubtful": "The run may not have converged, and the map may be wrong. Its detail is coarse, "
    "or views, repeats or symmetry mates disagree",
    "no structure": "The run found no structure. The half sets agree only where they shared a "
    "reference, as pure noise does too. Do not interpret the map",
    "empty": "There are too few particles for a map",
}


def views_missing(verdict: Verdict) -> bool | None:
    """None without a structure, whose views would mean nothing."""
    return verdict.view_coverage < _MISSING_VIEWS if verdict.resolution_A else None


def _views(verdict: Verdict) -> str:
    least = f"the weakest direction has {verdict.view_coverage:.0%} of the average data"
    if views_missing(verdict):
        return f"views are missing, so the map is blurred one way: {least}"
    if verdict.view_coverage < _UNEVEN_VIEWS:
        return f"views are uneven, but none is missing: {least}"
    return "no views are missing"


def _resolution(verdict: Verdict, band_limit_A: float) -> str:
    if not verdict.resolution_A:
        return "none"
    better = " or better" if verdict.resolution_A < 1.001 * band_limit_A else ""
    return f"{verdict.resolution_A:.1f} Å{better}"


def _state(verdict: Verdict, band_limit_A: float, count: int) -> str:
    members = f"{verdict.members:,} particles ({verdict.members / count:.0%})"
    if verdict.status == "empty":
        return f"{members}; empty, with a map of zeros"
    if not verdict.resolution_A:
        return f"{members}; no structure: junk, or too few particles"
    return f"{members}; {verdict.status}, {_resolution(verdict, band_limit_A)}; {_views(verdict)}"


def verdict_facts(verdicts: dict[int, Verdict], band_limit_A: float) -> dict[str, str]:
    """Whether to believe the maps, and what each holds."""
    best = min(verdicts.values(), key=lambda verdict: verdict.rank)
    facts = {"Verdict": _OVERALL[best.status]}
    if len(verdicts) > 1:
        count = sum(verdict.members for verdict in verdicts.values())
        for number, verdict in verdicts.items():
            facts[f"State {number}"] = _state(verdict, band_limit_A, count)
    else:
        facts["Resolution"] = _resolution(best, band_limit_A)
        if best.resolution_A:
            facts["Views"] = _views(best)
    if best.symmetry_correlation is not None:
        facts["Symmetry"] = (
            f"mates correlated at {best.symmetry_correlation:.2f} before it was imposed"
        )
    return facts
