"""Maps to simulate from, in a box that holds them."""

from math import ceil

import jax
import numpy as np
from jaxtyping import Float

from jaxem.maps import atoms_to_potential

MAX_SIMULATED_BOX = 512


def _checked(box: int, least: int) -> int:
    if box % 2 or not least <= box <= MAX_SIMULATED_BOX:
        raise ValueError(
            f"The box must be even, from {least} (the molecule's size) to {MAX_SIMULATED_BOX} "
            f"pixels, not {box}. Change the box or the pixel size."
        )
    return box


def map_from_atoms(
    positions_A: Float[np.ndarray, "atoms 3"],
    scattering: Float[np.ndarray, " atoms"],
    box: int | None,
    pixel_size_A: float,
    b_factor_A2: float = 120.0,
) -> Float[np.ndarray, "box box box"]:
    """The potential of centred atoms in vacuum, by default in a box 1.3 times their diameter."""
    radius_px = np.linalg.norm(positions_A, axis=1).max() / pixel_size_A
    box = _checked(box or max(16, 8 * ceil(1.3 * radius_px / 4)), least=2 * ceil(radius_px))
    render = jax.jit(atoms_to_potential, static_argnums=2)
    return np.asarray(render(positions_A, scattering, box, pixel_size_A, b_factor_A2))


def map_in_box(
    volume: Float[np.ndarray, "z y x"], box: int | None
) -> Float[np.ndarray, "box box box"]:
    """A map of any shape, padded about its centre to an even cube."""
    least = 2 * ceil(max(volume.shape) / 2)
    box = _checked(box or max(16, least), least)
    before = [box // 2 - size // 2 for size in volume.shape]
    return np.pad(
        volume, [(n, box - n - size) for n, size in zip(before, volume.shape, strict=True)]
    )
