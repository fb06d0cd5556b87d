"""Changes to the classes themselves, between iterations and between stages."""

from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float

from jaxem.classify.state import State
from jaxem.geometry import Scalar
from jaxem.imaging import Poses
from jaxem.maps import Sums, centre_sums, in_pairs, resize_sums

_DWINDLING = 0.2  # Of an even share.
# A 2D average matches its members less well than a map does, so only clear misfits count.
_LEAST_WEIGHT = 0.1
_MOLECULE_RADIUS = 0.45  # Of the diameter, which users round up.


@partial(jax.jit, static_argnames="box")
def begin_stage(state: State, box: int) -> State:
    """The state for a stage with this box. New shells hold no signal until a step fills them."""
    sums, objective = resize_sums(state.sums, box), state.objective.for_box(box)
    return replace(state, sums=sums, objective=objective, iteration=jnp.zeros((), int))


def centre_classes(state: State, centres_px: Float[Array, "classes 2"]) -> State:
    """Move each class's given point to the centre of the box, and its members' origins with it."""
    sums = jax.vmap(centre_sums)(in_pairs(state.sums), centres_px)
    rotations, origins_A = state.poses
    moves_A = centres_px[state.labels] * state.objective.field_A / state.sums.box
    return replace(
        state,
        sums=jax.tree.map(lambda new, old: new.reshape(old.shape), sums, state.sums),
        poses=Poses(
            rotations, origins_A - jnp.sum(rotations[:, :2, :2] * moves_A[:, None], axis=2)
        ),
    )


def reseed(state: State, allowed: Bool[ArrayLike, ""]) -> State:
    """Let a dwindling class share the largest one's average. Random draws then split the two."""
    occupancy, classes = state.occupancy, jnp.arange(len(state.occupancy))
    smallest, largest = occupancy.argmin(), occupancy.argmax()
    dwindling = allowed & (occupancy[smallest] * len(classes) < _DWINDLING)
    split = dwindling & ((classes == smallest) | (classes == largest))
    source, share = jnp.where(split, largest, classes), jnp.where(split, 0.5, 1)
    sums = (
        (share[:, None, None, None] * part[source]).reshape(-1, *part.shape[2:])
        for part in in_pairs(state.sums)
    )
    return replace(state, sums=Sums(*sums), occupancy=share * occupancy[source])


@jax.jit
def set_aside(state: State, image_width_A: Scalar) -> State:
    """Confine doubtful picks to the weakest classes, so that they leave the others clean.

    A pick is doubtful if it lacks its class's detail, or lies so unusually far off centre that the
    edge of the image cuts the molecule.
    """
    origins_A, objective, seen = state.poses.origins_A, state.objective, state.weights > 0
    room_A = image_width_A / 2 - _MOLECULE_RADIUS * objective.diameter_A
    unusual = jnp.linalg.norm(origins_A, axis=1) > 2 * objective.origin_spread_A
    cut = unusual & (jnp.abs(origins_A).max(axis=1) > room_A)
    # Without noise, weights tell only a good fit from a perfect one.
    misfit = (state.weights < _LEAST_WEIGHT) & (state.scores < 0.5)
    doubtful = seen & (misfit | cut)

    tally = jnp.zeros_like(state.occupancy).at[state.labels]
    sizes = tally.add(seen)
    strength = tally.add(state.scores * ~doubtful) / jnp.maximum(sizes, 1)
    # Leftovers need few classes, and get none unless they would fill one.
    wanted = jnp.rint(len(strength) * doubtful.sum() / seen.sum() / 2)
    leftovers = (jnp.argsort(jnp.argsort(strength)) < wanted) | (2 * tally.add(doubtful) > sizes)
    return replace(state, aside=doubtful & leftovers.any(), leftovers=leftovers)
