"""Files in and out. Every foreign convention is converted here."""

from jaxem.io.info import describe_file
from jaxem.io.model import read_atoms
from jaxem.io.mrc import MRC_SUFFIXES, LazyImages, read_map, write_mrc
from jaxem.io.particles import ParticleFile, read_particles, select_classes, write_particles
from jaxem.io.relion import ParticleTables
from jaxem.io.star import read_star, write_star

__all__ = [
    "MRC_SUFFIXES",
    "LazyImages",
    "ParticleFile",
    "ParticleTables",
    "describe_file",
    "read_atoms",
    "read_map",
    "read_particles",
    "read_star",
    "select_classes",
    "write_mrc",
    "write_particles",
    "write_star",
]
