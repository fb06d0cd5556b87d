"""Finding a map's symmetry axes, and docking one map on another.

Both score a grid of frames on a few points of a small copy of the map, then polish the best. A
docking has a fixed target, which allows angular harmonics for the grid, and Gauss–Newton steps.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, ArrayLike, Complex, Float

from jaxem.geometry import (
    Scalar,
    compose,
    random_rotations,
    so3_grid,
    sphere_grid,
    vector_to_matrix,
)
from jaxem.geometry.shapes import checks_shapes
from jaxem.imaging import angular_correlation, fourier_crop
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

_DIRECTIONS, _ANGLES, _RING_SAMPLES = 500, 48, 32
# Centres of mass miss each other when a part is absent, so the grid also tries these, in radii.
_OFFSETS, _OFFSET_RADII = 12, 0.18
# For each round of docking: frames kept of each hand, shells across the diameter, points, steps.
_ROUNDS = ((24, 6, 400, 5), (12, 9, 1200, 4), (1, 11, 10_000, 8))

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


def _blurred(
    small: Float[Array, "box box box"], shells: Scalar, radius_px: Scalar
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
    coarse, fine = score(*_COARSE), score(*_FINE)
    scores = jax.lax.map(lambda matrix: coarse(Frame(matrix, centre)), matrices, batch_size=100)
    starts = matrices[jax.lax.top_k(scores, _POLISHED_FRAMES)[1]]
    frames, scores = jax.lax.map(lambda matrix: _polish(fine, Frame(matrix, centre)), starts)
    best = jnp.argmax(scores)
    return Frame(frames.matrix[best], frames.centre_px[best] * box / _BOX), scores[best]


def _ring_harmonics(
    volume: Float[Array, "box box box"], frames: Frame, radius_px: Scalar
) -> Complex[Array, "frames harmonics rings"]:
    """For each frame, the map on rings about z that fill a ball, less its mean, at unit length."""
    shells = _COARSE[0]
    across, z = (np.mgrid[:shells, -shells:shells].reshape(2, -1, 1).astype("f") + 0.5) / shells
    across, z = (part[np.hypot(across, z)[:, 0] < 1] for part in (across, z))
    turn = np.exp(2j * np.pi * np.arange(_RING_SAMPLES)[None] / _RING_SAMPLES).astype("F")
    points = [jnp.multiply(radius_px, part) for part in (across * turn.real, across * turn.imag, z)]

    def harmonics(frame: Frame) -> Array:
        values = sample_in_frame(volume, frame, points)
        values = across**0.5 * (values - jnp.mean(across * values) / across.mean())
        return jnp.fft.rfft(values / jnp.sqrt(jnp.sum(values**2) + 1e-30))[:, :-1].T

    return jax.vmap(harmonics)(frames)


def _search_grid(
    moving: Float[Array, "box box box"], fixed: Float[Array, "box box box"], radius_px: Scalar
) -> tuple[Frame, Float[Array, "2 directions"]]:
    """For each hand and each direction of the z axis, the best frame and its score."""
    grid = so3_grid(_DIRECTIONS, _ANGLES).mT
    centre, hands = centre_of_mass_px(moving), jnp.array([1.0, -1.0])[:, None, None, None]
    offsets = jnp.pad(sphere_grid(_OFFSETS), ((1, 0), (0, 0))) * _OFFSET_RADII * radius_px
    pivots = centre_of_mass_px(fixed)[None] + offsets
    views = Frame(grid[:, 0], jnp.tile(centre, (_DIRECTIONS, 1)))
    mirrors = jnp.repeat(hands[:, 0] * jnp.eye(3)[None], len(pivots), axis=0)
    scores = angular_correlation(
        _ring_harmonics(fixed, Frame(mirrors, jnp.tile(pivots, (2, 1))), radius_px),
        _ring_harmonics(moving, views, radius_px),
        _ANGLES,
    )
    scores = scores.reshape(2, -1, _DIRECTIONS, _ANGLES).swapaxes(1, 2).reshape(2, _DIRECTIONS, -1)
    pivot, angle = jnp.divmod(scores.argmax(axis=-1), _ANGLES)
    matrices = hands * grid[np.arange(_DIRECTIONS)[None], angle]
    centres = centre[None, None] - jnp.sum(matrices * pivots[pivot][:, :, None], axis=-1)
    return Frame(matrices, centres), scores.max(axis=-1)


def _fitter(
    moving: Float[Array, "box box box"],
    fixed: Float[Array, "box box box"],
    points: Points,
    steps: int,
) -> Callable[[Frame], tuple[Frame, Float[Array, ""]]]:
    """Gauss–Newton ascent of the correlation, with the fixed map's slopes at every step."""
    nudges = 0.5 * np.concatenate([np.zeros((1, 3)), np.eye(3), -np.eye(3)], dtype="f")
    near = jax.vmap(lambda nudge: _sample(fixed, Frame(jnp.eye(3), nudge), points))(nudges)
    target, gradient = near[0], (near[1:4] - near[4:]).T
    slopes = jnp.concatenate([jnp.cross(points, gradient), gradient], axis=1)
    curvature = jnp.matmul(slopes.T, slopes, precision="highest")
    # A ball or a cylinder leaves some turns undetermined.
    curvature += jnp.eye(6) * (1e-6 * jnp.trace(curvature) + 1e-30)
    solver = jnp.matmul(jnp.linalg.inv(curvature), slopes.T, precision="highest")

    def step(frame: Frame, _: None) -> tuple[Frame, Array]:
        values = _sample(moving, frame, points)
        correlation = jnp.sum(values * target)
        # Only this share of the values answers to a move.
        residual = target - values / jnp.maximum(correlation, 0.5)
        change = jnp.sum(solver * residual[None], axis=1)
        centre = frame.centre_px + jnp.sum(frame.matrix * change[None, 3:], axis=1)
        return Frame(compose(frame.matrix, vector_to_matrix(change[:3])), centre), correlation

    def fit(start: Frame) -> tuple[Frame, Array]:
        frame, correlations = jax.lax.scan(step, start, length=steps)
        return frame, correlations[-1]

    return fit


@jax.jit
def dock(
    moving: Float[ArrayLike, "box box box"],
    fixed: Float[ArrayLike, "box box box"],
    radius_px: Scalar,
) -> tuple[Frame, Float[Array, ""]]:
    """The frame, of either hand, in which one masked map matches another, and their correlation."""
    box = np.shape(moving)[0]
    radius = radius_px * _BOX / box
    pair = jnp.stack([fourier_crop(volume, _BOX) for volume in (moving, fixed)])
    blur = jax.vmap(jax.vmap(_blurred, (0, None, None)), (None, 0, None))
    pairs = blur(pair, jnp.array([shells for _, shells, _, _ in _ROUNDS]), radius)
    frames, scores = _search_grid(pairs[0, 0], pairs[0, 1], radius)
    # Both hands go on to the end, since only fine detail tells them apart in some molecules.
    for blurred, (kept, _, count, steps) in zip(pairs, _ROUNDS, strict=True):
        best = np.arange(2)[:, None], jax.lax.top_k(scores, kept)[1]
        fit = _fitter(blurred[0], blurred[1], _ball_points(count, radius), steps)
        frames, scores = jax.vmap(jax.vmap(fit))(Frame(frames.matrix[best], frames.centre_px[best]))
    hand = jnp.argmax(scores[:, 0]), 0
    return Frame(frames.matrix[hand], frames.centre_px[hand] * box / _BOX), scores[hand]


@jax.jit
@checks_shapes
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
