"""Stated resolutions against the truth, and against the ways in which half maps mislead."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from blobs import rotations
from scipy.spatial.transform import Rotation

from jaxem import abinitio as a
from jaxem.geometry import point_group
from jaxem.imaging import Batch, Particles
from jaxem.maps import docked_correlation, fourier_correlation, resolution_A
from jaxem.simulate import phantom, simulate_particles

BOX, PIXEL_A, DIAMETER_A, COUNT = 32, 6.5, 160.0, 1000


def judged(particles, poses):
    maps = a.reconstruct(particles, poses, diameter_A=DIAMETER_A, across_views=True)
    return maps, a.judge_states([maps], poses, np.zeros(COUNT), np.ones(COUNT), 100.0)[0]


def test_pure_noise_has_no_resolution_though_its_half_maps_agree(rng):
    noise = Particles.from_arrays(rng.standard_normal((600, BOX, BOX), np.float32), PIXEL_A)
    problem = a.prepare_problem(noise, DIAMETER_A)
    shape, *later = problem.schedule
    result = a.solve(problem._replace(schedule=(replace(shape, iterations=100), *later)))
    assert result.reconstruction.resolution_A() < 25
    assert result.resolution_A is None
    assert result.verdicts[0].shared_A == a.shared_limit_A(problem.schedule)
    assert "no structure" in result.facts()["Verdict"]


@pytest.mark.parametrize("snr", [0.004, 0.3])
def test_resolution_is_where_the_map_stops_matching_the_truth(snr):
    truth = phantom(BOX, PIXEL_A)
    maps, verdict = judged(*simulate_particles(truth, PIXEL_A, COUNT, snr=snr))
    true_A = resolution_A(docked_correlation(maps.volume, truth, 0.85), BOX * PIXEL_A, 0.5)
    assert verdict.resolution_A == pytest.approx(float(true_A), rel=0.2)


def test_real_views_in_the_wrong_places_are_not_believed():
    particles, poses = simulate_particles(phantom(BOX, PIXEL_A), PIXEL_A, COUNT, snr=1.0)
    patch = np.abs(poses.rotations[:, 2] @ rotations(30)[:, 2].T).argmax(axis=1)
    wrong = poses._replace(rotations=poses.rotations @ rotations(60)[30:][patch])
    maps, verdict = judged(particles, wrong)
    assert maps.resolution_A() < 15
    assert verdict.status != "converged"


def test_a_half_sets_reference_lacks_the_others_detail():
    common, rows = phantom(BOX, PIXEL_A), np.arange(COUNT)
    truths = [common + sign * 0.7 * common[::-1] for sign in (1, -1)]
    (particles, poses), (other, _) = (
        simulate_particles(truth, PIXEL_A, COUNT, snr=1e3) for truth in truths
    )
    particles.images[1::2] = other.images[1::2] * truths[1].std() / truths[0].std()
    state = a.init(jax.random.key(0), Batch(particles, rows), rows % 2, 200.0, poses)
    stage = a.Stage(1, COUNT, (15.0, 15.0), BOX, "local", "ml", shared_A=40.0)

    def agreement(stage, half):
        volume = jax.jit(a.make_reference)(state, stage, half).volumes[0]
        return fourier_correlation(volume, truths[half])[8:14].mean()

    assert min(agreement(stage, half) for half in (0, 1)) > 0.95
    assert agreement(replace(stage, shared_A=0.0), 1) < 0.9


@pytest.mark.parametrize("name", ["C1", "D2", "O"])
def test_equal_views_have_one_colour(name):
    group, directions = point_group(name), rotations(500)[:, 2]
    colours = a.view_colours(directions, group)
    assert 0.25 < colours.mean() < 0.75
    np.testing.assert_array_equal(a.view_colours(-directions @ group[-1], group), colours)


def test_coverage_finds_a_missing_cone_unless_symmetry_fills_it():
    directions = Rotation.random(5000, 0).as_matrix()[:, 2]
    top, side = directions[directions[:, 2] > 0.7], directions[np.abs(directions[:, 2]) < 0.1]

    def coverage(views, name="C1"):
        return a.view_coverage(views, np.ones(len(views)), point_group(name))

    assert coverage(directions) > 0.85
    assert coverage(np.tile(directions[:3000], (333, 1))) > 0.8
    assert coverage(top) == 0
    assert coverage(top, "O") > 0.5
    assert coverage(side) > 0.5  # A ring of side views lacks nothing.
