"""One iteration: match a batch against the map, and fold it into the next map."""

from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jaxem.abinitio.insertion import insert_particles, spread_over_mates
from jaxem.abinitio.reference import make_reference
from jaxem.abinitio.search import search_globally
from jaxem.abinitio.stage import Stage
from jaxem.abinitio.state import State
from jaxem.geometry import pose_change_deg
from jaxem.imaging import Batch, particle_weights
from jaxem.maps import resolution_A
from jaxem.parallel import align_particles, along_stage

_SETTLED_DEG = 0.5


class Info(NamedTuple):
    """Diagnostics of one iteration."""

    lowpass_A: Float[Array, ""]
    resolution_A: Float[Array, ""]
    """Where the running half maps' FSC falls under 0.5."""
    direction_change_deg: Float[Array, ""]
    """The median, since each particle was last seen."""
    settled_fraction: Float[Array, ""]
    kept_fraction: Float[Array, ""]
    """The mean weight."""


@jax.jit
def step(key: PRNGKeyArray, state: State, batch: Batch, stage: Stage) -> tuple[State, Info]:
    """Find new poses for a batch, whose box must be that of the state, and update map and noise."""
    search_key, align_key = jax.random.split(key)
    particles, indices = batch
    reference = make_reference(state, stage)

    temperature = along_stage(stage.temperature, state.iteration, stage.iterations)
    heated = state.objective._replace(noise=temperature * state.objective.noise)

    old = jax.tree.map(lambda field: field[indices], state.poses)
    candidates = []
    if stage.search != "local":
        candidates.append(
            search_globally(
                search_key, particles, old, reference, replace(state, objective=heated), stage
            )
        )
    if stage.search == "local" or stage.polish == "pose":  # A polished pose may beat the grid.
        candidates.append(jax.tree.map(lambda field: field[:, None], old))
    joined = jax.tree.map(lambda *fields: jnp.concatenate(fields, axis=1), *candidates)
    _, new, fit = align_particles(
        align_key,
        particles,
        joined,
        jnp.zeros(joined.origins_A.shape[:2], int),
        lambda _: reference.spectrum,
        heated,
        reference.limit_shell,
        stage.shift_grid,
        stage.polish,
    )

    weights = jnp.where(stage.reject_junk, particle_weights(fit, state.objective.noise), 1)
    share = (weights + 1e-6) / jnp.sum(weights + 1e-6)
    memory = along_stage(stage.memory, state.iteration, stage.iterations)
    sums = jax.tree.map(lambda part: memory * part, state.sums)
    mates = spread_over_mates(new, state.group, jnp.arange(particles.count))
    change_deg = jax.vmap(pose_change_deg, (0, 0, None))(old.rotations, new.rotations, state.group)
    objective = state.objective.learn_noise(fit.noise, share)
    if stage.shift_grid > 1:
        objective = objective.learn_origins(new.origins_A, share)
    state = replace(
        state,
        sums=insert_particles(sums, particles, mates, weights, state.halves[indices]),
        objective=objective,
        poses=jax.tree.map(lambda whole, part: whole.at[indices].set(part), state.poses, new),
        weights=state.weights.at[indices].set(weights),
        thresholds_deg=(state.thresholds_deg + change_deg.mean(axis=0)) / 2,
        iteration=state.iteration + 1,
    )
    return state, Info(
        lowpass_A=objective.field_A / reference.limit_shell,
        resolution_A=resolution_A(reference.fsc, objective.field_A, 0.5),
        direction_change_deg=jnp.median(change_deg[:, 0]),
        settled_fraction=jnp.mean(change_deg[:, 0] < _SETTLED_DEG),
        kept_fraction=weights.mean(),
    )
