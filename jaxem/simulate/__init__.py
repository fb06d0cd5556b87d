"""Test data with a known answer."""

from jaxem.simulate.molecule import PHANTOM_DIAMETER_A, phantom, phantom_atoms
from jaxem.simulate.particles import render_images, simulate_particles
from jaxem.simulate.volumes import map_from_atoms, map_in_box

__all__ = [
    "PHANTOM_DIAMETER_A",
    "map_from_atoms",
    "map_in_box",
    "phantom",
    "phantom_atoms",
    "render_images",
    "simulate_particles",
]
