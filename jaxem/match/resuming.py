"""Progress within a micrograph. All micrographs use the same few places, so none pile up."""

from collections.abc import Callable, Hashable, Sequence
from hashlib import sha256
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import PyTree

from jaxem.display import Progress, progress_between
from jaxem.parallel import Checkpoint, Store, chunk_size, map_chunks

_ROUNDS_BETWEEN_SAVES = 16


class _Stamped(NamedTuple):
    store: Store
    stamp: np.ndarray

    def load(self, name: str) -> list[np.ndarray] | None:
        arrays = self.store.load(name)
        if not arrays or not np.array_equal(arrays[0], self.stamp):
            return None
        return [np.require(array, requirements="W") for array in arrays[1:]]

    def save(self, name: str, arrays: Sequence[np.ndarray]) -> None:
        self.store.save(name, [self.stamp, *arrays])

    def due(self) -> bool:
        return self.store.due()


def stamped(checkpoint: Checkpoint, inputs: PyTree) -> Checkpoint:
    """The same place, which counts as empty if what it holds came from other inputs."""
    if not checkpoint.store:
        return checkpoint
    digest = sha256()
    for array in map(np.ascontiguousarray, jax.tree.leaves(inputs)):
        digest.update(repr(array.shape).encode())
        digest.update(array.data)
    stamp = np.frombuffer(digest.digest(), np.uint8)
    return checkpoint._replace(store=_Stamped(checkpoint.store, stamp))


class _Together(NamedTuple):
    store: Store
    unsaved: dict[str, Sequence[np.ndarray]]

    def load(self, name: str) -> list[np.ndarray] | None:
        return self.store.load(name)

    def save(self, name: str, arrays: Sequence[np.ndarray]) -> None:
        self.unsaved[name] = arrays
        if self.store.due():
            for part in list(self.unsaved):
                self.store.save(part, self.unsaved.pop(part))

    def due(self) -> bool:
        return True  # Taking note of a part's arrays costs nothing.


def saved_together(checkpoint: Checkpoint) -> Checkpoint:
    """When a save is due, the parts that ended since the last one are saved too.

    So a quick micrograph writes nothing, and a slow one repeats no phase that it has left behind.
    """
    return checkpoint._replace(store=checkpoint.store and _Together(checkpoint.store, {}))


def resumable_chunks(
    function: Callable[..., PyTree],
    items: PyTree,
    *shared: PyTree,
    like: PyTree,
    item_bytes: int,
    checkpoint: Checkpoint,
    progress: Progress,
    **static: Hashable,
) -> Any:
    """`map_chunks` that goes on where it stopped. The results have the structure of `like`.

    `replicate` what is shared and large.
    """
    count, checkpoint = len(jax.tree.leaves(items)[0]), stamped(checkpoint, items)
    length, end = (
        _ROUNDS_BETWEEN_SAVES * jax.local_device_count() * chunk_size(item_bytes),
        max(count, 1),
    )
    done, results = checkpoint.restore((0, like))
    for start in range(int(done), end, length):
        rows = slice(start, min(start + length, end))
        part = map_chunks(
            function,
            jax.tree.map(lambda leaf, rows=rows: leaf[rows], items),
            *shared,
            item_bytes=item_bytes,
            progress=progress_between(progress, start / end, rows.stop / end),
            task="Refining",
            **static,
        )
        if not start:
            results = jax.tree.map(
                lambda leaf: np.zeros((count, *leaf.shape[1:]), leaf.dtype), part
            )
        for whole, leaf in zip(jax.tree.leaves(results), jax.tree.leaves(part), strict=True):
            whole[rows] = leaf
        if checkpoint.due():
            checkpoint.save((rows.stop, results))
    return results
