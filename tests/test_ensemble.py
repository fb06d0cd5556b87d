import json

import mrcfile
import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation
from typer.testing import CliRunner

from jaxem.cli.app import app
from jaxem.ensemble import (
    compare_maps,
    difference_map,
    find_medoid,
    find_outliers,
    move_to_grid,
    similarity_matrix,
)
from jaxem.maps import Frame

PIXEL_A, SHAPE = 3.0, (48, 48, 48)
DOMAIN_A = np.array([40.0, 0, 15])
TURNS = Rotation.random(6, 0).as_matrix() * np.array([1, -1, 1, -1, -1, 1])[:, None, None]
SHIFTS_A = Rotation.random(6, 1).apply([16.0, 0, 0])


def beads_A(seed, count=150):
    """Every seed fills the same ellipsoid with other lumps, as a failed run does."""
    cube = np.random.default_rng(seed).uniform(-1, 1, (3 * count, 3))
    return cube[np.linalg.norm(cube, axis=1) < 1][:count] * [44, 36, 28]


def render(beads, shape=SHAPE, pixel_A=PIXEL_A, width_A=3.0):
    z, y, x = (
        np.exp(-(((np.arange(size) - size // 2) * pixel_A - at[:, None]) ** 2) / (2 * width_A**2))
        for size, at in zip(shape, beads.T[::-1], strict=True)
    )
    return np.einsum("bz,by,bx->zyx", z, y, x, optimize=True).astype("f")


def posed(beads, index, **grid):
    return render(beads @ TURNS[index].T + SHIFTS_A[index], **grid)


def noisy(volume, level, rng):
    return volume + level * volume.std() * rng.standard_normal(volume.shape, "f")


def assert_docked(matrix, shift_A, index, medoid):
    """The medoid's beads must land on this map's."""
    expected = TURNS[index] @ TURNS[medoid].T
    assert Rotation.from_matrix(expected.T @ matrix).magnitude() < np.radians(1)
    np.testing.assert_allclose(matrix @ SHIFTS_A[medoid] + shift_A, SHIFTS_A[index], atol=0.5)


def test_noisy_copies_dock_in_either_hand_and_failed_runs_are_flagged(rng):
    good = [noisy(posed(beads_A(0), i), level, rng) for i, level in enumerate([1, 0.1, 0.6, 2])]
    lumpy, blob = posed(beads_A(1), 4), posed(beads_A(0), 5, width_A=9)
    ensemble = compare_maps([*good, lumpy, blob], PIXEL_A)
    assert ensemble.medoid < 3
    assert ensemble.has_consensus
    assert list(np.flatnonzero(ensemble.outliers)) == [4, 5]
    assert 80 < ensemble.comparison.diameter_A < 110
    np.testing.assert_array_equal(ensemble.similarity, ensemble.similarity.T)
    for index, frame in enumerate(ensemble.frames[:4]):
        assert_docked(frame.matrix, PIXEL_A * frame.centre_px, index, ensemble.medoid)
        assert ensemble.mirrored[index] == (index % 2 != ensemble.medoid % 2)


def test_maps_of_other_boxes_pixels_and_units_come_onto_the_medoids_grid():
    grids = [(SHAPE, PIXEL_A), ((71, 76, 81), 1.9), ((41, 41, 41), 3.5)]
    volumes = [
        scale * (posed(beads_A(0), index, shape=shape, pixel_A=pixel_A) + 5)
        for index, ((shape, pixel_A), scale) in enumerate(zip(grids, (1, 1e12, 1e-12), strict=True))
    ]
    ensemble = compare_maps(volumes, [pixel_A for _, pixel_A in grids])
    medoid = volumes[ensemble.medoid].ravel().astype(float)
    for index, volume in enumerate(volumes):
        assert_docked(
            ensemble.frames[index].matrix, ensemble.shifts_A[index], index, ensemble.medoid
        )
        assert np.corrcoef(ensemble.place(index, volume).ravel(), medoid)[0, 1] > 0.99


def test_a_coarser_grid_gets_the_molecule_and_no_aliased_noise(rng):
    fine = noisy(posed(beads_A(0), 1, shape=(96, 97, 98), pixel_A=1.5), 1, rng)
    moved = move_to_grid(fine, Frame(TURNS[1], SHIFTS_A[1] / 1.5), SHAPE, step_px=2)
    assert np.std(moved - render(beads_A(0))) < 0.4 * render(beads_A(0)).std()


def test_a_symmetric_molecule_docks_on_one_of_its_mates():
    group = Rotation.create_group("D3")
    beads = np.concatenate([turn.apply(beads_A(2, 25)) for turn in group])
    matrix = similarity_matrix([render(beads), posed(beads, 1)], PIXEL_A).matrices[1, 0]
    assert (Rotation.from_matrix(TURNS[1].T @ matrix) * group).magnitude().min() < np.radians(1)


def test_failed_runs_alone_have_no_consensus_and_no_outliers():
    ensemble = compare_maps([posed(beads_A(seed), seed) for seed in range(3)], PIXEL_A)
    assert not ensemble.has_consensus
    assert not ensemble.outliers.any()


def test_two_good_runs_outweigh_many_failed_ones_that_are_faintly_alike():
    similarity = np.full((8, 8), 0.4)
    similarity[6:], similarity[:, 6:], similarity[6:, 6:] = 0.1, 0.1, 0.9
    np.fill_diagonal(similarity, 1)
    assert find_medoid(similarity) == 6
    assert list(find_outliers(similarity, 6)) == [True] * 6 + [False] * 2


def test_a_difference_ignores_scale_background_and_sharpness():
    volume = render(beads_A(0), (45, 48, 51))
    other = 40 * ndimage.gaussian_filter(volume, 1.5) - 7
    assert np.abs(difference_map(other, volume, PIXEL_A, 8)).max() < 0.02 * volume.max()


@pytest.fixture
def ensemble_command(tmp_path, monkeypatch):
    """In this process, so that the docking is compiled once."""
    monkeypatch.chdir(tmp_path)
    return lambda line: CliRunner().invoke(app, ["ensemble", *line.split()], catch_exceptions=False)


def test_the_command_shows_the_domain_that_a_state_lacks(ensemble_command, tmp_path, rng):
    core, domain = beads_A(0), DOMAIN_A + beads_A(3, 14) / 4
    states = [render(np.concatenate([core, domain])), 5 * posed(core, 1, width_A=3.6) + 2]
    for folder, state in zip("ab", states, strict=True):
        (tmp_path / folder).mkdir()
        mrcfile.write(tmp_path / folder / "map.mrc", noisy(state, 0.2, rng))
    line = f"a/map.mrc b/map.mrc --pixel-size {PIXEL_A} --out out"
    assert "2 of 2 maps agree" in ensemble_command(line).output
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert (summary["medoid"], summary["outliers"], summary["mirrored"]) == (0, [], [False, True])
    np.testing.assert_allclose(summary["rotations"][1], TURNS[1], atol=0.03)
    np.testing.assert_allclose(summary["shifts"][1], SHIFTS_A[1], atol=1)
    with mrcfile.open(tmp_path / "out/difference_2.mrc") as difference:
        assert difference.voxel_size.x == PIXEL_A
        assert np.corrcoef(difference.data.ravel(), render(domain).ravel())[0, 1] < -0.7
    np.testing.assert_array_equal(mrcfile.read("out/medoid.mrc"), mrcfile.read("a/map.mrc"))
    assert (tmp_path / "out/report.html").read_text().count("data:image/png") == 4
    assert "already holds the finished results" in ensemble_command(line).output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "from 2 to 50 maps"),
        ("flat.mrc", "flat.mrc is flat"),
        ("nan.mrc", "nan.mrc holds NaN"),
        ("image.mrc", "image.mrc has the shape"),
        ("bare.mrc", "bare.mrc gives no pixel size"),
        ("good.mrc" + " --pixel-size 3" * 3, "once for each of the 2 maps"),
        ("good.mrc --resolution 60", "only the outline"),
        ("good.mrc --diameter 15", "too few pixels"),
        ("good.mrc --diameter 1500", "far more than the maps' width"),
    ],
)
def test_bad_input_is_refused_with_its_cause(ensemble_command, arguments, message):
    good = render(beads_A(0))
    files = {"good": good, "flat": 0 * good + 1, "nan": good, "image": good[0]}
    for name, values in files.items():
        mrcfile.write(f"{name}.mrc", values, voxel_size=PIXEL_A)
    with mrcfile.mmap("nan.mrc", "r+") as mrc:
        mrc.data[3, 4, 5] = np.nan
    mrcfile.write("bare.mrc", good)
    with pytest.raises(ValueError, match=message):
        ensemble_command(f"good.mrc {arguments} --out out")
