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
# Roughness below this share of the noise's own cannot be told from none.
_ROUGHNESS_UNCERTAINTY = 0.1


def _local_mean(values: Volume) -> Volume:
    """The mean over a Gaussian neighbourhood, which is not allowed below zero."""
    frequency = frequency_radius(len(values), 3) / len(values)
    kernel = jnp.exp(-2 * (jnp.pi * _NEIGHBOURHOOD_PX * frequency) ** 2)
    return jnp.maximum(to_real(to_fourier(values) * kernel), 0)


def _roughness(a: Volume, b: Volume) -> Volume:
    """The local mean of ∇a · ∇b, in which noise cancels if it is independent."""
    x, y, z = ((jnp.roll(a, -1, axis) - a) * (jnp.roll(b, -1, axis) - b) for axis in _AXES)
    return _local_mean(x + y + z)


def _conditional_modes(observed: Volume, noise: Volume, stiffness: Volume, sweeps: int) -> Volume:
    bonds = [(stiffness + jnp.roll(stiffness, -1, axis)) / 2 for axis in _AXES]

    def pull(values: Volume) -> Volume:
        x, y, z = (
            bond * jnp.roll(values, -1, axis) + jnp.roll(bond * values, 1, axis)
            for axis, bond in enumerate(bonds)
        )
        return x + y + z

    precision = 1 / noise + pull(jnp.ones_like(observed))
    colour = sum(position_axes(len(observed), 3)) % 2

    # Voxels of one chequerboard colour are not neighbours, so they can move together.
    def update(turn: Array, values: Volume) -> Volume:
        return jnp.where(colour == turn % 2, (observed / noise + pull(values)) / precision, values)

    return jax.lax.fori_loop(0, 2 * sweeps, update, observed)


def icm(
    even: Float[ArrayLike, "box box box"],
    odd: Float[ArrayLike, "box box box"],
    strength: Scalar = 0.5,
    sweeps: int = 6,
) -> Volume:
    """The mean of two half maps, each smoothed most where it is noisy or has little real detail.

    In a half map y, each voxel in turn takes the x_i that minimises

        (x_i − y_i)² / 2σ_i² + λ Σ_j (x_i − x_j)² / 2τ_ij²

    over its six neighbours j, with λ the strength. σ² is the local variance of the noise, from
    the halves' difference. τ² is the local roughness that the halves share. It is measured on
    the raw halves, and then again, more finely, on the first result.
    """
    halves = jnp.stack([even, odd])
    tiny = 1e-6 * jnp.mean(halves**2) + 1e-20
    noise = _local_mean(((halves[0] - halves[1]) / 2) ** 2) + tiny

    def smooth(_: Array, current: Float[Array, "2 box box box"]) -> Float[Array, "2 box box box"]:
        difference = (current[0] - current[1]) / 2
        uncertainty = _ROUGHNESS_UNCERTAINTY * _roughness(difference, difference)
        stiffness = jnp.asarray(strength) / (_roughness(*current) + uncertainty + 1e-3 * noise)
        return jax.vmap(lambda half: _conditional_modes(half, noise, stiffness, sweeps))(halves)

    return jax.lax.fori_loop(0, 2, smooth, halves).mean(axis=0)
