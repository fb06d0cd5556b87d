"""Ensembles of maps: docking in both hands, the medoid, outliers and difference maps."""

from jaxem.ensemble.difference import difference_map
from jaxem.ensemble.driver import AGREEING, Ensemble, compare_maps, find_medoid, find_outliers
from jaxem.ensemble.placement import docked_copy, move_to_grid, move_to_medoid
from jaxem.ensemble.similarity import Comparison, check_count, similarity_matrix
from jaxem.ensemble.survey import Extent, check_shape, find_extent

__all__ = [
    "AGREEING",
    "Comparison",
    "Ensemble",
    "Extent",
    "check_count",
    "check_shape",
    "compare_maps",
    "difference_map",
    "docked_copy",
    "find_extent",
    "find_medoid",
    "find_outliers",
    "move_to_grid",
    "move_to_medoid",
    "similarity_matrix",
]
