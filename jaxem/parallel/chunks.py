"""Compiled work on lists of any length, in chunks of one size, on all of this host's devices."""

from collections.abc import Callable, Hashable
from typing import Any

import jax
import numpy as np
from jaxtyping import Int, PyTree

from jaxem.display import Progress, silent
from jaxem.parallel.devices import map_devices, replicate
from jaxem.parallel.memory import batch_size
from jaxem.parallel.pipeline import fetch_behind, read_ahead

_LEAST_CHUNK, _LARGEST_CHUNK = 64, 4096


def map_rows(
    function: Callable[..., PyTree],
    read: Callable[[Int[np.ndarray, " rows"]], PyTree],
    count: int,
    size: int,
    *shared: PyTree,
    progress: Progress = silent,
    task: str = "",
    **static: Hashable,
) -> Any:
    """Collect `function(read(rows), *shared, **static)` for `size` rows at a time, in NumPy."""
    devices, shared = jax.local_device_count(), replicate(shared)
    starts, outputs = range(0, count, devices * size), None

    def read_round(start: int) -> PyTree:
        chunks = read(np.arange(start, min(start + devices * size, count)))
        if start + devices * size > count:  # The last row fills the round, and is read once.
            rows = np.minimum(np.arange(devices * size), count - start - 1)
            chunks = jax.tree.map(lambda leaf: leaf[rows], chunks)
        return jax.tree.map(lambda leaf: leaf.reshape(devices, size, *leaf.shape[1:]), chunks)

    rounds = read_ahead(read_round, starts)
    results = fetch_behind(map_devices(function, chunks, *shared, **static) for chunks in rounds)
    for start, result in zip(starts, results, strict=True):
        progress(task, start / count)
        if outputs is None:
            outputs = jax.tree.map(
                lambda leaf: np.empty((count, *leaf.shape[2:]), leaf.dtype), result
            )
        for output, leaf in zip(jax.tree.leaves(outputs), jax.tree.leaves(result), strict=True):
            output[start : start + devices * size] = np.concatenate(leaf)[: count - start]
    return outputs


def chunk_size(item_bytes: int) -> int:
    """How many items `map_chunks` hands to a device at once."""
    return int(np.clip(batch_size(1 << 30, item_bytes), _LEAST_CHUNK, _LARGEST_CHUNK))


def map_chunks(
    function: Callable[..., PyTree], items: PyTree, *shared: PyTree, item_bytes: int, **options: Any
) -> Any:
    """`map_rows` over the leading axis of arrays, given the function's scratch memory per item."""
    size, count = chunk_size(item_bytes), len(jax.tree.leaves(items)[0])
    if not count:  # The shapes of no results are those of one.
        items = jax.tree.map(lambda leaf: np.zeros((1, *leaf.shape[1:]), leaf.dtype), items)

    def read(rows: np.ndarray) -> PyTree:
        return jax.tree.map(lambda leaf: np.asarray(leaf)[rows], items)

    outputs = map_rows(function, read, max(count, 1), size, *shared, **options)
    return jax.tree.map(lambda leaf: leaf[:count], outputs)
