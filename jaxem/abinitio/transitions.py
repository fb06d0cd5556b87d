"""What happens to the state between stages."""

from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from jaxem.abinitio.reference import make_reference
from jaxem.abinitio.sampling import deal
from jaxem.abinitio.stage import Stage
from jaxem.abinitio.state import State
from jaxem.geometry import compose
from jaxem.imaging import Poses, shell_index
from jaxem.maps import Frame, Sums, find_symmetry_axes, in_pairs, move_sums, resize_sums


@partial(jax.jit, static_argnames="box")
def begin_stage(state: State, box: int) -> State:
    """The state for a stage with this box. New shells hold no signal until a step fills them."""
    sums = state.sums if box == state.sums.box else resize_sums(state.sums, box)
    return replace(
        state, sums=sums, objective=state.objective.for_box(box), iteration=jnp.zeros((), int)
    )


@partial(jax.jit, static_argnames="states")
def split_states(key: PRNGKeyArray, state: State, states: int) -> State:
    """Copy a single map into docked states, and deal the particles to them (2.10)."""
    sums = jax.tree.map(lambda part: jnp.tile(part / states, (states, 1, 1, 1)), state.sums)
    return replace(state, sums=sums, labels=deal(key, len(state.labels), states))


@jax.jit
def twin(state: State) -> State:
    """The state whose map departs from its spherical average in the opposite sense.

    Projections of the two have the same mean and covariance, so a search that starts from a round
    map falls toward either, and does not come back.
    """
    numerator, denominator = state.sums
    grid = numerator.shape[1]
    shell = shell_index(grid, 3)
    total, weight = (jnp.zeros(grid).at[shell].add(part.real.sum(axis=0)) for part in state.sums)
    spherical = (total / (weight + 1e-12))[shell]
    return replace(state, sums=Sums(2 * spherical[None] * denominator - numerator, denominator))


@jax.jit
def extend(state: State, halves: Int[ArrayLike, " new"]) -> State:
    """Make room for more particles, in these half sets, at the indices after the last.

    They get their poses from the first global search that sees them.
    """
    count = jnp.shape(halves)[0]
    unseen = Poses(jnp.tile(jnp.eye(3), (count, 1, 1)), jnp.zeros((count, 2)))
    poses, labels, weights, halves = jax.tree.map(
        lambda old, new: jnp.concatenate([old, new], dtype=old.dtype),
        (state.poses, state.labels, state.weights, state.halves),
        (unseen, jnp.zeros(count), jnp.zeros(count), halves),
    )
    return replace(state, poses=poses, labels=labels, weights=weights, halves=halves)


@jax.jit
def impose_symmetry(
    state: State, group: Float[ArrayLike, "order 3 3"], stage: Stage
) -> tuple[State, Float[Array, " states"]]:
    """Find the group's axes in each of the stage's references, and move maps and poses onto them.

    Also returns the correlation between each map's symmetry mates before they are averaged.
    """
    pixel_size_A = state.objective.field_A / state.sums.box
    radius_px = state.objective.diameter_A / 2 / pixel_size_A

    def onto_axes(one: tuple[Array, Sums]) -> tuple[Sums, Frame, Array]:
        frame, correlation = find_symmetry_axes(one[0], group, radius_px)
        return move_sums(one[1], frame), frame, correlation

    volumes = make_reference(state, stage).volumes
    pairs, frames, correlations = jax.lax.map(onto_axes, (volumes, in_pairs(state.sums)))
    (rotations, origins_A), own = state.poses, Frame(*(field[state.labels] for field in frames))
    centre_in_image_A = jnp.sum(rotations[:, :2] * own.centre_px[:, None], axis=2) * pixel_size_A
    return replace(
        state,
        sums=Sums(*(jax.lax.collapse(part, 0, 2) for part in pairs)),
        poses=Poses(compose(rotations, own.matrix), origins_A - centre_in_image_A),
        group=jnp.asarray(group),
    ), correlations
