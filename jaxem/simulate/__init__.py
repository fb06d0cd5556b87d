"""Templates, and test data with a known answer."""

from jaxem.simulate.micrographs import MontageTruth, simulate_montage
from jaxem.simulate.molecule import PHANTOM_DIAMETER_A, phantom, phantom_atoms
from jaxem.simulate.particles import render_images, simulate_particles
from jaxem.simulate.templates import template_from_atoms, template_from_map
from jaxem.simulate.volumes import map_from_atoms, map_in_box

__all__ = [
    "PHANTOM_DIAMETER_A",
    "MontageTruth",
    "map_from_atoms",
    "map_in_box",
    "phantom",
    "phantom_atoms",
    "render_images",
    "simulate_montage",
    "simulate_particles",
    "template_from_atoms",
    "template_from_map",
]
