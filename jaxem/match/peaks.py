"""Local maxima, in a map and in a list."""

import numpy as np
from jaxtyping import Float, Int, Shaped
from scipy.spatial import KDTree

_POINTS_AT_ONCE = 256


def nearby_maximum(
    values: Shaped[np.ndarray, "rows columns *layers"], radius: int
) -> Shaped[np.ndarray, "rows columns *layers"]:
    """The maximum within ±radius rows and columns. Shifts are much faster than SciPy's filter."""
    values, before = values.copy(), np.empty_like(values)
    for axis in range(2):
        lines, old, reach = values.swapaxes(0, axis), before.swapaxes(0, axis), 0
        while step := min(reach + 1, radius - reach):
            before[:] = values
            np.maximum(lines[step:], old[:-step], out=lines[step:])
            np.maximum(lines[:-step], old[step:], out=lines[:-step])
            reach += step
    return values


def local_maxima(
    values: Float[np.ndarray, "rows columns *layers"], radius: int
) -> Int[np.ndarray, "count axes"]:
    """The indices of the entries that none within ±radius rows and columns exceeds.

    Flat areas have none.
    """
    peak = values == nearby_maximum(values, radius)
    peak[1:] &= values[1:] != values[:-1]
    return np.argwhere(peak)


def best_apart(
    positions: Float[np.ndarray, "count 2"], values: Float[np.ndarray, " count"], radius: float
) -> Int[np.ndarray, " kept"]:
    """Take the highest point, discard a disc around it, and repeat. Gives the indices taken."""
    tree, free, taken = KDTree(positions), np.ones(len(values), bool), []
    order = np.argsort(-values, kind="stable")
    for start in range(0, len(order), _POINTS_AT_ONCE):
        block = order[start : start + _POINTS_AT_ONCE]
        block = block[free[block]]
        for index, near in zip(block, tree.query_ball_point(positions[block], radius), strict=True):
            if free[index]:
                taken.append(index)
                free[near] = False
    return np.array(taken, int)
