"""Continuous refinement of a whole pose."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Complex, Float

from jaxem.geometry import compose, vector_to_matrix
from jaxem.imaging.projection import interpolate_spectrum, slice_points
from jaxem.imaging.shifts import centring_phase

# Holds a step to about 0.1 rad, or a tenth of the box, where the reference is featureless.
_PRIOR_PRECISION = 50.0


def refine_pose(
    rotation: Float[ArrayLike, "3 3"],
    origin_boxes: Float[ArrayLike, "2"],
    observed: Complex[Array, " points"],
    transfer: Float[Array, " points"],
    weights: Float[Array, " points"],
    spectrum: Complex[Array, "grid grid half"],
    frequencies: Float[ArrayLike, "2 points"],
) -> tuple[Float[Array, "3 3"], Float[Array, "2"]]:
    """One Gauss–Newton step up the likelihood, in all three angles and the origin together.

    The origin is a fraction of the box, since frequencies are in cycles per box.
    """
    points = slice_points(rotation, frequencies)
    reference, slope_along = jax.linearize(lambda at: interpolate_spectrum(spectrum, at), points)
    residual = observed * centring_phase(origin_boxes, frequencies) - transfer * reference

    # A small turn about an axis moves each point by axis × point; a shift ramps the phase.
    x, y, z = points
    velocities = [(0 * x, -z, y), (z, 0 * y, -x), (-y, x, 0 * z)]
    turns = [slope_along(jnp.stack(velocity)) for velocity in velocities]
    shifts = [2j * jnp.pi * k * reference for k in jnp.asarray(frequencies)]
    root = jnp.sqrt(weights)
    columns = jnp.stack([*(root * transfer * column for column in turns + shifts), root * residual])
    with jax.default_matmul_precision("highest"):
        gram = columns.real @ columns.real.T + columns.imag @ columns.imag.T
    normal, gradient = gram[:5, :5], gram[:5, 5]
    step = jnp.linalg.solve(normal + jnp.diag(1e-3 * jnp.diag(normal) + _PRIOR_PRECISION), gradient)
    return compose(rotation, vector_to_matrix(-step[:3])), origin_boxes + step[3:]
