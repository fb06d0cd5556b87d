"""How good each class is."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxem.imaging import LEAST_MEMBERS, Classes, shell_mean, to_fourier
from jaxem.maps import resolution_A

_DETAIL_DIAMETERS = 0.2


def class_resolutions_A(classes: Classes) -> Float[np.ndarray, " classes"]:
    """Where each class's FRC falls under 0.143, or NaN if it has too few members to tell."""
    found = jax.jit(jax.vmap(resolution_A, (0, None)))(classes.frc, classes.field_A)
    return np.where(classes.counts < LEAST_MEMBERS, np.nan, np.array(found, float))


@jax.jit
def _power_by_ring(averages: Float[Array, "classes box box"]) -> Float[Array, "classes shells"]:
    mean = jax.lax.map(lambda average: shell_mean(jnp.abs(to_fourier(average)) ** 2), averages)
    return mean * jnp.arange(mean.shape[1])[None]


def class_quality(classes: Classes, diameter_A: float) -> Float[np.ndarray, " classes"]:
    """Members' mean score × the share of the average's power that is detail × that detail's FRC.

    No one of them is enough: blobs and edges score well, smooth junk has a good FRC, and noise is
    all detail.
    """
    power = np.asarray(_power_by_ring(classes.averages))
    first = min(round(classes.field_A / (_DETAIL_DIAMETERS * diameter_A)), power.shape[1] - 1)
    share = power[:, first:].sum(axis=1) / (power.sum(axis=1) + 1e-30)
    frc = classes.frc[:, first:].mean(axis=1)
    return np.maximum(classes.mean_of(classes.scores), 0) * share * np.maximum(frc, 1e-3)
