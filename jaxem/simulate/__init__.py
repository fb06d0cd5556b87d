"""Test data with a known answer."""

from jaxem.simulate.molecule import PHANTOM_DIAMETER_A, phantom, phantom_beads
from jaxem.simulate.particles import render_images, simulate_particles

__all__ = ["PHANTOM_DIAMETER_A", "phantom", "phantom_beads", "render_images", "simulate_particles"]
