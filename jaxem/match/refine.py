"""Continuous refinement of a particle's position, pose and defocus."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, ArrayLike, Float

from jaxem.geometry import Scalar
from jaxem.match.exact import Patch, Placement, exact_score, unit_spectrum
from jaxem.match.filtering import FilteredMicrograph
from jaxem.match.template import Template
from jaxem.match.whitening import Transfer

# Steps are measured in widths of the score's peak, so one optimiser suits every template.
_OPTIMISER = optax.chain(optax.clip_by_global_norm(1.0), optax.sgd(1.0, momentum=0.3))
# Bounds a step, along an axis that the score ignores, to about 3 px, 0.3 rad or 1000 Å.
_LEAST_CURVATURE = np.array([0.1, 0.1, 10, 10, 10, 0.01])


@jax.jit
def peak_curvatures(
    template: Template, transfer: Transfer, rotations: Float[ArrayLike, "count 3 3"]
) -> Float[Array, "count 6 6"]:
    """The Fisher information of particles of unit SNR, along the axes of `Placement.moved`."""

    def curvature(rotation: Array) -> Array:
        origin = Placement(jnp.zeros(2), rotation, 0.0)
        slopes = jax.jacfwd(
            lambda step: unit_spectrum(template, transfer, origin.moved(step), jnp.zeros(2))
        )(jnp.zeros(6))
        slopes = jnp.concatenate([slopes.real, slopes.imag])
        return jnp.matmul(slopes.T, slopes, precision="highest")

    return jax.lax.map(curvature, rotations)


def step_axes(
    curvature: Float[np.ndarray, "6 6"], defocus_range_A: float
) -> Float[np.ndarray, "6 6"]:
    """Axes along which the score's peak has unit width. With no range, none changes the defocus."""
    free = 6 if defocus_range_A else 5
    values, vectors = np.linalg.eigh((curvature + np.diag(_LEAST_CURVATURE))[:free, :free])
    return np.pad(vectors / np.sqrt(values) @ vectors.T, (0, 6 - free)).astype(np.float32)


def refine_placement(
    filtered: FilteredMicrograph,
    template: Template,
    axes: Float[ArrayLike, "6 6"],
    defocus_range_A: Scalar,
    steps: Scalar,
    start: Placement,
) -> tuple[Placement, Float[Array, ""]]:
    """The best of the placements that a climb from `start` scores, and its exact score."""
    score = partial(exact_score, Patch.at(filtered, start.position_px, template.box), template)

    def place(coordinates: Array) -> Placement:
        moved = start.moved(jnp.matmul(axes, coordinates, precision="highest"))
        offset_A = jnp.clip(moved.defocus_offset_A, -1 * defocus_range_A, defocus_range_A)
        return moved._replace(defocus_offset_A=offset_A)

    def climb(_: Array, carry: tuple) -> tuple:
        coordinates, state, best, best_score = carry
        value, slope = jax.value_and_grad(lambda at: score(place(at)))(coordinates)
        # A peak's curvature is its height, so this is Newton's step.
        update, state = _OPTIMISER.update(-slope / jnp.maximum(value, 2), state)
        best = jnp.where(value > best_score, coordinates, best)
        return optax.apply_updates(coordinates, update), state, best, jnp.fmax(value, best_score)

    zero = jnp.zeros(6)
    carry = jax.lax.fori_loop(0, steps, climb, (zero, _OPTIMISER.init(zero), zero, jnp.zeros(())))
    return place(carry[2]), carry[3]
