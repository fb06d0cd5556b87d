"""From atoms to a map."""

import itertools

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from jaxem.geometry import Scalar
from jaxem.imaging import frequency_axes, frequency_radius, resize_spectrum, to_fourier, to_real


def atoms_to_potential(
    positions_A: Float[ArrayLike, "atoms 3"],
    scattering: Float[ArrayLike, " atoms"],
    box: int,
    pixel_size_A: Scalar,
    b_factor_A2: Scalar,
) -> Float[Array, "box box box"]:
    """Scattering per Å³ of point atoms blurred by exp(−B k² / 4). Atoms must be in the box."""
    fine = 2 * box
    place = jnp.asarray(positions_A) * 2 / pixel_size_A + box
    density = jnp.zeros((fine,) * 3)
    for corner in itertools.product((0, 1), repeat=3):
        voxel = jnp.floor(place) + jnp.array([corner])
        share = scattering * jnp.prod(1 - jnp.abs(place - voxel), axis=1)
        x, y, z = voxel.astype(int).T
        density = density.at[z, y, x].add(share, mode="drop", wrap_negative_indices=False)
    x, y, z = (jnp.sinc(frequency / fine) ** 2 for frequency in frequency_axes(box, 3))
    blur = jnp.exp(-0.25 * b_factor_A2 * (frequency_radius(box, 3) / (box * pixel_size_A)) ** 2)
    spectrum = resize_spectrum(to_fourier(density), box) * blur / (x * y * z)
    return to_real(spectrum) * (2 / pixel_size_A) ** 3
