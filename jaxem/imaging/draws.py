"""Draws from a posterior that is given as log-probabilities, up to a constant."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int, Key, PRNGKeyArray


def particle_keys(key: PRNGKeyArray, indices: Int[ArrayLike, " count"]) -> Key[Array, " count"]:
    """A key for each particle of the set, which is the same in any batch and on any device."""
    return jax.vmap(jax.random.fold_in, (None, 0))(key, jnp.asarray(indices))


def draw(key: PRNGKeyArray, scores: Float[Array, " choices"]) -> Int[Array, ""]:
    """An index with probability proportional to exp(score), from a single random number."""
    cumulative = jnp.cumsum(jnp.exp(scores - scores.max()))
    return jnp.argmax(cumulative > jax.random.uniform(key) * cumulative[-1])


def draw_several(
    key: PRNGKeyArray, scores: Float[Array, "*batch choices"], count: int
) -> Int[Array, "*batch count"]:
    """Draws without replacement: the largest of the Gumbel-perturbed scores."""
    perturbed, drawn = scores + jax.random.gumbel(key, scores.shape), []
    # On CPUs, XLA turns `top_k` into a full sort, which is far slower for a few draws.
    for _ in range(count):
        drawn.append(perturbed.argmax(axis=-1))
        taken = jax.nn.one_hot(drawn[-1], scores.shape[-1], dtype=bool)
        perturbed = jnp.where(taken, -jnp.inf, perturbed)
    return jnp.stack(drawn, axis=-1)
