"""The medoid of an ensemble of maps, and its outliers (section 2.11)."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxem.display import Progress, show_progress
from jaxem.ensemble.result import AGREEING, Ensemble
from jaxem.ensemble.similarity import Volumes, similarity_matrix

_OUTLIER_SHARE = 2 / 3  # Of the median agreement of the maps that agree with the medoid.


def find_medoid(similarity: Float[np.ndarray, "maps maps"]) -> int:
    """The map with the largest sum of similarities, among those that agree with another, if any.

    Many failed runs could otherwise outweigh two good ones by their faint likeness alone.
    """
    partnered = np.sum(similarity >= AGREEING, axis=1) > 1
    return int(np.argmax(np.where(partnered | ~partnered.any(), similarity.sum(axis=1), -np.inf)))


def find_outliers(
    similarity: Float[np.ndarray, "maps maps"], medoid: int
) -> Bool[np.ndarray, " maps"]:
    """The maps that agree with the medoid far less than is usual. None, if no map agrees with it.

    The limit is a share of the usual agreement. Good runs are so alike that a limit in standard
    deviations would flag one for a little more noise.
    """
    others = np.delete(similarity[medoid], medoid)
    agreeing = others[others >= AGREEING]
    if not agreeing.size:
        return np.zeros(len(similarity), bool)
    return similarity[medoid] < _OUTLIER_SHARE * np.median(agreeing)


def group_similarity(
    similarity: Float[np.ndarray, "maps maps"], groups: Int[np.ndarray, " maps"]
) -> Float[np.ndarray, "groups groups"]:
    """Between sets of maps, such as the states of several runs: how well each map is matched."""
    members = [groups == group for group in np.unique(groups)]
    matched = np.array([[similarity[a][:, b].max(axis=1).mean() for b in members] for a in members])
    return (matched + matched.T) / 2


def compare_maps(
    volumes: Volumes,
    pixel_size_A: float | Sequence[float],
    *,
    diameter_A: float | None = None,
    resolution_A: float | None = None,
    names: Sequence[str] | None = None,
    progress: Progress | None = None,
) -> Ensemble:
    """Dock maps of any pose and hand, and find their medoid and outliers. No map is moved.

    The arguments are those of `similarity_matrix`.
    """
    with show_progress(progress) as shown:
        comparison = similarity_matrix(
            volumes,
            pixel_size_A,
            diameter_A=diameter_A,
            resolution_A=resolution_A,
            names=names,
            progress=shown,
        )
    medoid = find_medoid(comparison.similarity)
    return Ensemble(comparison, medoid, find_outliers(comparison.similarity, medoid))
