"""Per-particle work in batches that fit a memory budget, and the images that feed it."""

from jaxem.parallel.batching import (
    batch_size,
    device_memory_bytes,
    fold_particles,
    map_batches,
    map_stream,
    stream,
)
from jaxem.parallel.chunks import map_chunks
from jaxem.parallel.matching import align_particles, orient_particles, scan_particles
from jaxem.parallel.prepare import (
    MIN_PARTICLES,
    Contrast,
    contrast_sign,
    prepared,
    shuffled_usable,
    typical_deviation,
    usable_images,
)
from jaxem.parallel.progress import Progress, progress_between, silent
from jaxem.parallel.samples import EVERY_PARTICLE, batches, cycle, cycle_by_half, in_memory_if_small
from jaxem.parallel.stages import along_stage, nearest_limit_shell

__all__ = [
    "EVERY_PARTICLE",
    "MIN_PARTICLES",
    "Contrast",
    "Progress",
    "align_particles",
    "along_stage",
    "batch_size",
    "batches",
    "contrast_sign",
    "cycle",
    "cycle_by_half",
    "device_memory_bytes",
    "fold_particles",
    "in_memory_if_small",
    "map_batches",
    "map_chunks",
    "map_stream",
    "nearest_limit_shell",
    "orient_particles",
    "prepared",
    "progress_between",
    "scan_particles",
    "shuffled_usable",
    "silent",
    "stream",
    "typical_deviation",
    "usable_images",
]
