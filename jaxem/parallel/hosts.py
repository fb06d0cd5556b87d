"""Arrays passed between hosts. Every host must make the same calls, in the same order."""

from collections.abc import Callable, Sequence
from io import BytesIO
from typing import Any, TypeVar

import jax
import numpy as np
from jax.experimental.multihost_utils import broadcast_one_to_all
from jaxtyping import ArrayLike, Int, PyTree

Tree = TypeVar("Tree")

_LEAST_PIECE_BYTES, _LARGEST_PIECE_BYTES = 1 << 12, 1 << 24


def _bytes_from_host(data: bytes, host: int) -> bytes:
    sending = jax.process_index() == host

    def share(piece: bytes, size: int) -> bytes:
        words = np.frombuffer(piece.ljust(size, b"\0"), np.uint32)
        return np.asarray(broadcast_one_to_all(words, sending), np.uint32).tobytes()

    length = int.from_bytes(share(len(data).to_bytes(8), 8))
    # Each size of piece is compiled, so there are few.
    size = min(max(1 << length.bit_length(), _LEAST_PIECE_BYTES), _LARGEST_PIECE_BYTES)
    pieces = (share(data[start : start + size], size) for start in range(0, length, size))
    return b"".join(pieces)[:length]


def arrays_from_host(arrays: Sequence[ArrayLike | str], host: int = 0) -> list[np.ndarray]:
    """One host's arrays, of any number, shape and type, on every host."""
    if jax.process_count() == 1:
        return [np.asarray(array) for array in arrays]
    packed = BytesIO()
    if jax.process_index() == host:
        np.savez(packed, *arrays)
    with np.load(BytesIO(_bytes_from_host(packed.getvalue(), host))) as unpacked:
        return list(unpacked.values())


def from_first_host(tree: Tree) -> Tree:
    """The first host's values, in NumPy. Accelerators round differently from run to run, so
    hosts must not each act on what they computed alone.
    """
    leaves, structure = jax.tree.flatten(tree)
    return jax.tree.unflatten(structure, arrays_from_host(leaves))


def from_every_host(tree: Tree) -> list[Tree]:
    """Each host's values, in NumPy."""
    leaves, structure = jax.tree.flatten(tree)
    hosts = range(jax.process_count())
    return [jax.tree.unflatten(structure, arrays_from_host(leaves, host)) for host in hosts]


def least_on_any_host(value: int) -> int:
    """The smallest of the hosts' values."""
    return int(np.min(from_every_host(value)))


def share_among_hosts(
    function: Callable[[Int[np.ndarray, " share"]], PyTree], indices: Int[np.ndarray, " count"]
) -> Any:
    """`function(indices)`, whose arrays have a row for each. Each host computes one run of them."""
    if (hosts := jax.process_count()) == 1:
        return function(indices)
    size = -(-len(indices) // hosts)
    own = indices.take(jax.process_index() * size + np.arange(size), mode="clip")
    shares = from_every_host(function(own))
    return jax.tree.map(lambda *parts: np.concatenate(parts)[: len(indices)], *shares)
