"""What happens to the state between stages."""

from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from jaxem.abinitio.reference import make_reference
from jaxem.abinitio.stage import Stage
from jaxem.abinitio.state import State
from jaxem.geometry import compose
from jaxem.imaging import Poses
from jaxem.maps import find_symmetry_axes, move_sums, resize_sums


@partial(jax.jit, static_argnames="box")
def begin_stage(state: State, box: int) -> State:
    """The state for a stage with this box. New shells hold no signal until a step fills them."""
    sums = state.sums if box == state.sums.box else resize_sums(state.sums, box)
    return replace(
        state, sums=sums, objective=state.objective.for_box(box), iteration=jnp.zeros((), int)
    )


@jax.jit
def impose_symmetry(
    state: State, group: Float[ArrayLike, "order 3 3"], stage: Stage
) -> tuple[State, Float[Array, ""]]:
    """Find the group's axes in the stage's reference, and move the map and all poses onto them.

    Also returns the correlation between the map's symmetry mates before they are averaged.
    """
    pixel_size_A = state.objective.field_A / state.sums.box
    volume = make_reference(state, stage).volume
    frame, correlation = find_symmetry_axes(
        volume, group, state.objective.diameter_A / 2 / pixel_size_A
    )
    rotations, origins_A = state.poses
    centre_in_image_A = (
        jnp.sum(rotations[:, :2] * frame.centre_px[None, None], axis=2) * pixel_size_A
    )
    poses = Poses(compose(rotations, frame.matrix), origins_A - centre_in_image_A)
    return replace(
        state, sums=move_sums(state.sums, frame), poses=poses, group=jnp.asarray(group)
    ), correlation
