"""Local maxima, in a map and in a list."""

import numpy as np
from jaxtyping import Float, Int
from scipy.ndimage import maximum_filter
from scipy.spatial import KDTree


def local_maxima(
    values: Float[np.ndarray, "rows columns *layers"], radius: int
) -> Int[np.ndarray, "count axes"]:
    """The indices of the entries that none within ±radius rows and columns exceeds.

    Flat areas have none.
    """
    peak = values == maximum_filter(values, 2 * radius + 1, mode="nearest", axes=(0, 1))
    peak[1:] &= values[1:] != values[:-1]
    return np.argwhere(peak)


def best_apart(
    positions: Float[np.ndarray, "count 2"], values: Float[np.ndarray, " count"], radius: float
) -> Int[np.ndarray, " kept"]:
    """Take the highest point, discard a disc around it, and repeat. Gives the indices taken."""
    tree, free, taken = KDTree(positions), np.ones(len(values), bool), []
    for index in np.argsort(-values, kind="stable"):
        if free[index]:
            taken.append(index)
            free[tree.query_ball_point(positions[index], radius)] = False
    return np.array(taken, int)
