"""Non-uniform regularisation by iterated conditional modes (section 2.8)."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from jaxem.geometry import Scalar
from jaxem.imaging import frequency_radius, to_fourier, to_real
from jaxem.maps.masks import position_axes

Volume = Float[Array, "box box box"]
_AXES = (0, 1, 2)
_NEIGHBOURHOOD_PX = 2.5


def _local_mean(values: Volume) -> Volume:
    """The mean over a Gaussian neighbourhood."""
    frequency = frequency_radius(len(values), 3) / len(values)
    return to_real(to_fourier(values) * jnp.exp(-2 * (jnp.pi * _NEIGHBOURHOOD_PX * frequency) ** 2))


def icm(
    even: Float[ArrayLike, "box box box"],
    odd: Float[ArrayLike, "box box box"],
    strength: Scalar = 1.0,
    sweeps: int = 8,
) -> Volume:
    """The mean y of two half maps, smoothed most where it is noisy or has little real detail.

    Each voxel in turn takes the x_i that minimises

        (x_i − y_i)² / 2σ_i² + λ Σ_j (x_i − x_j)² / 2τ_ij²

    over its six neighbours j, with λ the strength. σ² is the local variance of the noise, from the
    halves' difference. τ² is the local roughness of the signal, from the product of their gradients,
    in which their independent noise cancels.
    """
    even, odd = jnp.asarray(even), jnp.asarray(odd)
    observed = (even + odd) / 2
    tiny = 1e-6 * jnp.mean(observed**2) + 1e-30
    noise = jnp.maximum(_local_mean(((even - odd) / 2) ** 2), tiny)
    steps = [(jnp.roll(even, -1, axis) - even) * (jnp.roll(odd, -1, axis) - odd) for axis in _AXES]
    # Under this prior a voxel's three squared steps sum to τ² on average.
    roughness = _local_mean(steps[0] + steps[1] + steps[2])
    stiffness = strength / jnp.maximum(roughness, 0.01 * noise)
    bonds = [(stiffness + jnp.roll(stiffness, -1, axis)) / 2 for axis in _AXES]

    def pull(values: Volume) -> Volume:
        forward = sum(bonds[axis] * jnp.roll(values, -1, axis) for axis in _AXES)
        return forward + sum(jnp.roll(bonds[axis] * values, 1, axis) for axis in _AXES)

    precision = 1 / noise + pull(jnp.ones_like(observed))
    colour = sum(position_axes(len(observed), 3)) % 2

    # Voxels of one chequerboard colour are not neighbours, so they can move together.
    def update(turn: Array, values: Volume) -> Volume:
        return jnp.where(colour == turn % 2, (observed / noise + pull(values)) / precision, values)

    return jax.lax.fori_loop(0, 2 * sweeps, update, observed)
