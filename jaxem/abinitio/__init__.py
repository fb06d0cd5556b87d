"""Probabilistic ab initio reconstruction: Van et al. (2025), doi:10.1107/S2059798325005686.

Section and equation numbers throughout jaxem refer to that paper.
"""

from jaxem.abinitio.driver import AbInitioResult, abinitio
from jaxem.abinitio.insertion import insert_particles, spread_over_mates
from jaxem.abinitio.iteration import Info, particle_weights, step
from jaxem.abinitio.reconstruction import Reconstruction, reconstruct
from jaxem.abinitio.reference import Reference, make_reference
from jaxem.abinitio.sampling import (
    coupled_assignment,
    draw_in_neighbourhood,
    hill_climb,
    neighbourhood_size,
    probability_table,
)
from jaxem.abinitio.schedules import SCHEDULES, Schedule, default_schedule, paper_schedule
from jaxem.abinitio.search import search_globally
from jaxem.abinitio.stage import Stage
from jaxem.abinitio.state import State, init
from jaxem.abinitio.transitions import begin_stage, impose_symmetry

__all__ = [
    "SCHEDULES",
    "AbInitioResult",
    "Info",
    "Reconstruction",
    "Reference",
    "Schedule",
    "Stage",
    "State",
    "abinitio",
    "begin_stage",
    "coupled_assignment",
    "default_schedule",
    "draw_in_neighbourhood",
    "hill_climb",
    "impose_symmetry",
    "init",
    "insert_particles",
    "make_reference",
    "neighbourhood_size",
    "paper_schedule",
    "particle_weights",
    "probability_table",
    "reconstruct",
    "search_globally",
    "spread_over_mates",
    "step",
]
