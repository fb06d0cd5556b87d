"""Point groups on RELION's axes."""

import re

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int
from scipy.spatial.transform import Rotation

from jaxem.geometry.rotations import compose

MAX_FOLD = 99
_GOLDEN = (1 + 5**0.5) / 2
_X, _Y, _Z = np.eye(3)
# Each generator is (fold, axis).
_POLYHEDRAL: dict[str, list[tuple[int, ArrayLike]]] = {
    "T1": [(2, _Z), (2, _X), (3, np.ones(3))],
    "T2": [(3, _Z), (2, np.array([0, 2**0.5, 1]))],
    "O": [(4, _Z), (4, _X)],
    "I1": [(2, _Z), (2, _X), (5, np.array([0, 1, _GOLDEN]))],
    "I2": [(2, _Z), (2, _X), (5, np.array([1, 0, _GOLDEN]))],
}


def _generators(name: str) -> list[tuple[int, ArrayLike]]:
    symbol = {"T": "T2", "I": "I2"}.get(name.upper(), name.upper())
    if symbol in _POLYHEDRAL:
        return _POLYHEDRAL[symbol]
    match = re.fullmatch(r"([CD])([1-9][0-9]*)", symbol)
    if not match or int(match[2]) > MAX_FOLD:
        raise ValueError(
            f"Unknown symmetry {name!r}: use Cn or Dn (n up to {MAX_FOLD}), "
            "T, T1, T2, O, I, I1 or I2."
        )
    return [(int(match[2]), _Z)] + ([(2, _X)] if match[1] == "D" else [])


def point_group(name: str) -> Float[np.ndarray, "order 3 3"]:
    """The rotations of Cn, Dn, T, O or I, the identity first.

    T is T2 and I is I2. T1, which is cisTEM's T, has its two-fold axes on x, y and z.
    """
    generators = [
        Rotation.from_rotvec(2 * np.pi / fold * np.divide(axis, np.linalg.norm(axis))).as_matrix()
        for fold, axis in _generators(name)
    ]
    members = [np.eye(3)]
    for member in members:  # The list grows until it is closed under the generators.
        for product in (generator @ member for generator in generators):
            if np.abs(np.array(members) - product).max(axis=(1, 2)).min() > 1e-6:
                members.append(product)
    return np.array(members, np.float32)


def unique_directions(
    directions: Float[ArrayLike, "count 3"], group: Float[ArrayLike, "order 3 3"]
) -> Float[Array, "unique 3"]:
    """The part of a sphere grid that covers every view once, given symmetry and opposite views.

    It is the cell of directions that are nearer to a generic pole than to any mate of that pole.
    """
    directions, group = jnp.asarray(directions), jnp.asarray(group)
    pole = jnp.array([0.13, 0.29, 0.95])
    mates = jnp.matmul(jnp.concatenate([group, -group]), pole, precision="highest")
    nearness = jnp.matmul(directions, mates.T, precision="highest")
    depth_in_cell = nearness[:, 0] - nearness[:, 1:].max(axis=1)
    return directions[jax.lax.top_k(depth_in_cell, -(-len(directions) // len(mates)))[1]]


def nearest_direction(
    direction: Float[ArrayLike, "3"],
    grid: Float[ArrayLike, "count 3"],
    group: Float[ArrayLike, "order 3 3"],
) -> Int[Array, ""]:
    """The index of the grid point that lies closest to any symmetry mate of a direction."""
    return (
        jnp.einsum("i,gij,cj->gc", direction, group, grid, precision="highest").max(axis=0).argmax()
    )


def pose_change_deg(
    old: Float[ArrayLike, "3 3"], new: Float[ArrayLike, "3 3"], group: Float[ArrayLike, "order 3 3"]
) -> Float[Array, "2"]:
    """How far the viewing direction moved and the image turned, for the nearest symmetry mate."""
    changes = compose(compose(new, group), jnp.transpose(old))
    change = changes[jnp.argmax(changes[:, 2, 2])]
    tilt = jnp.arctan2(jnp.hypot(change[2, 0], change[2, 1]), change[2, 2])
    twist = jnp.arctan2(change[0, 1] - change[1, 0], change[0, 0] + change[1, 1])
    return jnp.rad2deg(jnp.array([tilt, jnp.abs(twist)]))
