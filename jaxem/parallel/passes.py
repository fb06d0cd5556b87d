"""One pass over any number of particles, on every device, which a later call can take up again."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import numpy as np
from jaxtyping import Float, Int, PyTree

from jaxem.display import Progress
from jaxem.imaging import Particles
from jaxem.parallel.checkpoint import Checkpoint
from jaxem.parallel.devices import (
    AXIS,
    Share,
    on_first_device,
    one_replica,
    over_all_devices,
    total_of_devices,
)
from jaxem.parallel.hosts import from_first_host, least_on_any_host, share_among_hosts
from jaxem.parallel.memory import images_per_transfer
from jaxem.parallel.pipeline import read_ahead
from jaxem.parallel.samples import host_share

Tree = TypeVar("Tree")

# Hosts compare notes, and may save, after each device has had this many particles.
LEG_PARTICLES = 8192


def collect_rows(
    function: Callable[[Int[np.ndarray, " share"]], Tree],
    indices: Int[np.ndarray, " count"],
    empty: Tree,
    checkpoint: Checkpoint,
    progress: Progress,
    task: str,
) -> Tree:
    """`share_among_hosts` in legs. `empty` is the result for no index."""

    def joined() -> Tree:
        return jax.tree.map(lambda *parts: np.concatenate(parts), *legs)

    legs, size = [from_first_host(checkpoint.restore(empty))], LEG_PARTICLES * jax.device_count()
    for start in range(len(jax.tree.leaves(legs)[0]), len(indices), size):
        progress(task, start / len(indices))
        legs.append(share_among_hosts(function, indices[start : start + size]))
        if checkpoint.due():
            checkpoint.save(joined())
    return joined()


def _add_share(
    sums: Tree,
    particles: Particles,
    weights: jax.Array,
    fields: tuple,
    shared: tuple,
    add: Callable,
) -> tuple[Tree, jax.Array]:
    share = Share(AXIS, len(weights))
    sums = add(sums, share.own_weights(weights), particles, *share.own(fields), *shared)
    # The sums are given away to the next batch, so the host waits on this in their place.
    return sums, jax.tree.leaves(sums)[-1].ravel()[0]


def sum_particles(
    add: Callable[..., Tree],
    shapes: Tree,
    source: Particles,
    weights: Float[np.ndarray, " count"],
    fields: tuple[PyTree, ...],
    *shared: PyTree,
    read_box: int,
    checkpoint: Checkpoint,
    progress: Progress,
    task: str,
) -> Any:
    """Accumulate `add(sums, weights, particles, *fields, *shared)` from zeros of these shapes.

    `fields` have a row for each particle. Those of weight 0 are not read. `read_box` is that of the
    images on disk. Each device keeps sums of its own, which are added up after each leg.
    """
    members, devices = np.flatnonzero(weights), jax.device_count()
    each = min(least_on_any_host(images_per_transfer(read_box)), -(-source.count // devices))
    size, leg = each * devices, -(-LEG_PARTICLES // each) * each * devices

    def read(start: int) -> tuple:
        places = np.arange(start, start + size)
        indices = members.take(places, mode="clip")
        chosen = jax.tree.map(lambda field: field[indices], fields)
        return host_share(source, indices), weights[indices] * (places < len(members)), chosen

    zeros = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)
    checkpoint = checkpoint.part("x".join(map(str, jax.tree.leaves(zeros)[0].shape)))
    saved, sums = checkpoint.restore((0, zeros))
    first = int(from_first_host(saved))
    sums = jax.tree.map(lambda s: np.broadcast_to(s, (jax.local_device_count(), *s.shape)), sums)
    add_share = over_all_devices(_add_share, (0, 0, None, None, None), 0, 0, add=add)
    # Even with nothing left to add, one leg must take the first host's saved sums to the others.
    for leg_start in range(first, max(len(members), first + 1), leg):
        sums, leg_end = over_all_devices(on_first_device, (0,), 0, 0)(sums), leg_start + leg
        starts, earlier = range(leg_start, min(leg_end, len(members)), size), None
        for start, batch in zip(starts, read_ahead(read, starts), strict=True):
            progress(task, start / len(members))
            sums, mark = add_share(sums, *batch, shared)
            jax.block_until_ready(earlier)  # Reading must not run far ahead of the devices.
            earlier = mark
        sums = over_all_devices(total_of_devices, (0,), 0, 0)(sums)
        if starts and checkpoint.due():
            checkpoint.save(
                (leg_end, [np.asarray(s)[0] for s in jax.tree.leaves(one_replica(sums))])
            )
    return jax.tree.map(lambda s: s[0], one_replica(sums))
