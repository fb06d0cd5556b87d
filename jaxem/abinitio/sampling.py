"""Random choices among scored orientations (sections 2.3 to 2.5). Scores are log-likelihoods."""

from math import isqrt

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxem.geometry import Scalar
from jaxem.imaging import draw

MAX_THRESHOLD_DEG = 10.0


def deal(key: PRNGKeyArray, count: int, states: int) -> Int[Array, " count"]:
    """A random state for each particle."""
    if states == 1:
        return jnp.zeros(count, int)
    return jax.random.randint(jax.random.fold_in(key, states), (count,), 0, states)


def neighbourhood_size(choices: int, threshold_deg: Scalar) -> Int[Array, ""]:
    """How many of the best choices the angular threshold ε admits: the share ε / 180°."""
    share = jnp.minimum(threshold_deg, MAX_THRESHOLD_DEG) / 180
    return jnp.maximum(1, (choices * share).astype(int))


def draw_in_neighbourhood(
    key: PRNGKeyArray, scores: Float[Array, " choices"], threshold_deg: Scalar
) -> Int[Array, ""]:
    """The sampling operator of section 2.3: a multinomial draw among the best choices."""
    best, index = jax.lax.top_k(scores, max(1, int(len(scores) * MAX_THRESHOLD_DEG / 180)))
    admitted = jnp.arange(len(best)) < neighbourhood_size(len(scores), threshold_deg)
    return index[draw(key, jnp.where(admitted, best, -jnp.inf))]


def hill_climb(
    key: PRNGKeyArray, scores: Float[Array, " directions"], previous: Int[Array, ""]
) -> Int[Array, ""]:
    """Section 2.5: the first direction in a random order to beat the previous one, if any."""
    better = scores > scores[previous]
    return jnp.where(better.any(), draw(key, jnp.where(better, 0, -1e9)), previous)


def probability_table(
    scores: Float[Array, "particles directions"],
) -> Float[Array, "particles directions"]:
    """Section 2.4: likelihoods divided by their row's sum, then scaled to [0, 1] as a whole."""
    table = jax.nn.softmax(scores, axis=1)
    return (table - table.min()) / jnp.maximum(jnp.ptp(table), 1e-30)


def coupled_assignment(
    key: PRNGKeyArray, table: Float[Array, "particles directions"], threshold_deg: Scalar
) -> Int[Array, " particles"]:
    """Section 2.4: a direction for every particle, one at a time, from a shrinking table.

    Each direction bids its most probable unassigned particle, and the winner is drawn from the
    neighbourhood of the best bids.
    """
    count = len(table)
    # Keeping the best bids of each block of rows makes a removal cost √count rows, not all.
    rows = isqrt(count - 1) + 1
    taken = -1e9
    bids = jnp.pad(jnp.log(table + 1e-30), [(0, -count % rows), (0, 0)], constant_values=taken)
    bids = bids.reshape(-1, rows, table.shape[1])

    def assign(carry: tuple[Array, Array], key: PRNGKeyArray) -> tuple[tuple, tuple]:
        penalty, block_bids = carry
        direction = draw_in_neighbourhood(key, block_bids.max(axis=0), threshold_deg)
        block = jnp.argmax(block_bids[:, direction])
        row = jnp.argmax(bids[block, :, direction] + penalty[block])
        penalty = penalty.at[block, row].set(taken)
        block_bids = block_bids.at[block].set(
            jnp.max(bids[block] + penalty[block, :, None], axis=0)
        )
        return (penalty, block_bids), (block * rows + row, direction)

    start = (jnp.zeros(bids.shape[:2]), bids.max(axis=1))
    _, (particles, directions) = jax.lax.scan(assign, start, jax.random.split(key, count))
    return jnp.zeros(count, int).at[particles].set(directions)
