"""Probabilistic ab initio reconstruction: Van et al. (2025), doi:10.1107/S2059798325005686.

Section and equation numbers throughout jaxem, but for `classify`, refer to that paper.
"""

from jaxem.abinitio.classes import (
    averages_as_particles,
    balanced_samples,
    class_quotas,
    lowpass_limits_A,
    member_poses,
    trusted,
)
from jaxem.abinitio.continuation import Earlier
from jaxem.abinitio.driver import abinitio, solve
from jaxem.abinitio.findings import verdict_facts, views_missing
from jaxem.abinitio.insertion import insert_particles, spread_over_mates
from jaxem.abinitio.iteration import Callback, Info, step
from jaxem.abinitio.problem import MAX_STATES, Problem, check_states, prepare_problem
from jaxem.abinitio.reconstruction import (
    GOLD_STANDARD,
    Reconstruction,
    reconstruct,
    reconstruct_states,
)
from jaxem.abinitio.reference import Reference, make_reference
from jaxem.abinitio.result import AbInitioResult
from jaxem.abinitio.sampling import (
    coupled_assignment,
    draw_in_neighbourhood,
    hill_climb,
    neighbourhood_size,
    probability_table,
)
from jaxem.abinitio.schedules import (
    SCHEDULES,
    averages_stage,
    default_schedule,
    paper_schedule,
    shared_limit_A,
)
from jaxem.abinitio.search import search_globally
from jaxem.abinitio.stage import OwnRegulariser, OwnSearch, Schedule, Stage
from jaxem.abinitio.state import State, init
from jaxem.abinitio.transitions import begin_stage, extend, impose_symmetry, split_states, twin
from jaxem.abinitio.verdict import Verdict, judge_states
from jaxem.abinitio.views import view_colours, view_coverage

__all__ = [
    "GOLD_STANDARD",
    "MAX_STATES",
    "SCHEDULES",
    "AbInitioResult",
    "Callback",
    "Earlier",
    "Info",
    "OwnRegulariser",
    "OwnSearch",
    "Problem",
    "Reconstruction",
    "Reference",
    "Schedule",
    "Stage",
    "State",
    "Verdict",
    "abinitio",
    "averages_as_particles",
    "averages_stage",
    "balanced_samples",
    "begin_stage",
    "check_states",
    "class_quotas",
    "coupled_assignment",
    "default_schedule",
    "draw_in_neighbourhood",
    "extend",
    "hill_climb",
    "impose_symmetry",
    "init",
    "insert_particles",
    "judge_states",
    "lowpass_limits_A",
    "make_reference",
    "member_poses",
    "neighbourhood_size",
    "paper_schedule",
    "prepare_problem",
    "probability_table",
    "reconstruct",
    "reconstruct_states",
    "search_globally",
    "shared_limit_A",
    "solve",
    "split_states",
    "spread_over_mates",
    "step",
    "trusted",
    "twin",
    "verdict_facts",
    "view_colours",
    "view_coverage",
    "views_missing",
]
