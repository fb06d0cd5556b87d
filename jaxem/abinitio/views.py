"""What a set of viewing directions covers, and how to split it in two."""

import jax
import numpy as np
from jaxtyping import Float, Int

from jaxem.geometry import sphere_grid, unique_directions

_CELLS, _LEAST_UNIQUE_CELLS = 60, 12
_AXES, _BAND_DEG = 400, 10.0
_SAMPLE = 5000
_DIRECTIONS_AT_ONCE = 256


def view_colours(
    directions: Float[np.ndarray, "count 3"], group: Float[np.ndarray, "order 3 3"]
) -> Int[np.ndarray, " count"]:
    """0 or 1 by a patchwork on the sphere. Equal views get equal colours, and most near ones too.

    Patches are about 25° wide, or less with high symmetry, so each colour alone gives a whole map.
    """
    cells = max(_CELLS, 2 * len(group) * _LEAST_UNIQUE_CELLS)
    centres = np.asarray(jax.jit(unique_directions)(sphere_grid(cells), group))
    mates = np.concatenate(group @ centres.T, axis=1)
    blocks = np.array_split(directions, len(directions) // _DIRECTIONS_AT_ONCE + 1)
    nearest = np.concatenate([np.abs(block @ mates).argmax(axis=1) for block in blocks])
    return nearest % len(centres) % 2


def view_coverage(
    directions: Float[np.ndarray, "count 3"],
    weights: Float[np.ndarray, " count"],
    group: Float[np.ndarray, "order 3 3"],
) -> float:
    """The data along the worst-sampled axis of Fourier space, as a share of what even views give.

    An image holds the axes that lie across its direction.
    """
    # Not every n-th, since a file's rows may repeat with some period.
    chosen = np.random.default_rng(0).permutation(len(directions))[:_SAMPLE]
    axes, band = np.asarray(sphere_grid(_AXES))[: _AXES // 2], np.sin(np.radians(_BAND_DEG))
    seen = sum(
        weights[chosen] @ (np.abs(directions[chosen] @ member @ axes.T) < band) for member in group
    )
    return float(np.min(seen) / max(np.mean(seen), 1e-20))
