"""The global search: every particle against every direction, then a choice of candidate poses."""

from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from jaxem.abinitio.reference import Reference
from jaxem.abinitio.sampling import (
    coupled_assignment,
    draw_in_neighbourhood,
    hill_climb,
    probability_table,
)
from jaxem.abinitio.stage import Stage
from jaxem.abinitio.state import State
from jaxem.geometry import (
    compose,
    nearest_direction,
    opposite_view,
    random_rotations,
    sphere_grid,
    unique_directions,
    view_along,
)
from jaxem.imaging import Batch, Candidates, Poses, Scan, draw_several, particle_keys
from jaxem.parallel import Share, map_batches, orient_particles, scan_particles

_POSTERIOR_CANDIDATES = 4


def _views(key: PRNGKeyArray, state: State, stage: Stage) -> Float[Array, "views 3 3"]:
    """One of each pair of opposite views. Turning the grid lets posterior draws reach any view."""
    directions = sphere_grid(stage.directions)
    if not stage.on_fixed_grid:
        directions = jnp.matmul(directions, random_rotations(key, 1)[0], precision="highest")
    return jax.vmap(view_along)(unique_directions(directions, state.group))


def _choose_directions(
    key: PRNGKeyArray,
    indices: Int[ArrayLike, " particles"],
    scores: Float[Array, "particles columns"],
    views: Float[Array, "2 directions 3 3"],
    last: Candidates,
    share: Share,
    state: State,
    stage: Stage,
) -> Int[Array, "particles candidates"]:
    """Columns run over opposite views, states and directions: a state only adds columns (2.10)."""
    keys = particle_keys(key, indices)
    match stage.search:
        case "posterior":
            count = min(_POSTERIOR_CANDIDATES, scores.shape[1])
            return jax.vmap(partial(draw_several, count=count))(keys, scores)
        case "hill_climbing":
            nearest = jax.vmap(nearest_direction, (0, None, None))(
                last.poses.rotations[:, 2], views[:, :, 2].reshape(-1, 3), state.group
            )
            opposite, direction = jnp.divmod(nearest, views.shape[1])
            previous = (opposite * state.states + last.labels) * views.shape[1] + direction
            return jax.vmap(hill_climb)(keys, scores, previous)[:, None]
        case "table":  # It couples all particles, so every device works through the whole of it.
            table = probability_table(share.gather(scores))
            return share.own(coupled_assignment(key, table, state.thresholds_deg[0]))[:, None]
        case own if callable(own):
            chosen = jax.vmap(own)(keys, scores)
            if chosen.ndim != 2 or not jnp.issubdtype(chosen.dtype, jnp.integer):
                found = f"{chosen.dtype} {list(chosen.shape[1:])}"
                raise ValueError(f"A search must return indices [candidates], not {found}.")
            return chosen
        case unknown:
            raise ValueError(f"Unknown search {unknown!r}.")


def search_globally(
    key: PRNGKeyArray,
    batch: Batch,
    share: Share,
    last: Candidates,
    reference: Reference,
    state: State,
    stage: Stage,
) -> Candidates:
    """Candidate poses on the grid, each in a state, given each particle's last ones.

    The batch is this device's share alone.
    """
    particles, indices = batch
    grid_key, offset_key, direction_key, angle_key = jax.random.split(key, 4)
    sizes = stage.rings, stage.harmonics, stage.trial_origins
    scan = Scan.plan(offset_key, state.objective, reference.limit_shell, *sizes)
    views, origins_A = _views(grid_key, state, stage), last.poses.origins_A
    directions = len(views)
    expanded = map_batches(
        jax.vmap(partial(scan.expand_reference, reference.spectra)),
        jnp.tile(views, (state.states, 1, 1)),
        jnp.repeat(jnp.arange(state.states), directions),
        item_bytes=64 * scan.samples.area.size,
    )
    matched, scores, trials = scan_particles(scan, expanded, particles, origins_A)

    scores, trials = (table.reshape(particles.count, -1) for table in (scores, trials))
    views = jnp.stack([views, jax.vmap(opposite_view)(views)])
    expanded = jnp.concatenate([expanded, expanded.conj()])
    chosen = _choose_directions(direction_key, indices, scores, views, last, share, state, stage)
    opposite, labels, direction = jnp.unravel_index(chosen, (2, state.states, directions))
    offsets_A = scan.offsets_A[jnp.take_along_axis(trials, chosen, axis=1)]

    draw = partial(draw_in_neighbourhood, threshold_deg=state.thresholds_deg[1])
    draw_angle = draw if stage.on_fixed_grid else None
    turns = orient_particles(
        particle_keys(angle_key, indices), scan, expanded, matched, chosen, offsets_A, draw_angle
    )
    rotations = compose(turns, views[opposite, direction])
    return Candidates(Poses(rotations, origins_A[:, None] + offsets_A), labels)
