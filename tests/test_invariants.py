"""The parts of the invariants paper, against closed forms, NumPy and SciPy."""

import blobs
import jax
import numpy as np
import pytest
from blobs import relative_error
from scipy.cluster.vq import kmeans2

from jaxem import classify as c
from jaxem.geometry import inplane_rotation


def polar(psi_deg=0.0, shift_px=0.0, mirror=1):
    """Gaussian blobs, turned as RELION turns a projection. Nothing is interpolated."""
    centres = blobs.CENTRES_PX[:, :2] * [mirror, 1] @ np.array(inplane_rotation(psi_deg))[:2, :2].T
    return c.masked_nudft(blobs.density(48, centres + shift_px), 44.0, 10, 48)


@pytest.mark.parametrize("psi_deg", np.random.default_rng(0).uniform(0, 360, 4))
def test_features_ignore_rotation_and_the_lag_recovers_it(psi_deg):
    assert relative_error(c.harmonic_features(polar(psi_deg)), c.harmonic_features(polar())) < 1e-3
    assert (
        relative_error(c.amplitude_features(polar(psi_deg)), c.amplitude_features(polar())) < 0.01
    )
    assert c.inplane_angle_deg(polar(psi_deg), polar()) == pytest.approx(psi_deg, abs=0.05)


def test_only_amplitudes_ignore_shifts_and_both_ignore_mirroring():
    for features, blind_to_shifts in ((c.amplitude_features, True), (c.harmonic_features, False)):
        change = relative_error(features(polar(shift_px=2.0)), features(polar()))
        assert change < 1e-3 if blind_to_shifts else change > 0.1
        assert relative_error(features(polar(mirror=-1)), features(polar())) < 1e-3


@pytest.mark.parametrize("shape", [(200, 60), (40, 300), (30, 3)])
def test_principal_components_are_those_of_the_svd(rng, shape):
    rows = np.float32(5 + rng.standard_normal(shape) * 0.7 ** np.arange(shape[1]))
    _, singular, axes = np.linalg.svd(rows - rows.mean(axis=0), full_matrices=False)
    found = c.principal_components(rows, 3)
    np.testing.assert_allclose(found.variances, singular[:3] ** 2 / len(rows), rtol=1e-3)
    np.testing.assert_allclose(np.abs(axes[:3] @ found.axes), np.eye(3), atol=2e-3)
    assert (
        relative_error(
            np.abs(c.image_components(rows)),
            np.abs(axes[:2] * singular[:2, None]) / len(rows) ** 0.5,
        )
        < 2e-3
    )


def test_whitening_finds_a_weak_signal_beside_loud_noise(rng):
    signal = rng.standard_normal(400)
    loudness = np.where(np.arange(60) < 5, 50, 0.5)
    rows = jax.numpy.array(signal[:, None] + loudness[None] * rng.standard_normal((400, 60)))
    plain, whitened = (
        abs(np.corrcoef(fit(rows, 2).coordinates(rows)[:, 0], signal)[0, 1])
        for fit in (c.principal_components, c.whitened_components)
    )
    assert plain < 0.3 < 0.98 < whitened


@pytest.mark.parametrize("clusters", [2, 5, 9])
def test_kmeans_agrees_with_scipy_and_the_elbow_counts_the_clusters(rng, clusters):
    centres = 3 * rng.standard_normal((clusters, 12))
    points = np.float32(np.repeat(centres, 30, axis=0) + rng.standard_normal((30 * clusters, 12)))
    runs = [c.kmeans(jax.random.key(0), points, 14, used) for used in range(1, 15)]
    expected, labels = kmeans2(points, np.float32(centres))
    found = runs[clusters - 1]
    np.testing.assert_allclose(found.centres[found.labels], expected[labels], atol=1e-4)
    sums = np.array([run.within_sum_of_squares for run in runs])
    assert c.elbow(sums) == clusters
    assert c.elbow_sharpness(sums).max() > 2 > c.elbow_sharpness(np.arange(1.0, 15) ** -0.3).max()
