"""Rotations as 3 × 3 matrices on (x, y, z), in RELION's convention.

A map point `r` lands at the first two components of `rotation @ r`. The first two rows thus span
the Fourier slice, and the third is the viewing direction.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray, Real

from jaxem.geometry.shapes import checks_shapes

Scalar = Real[ArrayLike, ""]
"""One number, which may be traced."""
Rotation = Float[Array, "3 3"]


def compose(
    second: Float[ArrayLike, "... 3 3"], first: Float[ArrayLike, "... 3 3"]
) -> Float[Array, "... 3 3"]:
    """The product `second @ first`, in full precision on every device."""
    with jax.numpy_rank_promotion("allow"):
        return jnp.matmul(second, first, precision="highest")


@checks_shapes
def inplane_rotation(psi_deg: Scalar) -> Rotation:
    """The rotation that adds `psi_deg` to a pose's in-plane angle when applied after it."""
    cos, sin = jnp.cos(jnp.deg2rad(psi_deg)), jnp.sin(jnp.deg2rad(psi_deg))
    return jnp.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])


@checks_shapes
def euler_to_matrix(angles_deg: Float[ArrayLike, "3"]) -> Rotation:
    """The matrix (Rz(rot) Ry(tilt) Rz(psi))ᵀ of RELION's (rot, tilt, psi)."""
    rot, tilt, psi = jnp.asarray(angles_deg)
    cos, sin = jnp.cos(jnp.deg2rad(tilt)), jnp.sin(jnp.deg2rad(tilt))
    tilting = jnp.array([[cos, 0, -sin], [0, 1, 0], [sin, 0, cos]])
    return compose(inplane_rotation(psi), compose(tilting, inplane_rotation(rot)))


@checks_shapes
def matrix_to_euler(rotation: Float[ArrayLike, "3 3"]) -> Float[Array, "3"]:
    """RELION's (rot, tilt, psi) in degrees, with tilt in [0, 180]. Singular at both ends."""
    x, y, z = jnp.asarray(rotation)[2]
    rot = jnp.rad2deg(jnp.arctan2(y, jnp.where(x == 0, 0, x)))  # −0 would give 180° at a pole.
    tilt = jnp.rad2deg(jnp.arctan2(jnp.hypot(x, y), z))
    # Psi is whatever turn remains, which stays right at the poles, where rot is arbitrary.
    rest = compose(rotation, euler_to_matrix(jnp.array([rot, tilt, 0])).T)
    return jnp.array([rot, tilt, jnp.rad2deg(jnp.arctan2(rest[0, 1], rest[0, 0]))])


def _quaternion_to_matrix(quaternion: Float[Array, "4"]) -> Rotation:
    w, x, y, z = quaternion / jnp.linalg.norm(quaternion)
    return jnp.array(
        [
            [1 - 2 * (y * y + z * z), 2 * (x * y - w * z), 2 * (x * z + w * y)],
            [2 * (x * y + w * z), 1 - 2 * (x * x + z * z), 2 * (y * z - w * x)],
            [2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)],
        ]
    )


@checks_shapes
def vector_to_matrix(vector_rad: Float[ArrayLike, "3"]) -> Rotation:
    """The right-handed turn about a vector by its length. Differentiable at zero."""
    vector = jnp.asarray(vector_rad)
    angle = jnp.sqrt(jnp.sum(vector**2) + 1e-12)
    axis_part = vector * jnp.sin(angle / 2) / angle
    return _quaternion_to_matrix(jnp.append(jnp.cos(angle / 2), axis_part))


def random_rotations(key: PRNGKeyArray, count: int) -> Float[Array, "count 3 3"]:
    """Rotations drawn uniformly from SO(3)."""
    return jax.vmap(_quaternion_to_matrix)(jax.random.normal(key, (count, 4)))


@checks_shapes
def angle_between_deg(a: Float[ArrayLike, "3 3"], b: Float[ArrayLike, "3 3"]) -> Float[Array, ""]:
    """The angle of the turn that takes one rotation to the other."""
    chord = jnp.sqrt(jnp.sum(jnp.subtract(a, b) ** 2) / 8 + 1e-20)  # Keeps the gradient finite.
    return jnp.rad2deg(2 * jnp.arcsin(jnp.minimum(chord, 1)))
