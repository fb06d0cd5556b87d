"""Ensembles of maps: docking in both hands, the medoid, outliers and difference maps."""

from jaxem.ensemble.difference import difference_map
from jaxem.ensemble.driver import (
    compare_maps,
    find_medoid,
    find_outliers,
    group_similarity,
)
from jaxem.ensemble.placement import move_to_grid
from jaxem.ensemble.result import AGREEING, Ensemble
from jaxem.ensemble.similarity import MAX_MAPS, Comparison, check_count, similarity_matrix
from jaxem.ensemble.survey import Extent, check_shape, find_extent

__all__ = [
    "AGREEING",
    "MAX_MAPS",
    "Comparison",
    "Ensemble",
    "Extent",
    "check_count",
    "check_shape",
    "compare_maps",
    "difference_map",
    "find_extent",
    "find_medoid",
    "find_outliers",
    "group_similarity",
    "move_to_grid",
    "similarity_matrix",
]
