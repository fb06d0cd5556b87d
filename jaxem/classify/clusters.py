"""K-means (section 2.4), and the elbow choice of K."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from jaxem.geometry import Scalar

_SEED_TRIALS = 6
_MAX_ITERATIONS = 50


class Clusters(NamedTuple):
    """What `kmeans` finds."""

    centres: Float[Array, "clusters dimensions"]
    labels: Int[Array, " count"]
    within_sum_of_squares: Float[Array, ""]


def squared_distances(
    points: Float[Array, "count dimensions"], centres: Float[Array, "clusters dimensions"]
) -> Float[Array, "count clusters"]:
    """|point − centre|² for all pairs."""
    cross = jnp.matmul(points, centres.T, precision="highest")
    own, other = (jnp.sum(rows**2, axis=1) for rows in (points, centres))
    return jnp.maximum(own[:, None] - 2 * cross + other[None], 0)


def _seed_centres(key: PRNGKeyArray, points: Array, clusters: int) -> Array:
    """Greedy k-means++: of a few points drawn by their squared distance, take the most useful."""

    def add(nearest: Array, uniforms: Array) -> tuple[Array, Array]:
        cumulative = jnp.cumsum(nearest)
        trials = points[jnp.argmax(cumulative[None] > uniforms[:, None] * cumulative[-1], axis=1)]
        with_trial = jnp.minimum(nearest[:, None], squared_distances(points, trials))
        best = jnp.argmin(with_trial.sum(axis=0))
        return with_trial[:, best], trials[best]

    farthest = jnp.full(len(points), 4 * jnp.max(jnp.sum(points**2, axis=1)))
    return jax.lax.scan(add, farthest, jax.random.uniform(key, (clusters, _SEED_TRIALS)))[1]


@partial(jax.jit, static_argnames=("clusters", "restarts"))
def kmeans(
    key: PRNGKeyArray,
    points: Float[ArrayLike, "count dimensions"],
    clusters: int,
    used: Scalar | None = None,
    restarts: int = 8,
) -> Clusters:
    """The best of several runs of Lloyd's method.

    Only the first `used` clusters get points, so that one compilation serves every smaller K.
    """
    points = jnp.asarray(points)
    barred = jnp.where(jnp.arange(clusters) < (clusters if used is None else used), 0, jnp.inf)

    def assign(centres: Array) -> Clusters:
        distances = squared_distances(points, centres) + barred[None]
        return Clusters(centres, distances.argmin(axis=1), distances.min(axis=1).sum())

    def improve(carry: tuple) -> tuple:
        found, _, iteration = carry
        members = jax.nn.one_hot(found.labels, clusters, axis=0)
        sizes = members.sum(axis=1, keepdims=True)
        means = jnp.matmul(members, points, precision="highest") / jnp.maximum(sizes, 1)
        new = assign(jnp.where(sizes > 0, means, found.centres))
        return new, jnp.any(new.labels != found.labels), iteration + 1

    def run(key: PRNGKeyArray) -> Clusters:
        start = assign(_seed_centres(key, points, clusters)), True, 0
        return jax.lax.while_loop(lambda c: c[1] & (c[2] < _MAX_ITERATIONS), improve, start)[0]

    runs = jax.lax.map(run, jax.random.split(key, restarts))
    return jax.tree.map(lambda field: field[runs.within_sum_of_squares.argmin()], runs)


def elbow_sharpness(within_sums_of_squares: Float[ArrayLike, " choices"]) -> Float[Array, " inner"]:
    """For K = 2, 3 …, from the sums for K = 1, 2 …: the relative fall up to K, over any later one.

    Taking the largest later fall keeps a pause in the curve from passing for its elbow.
    """
    sums = jnp.asarray(within_sums_of_squares)
    falls = -jnp.diff(jnp.log(sums + 1e-6 * sums[0] + 1e-30))
    later = jax.lax.cummax(falls, reverse=True)
    return falls[:-1] / (later[1:] + 0.01)


def elbow(within_sums_of_squares: Float[ArrayLike, " choices"]) -> Int[Array, ""]:
    """The K with the greatest `elbow_sharpness`."""
    return 2 + jnp.argmax(elbow_sharpness(within_sums_of_squares))
