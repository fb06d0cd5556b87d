"""Finding a map's symmetry axes, and docking one map on another.

Both score a grid of frames on a few points of a small copy of the map, then polish the best by
gradient ascent.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, ArrayLike, Float

from jaxem.geometry import Scalar, compose, random_rotations, sphere_grid, vector_to_matrix
from jaxem.imaging import fourier_crop
from jaxem.maps.filters import lowpass
from jaxem.maps.fsc import fourier_correlation
from jaxem.maps.masks import flatten_solvent, particle_mask
from jaxem.maps.transform import Frame, centre_of_mass_px, move_to_frame, sample_in_frame

_BOX = 40
_GRID_FRAMES = 24_000  # About 9° apart.
_POLISHED_FRAMES = 12
_POLISH_STEPS = 60
# Shells across the diameter, and the number of points, for the grid and for polishing.
_COARSE, _FINE = (6, 250), (11, 3000)

Points = Float[Array, "count 3"]
Score = Callable[[Frame], Float[Array, ""]]


def _ball_points(count: int, radius_px: Scalar) -> Points:
    depth = (np.arange(count) * 2**0.5 % 1) ** (1 / 3)
    return sphere_grid(count) * depth[:, None].astype("f") * radius_px


def _sample(
    volume: Float[Array, "box box box"], frame: Frame, points: Points
) -> Float[Array, " count"]:
    """The map at points of a frame, less their mean and at unit length."""
    values = sample_in_frame(volume, frame, list(points.T))
    values = values - values.mean()
    return values / jnp.sqrt(jnp.sum(values**2) + 1e-30)


def _polish(score: Score, start: Frame) -> tuple[Frame, Float[Array, ""]]:
    optimiser = optax.adam(optax.cosine_decay_schedule(0.03, _POLISH_STEPS))

    def moved(change: Float[Array, "6"]) -> Frame:
        turned = compose(start.matrix, vector_to_matrix(change[:3]))
        return Frame(turned, start.centre_px + change[3:] * _BOX / 4)

    def ascend(carry: tuple, _: None) -> tuple[tuple, Array]:
        change, state = carry
        loss, gradient = jax.value_and_grad(lambda change: -score(moved(change)))(change)
        update, state = optimiser.update(gradient, state)
        return (change + update, state), loss

    zero = jnp.zeros(6)
    (change, _), losses = jax.lax.scan(ascend, (zero, optimiser.init(zero)), length=_POLISH_STEPS)
    return moved(change), -losses[-1]


def _best_frame(
    coarse: Score,
    fine: Score,
    matrices: Float[Array, "frames 3 3"],
    place: Callable[[Array], Frame],
    box: int,
) -> tuple[Frame, Float[Array, ""]]:
    scores = jax.lax.map(lambda matrix: coarse(place(matrix)), matrices, batch_size=100)
    starts = matrices[jax.lax.top_k(scores, _POLISHED_FRAMES)[1]]
    frames, scores = jax.lax.map(lambda matrix: _polish(fine, place(matrix)), starts)
    best = jnp.argmax(scores)
    return Frame(frames.matrix[best], frames.centre_px[best] * box / _BOX), scores[best]


def _blurred(
    small: Float[Array, "box box box"], shells: int, radius_px: Scalar
) -> Float[Array, "box box box"]:
    return lowpass(small, shells * _BOX / (2 * radius_px))


def find_symmetry_axes(
    volume: Float[ArrayLike, "box box box"], group: Float[ArrayLike, "order 3 3"], radius_px: Scalar
) -> tuple[Frame, Float[Array, ""]]:
    """The frame in which a masked map best obeys a point group, and its mates' mean correlation."""
    box, order = np.shape(volume)[0], np.shape(group)[0]
    small, radius = fourier_crop(volume, _BOX), radius_px * _BOX / box

    def score(shells: int, count: int) -> Score:
        blurred, points = (
            _blurred(small, shells, radius),
            _ball_points(max(64, count // order), radius),
        )

        def mates_agree(frame: Frame) -> Array:
            frames = compose(frame.matrix, group)
            mates = jax.vmap(
                lambda matrix: _sample(blurred, Frame(matrix, frame.centre_px), points)
            )(frames)
            return (jnp.sum(mates.sum(axis=0) ** 2) - order) / (order * max(order - 1, 1))

        return mates_agree

    # Frames that differ by a member of the group are the same, so fewer cover them all.
    matrices = random_rotations(jax.random.key(0), 100 * -(-_GRID_FRAMES // (100 * min(order, 12))))
    centre = centre_of_mass_px(small)
    return _best_frame(score(*_COARSE), score(*_FINE), matrices, lambda m: Frame(m, centre), box)


def dock(
    moving: Float[ArrayLike, "box box box"],
    fixed: Float[ArrayLike, "box box box"],
    radius_px: Scalar,
) -> tuple[Frame, Float[Array, ""]]:
    """The frame, of either hand, in which one masked map matches another, and their correlation."""
    box = np.shape(moving)[0]
    moving, fixed, radius = (
        fourier_crop(moving, _BOX),
        fourier_crop(fixed, _BOX),
        radius_px * _BOX / box,
    )

    def score(shells: int, count: int) -> Score:
        blurred, points = _blurred(moving, shells, radius), _ball_points(count, radius)
        target = _sample(_blurred(fixed, shells, radius), Frame(jnp.eye(3), jnp.zeros(3)), points)
        return lambda frame: jnp.sum(target * _sample(blurred, frame, points))

    moving_centre, fixed_centre = centre_of_mass_px(moving), centre_of_mass_px(fixed)

    def centres_meet(matrix: Array) -> Frame:
        return Frame(matrix, moving_centre - jnp.sum(matrix * fixed_centre[None], axis=1))

    rotations = random_rotations(jax.random.key(0), _GRID_FRAMES)
    both_hands = jnp.concatenate([rotations, -rotations])
    return _best_frame(score(*_COARSE), score(*_FINE), both_hands, centres_meet, box)


@jax.jit
def docked_correlation(
    moving: Float[ArrayLike, "box box box"],
    fixed: Float[ArrayLike, "box box box"],
    diameter_boxes: Scalar,
) -> Float[Array, " shells"]:
    """The FSC of two maps, inside a `particle_mask`, after docking in the better hand."""
    box = np.shape(fixed)[0]
    mask = particle_mask(box, diameter_boxes)
    moving, fixed = jnp.asarray(moving), flatten_solvent(jnp.asarray(fixed), mask)
    frame, _ = dock(flatten_solvent(moving, mask), fixed, diameter_boxes * box / 2)
    return fourier_correlation(flatten_solvent(move_to_frame(moving, frame), mask), fixed)
