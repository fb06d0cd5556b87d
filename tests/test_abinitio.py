"""Whole runs on small simulated sets, judged against the truth."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from blobs import relative_error, rotations, symmetric_centres
from scipy import ndimage

from jaxem import abinitio as a
from jaxem.geometry import point_group
from jaxem.imaging import Batch, Particles, Poses, oversampled_spectrum
from jaxem.maps import docked_correlation, fourier_correlation, half_maps, symmetrise
from jaxem.simulate import (
    PHANTOM_DIAMETER_A,
    map_from_atoms,
    phantom,
    phantom_atoms,
    render_images,
    simulate_particles,
)

BOX, PIXEL_A = 32, 6.5


def agreement(result, truth):
    """The least FSC with the truth out to 21 Å."""
    return docked_correlation(result.reconstruction.volume, truth, 0.85)[2:11].min()


def test_default_run_copes_with_dark_off_centre_picks_and_junk(rng):
    truth = phantom(BOX, PIXEL_A)
    particles, _ = simulate_particles(truth, PIXEL_A, 1600, snr=0.2, shift_A=10, seed=1)
    images, junk = particles.images, rng.random(1600) < 0.5
    blobs = ndimage.gaussian_filter(rng.standard_normal(images[junk].shape), (0, 2, 2))
    images[junk] = 0.4 * blobs / blobs.std() + rng.standard_normal(blobs.shape)
    images[:2], junk[:2] = [[[np.nan]], [[0]]], True
    result = a.abinitio(
        Particles.from_arrays(50 - 7 * images, PIXEL_A, particles.ctf), PHANTOM_DIAMETER_A
    )
    assert agreement(result, truth) > 0.85
    assert result.reconstruction.contrast_sign == -1
    assert list(np.flatnonzero(~result.reconstruction.usable)) == [0, 1]
    assert np.mean((result.weights < 0.5) == junk) > 0.9
    assert result.verdicts[0].status == "converged"


def test_symmetry_is_found_and_put_on_relions_axes():
    group = point_group("C3")
    positions = (
        symmetric_centres(group, phantom_atoms()[0][::2] * 0.6 + [32, 0, 0]) @ rotations(1)[0]
    )
    truth = map_from_atoms(positions, np.ones(len(positions)), BOX, PIXEL_A)
    particles, _ = simulate_particles(truth, PIXEL_A, 800, snr=0.3, seed=2)
    shape, *_, refine = a.default_schedule(particles, 160.0, "C3")
    result = a.abinitio(
        particles, 160.0, symmetry="C3", schedule=(replace(shape, iterations=200), refine)
    )
    assert result.verdicts[0].symmetry_correlation > 0.9
    assert agreement(result, truth) > 0.9
    unsymmetrised = a.reconstruct(particles, result.poses).volume
    assert fourier_correlation(unsymmetrised, symmetrise(unsymmetrised, group))[2:8].min() > 0.9


def test_twin_reverses_what_is_not_spherical():
    z, y, x = np.indices((BOX,) * 3) - BOX // 2
    ball = np.exp(-(x**2 + y**2 + z**2) / 40)
    bulge = ball * (x**2 - y**2) / 60
    particles, poses = simulate_particles(np.float32(ball + bulge), PIXEL_A, 1000, snr=1e4)
    rows = np.arange(1000)
    state = a.init(jax.random.key(0), Batch(particles, rows), rows % 2, 200.0, poses)
    volume = jax.jit(half_maps)(a.twin(state).sums).mean(axis=0)
    assert fourier_correlation(volume, np.float32(ball - bulge))[1:4].min() > 0.95
    assert fourier_correlation(volume, np.float32(ball + bulge))[1:4].min() < 0.8


def test_the_papers_searches_solve_the_phantom():
    truth = phantom(BOX, PIXEL_A)
    particles, _ = simulate_particles(truth, PIXEL_A, 600, snr=0.3, shift_A=2, seed=3)
    stages = a.paper_schedule(particles, PHANTOM_DIAMETER_A)
    schedule = stages[0], stages[0], stages[2], replace(stages[6], directions=1000, iterations=3)
    assert agreement(a.abinitio(particles, PHANTOM_DIAMETER_A, schedule=schedule), truth) > 0.9


def test_paper_schedule_is_table_1():
    *stages, _, _, _ = a.paper_schedule(
        Particles.from_arrays(np.empty((100, 128, 128)), 2.0), 200.0, "D2"
    )
    assert [stage.iterations for stage in stages] == [20, 20, 17, 17, 17, 17, 15, 30]
    assert [stage.directions for stage in stages] == [500] * 2 + [1000] * 4 + [2500] * 2
    assert [stage.search for stage in stages] == ["hill_climbing"] * 4 + ["table"] * 4
    assert [stage.regulariser for stage in stages] == ["none"] * 2 + ["ml"] * 2 + ["icm"] * 4
    assert [stage.polish for stage in stages] == ["none"] * 2 + ["shift"] * 6
    assert [stage.top_share for stage in stages] == [0] * 3 + [0.5] * 3 + [0.85] * 2
    assert [stage.automatic_lowpass for stage in stages] == [False] * 6 + [True] * 2


def test_step_is_pure_and_compiles_once_for_any_limit_and_pixel_size(rng):
    images, indices, key = (
        rng.standard_normal((30, 16, 16), np.float32),
        np.arange(30),
        jax.random.key(0),
    )
    traces = []

    @jax.jit
    def counted(*arguments):
        traces.append(1)
        return a.step(key, *arguments)

    origins = []
    for pixel_size_A, limit_A in ((5.0, 20.0), (4.0, 11.0), (5.0, 20.0)):
        batch = Batch(Particles.from_arrays(images, pixel_size_A), indices)
        stage = a.Stage(
            2, 30, (limit_A, limit_A), box=16, search="local", regulariser="none", shift_grid=3
        )
        state = a.init(key, batch, indices % 2, 60.0)
        for _ in range(2):
            state, _ = counted(a.begin_stage(state, 16), batch, stage)
        origins.append(np.asarray(state.poses.origins_A))
    assert len(traces) == 1
    assert np.array_equal(origins[0], origins[2])
    assert not np.array_equal(origins[0], origins[1])


def test_reconstruction_has_the_scale_of_its_images():
    truth = phantom(BOX, PIXEL_A)
    particles, poses = simulate_particles(truth, PIXEL_A, 1000, snr=1e4)
    maps = a.reconstruct(particles, poses)
    again = render_images(oversampled_spectrum(maps.volume), poses, particles.ctf, PIXEL_A)
    assert relative_error(again, particles.images) < 0.1
    assert fourier_correlation(maps.volume, truth)[1:].min() > 0.99


def test_reconstruction_ignores_the_background_level_and_a_hot_pixel():
    particles, poses = simulate_particles(phantom(BOX, PIXEL_A), PIXEL_A, 600, snr=0.3)
    images = 30 * particles.images + 1000
    images[5, 9, 9], images[6, 9, 9] = 3e5, 1e30
    spoilt = a.reconstruct(Particles.from_arrays(images, PIXEL_A, particles.ctf), poses)
    assert relative_error(spoilt.volume, 30 * a.reconstruct(particles, poses).volume) < 0.05


def test_reconstruction_refuses_poses_and_weights_that_give_no_map(rng):
    particles = Particles.from_arrays(rng.standard_normal((4, 16, 16)), 5.0)
    poses = Poses(rotations(4), np.zeros((4, 2)))
    with pytest.raises(ValueError, match="same viewing direction"):
        a.reconstruct(particles, poses._replace(rotations=np.array([np.eye(3)] * 4)))
    for weights, message in (([1, 0, 1, 0], "one half set"), ([1, 1, 1, np.nan], "finite")):
        with pytest.raises(ValueError, match=message):
            a.reconstruct(particles, poses, weights=np.array(weights))


@pytest.mark.parametrize(
    ("count", "diameter_A", "message"),
    [(50, 300, "diameter"), (50, 15, "diameter"), (5, 100, "more particles")],
)
def test_impossible_runs_are_refused(rng, count, diameter_A, message):
    with pytest.raises(ValueError, match=message):
        a.abinitio(Particles.from_arrays(rng.standard_normal((count, 32, 32)), 5.0), diameter_A)
