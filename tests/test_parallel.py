import jax.numpy as jnp
import numpy as np
import pytest

from jaxem import parallel
from jaxem.imaging import Particles


@pytest.mark.parametrize("count", [1, 7, 64, 101])
@pytest.mark.parametrize("item_bytes", [1, 400_000, 10**10])
def test_batching_changes_no_result(count, item_bytes):
    values = np.arange(1, count + 1)
    squares = parallel.map_batches(jnp.square, jnp.array(values), item_bytes=item_bytes)
    np.testing.assert_array_equal(squares, values**2)
    total = parallel.fold_particles(
        lambda total, weights, batch, extra: (
            total + jnp.sum(weights * batch.images[:, 0, 0] * extra)
        ),
        0.0,
        jnp.full(count, 0.5),
        Particles.from_arrays(np.full((count, 2, 2), 2.0), 1.0),
        jnp.array(values),
        pixel_bytes=item_bytes,
    )
    assert total == count * (count + 1) // 2
    chunked = parallel.map_chunks(jnp.square, values, item_bytes=item_bytes)
    np.testing.assert_array_equal(chunked, values**2)


def test_batches_fit_the_budget_and_are_even():
    assert parallel.batch_size(101, item_bytes=10, budget_bytes=1000) == 51
    assert parallel.batch_size(101, item_bytes=2000, budget_bytes=1000) == 1
