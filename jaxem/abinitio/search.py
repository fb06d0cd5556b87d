"""The global search: every particle against every direction, then a choice of candidate poses."""

from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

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
from jaxem.imaging import Particles, Poses, Scan, draw_several
from jaxem.parallel import map_batches, orient_particles, scan_particles

_POSTERIOR_CANDIDATES = 4


def _views(key: PRNGKeyArray, state: State, stage: Stage) -> Float[Array, "views 3 3"]:
    """One of each pair of opposite views. Turning the grid lets posterior draws reach any view."""
    directions = sphere_grid(stage.directions)
    if stage.search == "posterior":
        directions = jnp.matmul(directions, random_rotations(key, 1)[0], precision="highest")
    return jax.vmap(view_along)(unique_directions(directions, state.group))


def _choose_directions(
    key: PRNGKeyArray,
    scores: Float[Array, "particles directions"],
    views: Float[Array, "directions 3 3"],
    poses: Poses,
    state: State,
    stage: Stage,
) -> Int[Array, "particles candidates"]:
    match stage.search:
        case "posterior":
            return draw_several(key, scores, min(_POSTERIOR_CANDIDATES, len(views)))
        case "hill_climbing":
            previous = jax.vmap(nearest_direction, (0, None, None))(
                poses.rotations[:, 2], views[:, 2], state.group
            )
            return jax.vmap(hill_climb)(jax.random.split(key, len(scores)), scores, previous)[
                :, None
            ]
        case "table":
            return coupled_assignment(key, probability_table(scores), state.thresholds_deg[0])[
                :, None
            ]
        case unknown:
            raise ValueError(f"Unknown search {unknown!r}.")


def search_globally(
    key: PRNGKeyArray,
    particles: Particles,
    poses: Poses,
    reference: Reference,
    state: State,
    stage: Stage,
) -> Poses:
    """Candidate poses on the grid, with axes [particles, candidates]."""
    grid_key, offset_key, direction_key, angle_key = jax.random.split(key, 4)
    sizes = stage.rings, stage.harmonics, stage.trial_origins
    scan = Scan.plan(offset_key, state.objective, reference.limit_shell, *sizes)
    points, views = scan.samples.area.size, _views(grid_key, state, stage)
    expanded = map_batches(
        jax.vmap(partial(scan.expand_reference, reference.spectrum)), views, item_bytes=64 * points
    )
    matched, scores, trials = scan_particles(scan, expanded, particles, poses.origins_A)

    scores, trials = (table.reshape(particles.count, -1) for table in (scores, trials))
    views = jnp.concatenate([views, jax.vmap(opposite_view)(views)])
    expanded = jnp.concatenate([expanded, expanded.conj()])
    chosen = _choose_directions(direction_key, scores, views, poses, state, stage)
    offsets_A = scan.offsets_A[jnp.take_along_axis(trials, chosen, axis=1)]

    draw = partial(draw_in_neighbourhood, threshold_deg=state.thresholds_deg[1])
    draw_angle = None if stage.search == "posterior" else draw
    turns = orient_particles(angle_key, scan, expanded, matched, chosen, offsets_A, draw_angle)
    return Poses(compose(turns, views[chosen]), poses.origins_A[:, None] + offsets_A)
