"""Whole classifications of small simulated sets, and what their classes give a 3D run."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from blobs import rotations
from scipy import ndimage

from jaxem import abinitio as a
from jaxem import classify as c
from jaxem.geometry import compose, inplane_rotation
from jaxem.imaging import CTF, Batch, Classes, Particles, Poses, oversampled_spectrum, project
from jaxem.maps import centre_of_mass_px, docked_correlation, lowpass
from jaxem.simulate import PHANTOM_DIAMETER_A, phantom, render_images, simulate_particles

BOX, PIXEL_A, VIEWS = 32, 6.5, 4
TRUTH = phantom(BOX, PIXEL_A)


def few_views(rng, count, shift_A, noise):
    """Particles of a few views at any angle, their view numbers, and their poses."""
    view = np.arange(count) % VIEWS
    turns = jax.vmap(inplane_rotation)(rng.uniform(0, 360, count))
    poses = Poses(compose(turns, rotations(VIEWS)[view]), rng.normal(0, shift_A, (count, 2)))
    ctf = Particles.from_arrays(
        np.empty((count, 2, 2)), 1.0, CTF(*[rng.uniform(1e4, 3e4, count)] * 2)
    ).ctf
    images = np.array(render_images(oversampled_spectrum(TRUTH), poses, ctf, PIXEL_A))
    images = images / images.std() + noise * rng.standard_normal(images.shape)
    return Particles.from_arrays(images, PIXEL_A, ctf), view, poses


def purity(labels, view):
    return sum(np.bincount(view[labels == label]).max() for label in set(labels)) / len(view)


def correlation(first, second):
    return np.corrcoef(np.ravel(first), np.ravel(second))[0, 1]


def check_averages_and_poses(result, poses, members):
    """An average, turned and moved as its member's pose says, is that member's true projection."""
    classes, no_ctf = result.classes, Particles.from_arrays(TRUTH[:1], PIXEL_A).ctf

    def image(values, poses, index):
        pose = jax.tree.map(lambda field: field[index, None], poses)
        return render_images(oversampled_spectrum(values), pose, no_ctf, PIXEL_A)

    for index in members:
        found = image(result.averages[classes.labels[index]], classes.poses, index)
        assert correlation(found, image(TRUTH, poses, index)) > 0.9


@pytest.mark.parametrize(
    "invariants", [c.Invariants(), c.Invariants("amplitude", "image", (8, 64))]
)
def test_invariants_alone_find_the_views_and_their_number(rng, invariants):
    particles, view, poses = few_views(rng, 200, shift_A=0, noise=0.2)
    if invariants.reduction == "image":  # Two components cannot tell defocus from structure.
        images = jax.vmap(project, (None, 0))(TRUTH, poses.rotations)
        particles = Particles.from_arrays(np.array(images), PIXEL_A)
    result = c.classify(particles, PHANTOM_DIAMETER_A, method="invariants", invariants=invariants)
    assert len(result.averages) == VIEWS
    assert purity(result.classes.labels, view) == 1
    check_averages_and_poses(result, poses, range(8))


def test_alignment_sorts_dark_off_centre_picks_from_junk(rng):
    particles, view, poses = few_views(rng, 800, shift_A=8, noise=2.5)
    images, good = particles.images, np.arange(800) < 600
    blobs = ndimage.gaussian_filter(rng.standard_normal((200, BOX, BOX)), (0, 2, 2))
    images[~good] = blobs / blobs.std() + 2.5 * rng.standard_normal(blobs.shape)
    images[-1] = np.nan
    result = c.classify(
        Particles.from_arrays(9 - images, PIXEL_A, particles.ctf), PHANTOM_DIAMETER_A, 10
    )
    labels, counts = result.classes.labels, result.classes.counts

    assert (labels[-1], result.contrast_sign, counts.sum()) == (-1, -1, 799)
    assert counts.min() > 5
    assert purity(labels[good], view[good]) > 0.95
    best = (labels >= 0) & (np.cumsum(counts)[labels] <= 600)
    assert good[best].mean() > 0.95
    check_averages_and_poses(result, poses, np.flatnonzero(best)[:8])
    assert np.abs(centre_of_mass_px(lowpass(result.averages[0], 4))).max() < 1


def test_no_class_stays_empty_when_all_images_are_equal():
    particles = Particles.from_arrays(np.repeat(TRUTH.sum(axis=0)[None], 24, axis=0), PIXEL_A)
    result = c.classify(particles, PHANTOM_DIAMETER_A, 3, method="invariants")
    assert sorted(result.classes.counts) == [6, 6, 12]
    assert np.isfinite(result.averages).all()


@pytest.fixture(scope="module")
def simulated():
    particles, _ = simulate_particles(TRUTH, PIXEL_A, 1200, snr=0.3, shift_A=8, seed=4)
    return particles, c.classify(particles, PHANTOM_DIAMETER_A, 30).classes


def test_the_start_from_averages_gives_members_their_poses(simulated):
    particles, classes = simulated
    # One visit that searches no direction cannot solve anything by itself.
    visit = replace(a.default_schedule(particles, PHANTOM_DIAMETER_A)[-1], iterations=4)
    schedule = a.averages_stage(particles, PHANTOM_DIAMETER_A, classes), visit
    result = a.abinitio(particles, PHANTOM_DIAMETER_A, schedule=schedule, classes=classes)
    assert docked_correlation(result.reconstruction.volume, TRUTH, 0.85)[2:9].min() > 0.85


def test_the_papers_schedule_follows_the_classes_and_poses_every_particle(simulated):
    particles, classes = simulated
    start, *table, _, _, last = a.paper_schedule(particles, PHANTOM_DIAMETER_A, "C1", classes, 300)
    assert {stage.sample for stage in table} == {300}
    assert table[0].lowpass_A != a.paper_schedule(particles, PHANTOM_DIAMETER_A)[0].lowpass_A
    climb = replace(table[3], iterations=4)
    assert last.iterations * last.sample >= particles.count
    visit = replace(
        climb, iterations=-(-particles.count // 300), balanced=False, stop_when_settled=False
    )
    result = a.abinitio(
        particles, PHANTOM_DIAMETER_A, schedule=(start, climb, visit), classes=classes
    )
    assert result.weights.all()
    assert docked_correlation(result.reconstruction.volume, TRUTH, 0.85)[2:9].min() > 0.85


@pytest.fixture
def state(rng):
    """Ten classes of twenty, which all fit well but for the last."""
    indices = np.arange(200)
    batch = Batch(
        Particles.from_arrays(rng.standard_normal((200, 16, 16), np.float32), 10.0), indices
    )
    state = c.init(batch, indices // 20, np.zeros(200), indices % 2, 10, 140.0)
    return replace(
        state, weights=state.scores + 1, scores=state.scores + np.where(indices < 180, 0.2, 0.1)
    )


def test_a_dwindling_class_starts_again_as_a_copy_of_the_largest(state):
    assert np.array_equal(c.reseed(state, True).sums.numerator, state.sums.numerator)
    state = replace(state, occupancy=state.occupancy.at[3].set(0.01).at[7].set(0.19))
    after = c.reseed(state, True)
    for rows in (slice(6, 8), slice(14, 16)):
        np.testing.assert_array_equal(after.sums.numerator[rows], state.sums.numerator[14:16] / 2)
    np.testing.assert_allclose(after.occupancy[np.array([3, 7])], 0.095)


def test_faint_and_cut_off_picks_are_set_aside_if_they_fill_a_class(state):
    faint, far = np.arange(0, 180, 6), np.arange(5, 180, 20)
    poses = state.poses._replace(origins_A=state.poses.origins_A.at[far, 0].set(30))
    doubtful = replace(state, weights=state.weights.at[faint].set(0.01), poses=poses)
    for width_A, expected in ((160.0, {*faint, *far}), (300.0, set(faint))):
        assert set(np.flatnonzero(c.set_aside(doubtful, width_A).aside)) == expected
    assert list(np.flatnonzero(c.set_aside(doubtful, 160.0).leftovers)) == [9]
    assert not c.set_aside(replace(state, poses=poses), 160.0).aside.any()


def plain_classes(labels, scores, frc=None):
    count = labels.max() + 1
    frc = np.zeros((count, 4)) if frc is None else frc
    return Classes(
        labels, None, scores, np.zeros((count, 2, 2)), np.zeros((count, 2, 2, 2)), frc, 300.0
    )


@pytest.mark.parametrize("top_share", [0, 0.5, 0.85])
def test_samples_are_balanced_and_come_from_the_best_of_each_class(rng, top_share):
    labels, scores = rng.permutation(np.repeat([-1, 0, 1, 2], [7, 100, 40, 4])), rng.random(151)
    samples = a.balanced_samples(rng, plain_classes(labels, scores), 44, top_share)
    drawn = [next(samples) for _ in range(100)]
    for sample in drawn:
        assert list(np.bincount(labels[np.unique(sample)])) == [20, 20, 4]
    ranked = np.argsort(-np.where(labels == 0, scores, -1))
    assert {i for i in np.ravel(drawn) if labels[i] == 0} == set(
        ranked[: max(20, int(100 * top_share))]
    )


def test_limits_step_evenly_down_the_mean_frc():
    falling = 1 - np.arange(70) / 64  # 0.8 at shell 12.8, and 0.143 at shell 54.8.
    classes = plain_classes(np.arange(3), np.ones(3), np.array([falling] * 3))
    shells = 300 / np.array(a.lowpass_limits_A(classes, 8))
    np.testing.assert_allclose(shells, np.linspace(12.8, 54, 8), atol=1)
    assert a.lowpass_limits_A(classes._replace(field_A=900.0), 8)[-1] == 6
    assert a.lowpass_limits_A(classes._replace(field_A=100.0), 8)[-1] == 4.5


def test_small_and_leftover_classes_do_not_steer_a_run():
    labels, scores = np.repeat([0, 1, 2, 3], [30, 3, 30, 30]), np.repeat([1.0, 0, 1], [40, 23, 30])
    assert list(a.trusted(plain_classes(labels, scores)).labels[[0, 30, 33, 63]]) == [0, -1, -1, 1]
