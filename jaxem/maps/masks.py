"""Soft masks."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxem.geometry import Scalar


def position_axes(box: int, ndim: int) -> list[Float[Array, "..."]]:
    """The coordinates (x, y[, z]) about the centre, each shaped to broadcast against the box."""
    return list(jnp.meshgrid(*[jnp.arange(box) - box / 2] * ndim, indexing="ij", sparse=True))[::-1]


def soft_sphere(box: int, ndim: int, radius_px: Scalar, edge_px: Scalar) -> Float[Array, "..."]:
    """A disc or ball that falls smoothly from 1 to 0 over an edge centred on the radius."""
    distance = jnp.sqrt(sum(axis**2 for axis in position_axes(box, ndim)))
    inside = jnp.clip((radius_px - distance) / edge_px + 0.5, 0, 1)
    return inside**2 * (3 - 2 * inside)


def flatten_solvent(
    values: Float[Array, "*shape"], mask: Float[Array, "*shape"]
) -> Float[Array, "*shape"]:
    """Mask an image or map, after moving the mean level outside the mask to zero."""
    return mask * (values - jnp.sum((1 - mask) * values) / jnp.maximum(jnp.sum(1 - mask), 1))


def particle_mask(box: int, diameter_boxes: Scalar, ndim: int = 3) -> Float[Array, "..."]:
    """The soft ball or disc around a molecule whose diameter is given as a fraction of the box."""
    return soft_sphere(box, ndim, diameter_boxes * box / 2, diameter_boxes * box / 10)
