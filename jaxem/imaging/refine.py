"""Continuous refinement of a whole pose."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Complex, Float, Int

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
    spectrum: Complex[Array, "*grid half"],
    frequencies: Float[ArrayLike, "2 points"],
    label: Int[ArrayLike, ""] | None = None,
) -> tuple[Float[Array, "3 3"], Float[Array, "2"]]:
    """One Gauss–Newton step up the likelihood, in all three angles and the origin together.

    The origin is a fraction of the box, since frequencies are in cycles per box. Against the
    spectrum of an image, only the in-plane angle turns. A `label` picks one of a stack of spectra.
    """
    points = slice_points(rotation, frequencies)
    reference, slope_along = jax.linearize(
        lambda at: interpolate_spectrum(spectrum, at, label), points
    )
    residual = observed * centring_phase(origin_boxes, frequencies) - transfer * reference

    # Of the five parameters, three turn the slice about x, y and z, and two ramp its phase.
    about_x, about_y, about_z, along_x, along_y = np.eye(5, dtype=np.float32)[:, :, None]
    (x, y, z), (kx, ky) = points[:, None], jnp.asarray(frequencies)[:, None]
    slope_x, slope_y, slope_z = (
        slope_along(jnp.broadcast_to(axis, points.shape))[None] for axis in jnp.eye(3)[:, :, None]
    )
    turned = (
        (about_y * z - about_z * y) * slope_x
        + (about_z * x - about_x * z) * slope_y
        + (about_x * y - about_y * x) * slope_z
    )
    ramped = 2j * jnp.pi * (along_x * kx + along_y * ky) * reference[None]
    jacobian = (jnp.sqrt(weights) * transfer)[None] * (turned + ramped)
    residual = jnp.sqrt(weights) * residual
    with jax.default_matmul_precision("highest"):
        normal = jacobian.real @ jacobian.real.T + jacobian.imag @ jacobian.imag.T
        gradient = jacobian.real @ residual.real + jacobian.imag @ residual.imag
    step = jnp.linalg.solve(normal + jnp.diag(1e-3 * jnp.diag(normal) + _PRIOR_PRECISION), gradient)
    return compose(rotation, vector_to_matrix(-step[:3])), origin_boxes + step[3:]
