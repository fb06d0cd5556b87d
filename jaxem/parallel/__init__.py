"""Batches that fit the memory, the devices and hosts that share them, and checkpoints."""

from jaxem.parallel.batching import fold_particles, map_batches
from jaxem.parallel.checkpoint import NO_CHECKPOINT, Checkpoint, Store
from jaxem.parallel.chunks import chunk_size, map_chunks, map_rows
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
    from_every_host,
    from_first_host,
    least_on_any_host,
    share_among_hosts,
)
from jaxem.parallel.iterations import iterate
from jaxem.parallel.lifeline import Lifeline
from jaxem.parallel.matching import align_particles, orient_particles, scan_particles
from jaxem.parallel.memory import (
    batch_size,
    device_memory_bytes,
    host_memory_bytes,
    images_per_transfer,
)
from jaxem.parallel.passes import collect_rows, sum_particles
from jaxem.parallel.pipeline import fetch_behind, read_ahead
from jaxem.parallel.prepare import Contrast, contrast_sign, prepared, typical_deviation
from jaxem.parallel.samples import (
    EVERY_PARTICLE,
    batches,
    cycle,
    cycle_by_half,
    host_share,
    large_sample,
    read_together,
)
from jaxem.parallel.slurm import slurm_hosts
from jaxem.parallel.stages import along_stage, nearest_limit_shell
from jaxem.parallel.usable import MIN_PARTICLES, Order, check_enough, first_usable, usable_images

__all__ = [
    "AXIS",
    "EVERY_PARTICLE",
    "MIN_PARTICLES",
    "NO_CHECKPOINT",
    "Checkpoint",
    "Contrast",
    "Hosts",
    "Lifeline",
    "Order",
    "Share",
    "Store",
    "align_particles",
    "along_stage",
    "arrays_from_host",
    "batch_size",
    "batches",
    "check_enough",
    "chunk_size",
    "collect_rows",
    "contrast_sign",
    "cycle",
    "cycle_by_half",
    "device_memory_bytes",
    "fetch_behind",
    "first_usable",
    "fold_particles",
    "from_every_host",
    "from_first_host",
    "host_memory_bytes",
    "host_rows",
    "host_share",
    "images_per_transfer",
    "iterate",
    "join_hosts",
    "large_sample",
    "least_on_any_host",
    "map_batches",
    "map_chunks",
    "map_devices",
    "map_rows",
    "nearest_limit_shell",
    "one_replica",
    "orient_particles",
    "over_all_devices",
    "prepared",
    "read_ahead",
    "read_together",
    "replicate",
    "scan_particles",
    "share_among_hosts",
    "slurm_hosts",
    "sum_particles",
    "typical_deviation",
    "usable_images",
]
