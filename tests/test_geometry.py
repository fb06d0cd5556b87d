import blobs
import jax
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from jaxem import geometry as g


def test_euler_angles_are_transposed_intrinsic_zyz(rng):
    angles = rng.uniform(-180, 180, (50, 3))
    expected = Rotation.from_euler("ZYZ", angles, degrees=True).inv().as_matrix()
    np.testing.assert_allclose(jax.vmap(g.euler_to_matrix)(angles), expected, atol=1e-5)


@pytest.mark.parametrize("tilt", [0, 1e-3, 37, 179.999, 180])
def test_euler_angles_survive_a_round_trip_even_at_the_poles(tilt):
    rotation = g.euler_to_matrix(np.array([33.0, tilt, -140]))
    np.testing.assert_allclose(g.euler_to_matrix(g.matrix_to_euler(rotation)), rotation, atol=1e-5)


def test_rotation_vectors_and_angles_agree_with_scipy(rng):
    vectors = rng.uniform(-1.5, 1.5, (20, 3))
    matrices = jax.vmap(g.vector_to_matrix)(vectors)
    np.testing.assert_allclose(matrices, Rotation.from_rotvec(vectors).as_matrix(), atol=1e-5)
    angles = jax.vmap(g.angle_between_deg, (0, None))(matrices, np.eye(3))
    np.testing.assert_allclose(angles, np.degrees(np.linalg.norm(vectors, axis=1)), atol=0.01)


def test_rotation_vector_has_a_gradient_at_zero():
    slope = jax.grad(lambda vector: g.vector_to_matrix(vector)[1, 0])(np.zeros(3, np.float32))
    np.testing.assert_allclose(slope, [0, 0, 1], atol=1e-5)


def test_random_rotations_have_the_moments_of_the_haar_measure():
    rotations = np.asarray(g.random_rotations(jax.random.key(0), 20_000))
    np.testing.assert_allclose(rotations.mean(axis=0), 0, atol=0.02)
    np.testing.assert_allclose((rotations**4).mean(axis=0), 1 / 5, atol=0.01)


def test_so3_grid_covers_every_rotation():
    grid = np.asarray(g.so3_grid(200, 24)).reshape(-1, 3, 3)
    np.testing.assert_allclose(np.linalg.det(grid), 1, atol=1e-5)
    traces = np.einsum("aij,bij->ab", blobs.rotations(300), grid).max(axis=1)
    assert np.degrees(np.arccos((traces.min() - 1) / 2)) < 14


@pytest.mark.parametrize(
    ("name", "order", "fold", "axis"),
    [
        ("C1", 1, 1, (0, 0, 1)),
        ("c7", 7, 7, (0, 0, 1)),
        ("D3", 6, 2, (1, 0, 0)),
        ("T", 12, 2, (0, 0.8165, 0.5774)),
        ("O", 24, 4, (0, 1, 0)),
        ("I", 60, 5, (0.5257, 0, 0.8507)),
        ("I1", 60, 5, (0, 0.5257, 0.8507)),
    ],
)
def test_point_groups_are_closed_and_on_relions_axes(name, order, fold, axis):
    group = g.point_group(name)
    assert len(group) == order
    turn = Rotation.from_rotvec(np.multiply(axis, 2 * np.pi / fold)).as_matrix()
    for member in [turn, *(group @ group[-1])]:
        assert np.abs(group - member).max(axis=(1, 2)).min() < 1e-3


@pytest.mark.parametrize("name", ["", "C0", "D", "C100", "X2"])
def test_unknown_symmetry_is_refused(name):
    with pytest.raises(ValueError, match="Unknown symmetry"):
        g.point_group(name)


@pytest.mark.parametrize("name", ["C1", "C3", "D2", "O"])
def test_unique_directions_with_their_mates_cover_the_sphere(name):
    group = g.point_group(name)
    unique = np.asarray(g.unique_directions(g.sphere_grid(1200), group))
    assert len(unique) == 600 // len(group)
    nearness = np.abs(np.einsum("ai,gij,uj->agu", blobs.rotations(500)[:, 2], group, unique))
    assert np.degrees(np.arccos(nearness.max(axis=(1, 2)).min())) < 1.5 * 203 / 1200**0.5


def test_pose_change_ignores_symmetry_and_separates_tilt_from_twist():
    group, old = g.point_group("D2"), g.euler_to_matrix(np.array([20.0, 50, 10]))
    new = g.euler_to_matrix(np.array([20.0, 54, 17])) @ group[2]
    np.testing.assert_allclose(g.pose_change_deg(old, new, group), [4, 7], atol=0.01)
    grid = np.array([[0, 0, 1], old[2], [1, 0, 0]], np.float32)
    assert g.nearest_direction(new[2], grid, group) == 1
