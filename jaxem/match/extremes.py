"""How high the best of many trials scores when there is no target."""

from typing import NamedTuple

import numpy as np
import scipy
from jaxtyping import ArrayLike, Float
from scipy.optimize import minimize
from scipy.special import ndtri, xlogy

_BINS, _LEAST_SCORES = 1024, 20


class GEV(NamedTuple):
    """The distribution F(z) = exp(−[1 − shape · (z − location) / scale]^(1 / shape))."""

    shape: float
    """As in SciPy and the paper's table: −ξ, so positive when the upper tail ends."""
    location: float
    scale: float


def false_positive_threshold(trials: float, false_positives: float = 1.0) -> float:
    """√2 erfc⁻¹(2f / N), which f of N standard normal scores exceed on average."""
    if not 0 < false_positives < trials:
        raise ValueError(
            f"The number of false positives must be above 0 and below the {trials:g} trials, "
            f"not {false_positives:g}."
        )
    return float(-ndtri(false_positives / trials))


def fit_gev(z_scores: Float[ArrayLike, "..."], below: float) -> GEV:
    """The generalised extreme-value distribution of the scores, from those under `below` alone.

    The cut keeps targets out of the fit. The likelihood is that of the cut distribution,
    F(z) / F(below), since ignoring the cut would shorten the tail.
    """
    z = np.asarray(z_scores)
    z = z[np.isfinite(z) & (z < below)].astype(float)
    if z.size < _LEAST_SCORES or not np.ptp(z):
        raise ValueError(
            f"The fit needs at least {_LEAST_SCORES} scores that differ, and {z.size} are below "
            f"{below:g}. Give more scores, or a higher limit."
        )
    # On a histogram of standardised scores, a step of the fit costs the same for any image.
    mean, deviation = z.mean(), z.std()
    counts, edges = np.histogram((z - mean) / deviation, _BINS)

    def loss(parameters: np.ndarray) -> float:
        shape, location, log_scale = parameters
        cdf = scipy.stats.genextreme.cdf(
            [*edges, (below - mean) / deviation], shape, location, np.exp(log_scale)
        )
        shares = np.diff(cdf[:-1]) / max(cdf[-1], 1e-300)
        return -xlogy(counts, np.maximum(shares, 1e-300)).sum()

    gumbel_scale = np.sqrt(6) / np.pi
    start = np.array([0, -np.euler_gamma * gumbel_scale, np.log(gumbel_scale)])
    simplex = start + 0.1 * np.eye(4, 3)
    with np.errstate(over="ignore"):  # Far below the mode F underflows to 0, as it should.
        best = minimize(loss, start, method="Nelder-Mead", options={"initial_simplex": simplex})
    shape, location, log_scale = best.x
    return GEV(
        float(shape), float(mean + deviation * location), float(deviation * np.exp(log_scale))
    )


def gev_threshold(fit: GEV, tail: float) -> float:
    """The score that a share `tail` of target-free pixels exceed. The paper takes 10⁻⁶."""
    if not 0 < tail < 1:
        raise ValueError(f"The tail is a share of the pixels, between 0 and 1, not {tail:g}.")
    return float(scipy.stats.genextreme.isf(tail, *fit))
