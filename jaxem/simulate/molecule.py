"""A built-in test molecule."""

import numpy as np
from jaxtyping import Float

from jaxem.simulate.volumes import map_from_atoms

PHANTOM_DIAMETER_A = 160.0
"""The longest dimension of the `phantom`."""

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


def phantom_atoms() -> tuple[Float[np.ndarray, "beads 3"], Float[np.ndarray, " beads"]]:
    """The phantom's equal beads: their positions in Å about the centroid, and their scattering."""
    # NumPy promises that this generator's stream never changes.
    generator = np.random.RandomState(0)
    beads = []
    for *centre, radius in _DOMAINS:
        cube = generator.uniform(-1, 1, (8 * radius**3 // _BEAD_VOLUME_A3, 3))
        beads.append(centre + radius * cube[np.linalg.norm(cube, axis=1) < 1])
    positions = np.concatenate(beads).astype(np.float32)
    return positions - positions.mean(axis=0), np.full(len(positions), 100, np.float32)


def phantom(box: int | None, pixel_size_A: float) -> Float[np.ndarray, "box box box"]:
    """A lumpy, handed molecule that fits in a sphere of `PHANTOM_DIAMETER_A`."""
    return map_from_atoms(*phantom_atoms(), box, pixel_size_A)
