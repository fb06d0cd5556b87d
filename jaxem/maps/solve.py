"""From sums to maps or class averages: the half maps, and the ML-regularised map of equation 5.

Symmetry is imposed on the maps, which is far cheaper than on the oversampled sums. The sums should
therefore cover all views, with the particles spread over their symmetry mates.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from jaxem.imaging import OVERSAMPLING, complete_friedel_plane, frequency_radius, volume_from_slices
from jaxem.maps.sums import Sums
from jaxem.maps.transform import symmetrise

Group = Float[ArrayLike, "order 3 3"] | None

# Of a shell's mean denominator. It keeps noise bounded where views or the CTF leave no data.
_LEAST_DAMPING = 0.01


def _divide(
    sums: Sums, damping: Float[Array, " shells"], group: Group
) -> Float[Array, "halves *box"]:
    """numerator / (denominator + 1/τ²), with 1/τ² in units of each shell's mean denominator."""
    shells, ndim = sums.box // 2, sums.numerator.ndim - 1
    radius = frequency_radius(sums.numerator.shape[1], ndim) / OVERSAMPLING
    shell = jnp.rint(radius).astype(int)
    sparse = (slice(1, None, 2),) * ndim  # Every other entry is plenty for a mean.
    tally = jnp.zeros(shells).at[jnp.maximum(shell[sparse], 1)]
    total = tally.add(sums.denominator[:, *sparse].mean(axis=0), mode="drop")
    mean = total / jnp.maximum(tally.add(1, mode="drop"), 1)
    prior = (mean.at[0].set(mean[1]) * damping)[jnp.minimum(shell, shells - 1)]

    def solve_half(half: Sums) -> Array:
        numerator, denominator = map(complete_friedel_plane, half)
        volume = volume_from_slices(numerator * (1 / (denominator + prior + 1e-12)))
        return volume if group is None else symmetrise(volume, group)

    return jax.lax.map(solve_half, sums)


def half_maps(sums: Sums, group: Group = None) -> Float[Array, "halves *box"]:
    """The map of each half set, unfiltered."""
    return _divide(sums, jnp.full(sums.box // 2, _LEAST_DAMPING), group)


def ml_map(
    sums: Sums, fsc: Float[ArrayLike, " shells"], group: Group = None
) -> Float[Array, "*box"]:
    """Equation 5 for both halves together, with the prior τ² that their FSC implies."""
    fsc = jnp.clip(fsc, 1e-3, 1)
    noise_to_signal = (1 - fsc) / (2 * fsc)
    merged = Sums(*(part.sum(axis=0, keepdims=True) for part in sums))
    # Shells 0 and 1 follow the background level, so their FSC says little.
    return _divide(merged, _LEAST_DAMPING + noise_to_signal.at[:2].set(0), group)[0]
