"""Even grids on the sphere and on SO(3)."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from jaxem.geometry.rotations import Rotation, compose, inplane_rotation


def sphere_grid(count: int) -> Float[Array, "count 3"]:
    """Unit vectors on a Fibonacci spiral, about 203° / √count apart."""
    index = np.arange(count)
    z = 1 - (2 * index + 1) / count
    azimuth = np.pi * (3 - np.sqrt(5)) * index
    radius = np.sqrt(1 - z**2)
    return jnp.array(np.stack([radius * np.cos(azimuth), radius * np.sin(azimuth), z], axis=1))


def view_along(direction: Float[ArrayLike, "3"]) -> Rotation:
    """The rotation that projects along a unit vector, with psi = 0."""
    x, y, z = jnp.asarray(direction)
    rot = jnp.arctan2(y, x)
    cos, sin = jnp.cos(rot), jnp.sin(rot)
    return jnp.array([[z * cos, z * sin, -jnp.hypot(x, y)], [-sin, cos, 0], [x, y, z]])


def opposite_view(rotation: Float[ArrayLike, "3 3"]) -> Rotation:
    """The view from behind, whose projection is the mirror image x → −x."""
    return jnp.asarray(rotation) * jnp.array([[-1.0], [1.0], [-1.0]])


def so3_grid(directions: int, angles: int) -> Float[Array, "directions angles 3 3"]:
    """The grid S² × S¹: every direction of `sphere_grid` at equally spaced in-plane angles."""
    views = jax.vmap(view_along)(sphere_grid(directions))
    turns = jax.vmap(inplane_rotation)(jnp.arange(angles) * 360 / angles)
    return compose(turns[None], views[:, None])
