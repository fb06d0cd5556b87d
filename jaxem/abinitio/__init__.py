"""Probabilistic ab initio reconstruction: Van et al. (2025), doi:10.1107/S2059798325005686.

Section and equation numbers throughout jaxem refer to that paper.
"""

from jaxem.abinitio.align import Fit, align_locally
from jaxem.abinitio.driver import AbInitioResult, abinitio, check_diameter
from jaxem.abinitio.insertion import insert_particles, spread_over_mates
from jaxem.abinitio.iteration import Info, particle_weights, step
from jaxem.abinitio.prepare import Contrast, contrast_sign, prepared, search_window, usable_images
from jaxem.abinitio.progress import Progress
from jaxem.abinitio.reconstruction import Reconstruction, reconstruct
from jaxem.abinitio.reference import Reference, make_reference
from jaxem.abinitio.sampling import (
    coupled_assignment,
    draw,
    draw_in_neighbourhood,
    hill_climb,
    neighbourhood_size,
    probability_table,
)
from jaxem.abinitio.schedules import SCHEDULES, Schedule, default_schedule, paper_schedule
from jaxem.abinitio.search import search_globally
from jaxem.abinitio.stage import Stage
from jaxem.abinitio.state import Batch, State, init
from jaxem.abinitio.transitions import begin_stage, impose_symmetry

__all__ = [
    "SCHEDULES",
    "AbInitioResult",
    "Batch",
    "Contrast",
    "Fit",
    "Info",
    "Progress",
    "Reconstruction",
    "Reference",
    "Schedule",
    "Stage",
    "State",
    "abinitio",
    "align_locally",
    "begin_stage",
    "check_diameter",
    "contrast_sign",
    "coupled_assignment",
    "default_schedule",
    "draw",
    "draw_in_neighbourhood",
    "hill_climb",
    "impose_symmetry",
    "init",
    "insert_particles",
    "make_reference",
    "neighbourhood_size",
    "paper_schedule",
    "particle_weights",
    "prepared",
    "probability_table",
    "reconstruct",
    "search_globally",
    "search_window",
    "spread_over_mates",
    "step",
    "usable_images",
]
