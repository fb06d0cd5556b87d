"""One iteration: match a batch against the map, and fold it into the next map."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jaxem.abinitio.insertion import insert_particles, spread_over_mates
from jaxem.abinitio.reference import Reference, make_reference
from jaxem.abinitio.search import search_globally
from jaxem.abinitio.stage import Stage
from jaxem.abinitio.state import State
from jaxem.abinitio.weighting import state_weights
from jaxem.geometry import pose_change_deg
from jaxem.imaging import Batch, Candidates, particle_keys
from jaxem.maps import resolution_A
from jaxem.parallel import Share, align_particles, along_stage

_SETTLED_DEG = 0.5


class Info(NamedTuple):
    """Diagnostics of one iteration."""

    lowpass_A: Float[Array, ""]
    resolution_A: Float[Array, ""]
    """Where the running half maps' FSC falls under 0.5, in the best state."""
    direction_change_deg: Float[Array, ""]
    """The median, since each particle was last seen."""
    settled_fraction: Float[Array, ""]
    kept_fraction: Float[Array, ""]
    """The mean weight."""
    log_likelihood: Float[Array, ""]
    """Per particle, at its pose and within the limit, if the noise had the residuals' spectrum."""


Callback = Callable[[State, Info, Stage], object]
"""Called after every iteration, with NumPy copies of the state and the diagnostics."""


def _candidates(
    key: PRNGKeyArray, batch: Batch, share: Share, reference: Reference, state: State, stage: Stage
) -> Candidates:
    last = jax.tree.map(lambda field: field[batch.indices], Candidates(state.poses, state.labels))
    found = []
    if stage.search != "local":
        found.append(search_globally(key, batch, share, last, reference, state, stage))
    if stage.search == "local" or stage.polish == "pose":  # A polished pose may beat the grid.
        tried = jnp.arange(state.states if stage.docked else 1)
        poses, labels = jax.tree.map(lambda field: jnp.repeat(field[:, None], len(tried), 1), last)
        found.append(Candidates(poses, (labels + tried[None]) % state.states))
    return jax.tree.map(lambda *fields: jnp.concatenate(fields, axis=1), *found)


@partial(jax.jit, static_argnames="axis")
def step(
    key: PRNGKeyArray, state: State, batch: Batch, stage: Stage, axis: str | None = None
) -> tuple[State, Info]:
    """Find new poses and states for a batch, whose box must be the state's. Update maps and noise.

    If the stage has a `shared_A`, the whole batch must come from one half set. Under a `pmap`
    with this `axis`, the batch has all the indices but only this device's `Share` of the particles.
    """
    search_key, align_key = jax.random.split(key)
    (particles, indices), objective = batch, state.objective
    halves, share = state.halves[indices], Share(axis, jnp.size(indices))
    own = Batch(particles, share.own(indices))
    reference = make_reference(state, stage, halves[0])
    temperature, memory = (
        along_stage(ends, state.iteration, stage.iterations)
        for ends in (stage.temperature, stage.memory)
    )
    heated = replace(state, objective=objective._replace(noise=temperature * objective.noise))
    found = align_particles(
        particle_keys(align_key, own.indices),
        particles,
        _candidates(search_key, own, share, reference, heated, stage),
        reference.spectra,
        heated.objective,
        reference.limit_shell,
        stage.shift_grid,
        stage.polish,
    )
    labels, new, fit = share.gather(found)

    weights = state_weights(fit, labels, state, stage)
    portions = (weights + 1e-6) / jnp.sum(weights + 1e-6)
    objective = objective.learn_noise(fit.noise, portions)
    if stage.shift_grid > 1:
        objective = objective.learn_origins(new.origins_A, portions)

    # A half set that the batch does not renew keeps its sums.
    kept = jnp.tile(jnp.ones(2).at[halves].set(memory), state.states)
    sums = jax.tree.map(lambda part: kept[:, None, None, None] * part, state.sums)
    mates = spread_over_mates(new, state.group, jnp.arange(share.rows))
    mates, rows = share.own((mates, 2 * labels + halves))
    sums = share.accumulate(
        lambda sums: insert_particles(sums, particles, mates, share.own_weights(weights), rows),
        sums,
    )
    change_deg = jax.vmap(pose_change_deg, (0, 0, None))(
        state.poses.rotations[indices], new.rotations, state.group
    )
    shell = jnp.arange(len(objective.noise))
    in_band = shell <= reference.limit_shell
    info = Info(
        lowpass_A=objective.field_A / reference.limit_shell,
        resolution_A=jax.vmap(resolution_A, (0, None, None))(
            reference.fsc, objective.field_A, 0.5
        ).min(),
        direction_change_deg=jnp.median(change_deg[:, 0]),
        settled_fraction=jnp.mean(change_deg[:, 0] < _SETTLED_DEG),
        kept_fraction=weights.mean(),
        log_likelihood=-jnp.sum(in_band * jnp.pi * shell * jnp.log(fit.noise.mean(axis=0) + 1e-30)),
    )
    return replace(
        state,
        sums=sums,
        objective=objective,
        poses=jax.tree.map(lambda whole, part: whole.at[indices].set(part), state.poses, new),
        labels=state.labels.at[indices].set(labels),
        weights=state.weights.at[indices].set(weights),
        thresholds_deg=(state.thresholds_deg + change_deg.mean(axis=0)) / 2,
        iteration=state.iteration + 1,
    ), info
