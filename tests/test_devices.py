"""Each method gives one device's result on many, with rounded products, and after a kill."""

import os
import pickle
import socket
import subprocess
import sys
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import small_jobs as jobs
from memory_store import Memory

from jaxem import abinitio as a
from jaxem import classify as c
from jaxem import parallel
from jaxem.imaging import Batch
from jaxem.maps import docked_correlation

pytestmark = pytest.mark.xdist_group("devices")


@pytest.fixture(scope="module")
def data():
    return jobs.simulate()


@pytest.fixture(scope="module")
def expected(data):
    return jobs.run_all(data)


def run(folder, data, devices, *options_by_host):
    (folder / "data").write_bytes(pickle.dumps(data))
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices)}
    hosts = [
        subprocess.Popen([sys.executable, jobs.__file__, folder, *options], env=environment)
        for options in options_by_host or [[]]
    ]
    assert [host.wait() for host in hosts] == [0] * len(hosts)
    return [pickle.loads((folder / f"results{n}").read_bytes()) for n in range(len(hosts))]


def check_equal_to_rounding(found, expected):
    for ours, theirs in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=3e-4 * np.abs(theirs).max())


def view_spread_deg(labels, views):
    """The median angle between a particle's viewing axis and the main axis of its class."""
    classes = [views[labels == label] for label in range(jobs.CLASSES)]
    cosines = [np.abs(own @ np.linalg.eigh(own.T @ own)[1][:, -1]) for own in classes]
    return np.degrees(np.arccos(np.median(np.concatenate(cosines))))


def check_quality(found, data):
    volume = found["abinitio"].reconstruction.volume
    assert docked_correlation(volume, data["truth"], 0.85)[2:9].min() > 0.9
    labels = found["classify"].classes.labels
    assert view_spread_deg(labels, data["poses"].rotations[:, 2]) < 36  # 55° for random classes.
    assert np.flatnonzero(labels < 0).tolist() == [5]


def check_matches(found, expected, snr_error):
    assert list(found) == [0, 1, 2]
    for index, matches in found.items():
        ours, theirs = matches.candidates, expected[index].candidates
        assert ours.detected.sum() == theirs.detected.sum() == 4
        np.testing.assert_allclose(ours.positions_px[:4], theirs.positions_px[:4], atol=0.1)
        np.testing.assert_allclose(ours.snr[:4], theirs.snr[:4], atol=snr_error)
        assert np.mean(np.abs(matches.maps.snr - expected[index].maps.snr) < snr_error) > 0.99


def check_same_results(found, expected, data):
    for name in ("step_3d", "step_2d"):
        check_equal_to_rounding(found[name], expected[name])
    check_equal_to_rounding(found["reconstruct"][0], expected["reconstruct"][0])
    check_quality(found, data)
    np.testing.assert_equal(found["resumed"], found["abinitio"])
    check_matches(found["match"][0], expected["match"][0], 1e-3)


def test_one_device_solves_the_jobs(data, expected):
    check_quality(expected, data)


@pytest.mark.parametrize("devices", [3, 4])
def test_several_devices_give_the_result_of_one(tmp_path, data, expected, devices):
    (found,) = run(tmp_path, data, devices)
    assert found["devices"] == devices
    check_same_results(found, expected, data)


def test_two_hosts_give_the_result_of_one_and_read_only_their_shares(tmp_path, data, expected):
    with socket.create_server(("127.0.0.1", 0)) as free:
        shared = ["--hosts=2", f"--coordinator=127.0.0.1:{free.getsockname()[1]}"]
    first, second = run(tmp_path, data, 1, *([*shared, f"--host-index={n}"] for n in (0, 1)))
    check_same_results(first, expected, data)
    np.testing.assert_equal(second["resumed"], first["abinitio"])
    assert (first["match"][1], second["match"]) == ([0, 2], ({}, [1]))
    for ours, theirs in zip(first["reconstruct"][1:], second["reconstruct"][1:], strict=True):
        assert len(ours | theirs) >= jobs.COUNT - 1
        assert not ours & theirs


def test_the_papers_table_couples_the_particles_of_all_devices(data):
    particles, indices, key = data["particles"], np.arange(jobs.SAMPLE) + 9, jax.random.key(0)
    stage = replace(jobs.shape_stage(particles, 1), search="table", shift_grid=1, trial_origins=1)
    batch = Batch(parallel.prepared(particles, 1.0, jobs.BOX, stage.box).take(indices), indices)
    state = a.init(key, batch, np.arange(jobs.COUNT) % 2, jobs.DIAMETER_A, data["poses"])

    def on_device(rows):
        own = jax.tree.map(
            lambda leaf: jnp.asarray(leaf)[rows] if leaf.ndim else leaf, batch.particles
        )
        return a.step(key, state, Batch(own, indices), stage, "devices")

    rows = np.arange(69).reshape(3, 23).clip(max=jobs.SAMPLE - 1)
    found = jax.tree.map(
        lambda leaf: leaf[2], jax.jit(jax.vmap(on_device, axis_name="devices"))(rows)
    )
    check_equal_to_rounding(found, a.step(key, state, batch, stage))


def test_results_hold_when_products_take_bfloat16(tmp_path, data, expected):
    (found,) = run(tmp_path, data, 1, ["--bfloat16"])
    check_quality(found, data)
    check_matches(found["match"][0], expected["match"][0], 0.05)
    moves = np.abs(found["step_3d"].poses.rotations - expected["step_3d"].poses.rotations)
    assert np.sum(moves.max(axis=(1, 2)) > 1e-3) < 0.1 * jobs.SAMPLE
    # Rounding did happen: some near ties fell the other way.
    assert (found["match"][0][0].maps.rot_deg != expected["match"][0][0].maps.rot_deg).any()


@pytest.mark.parametrize("job", [jobs.abinitio, jobs.classify])
def test_a_run_resumes_from_ten_moments_to_the_same_bits(rng, monkeypatch, data, job):
    monkeypatch.setattr("jaxem.parallel.passes.LEG_PARTICLES", 100)
    unbroken = job(data, checkpoint=parallel.Checkpoint(store := Memory()))
    saves = len(store.states)
    for kept in [2, *rng.integers(1, saves, 7), saves - 1, saves]:
        resumed = Memory(store.states[kept - 1])
        found = job(data, checkpoint=parallel.Checkpoint(resumed))
        np.testing.assert_equal(jax.tree.leaves(found), jax.tree.leaves(unbroken))
        assert len(resumed.states) == saves - kept


def test_the_first_iteration_does_not_wait_for_a_pass_over_all_images(data):
    rows = np.arange(200_000) % jobs.COUNT
    images = jobs.Watched(np.broadcast_to(data["particles"].images[0], (len(rows), 24, 24)))
    particles = jobs.Particles.from_arrays(images, jobs.PIXEL_A)

    def stop(task, fraction):
        if task.startswith("Stage 1"):
            raise InterruptedError

    with pytest.raises(InterruptedError):
        a.abinitio(particles, jobs.DIAMETER_A, progress=stop)
    assert len(images.read) < 8000


def test_large_classes_are_averaged_from_some_members_and_keep_them_all(data):
    images, labels = jobs.Watched(data["particles"].images), np.arange(jobs.COUNT) % jobs.CLASSES
    particles = jobs.Particles.from_arrays(images, jobs.PIXEL_A)
    options = {"most_members": 10, "contrast": "white"}
    classes = c.average_classes(
        particles, jobs.DIAMETER_A, labels, data["poses"], labels, **options
    )
    assert np.bincount(labels[list(images.read)]).tolist() == [10] * jobs.CLASSES
    assert np.sum(classes.labels != labels) == (5 in images.read)
