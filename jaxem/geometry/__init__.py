"""Rotations, grids on the sphere and on SO(3), and point groups."""

from jaxem.geometry.grids import opposite_view, so3_grid, sphere_grid, view_along
from jaxem.geometry.rotations import (
    Scalar,
    angle_between_deg,
    compose,
    euler_to_matrix,
    inplane_rotation,
    matrix_to_euler,
    random_rotations,
    vector_to_matrix,
)
from jaxem.geometry.symmetry import (
    nearest_direction,
    point_group,
    pose_change_deg,
    unique_directions,
)

__all__ = [
    "Scalar",
    "angle_between_deg",
    "compose",
    "euler_to_matrix",
    "inplane_rotation",
    "matrix_to_euler",
    "nearest_direction",
    "opposite_view",
    "point_group",
    "pose_change_deg",
    "random_rotations",
    "so3_grid",
    "sphere_grid",
    "unique_directions",
    "vector_to_matrix",
    "view_along",
]
