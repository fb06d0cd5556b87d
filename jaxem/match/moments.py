"""The mean and mean square of the score over all orientations, with no search."""

from functools import partial
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Complex, Float

_einsum = partial(jnp.einsum, precision="highest")


def _by_alias(
    values: Complex[Array, "items harmonics rank"], angles: int
) -> Float[Array, "2 items classes members"]:
    """Real and imaginary parts, with the orders that `angles` steps cannot tell apart joined.

    Class 0 holds both m and −m. Any other stands for its negative too, and is scaled to match.
    """
    count = values.shape[1]
    classes, reach = np.arange(min(count, angles // 2 + 1)), (count - 1 + angles // 2) // angles
    order = classes[:, None] + angles * np.arange(-reach, reach + 1)
    multiplicity = np.where((classes == 0) | (2 * classes == angles), 1, 2)[:, None]
    scale = ((np.abs(order) < count) * multiplicity**0.25).astype("f")[None, :, :, None]
    joined = values[:, np.minimum(np.abs(order), count - 1)] * scale
    conjugated = np.where(order < 0, -1, 1)[None, :, :, None]
    return jnp.stack([joined.real, conjugated * joined.imag]).reshape(2, *joined.shape[:2], -1)


class MomentForms(NamedTuple):
    """By Parseval's theorem, ⟨c⟩ is linear in a pixel's features, and ⟨c²⟩ is quadratic."""

    linear: Float[Array, " members"]
    quadratic: Float[Array, "classes members members"]


def moment_forms(weights: Complex[Array, "views harmonics rank"], angles: int) -> MomentForms:
    """The forms for these views and their opposites, each at `angles` in-plane angles."""
    parts = _by_alias(weights, angles)
    quadratic = _einsum("pvci,pvcj->cij", parts, parts) / len(weights)
    return MomentForms(parts[0, :, 0].mean(axis=0), quadratic)


def score_moments(
    features: Complex[Array, "pixels harmonics rank"], forms: MomentForms, angles: int
) -> Float[Array, "pixels 2"]:
    """⟨c⟩ and ⟨c²⟩ at each pixel."""
    parts = _by_alias(features, angles)
    mean = _einsum("xi,i->x", parts[0, :, 0], forms.linear)
    square = jnp.sum(parts * _einsum("pxci,cij->pxcj", parts, forms.quadratic), axis=(0, 2, 3))
    return jnp.stack([mean, square], axis=1)


def mean_and_deviation(moments: Float[np.ndarray, "... 2"]) -> tuple[np.ndarray, np.ndarray]:
    """μ and σ. σ is held above a tenth of that of noise, for a blank area or a perfect sphere."""
    mean, square = moments[..., 0], moments[..., 1]
    return mean, np.sqrt(np.maximum(square - mean**2, 0.01))
