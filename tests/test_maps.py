import blobs
import jax
import numpy as np
import pytest
from blobs import relative_error
from disorder import best_uniform_filter, disordered_half_maps

from jaxem import maps
from jaxem.abinitio import insert_particles, reconstruct
from jaxem.geometry import point_group
from jaxem.imaging import Particles, Poses


@pytest.mark.parametrize("ndim", [2, 3])
def test_fourier_correlation_follows_the_signal_to_noise_ratio(rng, ndim):
    signal, *noise = rng.standard_normal((3, *[192 if ndim == 2 else 40] * ndim), np.float32)
    curve = maps.fourier_correlation(2 * signal + noise[0], 2 * signal + noise[1])
    assert curve[8:].mean() == pytest.approx(4 / 5, abs=0.01)
    np.testing.assert_allclose(maps.fourier_correlation(signal, -3 * signal), -1, atol=1e-4)


def test_resolution_is_the_last_shell_before_the_first_fall():
    assert maps.resolution_A(np.array([0, 1, 0.9, 0.8, 0.6, 0.4, 0.7]), 100.0, 0.5) == 25
    assert maps.resolution_A(np.ones(11), 100.0) == 10


def test_automatic_cutoff_minimises_the_distance_in_real_space(rng):
    even, odd = blobs.density(32) + 0.002 * rng.standard_normal((2, 32, 32, 32), np.float32)
    distances = [np.sum((maps.lowpass(even, shell) - odd) ** 2) for shell in range(1, 16)]
    cutoff = int(maps.automatic_cutoff(even, odd))
    assert distances[cutoff - 1] < min(distances) + 0.05 * np.ptp(np.array(distances))


@pytest.mark.parametrize("seed", range(3))
def test_icm_beats_the_best_uniform_filter_on_a_disordered_molecule(seed):
    truth, even, odd, regions = disordered_half_maps(seed)
    observed, local = (even + odd) / 2, np.asarray(maps.icm(even, odd))
    for region in (regions["box"], regions["molecule"]):
        uniform = best_uniform_filter(observed, truth, region)
        assert relative_error(local[region], truth[region]) < relative_error(
            uniform[region], truth[region]
        )
    removed = {name: np.std((observed - local)[region]) for name, region in regions.items()}
    assert removed["disordered"] > 1.5 * removed["ordered"]


def test_atoms_give_gaussians_of_the_stated_b_factor():
    b_factor = 8 * np.pi**2 * (2 * blobs.WIDTH_PX) ** 2
    blur = np.exp(-b_factor * np.linspace(0, 0.5, 200)[None] ** 2 / 4)
    volume = maps.atoms_to_potential(2 * blobs.CENTRES_PX + 0.3, np.ones((1, 5)), blur, 32, 2.0)
    assert relative_error(8 * volume, blobs.density(32, blobs.CENTRES_PX + 0.15)) < 0.002


def test_moving_a_map_to_a_frame_matches_the_closed_form():
    frame = maps.Frame(-blobs.rotations(1)[0], np.float32([1.5, -1, 0.5]))
    expected = blobs.density(32, (blobs.CENTRES_PX - frame.centre_px) @ frame.matrix)
    assert relative_error(maps.move_to_frame(blobs.density(32), frame), expected) < 0.02
    centre = maps.centre_of_mass_px(blobs.density(32))
    np.testing.assert_allclose(centre, blobs.CENTRES_PX.mean(axis=0), atol=1e-3)


def sums_of(centres, count):
    rotations = blobs.rotations(count)
    images = np.array([blobs.projection(32, rotation, centres=centres) for rotation in rotations])
    poses, halves = Poses(rotations, np.zeros((count, 2))), np.arange(count) % 2
    particles = Particles.from_arrays(images, 2.0)
    return jax.jit(insert_particles)(maps.empty_sums(32), particles, poses, np.ones(count), halves)


def test_sums_give_back_the_map_in_any_frame_and_box():
    sums, frame = (
        sums_of(blobs.CENTRES_PX, 400),
        maps.Frame(blobs.rotations(1, 5)[0], np.float32([1, 2, 0])),
    )
    assert relative_error(maps.half_maps(sums)[1], blobs.density(32)) < 0.05
    moved = blobs.density(32, (blobs.CENTRES_PX - frame.centre_px) @ frame.matrix)
    assert relative_error(maps.half_maps(maps.move_sums(sums, frame))[0], moved) < 0.1
    finer = maps.half_maps(maps.resize_sums(sums, 64))[0]
    assert relative_error(2 * finer[::2, ::2, ::2], blobs.density(32)) < 0.05


def test_ml_prior_scales_the_map_by_the_wiener_factor():
    sums = sums_of(blobs.CENTRES_PX, 400)
    full, damped = (maps.ml_map(sums, np.full(16, fsc)) for fsc in (1.0, 1 / 3))

    def detail(volume):
        return np.asarray(volume - maps.lowpass(volume, 4))

    assert relative_error(detail(damped), 0.5 * detail(full)) < 0.15


def test_symmetry_fills_the_gaps_between_few_views():
    group = point_group("O")
    centres = blobs.symmetric_centres(group)
    truth, rotations = blobs.density(32, centres), blobs.rotations(12)
    images = np.array([blobs.projection(32, rotation, centres=centres) for rotation in rotations])
    particles, poses = Particles.from_arrays(images, 2.0), Poses(rotations, np.zeros((12, 2)))
    assert relative_error(reconstruct(particles, poses, symmetry="O").volume, truth) < 0.15
    assert relative_error(reconstruct(particles, poses).volume, truth) > 0.3


def test_symmetry_averaging_matches_the_closed_form():
    group = point_group("D3")
    expected = blobs.density(32, blobs.symmetric_centres(group, blobs.CENTRES_PX)) / 6
    assert relative_error(maps.symmetrise(blobs.density(32), group), expected) < 0.02


@pytest.mark.parametrize("name", ["C2", "C5", "D2", "D7", "T", "O", "I"])
def test_symmetry_axes_are_found_in_a_turned_and_shifted_map(name):
    group = point_group(name)
    centres = blobs.symmetric_centres(group, np.array([[11.0, 4, -6], [-3, 8, 4]]))
    turn, shift = blobs.rotations(1, 3)[0], np.array([1.5, -1, 2])
    volume = blobs.density(40, centres @ turn.T + shift)
    frame, correlation = jax.jit(maps.find_symmetry_axes)(volume, group, 17.0)
    assert correlation > 0.97
    found = (centres @ turn.T + shift - np.asarray(frame.centre_px)) @ np.asarray(frame.matrix)
    for member in group:
        assert np.linalg.norm((found @ member.T)[:, None] - found, axis=-1).min(axis=1).max() < 0.5


def test_docking_recovers_a_mirrored_turned_and_shifted_map():
    other = blobs.density(32, blobs.CENTRES_PX @ -blobs.rotations(1, 2)[0] + [1, -2, 0.5])
    assert maps.docked_correlation(other, blobs.density(32), 0.85)[1:10].min() > 0.98
