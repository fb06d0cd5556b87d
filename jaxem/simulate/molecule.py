"""A built-in test molecule."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxem.geometry import Scalar
from jaxem.maps import atoms_to_potential

PHANTOM_DIAMETER_A = 160.0

# Domains as (x, y, z, radius) in Å. No rotation or mirror maps them onto each other.
_DOMAINS = np.array(
    [
        [-14, -8, -10, 34],
        [34, 6, -14, 25],
        [46, 30, 16, 17],
        [-30, 36, 4, 21],
        [-8, -22, 38, 19],
        [14, -36, 50, 11],
        [-40, -34, -32, 13],
    ]
)
_BEAD_VOLUME_A3 = 900


def phantom_beads() -> Float[np.ndarray, "beads 3"]:
    """The positions in Å, about their centroid, of the equal beads that make up the phantom."""
    # NumPy promises that this generator's stream never changes.
    generator = np.random.RandomState(0)
    beads = []
    for *centre, radius in _DOMAINS:
        cube = generator.uniform(-1, 1, (8 * radius**3 // _BEAD_VOLUME_A3, 3))
        beads.append(centre + radius * cube[np.linalg.norm(cube, axis=1) < 1])
    positions = np.concatenate(beads).astype(np.float32)
    return positions - positions.mean(axis=0)


def phantom(
    box: int, pixel_size_A: Scalar, b_factor_A2: Scalar = 400.0
) -> Float[Array, "box box box"]:
    """A lumpy, handed molecule that fits in a sphere of `PHANTOM_DIAMETER_A`."""
    beads = phantom_beads()
    return atoms_to_potential(beads, jnp.full(len(beads), 100.0), box, pixel_size_A, b_factor_A2)
