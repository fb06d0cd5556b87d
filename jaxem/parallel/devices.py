"""Work spread over devices by `jax.pmap`. One device takes the same path as many."""

from collections.abc import Callable, Hashable
from functools import cache, partial
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Int, PyTree

Tree = TypeVar("Tree")

AXIS = "devices"
"""The name of the mapped axis."""


class Share(NamedTuple):
    """A device's part of a batch, in compiled code. With no `axis`, it is the whole batch.

    Devices take equal runs of rows, and the last row fills what is left over.
    """

    axis: str | None
    rows: int
    """Of the whole batch."""

    def _own_rows(self) -> jax.Array:
        size = -(-self.rows // jax.lax.axis_size(self.axis))
        return jax.lax.axis_index(self.axis) * size + jnp.arange(size)

    def own(self, whole: Tree) -> Tree:
        """This device's rows."""
        if self.axis is None:
            return whole
        rows = jnp.minimum(self._own_rows(), self.rows - 1)
        return jax.tree.map(lambda leaf: jnp.asarray(leaf)[rows], whole)

    def own_weights(self, weights: jax.Array) -> jax.Array:
        """As `own`, but 0 for the filling."""
        return weights if self.axis is None else self.own(weights) * (self._own_rows() < self.rows)

    def gather(self, own: Tree) -> Tree:
        """The rows of all devices."""
        if self.axis is None:
            return own
        whole = jax.lax.all_gather(own, self.axis, tiled=True)
        return jax.tree.map(lambda leaf: leaf[: self.rows], whole)

    def accumulate(self, add: Callable[[Tree], Tree], sums: Tree) -> Tree:
        """The sums, after every device has added its part. All get the very same numbers."""
        if self.axis is None:
            return add(sums)
        return jax.lax.psum(add(on_first_device(sums, self.axis)), self.axis)


def on_first_device(sums: Tree, axis: str = AXIS) -> Tree:
    """Zeros on the other devices, so that the total over all of them is unchanged."""
    if jax.lax.axis_size(axis) == 1:
        return sums
    return jax.tree.map(lambda leaf: jnp.where(jax.lax.axis_index(axis) == 0, leaf, 0), sums)


def host_rows(count: int) -> Int[np.ndarray, "devices size"]:
    """The rows of a batch in the `Share` of each of this host's devices."""
    size = -(-count // jax.device_count())
    rows = np.arange(jax.device_count() * size).reshape(jax.process_count(), -1, size)
    return np.minimum(rows[jax.process_index()], count - 1)


def _put(tree: Tree, *axes: str) -> Tree:
    mesh = Mesh(jax.local_devices(), AXIS)
    return jax.device_put(tree, NamedSharding(mesh, PartitionSpec(*axes)))


def replicate(tree: Tree) -> Tree:
    """A copy on each of this host's devices, which mapped functions then take with no transfer."""
    return _put(tree)


def distribute(tree: Tree) -> Tree:
    """One entry of the leading axis on each of this host's devices."""
    return _put(tree, AXIS)


def one_replica(tree: Tree) -> Tree:
    """The copy on this host's first device, for work that the others need not repeat."""
    return jax.tree.map(lambda leaf: leaf.addressable_data(0), tree)


@cache
def over_all_devices(
    function: Callable[..., PyTree],
    in_axes: tuple,
    out_axes: int | None = None,
    donated: int | tuple[int, ...] = (),
    **static: Hashable,
) -> Callable[..., Any]:
    """The function mapped over the devices of all hosts, which it may join along `AXIS`."""
    mapped = partial(function, **static)
    return jax.pmap(mapped, AXIS, in_axes=in_axes, out_axes=out_axes, donate_argnums=donated)


@cache
def _over_local_devices(
    function: Callable[..., PyTree], shared: int, **static: Hashable
) -> Callable[..., Any]:
    in_axes = (0, *[None] * shared)
    return jax.pmap(partial(function, **static), AXIS, in_axes=in_axes, devices=jax.local_devices())


def map_devices(
    function: Callable[..., PyTree], items: PyTree, *shared: PyTree, **static: Hashable
) -> Any:
    """`function(item, *shared, **static)` for one item on each of this host's devices.

    Compiled code is kept for each function, so give it no closure. `replicate` what is shared.
    """
    return _over_local_devices(function, len(shared), **static)(items, *shared)


def total_of_devices(tree: PyTree) -> PyTree:
    """The sum over the devices of all hosts, within `over_all_devices`."""
    return jax.lax.psum(tree, AXIS)
