"""Several states, and particles that arrive late."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from scipy import ndimage

from jaxem import abinitio as a
from jaxem.imaging import Batch, Particles
from jaxem.maps import docked_correlation
from jaxem.parallel import cycle_by_half, prepared
from jaxem.simulate import map_from_atoms, phantom, phantom_atoms, simulate_particles

BOX, PIXEL_A, DIAMETER_A = 32, 6.5, 160.0


def joined(*sets):
    images, ctf = jax.tree.map(lambda *x: np.concatenate(x), *((s.images, s.ctf) for s in sets))
    return Particles.from_arrays(images, PIXEL_A, ctf)


def test_junk_collects_in_a_state_without_a_resolution(rng):
    truth = phantom(BOX, PIXEL_A)
    particles, _ = simulate_particles(truth, PIXEL_A, 1000, snr=0.3)
    junk = rng.random(1000) < 0.6
    blobs = ndimage.gaussian_filter(rng.standard_normal((junk.sum(), BOX, BOX)), (0, 2, 2))
    particles.images[junk] = 0.5 * blobs / blobs.std() + rng.standard_normal(blobs.shape)
    shape, *_, refine = a.default_schedule(particles, DIAMETER_A, states=2)
    result = a.abinitio(particles, DIAMETER_A, schedule=(replace(shape, iterations=80), refine))
    assert [verdict.status for verdict in result.verdicts] == ["converged", "no structure"]
    assert np.mean(result.labels == junk) > 0.9
    assert docked_correlation(result.reconstruction.volume, truth, 0.85)[2:11].min() > 0.85


def test_docked_states_differ_by_the_missing_part():
    positions, masses = phantom_atoms()
    kept = positions[:, 0] < np.quantile(positions[:, 0], 0.85)
    truths = [map_from_atoms(positions[k], masses[k], BOX, PIXEL_A) for k in (..., kept)]
    particles = joined(
        *(
            simulate_particles(truth, PIXEL_A, count, snr=0.3, seed=count)[0]
            for truth, count in zip(truths, (600, 400), strict=True)
        )
    )
    shape, _, split, _ = a.default_schedule(particles, DIAMETER_A, states=2, mode="docked")
    schedule = replace(shape, iterations=200), replace(split, iterations=60)
    result = a.abinitio(particles, DIAMETER_A, schedule=schedule)
    assert np.mean(result.labels == (np.arange(1000) >= 600)) > 0.9


def test_an_empty_state_stays_finite_and_is_called_empty():
    particles, poses = simulate_particles(phantom(BOX, PIXEL_A), PIXEL_A, 1000, snr=0.3)
    shape, key = a.default_schedule(particles, DIAMETER_A, states=2)[0], jax.random.key(0)
    indices, labels = np.arange(shape.sample), np.zeros(1000, int)
    batch = Batch(prepared(particles, 1.0, BOX, shape.box).take(indices), indices)
    state = a.init(key, batch, np.arange(1000) % 2, DIAMETER_A, poses, 2, labels)
    state, _ = a.step(key, a.begin_stage(state, shape.box), batch, shape)
    assert not state.labels.any()
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(state))

    maps = a.reconstruct_states(particles, poses, labels, 2, across_views=True)
    full, empty = a.judge_states(maps, poses, labels, np.ones(1000), 40.0)
    assert (full.status, empty.status, empty.resolution_A) == ("converged", "empty", None)


def test_particles_join_a_running_state():
    particles, poses = simulate_particles(phantom(BOX, PIXEL_A), PIXEL_A, 600, snr=1.0)
    shape, key = a.default_schedule(particles, DIAMETER_A)[0], jax.random.key(0)
    source, old, new = prepared(particles, 1.0, BOX, shape.box), np.arange(472), np.arange(472, 600)
    known = jax.tree.map(lambda field: field[old], poses)
    state = a.init(key, Batch(source.take(old), old), old % 2, DIAMETER_A, known)
    state = a.extend(state, new % 2)
    stage = replace(shape, lowpass_A=(20.0, 20.0), memory=(1.0, 1.0))
    for step_key in jax.random.split(key, 3):
        state, _ = a.step(step_key, state, Batch(source.take(new), new), stage)
    traces = np.einsum("nij,nij->n", state.poses.rotations, poses.rotations)
    assert np.mean(traces[new] > 1 + 2 * np.cos(np.radians(20))) > 0.8
    np.testing.assert_array_equal(state.poses.rotations[old], known.rotations)


@pytest.mark.parametrize("share", [0.5, 0.1])
def test_samples_by_half_never_mix_and_reach_everyone(rng, share):
    halves = (rng.random(1000) < share).astype(int)
    samples = [sample for sample, _ in zip(cycle_by_half(halves, 50), range(22), strict=False)]
    assert all(len(set(halves[sample])) == 1 for sample in samples)
    assert len(np.unique(samples)) == 1000
