"""The 2DTM p-value, which ranks candidates by their z-score and SNR together.

The number of candidates changes with every micrograph, so this is NumPy: nothing is compiled.
"""

from typing import NamedTuple

import numpy as np
import scipy  # It loads its statistics when first used, which spares other commands half a second.
from jaxtyping import ArrayLike, Float
from scipy.special import ndtri

# These keep the Gaussian proper when the two rankings agree throughout, or one is all ties.
_MOST_CORRELATION, _LEAST_DEVIATION = 1 - 1e-9, 1e-9
_RAYS = 8192


class Gaussian(NamedTuple):
    """A normal distribution about the origin of the plane."""

    deviations: Float[np.ndarray, "2"]
    correlation: float


def quantile_normalise(values: Float[ArrayLike, " count"]) -> Float[np.ndarray, " count"]:
    """Φ⁻¹((rank − ½) / M): standard normal values in the same order. Ties share their mean rank."""
    if np.isnan(values).any():
        raise ValueError("Scores that are NaN cannot be ranked. Leave those candidates out.")
    return ndtri((scipy.stats.rankdata(values) - 0.5) / np.size(values))


def fit_gaussian(x: Float[ArrayLike, "count 2"]) -> Gaussian:
    """The Gaussian of covariance Σ = mean(x xᵀ)."""
    x = np.asarray(x, float)
    covariance = x.T @ x / max(len(x), 1)
    deviations = np.maximum(np.sqrt(np.diag(covariance)), _LEAST_DEVIATION)
    correlation = covariance[0, 1] / deviations.prod()
    return Gaussian(deviations, float(np.clip(correlation, -_MOST_CORRELATION, _MOST_CORRELATION)))


def _log_wedge_mass(
    d2: Float[np.ndarray, " count"], gamma: float, margins: Float[np.ndarray, "2"]
) -> Float[np.ndarray, " count"]:
    """The standard normal mass beyond radius d in a wedge, less a margin along each side.

    The ray at angle t clears both margins at radius b(t), so the mass is
    (1 / 2π) ∫₀^γ exp(−max(d², b²) / 2) dt. With the rays in order of b, all d share one sum.
    """
    t = gamma * (np.arange(_RAYS) + 0.5) / _RAYS
    b2 = np.sort(np.maximum(margins[0] / np.sin(t), margins[1] / np.sin(gamma - t)) ** 2)
    beyond = np.append(np.logaddexp.accumulate(-b2[::-1] / 2)[::-1], -np.inf)
    cleared = np.maximum(np.searchsorted(b2, d2), 1)
    return np.log(gamma / (2 * np.pi * _RAYS)) + np.logaddexp(
        np.log(cleared) - d2 / 2, beyond[cleared]
    )


def neg_log_tail(
    x: Float[ArrayLike, "count 2"], gaussian: Gaussian, least: float = 0.0
) -> Float[np.ndarray, " count"]:
    """−ln of the Gaussian's mass that is farther out than x and has both coordinates over `least`.

    For `least` = 0 the mass is p = (γ / 2π) exp(−d² / 2), with d² = xᵀ Σ⁻¹ x and γ = arccos(−ρ).
    A point outside the region has p = 1.
    """
    if not least >= 0:
        raise ValueError(f"The least quantile must be 0 or more, not {least}. Try 0 or 0.5.")
    x, rho = np.asarray(x, float), gaussian.correlation
    x1, x2 = (x / gaussian.deviations).T
    d2 = (x1 + x2) ** 2 / (2 * (1 + rho)) + (x1 - x2) ** 2 / (2 * (1 - rho))
    gamma = np.arccos(-rho)  # The quadrant's angle, once the Gaussian is made isotropic.
    if least:
        log_p = _log_wedge_mass(d2, gamma, least / gaussian.deviations)
    else:
        log_p = np.log(gamma / (2 * np.pi)) - d2 / 2
    return np.where((x > least).all(axis=1), -log_p, 0.0)


def neg_log_p_value(
    z_scores: Float[ArrayLike, " count"], snr: Float[ArrayLike, " count"], least: float = 0.0
) -> Float[np.ndarray, " count"]:
    """−ln p for each of one micrograph's candidates. The paper's lamella test has `least` = 0.5.

    Only ranks enter, and targets are part of the fit, so p is an order and not an error rate.
    """
    x = np.column_stack([quantile_normalise(z_scores), quantile_normalise(snr)])
    return neg_log_tail(x, fit_gaussian(x), least)


def benjamini_hochberg(p: Float[ArrayLike, " count"]) -> Float[np.ndarray, " count"]:
    """The adjusted values q₍ᵢ₎ = min over j ≥ i of M p₍ⱼ₎ / j, in the order of `p`."""
    p = np.asarray(p, float)
    if not np.all((p >= 0) & (p <= 1)):
        raise ValueError("p-values must lie from 0 to 1. For −ln p, pass exp(−value).")
    falling, q = np.argsort(-p), np.empty_like(p)
    q[falling] = np.minimum.accumulate(len(p) * p[falling] / np.arange(len(p), 0, -1))
    return q
