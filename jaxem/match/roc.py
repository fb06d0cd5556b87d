"""How well a score tells targets from everything else."""

from typing import NamedTuple

import numpy as np
from jaxtyping import ArrayLike, Bool, Float, Int


class ROC(NamedTuple):
    """What is accepted as the threshold falls, from nothing to everything."""

    false_positives: Int[np.ndarray, " points"]
    true_positives: Int[np.ndarray, " points"]
    thresholds: Float[np.ndarray, " points"]
    """The lowest score accepted. The first is infinite."""


def roc_curve(scores: Float[ArrayLike, " count"], is_target: Bool[ArrayLike, " count"]) -> ROC:
    """The counts at each distinct score. Equal scores are accepted together."""
    scores, is_target = np.asarray(scores, float), np.asarray(is_target, bool)
    if scores.shape != is_target.shape or np.isnan(scores).any():
        raise ValueError(
            f"Give one label for each score, and no NaN. The scores have shape {scores.shape} "
            f"and the labels {is_target.shape}."
        )
    levels, level = np.unique(-scores, return_inverse=True)
    false, true = (
        np.bincount(1 + level[chosen], minlength=1 + len(levels)).cumsum()
        for chosen in (~is_target, is_target)
    )
    return ROC(false, true, np.append(np.inf, -levels))
