"""Per-particle work in batches that fit a memory budget, and the images that feed it."""

from jaxem.parallel.batching import (
    fold_particles,
    map_batches,
    map_stream,
    stream,
)
from jaxem.parallel.checkpoint import NO_CHECKPOINT, Checkpoint, Store
from jaxem.parallel.chunks import map_chunks, map_rows
from jaxem.parallel.cluster import Hosts, join_hosts
from jaxem.parallel.devices import (
    AXIS,
    Share,
    host_rows,
    map_devices,
    one_replica,
    over_all_devices,
    replicate,
)
from jaxem.parallel.hosts import (
    arrays_from_host,
    from_first_host,
    least_on_any_host,
    share_among_hosts,
)
from jaxem.parallel.lifeline import Lifeline
from jaxem.parallel.matching import align_particles, orient_particles, scan_particles
from jaxem.parallel.memory import batch_size, device_memory_bytes, host_memory_bytes, transfer_bytes
from jaxem.parallel.pipeline import fetch_behind, read_ahead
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
from jaxem.parallel.slurm import slurm_hosts
from jaxem.parallel.stages import along_stage, nearest_limit_shell

__all__ = [
    "AXIS",
    "EVERY_PARTICLE",
    "MIN_PARTICLES",
    "NO_CHECKPOINT",
    "Checkpoint",
    "Contrast",
    "Hosts",
    "Lifeline",
    "Progress",
    "Share",
    "Store",
    "align_particles",
    "along_stage",
    "arrays_from_host",
    "batch_size",
    "batches",
    "contrast_sign",
    "cycle",
    "cycle_by_half",
    "device_memory_bytes",
    "fetch_behind",
    "fold_particles",
    "from_first_host",
    "host_memory_bytes",
    "host_rows",
    "in_memory_if_small",
    "join_hosts",
    "least_on_any_host",
    "map_batches",
    "map_chunks",
    "map_devices",
    "map_rows",
    "map_stream",
    "nearest_limit_shell",
    "one_replica",
    "orient_particles",
    "over_all_devices",
    "prepared",
    "progress_between",
    "read_ahead",
    "replicate",
    "scan_particles",
    "share_among_hosts",
    "shuffled_usable",
    "silent",
    "slurm_hosts",
    "stream",
    "transfer_bytes",
    "typical_deviation",
    "usable_images",
]
