import blobs
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from blobs import relative_error

from jaxem import geometry as g
from jaxem import imaging as im


@pytest.mark.parametrize("ndim", [2, 3])
def test_fourier_shift_and_crop_match_closed_forms(ndim):
    centres, shift = blobs.CENTRES_PX[:, :ndim], np.array([1.3, -2.6, 0.4])[:ndim]
    values = blobs.density(32, centres)
    assert (
        relative_error(im.fourier_shift(values, shift), blobs.density(32, centres + shift)) < 1e-4
    )
    finer = im.fourier_crop(values, 64)
    assert relative_error(finer[(slice(None, None, 2),) * ndim], values) < 1e-4
    assert relative_error(im.fourier_crop(finer, 32), values) < 1e-4


def test_phasor_is_the_complex_exponential(rng):
    turns = rng.uniform(-3, 3, 1000).astype(np.float32)
    expected = np.exp(2j * np.pi * turns.astype(float))
    np.testing.assert_allclose(im.phasor(jnp.array(turns)), expected, atol=2e-6)


@pytest.mark.parametrize("angles", [12, 13])
def test_polar_nudft_is_the_direct_sum(rng, angles):
    image = rng.standard_normal((16, 16), np.float32)
    kx, ky = im.polar_samples(7, angles).frequencies[..., None, None]
    y, x = np.mgrid[-8:8, -8:8]
    direct = np.mean(image * np.exp(-2j * np.pi * (kx * x + ky * y) / 16), axis=(2, 3))
    assert relative_error(im.polar_nudft(image, 7, angles), direct) < 1e-5


def test_projection_matches_the_closed_form():
    for rotation in blobs.rotations(4):
        image = im.project(blobs.density(32), rotation)
        assert relative_error(image, blobs.projection(32, rotation)) < 0.02


def test_backprojection_is_the_adjoint_of_projection(rng):
    volume, images = rng.standard_normal((2, 16, 16, 16), np.float32)
    rotations = np.concatenate([blobs.rotations(15), np.eye(3, dtype=np.float32)[None]])
    forward = np.vdot(jax.vmap(im.project, (None, 0))(volume, rotations), images)
    assert np.vdot(volume, im.backproject(images, rotations)) == pytest.approx(forward, rel=1e-4)


def test_slice_insertion_is_the_adjoint_of_extraction(rng):
    spectrum, values = (
        jnp.array(rng.standard_normal((*s, 2)) @ [1, 1j]) for s in [(24, 24, 13), (3, 40)]
    )
    rotations, frequencies = blobs.rotations(3), rng.uniform(-3.5, 3.5, (2, 40))
    slices = jax.vmap(im.extract_slice, (None, 0, None))(spectrum, rotations, frequencies)
    sums = im.insert_slices(0 * spectrum[None], values, rotations, frequencies, np.zeros(3, int))
    assert np.vdot(spectrum, sums).real == pytest.approx(np.vdot(slices, values).real, rel=1e-4)


def test_projection_gradient_matches_finite_differences():
    volume, start = blobs.density(24), blobs.rotations(1)[0]
    target = blobs.projection(24, g.vector_to_matrix(np.array([0.2, -0.1, 0.15])) @ start)

    @jax.jit
    def loss(turn):
        return jnp.sum((im.project(volume, g.vector_to_matrix(turn) @ start) - target) ** 2)

    differences = [(loss(step) - loss(-step)) / 0.004 for step in 0.002 * np.eye(3)]
    assert relative_error(jax.grad(loss)(jnp.zeros(3)), np.array(differences)) < 0.02


def test_noise_spectrum_of_white_noise_is_flat_and_known(rng):
    images, samples = 3 * rng.standard_normal((300, 32, 32), np.float32), im.disc_samples(32)
    spectra = jax.vmap(lambda image: im.noise_spectrum(im.disc_transform(image), samples))(images)
    np.testing.assert_allclose(spectra.mean(axis=0)[1:], 3**2 / 32**2 / 2, rtol=0.08)


def test_angular_correlation_peaks_at_relions_psi_and_sees_opposite_views():
    def harmonics(rotation):
        return im.angular_harmonics(im.polar_nudft(blobs.projection(32, rotation), 10, 24), 20)[
            None
        ]

    view, turned = (g.euler_to_matrix(np.array([10.0, 60, psi])) for psi in (0, 250))
    curve = im.angular_correlation(harmonics(turned), harmonics(view), 36)[0, 0]
    assert curve.argmax() == 25
    peaks = im.peak_correlation(harmonics(turned), harmonics(g.opposite_view(view)), 36)[0, :, 0]
    assert float(peaks[1] / curve.max()) == pytest.approx(1, abs=1e-4)
    assert peaks[0] < 0.99 * peaks[1]


def test_likelihood_over_orientations_is_equation_2_at_each(rng):
    samples = im.polar_samples(8, 32)
    weights = im.noise_weights(rng.uniform(1, 2, 9) * 1e-6, samples, 7)

    def polar(rotation):
        return im.polar_nudft(blobs.projection(32, rotation), 8, 32)

    views, turns = blobs.rotations(3), jax.vmap(g.inplane_rotation)(np.arange(64) * 360 / 64)
    references = jnp.stack([polar(view) for view in views])
    for ctf, fast_is_exact in ((im.CTF(9e3, 9e3), True), (im.CTF(15e3, 7e3, 30.0), False)):
        transfer = im.evaluate_ctf(ctf, samples.frequencies / 120)
        image = transfer * polar(turns[9] @ views[1])
        table = im.orientation_log_likelihood(image[None], transfer[None], references, weights)[0]
        for view, angle in ((0, 0), (1, 9), (1, 55), (2, 31)):
            residual = image - transfer * polar(turns[angle] @ views[view])
            expected = -np.sum(weights * np.abs(residual) ** 2)
            assert abs(table[view, angle] - expected) < 1e-3 * np.ptp(table)
        if fast_is_exact:
            ring = weights.sum(axis=1)
            fast = im.direction_log_likelihood(
                im.angular_harmonics(ring[:, None] * transfer * image, 24)[None],
                (ring * np.mean(transfer**2, axis=1))[None],
                jax.vmap(lambda reference: im.angular_harmonics(reference, 24))(references),
                64,
            )[0, 0] - np.sum(weights * np.abs(image) ** 2)
            np.testing.assert_allclose(fast, table.max(axis=1), atol=1e-3 * np.ptp(table))


@pytest.fixture
def shifted():
    """A particle with origin (1.7, −1.1) px: observed, model, weights, frequencies."""
    samples, view = im.disc_samples(32), blobs.rotations(1)[0]
    spectra = [im.disc_transform(blobs.projection(32, view, at)) for at in ((1.7, -1.1), (0, 0))]
    return *spectra, im.noise_weights(np.full(16, 1e-7), samples, 12), samples.frequencies / 32


def test_shift_gradient_and_grid_match_the_likelihood(shifted):
    observed, model, weights, frequencies = shifted

    def score(origin):
        return im.log_likelihood(observed * im.centring_phase(origin, frequencies), model, weights)

    at = np.array([0.5, 0.3])
    differences = [(score(at + step) - score(at - step)) / 0.02 for step in 0.01 * np.eye(2)]
    np.testing.assert_allclose(im.shift_gradient(at, *shifted), differences, rtol=5e-3)
    grid = im.shift_log_likelihood(np.array([at, -at]), *shifted)
    np.testing.assert_allclose(grid[0] - grid[1], score(at) - score(-at), rtol=1e-3)


def test_shift_search_finds_the_origin_and_respects_its_bound(shifted):
    np.testing.assert_allclose(im.search_shift(np.zeros(2), 3.0, *shifted), [1.7, -1.1], atol=0.01)
    np.testing.assert_allclose(im.search_shift(np.zeros(2), 0.5, *shifted), [0.5, -0.5], atol=1e-6)


def test_pose_refinement_converges_on_the_true_pose(shifted):
    observed, _, weights, frequencies = shifted
    truth, spectrum = blobs.rotations(1)[0], im.oversampled_spectrum(blobs.density(32))
    pose = g.vector_to_matrix(np.array([0.1, -0.08, 0.1])) @ truth, np.array([1.0, -0.5]) / 32
    for _ in range(5):
        pose = jax.jit(im.refine_pose)(
            *pose, observed, 1 + 0 * weights, 100 * weights, spectrum, 32 * frequencies
        )
    assert g.angle_between_deg(pose[0], truth) < 0.3
    np.testing.assert_allclose(32 * pose[1], [1.7, -1.1], atol=0.02)


def test_phase_flipped_ctf_is_the_magnitude(rng):
    frequencies = rng.uniform(-0.2, 0.2, (2, 50))
    plain, flipped = (
        im.evaluate_ctf(im.CTF(2e4, 2e4, phase_flipped=f), frequencies) for f in (False, True)
    )
    assert plain.min() < -0.5
    np.testing.assert_array_equal(flipped, np.abs(plain))
    np.testing.assert_allclose(im.evaluate_ctf(im.NO_CTF, frequencies), 1, atol=1e-6)


@pytest.mark.parametrize(("shape", "box"), [((31, 31), 16), ((16, 32, 32), 16), ((32, 32), 15)])
def test_stacks_and_odd_boxes_are_refused(shape, box):
    with pytest.raises(ValueError, match="equal, even sides"):
        im.fourier_crop(np.zeros(shape), box)
