import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxem import abinitio as a
from jaxem.imaging import draw

KEYS = jax.random.split(jax.random.key(0), 6000)


def frequencies(choose, choices):
    return np.bincount(jax.vmap(choose)(KEYS), minlength=choices) / len(KEYS)


def test_draw_follows_the_softmax():
    chances = np.array([0.1, 0.6, 0.05, 0.25])
    np.testing.assert_allclose(
        frequencies(lambda key: draw(key, jnp.log(chances) - 500), 4), chances, atol=0.02
    )


@pytest.mark.parametrize(("threshold", "size"), [(0.0, 1), (5.1, 5), (10.0, 10), (90.0, 10)])
def test_neighbourhood_draw_is_multinomial_among_the_best(threshold, size):
    scores = -0.2 * jnp.arange(181.0)
    expected = np.where(np.arange(181) < size, np.exp(scores), 0)
    found = frequencies(lambda key: a.draw_in_neighbourhood(key, scores, threshold), 181)
    np.testing.assert_allclose(found, expected / expected.sum(), atol=0.02)
    assert not found[size:].any()


def test_hill_climbing_takes_any_improvement_equally_and_else_stays():
    scores = jnp.array([1.0, 90, 3, 4, 2])
    climbs = frequencies(lambda key: a.hill_climb(key, scores, jnp.array(4)), 5)
    np.testing.assert_allclose(climbs, [0, 1 / 3, 1 / 3, 1 / 3, 0], atol=0.02)
    assert a.hill_climb(KEYS[0], scores, jnp.array(1)) == 1


def test_table_rows_are_normalised_before_the_whole_is_scaled():
    table = a.probability_table(jnp.log(jnp.array([[1.0, 4], [30, 20]])))
    np.testing.assert_allclose(table, np.array([[0, 0.6], [0.4, 0.2]]) / 0.6, atol=1e-5)


def test_coupled_assignment_is_greedy_with_a_closed_neighbourhood(rng):
    table = jnp.array(rng.random((53, 40), np.float32))
    np.testing.assert_array_equal(a.coupled_assignment(KEYS[0], table, 0.0), table.argmax(axis=1))


def test_one_particles_assignment_changes_the_next_ones():
    # Two bids are admitted. Particle 0 holds both, so particle 1 can only win once 0 is placed.
    table = (
        jnp.zeros((2, 37))
        .at[0, :2]
        .set(jnp.array([0.9, 0.6]))
        .at[1, 2:4]
        .set(jnp.array([0.3, 0.1]))
    )
    chosen = np.asarray(jax.vmap(lambda key: a.coupled_assignment(key, table, 10.0))(KEYS))
    assert np.mean(chosen[:, 0] == 0) == pytest.approx(0.6, abs=0.02)
    assert np.mean(chosen[:, 1] == 2) == pytest.approx(0.75, abs=0.02)
    # A rival bid for a third direction pushes particle 0's second choice out of the neighbourhood.
    rival = table.at[1, 2].set(0.8)
    chosen = np.asarray(jax.vmap(lambda key: a.coupled_assignment(key, rival, 10.0))(KEYS))
    assert np.mean(chosen[:, 0] == 0) == pytest.approx((0.9 + 0.8 * 0.6) / 1.7, abs=0.02)
