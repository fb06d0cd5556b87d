"""The iterations of one stage, on every device, which a later call can take up again."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from jaxem.imaging import Batch, Particles
from jaxem.parallel.checkpoint import NO_CHECKPOINT, Checkpoint
from jaxem.parallel.devices import AXIS, over_all_devices, replicate
from jaxem.parallel.hosts import from_first_host

State = TypeVar("State")


def _numbered_step(
    state: State,
    particles: Particles,
    indices: Array,
    stage: Any,
    key_data: Array,
    number: Array,
    step: Callable,
) -> tuple[State, Float[Array, " diagnostics"]]:
    key = jax.random.fold_in(jax.random.wrap_key_data(key_data), number)
    state, info = step(key, state, Batch(particles, indices), stage, AXIS)
    return state, jnp.stack(info)


def iterate(
    step: Callable[..., tuple[State, Any]],
    key: PRNGKeyArray,
    state: State,
    stage: Any,
    batches: Callable[[int], Iterator[Batch]],
    *,
    first_number: int = 0,
    settled: Callable[[np.ndarray], bool] | None = None,
    checkpoint: Checkpoint = NO_CHECKPOINT,
    report: Callable[[int], None] = lambda iteration: None,
    watch: Callable[[State, np.ndarray], object] | None = None,
) -> tuple[State, Float[np.ndarray, "iterations diagnostics"]]:
    """The state after a step for each batch, in NumPy, and each step's diagnostics.

    `batches(n)` gives the stage's `batches` from the n-th on. Step n draws from the key folded with
    `first_number` + n. The stage ends early once a step's diagnostics are `settled`. `watch`
    gets each step's state and diagnostics.
    """
    state, saved, finished = from_first_host(checkpoint.restore((state, np.empty((0, 0)), False)))
    if finished:
        return state, saved
    run = over_all_devices(_numbered_step, (None, 0, None, None, None, None), None, 0, step=step)
    state, stage, key_data = replicate((state, stage, np.asarray(jax.random.key_data(key))))
    history = list(saved)
    for batch in batches(len(history)):
        report(len(history))
        state, info = run(state, *batch, stage, key_data, np.uint32(first_number + len(history)))
        # The host waits for the step before this one, so the devices always have work.
        history[-1:] = [*map(np.array, history[-1:]), info]
        if watch:  # It gets copies, since the next step reuses the state's memory.
            watch(jax.tree.map(np.array, state), np.array(info))
        if settled and settled(np.asarray(info)):
            break
        if checkpoint.due():
            checkpoint.save((state, np.array(history), False))
    state, diagnostics = jax.device_get(state), np.array(history)
    checkpoint.save((state, diagnostics, True))
    return state, diagnostics
