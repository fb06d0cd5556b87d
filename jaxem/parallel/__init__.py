"""Batching of per-particle work to a memory budget."""

from jaxem.parallel.batching import (
    batch_size,
    device_memory_bytes,
    fold_batches,
    map_batches,
    map_stream,
    stream,
)

__all__ = [
    "batch_size",
    "device_memory_bytes",
    "fold_batches",
    "map_batches",
    "map_stream",
    "stream",
]
