"""Settings that change from one iteration of a stage to the next."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxem.geometry import Scalar


def along_stage(
    ends: tuple[Scalar, Scalar], iteration: Scalar, iterations: Scalar
) -> Float[Array, ""]:
    """The value, at an iteration counted from 0, of a setting that moves evenly through a stage."""
    first, last = (jnp.asarray(end) for end in ends)
    progress = jnp.minimum(iteration / jnp.maximum(iterations - 1, 1), 1)
    return first + progress * (last - first)


def nearest_limit_shell(shell: Scalar, box: int) -> Float[Array, ""]:
    """The nearest whole shell that can be the low-pass limit of images with this box."""
    return jnp.clip(jnp.rint(shell), 2, box // 2 - 1)
