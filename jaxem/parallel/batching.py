"""Per-particle work inside compiled code, in batches whose size follows from a memory budget."""

from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import ArrayLike, Float, PyTree

from jaxem.imaging import Particles
from jaxem.parallel.memory import batch_size

Carry = TypeVar("Carry")


def _split(items: PyTree, size: int) -> PyTree:
    """Leaves as [batches, size, ...]. The last item is repeated to fill the last batch."""

    def split(leaf: jax.Array) -> jax.Array:
        padded = jnp.concatenate([leaf, jnp.repeat(leaf[-1:], -len(leaf) % size, axis=0)])
        return padded.reshape(-1, size, *leaf.shape[1:])

    return jax.tree.map(split, items)


def map_batches(function: Callable[..., PyTree], *items: PyTree, item_bytes: int) -> PyTree:
    """Apply a function of batches along the leading axis, given its scratch memory per item."""
    count = len(jax.tree.leaves(items)[0])
    results = jax.lax.map(
        lambda batch: function(*batch), _split(items, batch_size(count, item_bytes))
    )
    return jax.tree.map(lambda leaf: leaf.reshape(-1, *leaf.shape[2:])[:count], results)


def fold_particles(
    function: Callable[..., Carry],
    initial: Carry,
    weights: Float[ArrayLike, " count"],
    particles: Particles,
    *items: PyTree,
    pixel_bytes: int,
) -> Carry:
    """Accumulate `function(carry, weights, particles, *items)` over batches of each.

    What fills the last batch has weight 0. `pixel_bytes` is the scratch memory per pixel.
    """
    size = batch_size(particles.count, pixel_bytes * particles.box**2)
    padded = jnp.pad(jnp.asarray(weights), (0, -particles.count % size)).reshape(-1, size)

    def add(carry: Carry, batch: tuple) -> tuple[Carry, None]:
        weights, images, ctf, *rest = batch
        return function(carry, weights, Particles(images, ctf, particles.pixel_size_A), *rest), None

    batches = _split((particles.images, particles.ctf, *items), size)
    return jax.lax.scan(add, initial, (padded, *batches))[0]
