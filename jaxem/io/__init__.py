"""Files in and out. Every foreign convention is converted here."""

from jaxem.io.archives import load_result, save_result
from jaxem.io.checkpoints import (
    checkpoint_changes,
    flush_to_disk,
    has_checkpoint,
    open_checkpoint,
    remove_checkpoint,
)
from jaxem.io.ctffind import read_ctffind
from jaxem.io.info import describe_file
from jaxem.io.matches import load_matches, save_matches, write_matches
from jaxem.io.matches_cistem import write_cistem_matches
from jaxem.io.matches_leopard import write_leopard_matches
from jaxem.io.micrographs import MicrographFile, read_image, read_micrographs
from jaxem.io.model import read_atoms
from jaxem.io.mrc import MAX_BOX, is_mrc, read_map, write_mrc, write_stack
from jaxem.io.particles import ParticleFile, read_particles
from jaxem.io.picks import PickFile, read_picks, write_extracted
from jaxem.io.relion import ParticleTables
from jaxem.io.requests import Request, describe_changes, file_marks
from jaxem.io.results import in_stored_box, particle_files, rows_in_classes, write_particles
from jaxem.io.stacks import ImagePlaces, LazyImages
from jaxem.io.star import read_star, write_star
from jaxem.io.templates import read_template

__all__ = [
    "MAX_BOX",
    "ImagePlaces",
    "LazyImages",
    "MicrographFile",
    "ParticleFile",
    "ParticleTables",
    "PickFile",
    "Request",
    "checkpoint_changes",
    "describe_changes",
    "describe_file",
    "file_marks",
    "flush_to_disk",
    "has_checkpoint",
    "in_stored_box",
    "is_mrc",
    "load_matches",
    "load_result",
    "open_checkpoint",
    "particle_files",
    "read_atoms",
    "read_ctffind",
    "read_image",
    "read_map",
    "read_micrographs",
    "read_particles",
    "read_picks",
    "read_star",
    "read_template",
    "remove_checkpoint",
    "rows_in_classes",
    "save_matches",
    "save_result",
    "write_cistem_matches",
    "write_extracted",
    "write_leopard_matches",
    "write_matches",
    "write_mrc",
    "write_particles",
    "write_stack",
    "write_star",
]
