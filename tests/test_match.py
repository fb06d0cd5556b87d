from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from memory_store import Memory
from scipy import ndimage

from jaxem import geometry as g
from jaxem import match as m
from jaxem.display import silent
from jaxem.imaging import CTF, Micrograph, evaluate_ctf
from jaxem.match import clean_micrograph
from jaxem.match.blocks import Blocks
from jaxem.match.peaks import nearby_maximum
from jaxem.match.resuming import resumable_chunks, saved_together, stamped
from jaxem.match.tiles import choose_tiling
from jaxem.parallel import Checkpoint
from jaxem.simulate import simulate_montage

BOX, PIXEL_A, WIDTH_PX = 32, 2.0, 0.9
OPTICS = CTF(5200.0, 4800.0, 30.0)


def beads(seed, count=60):
    points = np.random.default_rng(seed).uniform(-11, 11, (4 * count, 3))
    return points[np.linalg.norm(points, axis=1) < 11][:count]


def gaussians(centres, shape):
    """Beads in a map, or in closed form in its projection."""
    grid = np.moveaxis(np.indices(shape)[::-1], 0, -1) - np.array(shape[::-1]) // 2
    squares = (np.sum((grid - centre) ** 2, axis=-1) for centre in centres)
    return sum(np.exp(-square / (2 * WIDTH_PX**2)) for square in squares).astype(np.float32)


VOLUME = gaussians(beads(0), (BOX,) * 3)
NOISE = np.random.default_rng(0).normal(size=(99, 99))


@pytest.fixture(scope="module")
def scene():
    """Eight targets and eight heavier decoys, in an image that is not square."""
    decoy = 1.6 * gaussians(beads(1), (BOX,) * 3)
    micrograph, truth = simulate_montage(
        VOLUME, PIXEL_A, cells=4, cell_px=48, ctf=OPTICS, snr=16, decoy=decoy, defocus_spread_A=500
    )
    return micrograph._replace(image=100 + 7 * micrograph.image[:, :187]), truth


@pytest.fixture(scope="module")
def screened(scene):
    """A search, its unbroken result, and the store that it saved to."""
    options = {"defocus_range_A": 600, "view_step_deg": 12, "inplane_step_deg": 10}
    search, store = m.prepare_search(VOLUME, scene[0], **options), Memory()
    return search, m.search_micrograph(search, scene[0], checkpoint=Checkpoint(store)), store


@pytest.fixture(scope="module")
def matches(screened):
    return screened[1]


@pytest.fixture(scope="module")
def coarse(scene):
    steps = {"view_step_deg": 35, "inplane_step_deg": 25}
    search = m.prepare_search(VOLUME, scene[0], defocus_range_A=200, method="exhaustive", **steps)
    filtered, shape = m.filter_micrograph(scene[0], search.template.box), scene[0].image.shape
    return search, filtered, m.reference_scores(filtered, search.template, search.grid, shape)


def test_correlation_is_the_papers_with_projections_in_closed_form(scene, coarse):
    image, (search, filtered, _) = scene[0].image, coarse
    rotation = g.euler_to_matrix(np.array([20.0, 70, -110]))
    k = np.array(np.meshgrid(*map(np.fft.fftfreq, image.shape[::-1])))
    ring = np.rint(40 * np.hypot(*k)).astype(int)
    spectrum = np.fft.fft2(image.mean() - image)
    power = ndimage.mean(np.abs(spectrum) ** 2, ring, np.arange(ring.max() + 1))
    whitening = power[ring] ** -0.5 * (ring > 0)
    projection = np.fft.ifftshift(gaussians((beads(0) @ np.array(rotation).T)[:, :2], image.shape))
    ctf = np.array(evaluate_ctf(CTF(5500.0, 5100.0, 30.0), k / PIXEL_A))
    y, t = (
        x / np.fft.ifft2(x).std()
        for x in (whitening * spectrum, whitening * ctf * np.fft.fft2(projection))
    )
    expected = np.fft.ifft2(y * t.conj()).real[20:-20, 20:-20] / np.sqrt(image.size)
    found = jax.jit(m.correlation_map)(filtered, search.template, rotation, 300.0)
    assert np.std(found[20 : len(image) - 20, 20:167] - expected) < 0.12 * expected.std()


def test_scores_of_coloured_noise_have_unit_variance_despite_bad_pixels_and_a_mask(rng, coarse):
    template = coarse[0].template
    image = rng.normal(size=(192, 187)) + 8 * ndimage.gaussian_filter(
        rng.normal(size=(192, 187)), 2
    )
    image += np.linspace(0, 5, 187)
    image[:, 100:140] = 30
    image[5, 7], image[90, 90], image[30, 70] = np.nan, 1e9, 1e3
    filtered = m.filter_micrograph(Micrograph(image, PIXEL_A, OPTICS), template.box)
    for rotation in g.random_rotations(jax.random.key(0), 3):
        scores = jax.jit(m.correlation_map)(filtered, template, rotation, 0.0)[16:176, 16:85]
        assert float(scores.std()) == pytest.approx(1, abs=0.05)


def test_a_low_passed_or_nearly_noiseless_image_keeps_its_targets(scene, coarse):
    (micrograph, truth), template = scene, coarse[0].template
    k = np.hypot(*np.meshgrid(*map(np.fft.fftfreq, micrograph.image.shape[::-1])))
    cut = np.fft.ifft2(np.fft.fft2(micrograph.image) * (k < 0.35)).real
    # The same seed gives the same particles.
    clean, _ = simulate_montage(
        VOLUME, PIXEL_A, cells=4, cell_px=48, ctf=OPTICS, snr=1000, defocus_spread_A=500
    )
    x, y = np.rint(truth.positions_px[5]).astype(int)

    def score(image):
        filtered = m.filter_micrograph(micrograph._replace(image=image), template.box)
        pose = truth.rotations[5], truth.defocus_offsets_A[5]
        return jax.jit(m.correlation_map)(filtered, template, *pose)[y, x]

    assert score(cut) > 0.9 * score(micrograph.image)
    assert score(clean.image[:, :187]) > 2 * score(micrograph.image)


def test_noise_in_a_maps_solvent_leaves_its_size_alone(rng):
    noisy = np.pad(VOLUME, 16) + rng.normal(0, 0.01 * VOLUME.max(), (2 * BOX,) * 3)
    assert m.Template.from_map(noisy).radius_px == pytest.approx(12, abs=1)


@pytest.fixture(scope="module")
def score_tiles(scene, coarse):
    """Scores four tiles, in bands that overlap."""
    (search, filtered, _), shape = coarse, scene[0].image.shape
    box, size = search.template.box, search.basis.size
    tiling = choose_tiling(shape, box, 1.0, size, search.grid.orientations, 16 * size * 100**2)
    assert tiling.counts(shape) == [2, 2]
    tiling = tiling._replace(band_rows=tiling.scored // 2 + 3)
    return partial(m.compressed_scores, filtered, search.basis, box, search.grid, tiling, shape)


def test_compressed_maps_are_the_references_across_tiles_and_bands(scene, coarse, score_tiles):
    shape = scene[0].image.shape
    ours, expected = score_tiles().maps(shape), coarse[2].maps(shape)
    for name in ("snr", "mean", "deviation", "z_score"):
        one, other = getattr(ours, name), getattr(expected, name)
        assert np.corrcoef(one.ravel(), other.ravel())[0, 1] > 0.98, name
        assert one.mean() == pytest.approx(other.mean(), abs=0.02), name
    assert np.mean(np.all(np.equal(ours[4:], expected[4:]), axis=0)) > 0.8


def test_scoring_resumes_within_and_between_planes_unless_the_tiles_differ(score_tiles):
    unbroken = score_tiles(checkpoint=Checkpoint(store := Memory()))
    for kept, state in list(enumerate(store.states, 1))[3::4]:
        resumed = Memory(state)
        np.testing.assert_equal(score_tiles(checkpoint=Checkpoint(resumed))[:4], unbroken[:4])
        assert len(resumed.states) == len(store.states) - kept
    assert not stamped(Checkpoint(store), score_tiles.args[4]._replace(scored=8)).restore(None)


def test_chunks_resume_at_every_save_unless_their_items_differ():
    def run(items, store):
        options = {"item_bytes": 1 << 30, "checkpoint": Checkpoint(store), "progress": silent}
        return resumable_chunks(jnp.add, items, 1, like=0, **options)

    items = np.arange(2500 * jax.local_device_count())
    run(items, store := Memory())
    assert len(store.states) == 3
    for kept, state in enumerate(store.states, 1):
        np.testing.assert_array_equal(run(items, resumed := Memory(state)), items + 1)
        assert len(resumed.states) == 3 - kept
    np.testing.assert_array_equal(run(-items, store), 1 - items)


def test_a_search_resumes_from_every_phase_to_the_same_bits(scene, screened):
    search, unbroken, store = screened
    first_with = {len(state): kept for kept, state in list(enumerate(store.states, 1))[::-1]}
    assert len(first_with) == 6
    for kept in first_with.values():
        resumed = Memory(store.states[kept - 1])
        found = m.search_micrograph(search, scene[0], checkpoint=Checkpoint(resumed))
        np.testing.assert_equal(found, unbroken)
        assert len(resumed.states) == len(store.states) - kept


def test_a_save_that_is_due_takes_the_finished_parts_along():
    checkpoint = saved_together(Checkpoint(store := Memory(period=3)))
    for name, value in ("a", 1), ("a", 2), ("b", 3), ("b", 4):
        checkpoint.part(name).save(value)
    assert store == {"run.a": [2], "run.b": [3]}


def test_micrographs_share_a_checkpoint_but_no_progress_and_blanks_are_left_out(scene, screened):
    search, unbroken, store = screened
    images = np.ones((99, 99)), scene[0].image[::-1], scene[0].image
    shared, kept = Memory(store), {}
    m.search_micrographs(
        search,
        lambda index: scene[0]._replace(image=images[index]),
        range(3),
        kept.__setitem__,
        checkpoint=Checkpoint(shared),
    )
    assert list(kept) == [1, 2]
    assert kept[1].candidates.snr[0] != unbroken.candidates.snr[0]
    np.testing.assert_equal(kept[2], unbroken)
    assert shared.keys() == store.keys()


def test_moments_at_a_few_places_are_the_references(rng, coarse):
    search, filtered, reference = coarse
    places = rng.integers(10, 175, (40, 2))
    moments = m.exact_moments(filtered, search, places[:, ::-1].astype("f"))
    np.testing.assert_allclose(moments, reference.moments[*places.T], atol=0.06, rtol=0.03)


def test_an_accelerators_padded_half_precision_blocks_find_the_same_scores(rng):
    features, weights = (
        rng.normal(size=(n, 11, 5, 2)).astype("f").view("F")[..., 0] for n in (24, 29)
    )
    best = jax.jit(m.best_orientations, static_argnums=(2, 3))
    exact, halved = (
        best(features, weights, 30, blocks)[0].max(axis=1)
        for blocks in (Blocks(8, 4, 1, jnp.float32), Blocks(8, 4, 8, jnp.float16))
    )
    np.testing.assert_allclose(halved, exact, rtol=3e-3)


def test_targets_are_found_with_pose_and_defocus_and_decoys_are_not(scene, matches):
    truth, found = scene[1], matches.candidates
    positions, rotations, offsets_A = (field[truth.is_target] for field in truth[:3])
    assert found.detected.tolist() == [True] * 8 + [False] * (len(found.snr) - 8)
    assert np.sum(found.snr[8:] > matches.threshold) >= 4, "The decoys must fool the SNR."
    nearest = np.linalg.norm(positions[:, None] - found.positions_px[:8], axis=2).argmin(axis=1)
    np.testing.assert_allclose(found.positions_px[nearest], positions, atol=0.4)
    assert jax.vmap(g.angle_between_deg)(found.rotations[nearest], rotations).max() < 5
    assert np.std(found.defocus_offsets_A[nearest] - offsets_A) < 0.5 * offsets_A.std()
    x, y = np.rint(found.positions_px[0]).astype(int)
    assert matches.maps.snr[y, x] == matches.maps.snr.max() == found.snr[0]


def test_the_screens_candidates_carry_exact_scores(matches, coarse):
    (search, filtered, _), found = coarse, matches.candidates
    for position, rotation, offset_A, snr in list(zip(*found[:4], strict=True))[::7]:
        scores = jax.jit(m.correlation_map)(filtered, search.template, rotation, offset_A)
        moved = ndimage.fourier_shift(np.fft.fft2(np.asarray(scores)), -position[::-1])
        assert np.fft.ifft2(moved)[0, 0].real == pytest.approx(snr, rel=0.015)


def test_noise_peaks_are_counted_as_in_a_simulated_field(rng):
    width = 3.0
    field = ndimage.gaussian_filter(rng.normal(size=(2048, 2048)), width, mode="wrap")
    field /= field.std()
    # Correlation falls as exp(−r² / 4w²), and no pose or defocus changes it.
    curvature = np.diag([1 / (2 * width**2)] * 2 + [0] * 4)[None]
    noise = m.NoisePeaks.of(curvature, field.size, 1, 0)
    heights = field[*m.local_maxima(field, 1).T]
    assert np.sum(heights > 3) == pytest.approx(noise.expected_above(3.0), rel=0.15)
    assert noise.expected_above(noise.threshold(0.2)) == pytest.approx(0.2, rel=0.01)


@pytest.mark.parametrize("radius", [0, 1, 3, 10])
def test_nearby_maxima_are_scipys(rng, radius):
    values = rng.random((30, 6, 2))
    expected = ndimage.maximum_filter(values, 2 * radius + 1, axes=(0, 1))
    np.testing.assert_array_equal(nearby_maximum(values, radius), expected)


def test_peaks_keep_apart():
    values = np.zeros((20, 30))
    values[1, 10], values[3, 10], values[10, 10], values[10, 12], values[10, 20] = 9, 8, 5, 6, 4
    peaks = m.local_maxima(values, 2)
    assert peaks[values[*peaks.T] > 0].tolist() == [[1, 10], [10, 12], [10, 20]]
    line = np.array([[0, 0], [2, 0], [4, 0], [9, 0]])
    assert m.best_apart(line, np.array([3, 2, 1, 4]), 3).tolist() == [3, 0, 2]


def test_symmetry_narrows_the_search_unless_the_template_lacks_it(scene):
    steps = {"view_step_deg": 35, "inplane_step_deg": 25, "method": "exhaustive"}
    dimer = gaussians(np.vstack([beads(0), beads(0) * [-1, -1, 1]]), (BOX,) * 3)
    assert len(m.prepare_search(dimer, scene[0], symmetry="C2", **steps).grid.views) == 9
    with pytest.raises(ValueError, match="lacks C2 symmetry"):
        m.prepare_search(dimer.T, scene[0], symmetry="C2", **steps)


@pytest.mark.parametrize(
    ("image", "volume", "options", "message"),
    [
        (np.ones((99, 99)), VOLUME, {}, "blank"),
        (np.eye(99), VOLUME, {}, "blank"),
        (NOISE[:20], VOLUME, {}, "at least the template"),
        (NOISE, VOLUME[1:], {}, "cube of even size"),
        (NOISE, 0 * VOLUME, {}, "template is blank"),
        (NOISE, VOLUME, {"view_step_deg": 0.01}, "Angular steps"),
        (NOISE, VOLUME, {"defocus_range_A": 1e6}, "planes"),
    ],
)
def test_bad_input_is_refused(image, volume, options, message):
    with pytest.raises(ValueError, match=message):
        m.match(Micrograph(image, PIXEL_A, OPTICS), volume, **options)


def test_a_flat_micrograph_with_scattered_hot_pixels_is_blank(rng):
    hot = np.float32(rng.random((200, 200)) < 0.02)
    assert clean_micrograph(Micrograph(hot, 2.0, CTF(9e3, 9e3))) is None
    counts = np.float32(rng.poisson(0.3, hot.shape))
    assert clean_micrograph(Micrograph(counts, 2.0, CTF(9e3, 9e3))) is not None
