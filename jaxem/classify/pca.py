"""Principal components of one image's features (section 2.3), or of a data set's."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

_POWER_STEPS, _NOISE_STEPS = 6, 3
_LEAST_NOISE = 0.02  # Of a feature's variance.


class Components(NamedTuple):
    """Principal axes, in order of falling variance."""

    mean: Float[Array, " features"]
    axes: Float[Array, "features components"]
    variances: Float[Array, " components"]

    def coordinates(self, rows: Float[Array, "count features"]) -> Float[Array, "count components"]:
        return jnp.matmul(rows - self.mean[None], self.axes, precision="highest")


def principal_components(rows: Float[ArrayLike, "count features"], components: int) -> Components:
    """The leading axes of the rows' covariance, each with its largest entry positive.

    Subspace iteration finds them in a time that is linear in both sides of the table.
    """
    mean = jnp.mean(rows, axis=0)
    centred = rows - mean[None]
    width = min(2 * components + 8, len(mean))
    basis = jax.random.normal(jax.random.key(0), (len(mean), width))
    with jax.default_matmul_precision("highest"):
        basis = jax.lax.fori_loop(
            0, _POWER_STEPS, lambda _, b: jnp.linalg.qr(centred.T @ (centred @ b))[0], basis
        )
        reduced = centred @ basis
        variances, turn = jnp.linalg.eigh(reduced.T @ reduced / len(centred))
        axes = basis @ turn[:, ::-1][:, :components]
    signs = jnp.sign(axes.max(axis=0) + axes.min(axis=0))
    return Components(mean, axes * signs[None], jnp.maximum(variances[::-1][:components], 0))


def whitened_components(rows: Float[ArrayLike, "count features"], components: int) -> Components:
    """`principal_components` after dividing each feature by its noise, which the axes include.

    A feature's noise is what the components leave unexplained, so it may have any spectrum.
    """
    centred = rows - jnp.mean(rows, axis=0)[None]
    variance = jnp.var(centred, axis=0)

    def refit(noise: Array, step: None) -> tuple[Array, Components]:
        # The median keeps nearly constant features from being blown up.
        scale = jnp.sqrt(noise + jnp.median(noise) + 1e-30)
        _, axes, variances = principal_components(centred / scale[None], components)
        explained = scale**2 * jnp.sum(axes**2 * variances[None], axis=1)
        found = Components(jnp.mean(rows, axis=0), axes / scale[:, None], variances)
        return jnp.maximum(variance - explained, 0) + _LEAST_NOISE * variance, found

    fits = jax.lax.scan(refit, variance, length=_NOISE_STEPS)[1]
    return jax.tree.map(lambda field: field[-1], fits)


def image_components(
    features: Float[Array, "harmonics rings"], components: int = 2
) -> Float[Array, "components rings"]:
    """The paper's reduction: one image's leading axes over rings, times their spread."""
    _, axes, variances = principal_components(features, components)
    return axes.T * jnp.sqrt(variances)[:, None]
