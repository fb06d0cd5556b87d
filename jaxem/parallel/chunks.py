"""Compiled work on lists whose length is known only as the program runs."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np
from jaxtyping import PyTree

from jaxem.parallel.batching import batch_size
from jaxem.parallel.progress import Progress, silent

_LEAST_CHUNK, _LARGEST_CHUNK = 64, 4096


def map_chunks(
    function: Callable[[PyTree], PyTree],
    items: PyTree,
    item_bytes: int,
    progress: Progress = silent,
    task: str = "",
) -> Any:
    """Collect a function over the leading axis, in chunks of one size whatever its length."""
    size = int(np.clip(batch_size(1 << 30, item_bytes), _LEAST_CHUNK, _LARGEST_CHUNK))
    count, results = len(jax.tree.leaves(items)[0]), []
    if not count:
        chunk = jax.tree.map(lambda leaf: np.zeros((size, *leaf.shape[1:]), leaf.dtype), items)
        results.append(jax.device_get(function(chunk)))
    for start in range(0, count, size):
        progress(task, start / count)
        rows = np.arange(start, start + size)
        chunk = jax.tree.map(partial(np.take, indices=rows, axis=0, mode="clip"), items)
        results.append(function(chunk))
        if len(results) > 1:  # The device works on one chunk while the host takes the one before.
            results[-2] = jax.device_get(results[-2])
    return jax.tree.map(lambda *leaves: np.concatenate(leaves)[:count], *results)
