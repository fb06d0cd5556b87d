"""What the drivers take, say while they run, and hand back."""

import os
import re
import subprocess
import sys
from dataclasses import replace
from io import StringIO

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import small_jobs as jobs
from jaxtyping import ArrayLike, Float

import jaxem
from jaxem.abinitio import abinitio, reconstruct
from jaxem.classify import classify
from jaxem.display import card_html, show_progress
from jaxem.ensemble import compare_maps
from jaxem.geometry import angle_between_deg
from jaxem.geometry.shapes import checks_shapes
from jaxem.imaging import CTF, Poses
from jaxem.io import load_result, save_result
from jaxem.match import extract_particles, match
from jaxem.simulate import phantom

pytestmark = pytest.mark.xdist_group("devices")

DIAMETER_A, PIXEL_A = jobs.DIAMETER_A, jobs.PIXEL_A
STEPS = {"view_step_deg": 20, "inplane_step_deg": 15}
KINDS = ["abinitio", "classify", "reconstruct", "match", "ensemble"]
IMAGES, UPRIGHT = np.ones((30, 24, 24)), np.tile(np.eye(3), (30, 1, 1))


@pytest.fixture(scope="module")
def data():
    return jobs.simulate()


@pytest.fixture(scope="module")
def results(data):
    found = jobs.abinitio(data)
    return {
        "abinitio": found,
        "classify": jobs.classify(data),
        "reconstruct": reconstruct(data["particles"], data["poses"]),
        "match": match(data["montages"][0][0], data["truth"], **STEPS),
        "ensemble": compare_maps([data["truth"], found.reconstruction.volume], PIXEL_A),
    }


def plain(result):
    """A pytree, which the ensemble's data classes are not."""
    if isinstance(result, jaxem.ensemble.Ensemble):
        return vars(result) | {"comparison": vars(result.comparison)}
    return result


@pytest.mark.parametrize("array", [np.float64, jnp.asarray])
def test_arrays_give_the_results_of_particles_and_micrographs(data, results, array):
    particles, (micrograph, _) = data["particles"], data["montages"][0]
    images, optics = array(particles.images), {"pixel_size_A": PIXEL_A, "ctf": particles.ctf}
    schedule = jobs.class_stages(particles)
    found = classify(images, DIAMETER_A, jobs.CLASSES, schedule=schedule, **optics)
    np.testing.assert_equal(found.averages, results["classify"].averages)
    found = reconstruct(images, Poses(*map(array, data["poses"])), **optics)
    np.testing.assert_equal(found.volume, results["reconstruct"].volume)
    optics["ctf"] = micrograph.ctf
    found = match(array(micrograph.image), array(data["truth"]), **optics, **STEPS)
    np.testing.assert_allclose(found.detections.snr, results["match"].detections.snr, atol=1e-3)


@pytest.mark.parametrize("kind", KINDS[:2])
def test_a_callback_sees_every_iteration_and_changes_nothing(data, results, kind, capsys):
    seen, fractions = [], []
    found = getattr(jobs, kind)(
        data,
        callback=lambda state, info, stage: seen.append(info),
        progress=lambda task, done: fractions.append(done),
    )
    np.testing.assert_equal(jax.tree.leaves(found), jax.tree.leaves(results[kind]))
    np.testing.assert_equal(np.transpose(seen), found.history)
    assert np.diff([0, *fractions, 1]).min() > -1e-6
    assert capsys.readouterr() == ("", "")


def test_progress_in_a_log_is_plain_lines():
    with show_progress(log=(log := StringIO())) as progress:
        for task, done in [("One", 0.0), ("One", 0.05), ("Two", 0.1)]:
            progress(task, done)
    assert log.getvalue() == "One: 0%, estimating the time left\nTwo: 10%, about 0:00 left\n"


@pytest.mark.parametrize("kind", KINDS)
def test_a_result_shows_itself_and_comes_back_whole_from_a_file(results, kind, tmp_path):
    result = results[kind]
    save_result(tmp_path / "new/result.npz", result)
    loaded = load_result(tmp_path / "new/result.npz")
    assert type(loaded) is type(result)
    assert jax.tree.structure(plain(loaded)) == jax.tree.structure(plain(result))
    np.testing.assert_equal(jax.tree.leaves(plain(loaded)), jax.tree.leaves(plain(result)))
    assert repr(loaded) == repr(result)
    assert len(repr(result)) < 1000
    assert "data:image/png" in loaded._repr_html_()
    assert jaxem.report.plot(loaded)._repr_png_().startswith(b"\x89PNG")
    assert not re.search(r"https?:|<script", jaxem.report.describe(loaded).html())


def test_a_damaged_result_is_refused_or_unchanged(results, tmp_path, rng):
    save_result(path := tmp_path / "result.npz", poses := results["abinitio"].poses)
    whole, refused = np.fromfile(path, np.uint8), []
    for place in rng.integers(len(whole), size=200):
        flipped = whole ^ np.uint8(np.arange(len(whole)) == place)
        (whole[:place] if place % 2 else flipped).tofile(path)
        try:
            np.testing.assert_equal(load_result(path), poses)
        except ValueError as error:
            refused.append(str(error))
    assert len(refused) > 180
    assert all("result.npz is no result" in message for message in refused)


class Touch:
    """Makes a file when it is unpickled."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_a_newer_format_and_a_pickle_are_refused(tmp_path):
    np.savez(tmp_path / "newer.npz", version=2)
    with pytest.raises(ValueError, match="has format 2"):
        load_result(tmp_path / "newer.npz")
    np.savez(tmp_path / "pickle.npz", version=1, contents=np.array([Touch(tmp_path / "ran")]))
    with pytest.raises(ValueError, match="is no result"):
        load_result(tmp_path / "pickle.npz")
    assert not (tmp_path / "ran").exists()


def test_a_failed_save_keeps_the_earlier_file(results, tmp_path, monkeypatch):
    def fill_the_disk(path, **arrays):
        path.write_bytes(b"PK")
        raise OSError("No space left")

    save_result(path := tmp_path / "result.npz", results["match"])
    monkeypatch.setattr(np, "savez", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        save_result(path, results["classify"])
    assert load_result(path).threshold == results["match"].threshold
    assert list(tmp_path.iterdir()) == [path]


def test_a_run_does_not_start_from_the_poses_of_a_simulation_with_its_seed(data):
    starts = []
    abinitio(
        data["particles"],
        DIAMETER_A,
        schedule=(jobs.shape_stage(data["particles"], 1),),
        callback=lambda state, *_: starts.append(state.poses.rotations),
    )
    assert np.median(jax.vmap(angle_between_deg)(starts[0], data["poses"].rotations)) > 90


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"lowpass_A": 30.0}, "is a pair"),
        ({"iterations": 0}, "at least one iteration"),
        ({"regulariser": lambda even, odd, fsc: even[0]}, "must return a map"),
        ({"regulariser": lambda even, odd, fsc: even * jnp.nan}, "must return finite maps"),
        ({"search": lambda key, scores: scores}, "must return indices"),
    ],
)
def test_a_wrong_stage_is_named(data, change, message):
    stage = replace(jobs.shape_stage(data["particles"], 2), **change)
    with pytest.raises(ValueError, match=message):
        abinitio(data["particles"], DIAMETER_A, schedule=(stage,))


def test_text_in_a_card_stays_text():
    tile = jaxem.display.Tile('"><script>', np.eye(4))
    assert "<script>" not in card_html("<script>", {"<script>": "<script>"}, [tile])


def test_selected_classes_keep_their_own_members(data, results):
    particles, found = data["particles"], results["classify"]
    kept, classes = found.select(particles, [4, 2])
    rows = np.flatnonzero(np.isin(found.classes.labels, [1, 3]))
    np.testing.assert_equal(kept.images, particles.images[rows])
    np.testing.assert_equal(classes.labels, found.classes.labels[rows] == 3)
    np.testing.assert_equal(found.rows(np.isin(range(6), [1, 3])), rows)
    for wrong in ([0], [], [True, True], [1.5]):
        with pytest.raises(ValueError, match="from 1 to 6"):
            found.select(particles, wrong)


def test_classes_of_noise_get_no_resolution(data, rng):
    particles = data["particles"]
    noise = replace(particles, images=rng.standard_normal(particles.images.shape, np.float32))
    assert jobs.classify({"particles": noise}).resolution_A is None


def test_extracted_particles_show_the_template_in_their_poses(data, results):
    micrograph, found = data["montages"][0][0], results["match"].detections
    assert (len(found), len(found[1:])) == (4, 3)
    micrograph = micrograph._replace(image=micrograph.image.copy())
    micrograph.image[*found[0].positions_px[::-1].astype(int)] = np.nan
    particles, poses = extract_particles(micrograph, found, jobs.BOX)
    spectrum = jaxem.imaging.oversampled_spectrum(data["truth"])
    models = jaxem.simulate.render_images(spectrum, poses, particles.ctf, PIXEL_A)
    likeness = np.corrcoef(particles.images.reshape(4, -1), np.reshape(models, (4, -1)))[:4, 4:]
    assert likeness.diagonal().min() > 0.4
    assert likeness.argmax(axis=1).tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: abinitio(IMAGES, 160), "needs its pixel size"),
        (lambda: abinitio("particles.star", 160), "read_particles"),
        (lambda: abinitio(IMAGES[0], 160, pixel_size_A=9), r"\[count, box, box\]"),
        (lambda: abinitio(IMAGES, 16, pixel_size_A=9), "between 108.0 Å"),
        (lambda: classify(IMAGES, 160, pixel_size_A=9e-10), "must be in Å"),
        (lambda: classify(IMAGES, 160, pixel_size_A=9, ctf=CTF(1.5, 1.5)), "looks like µm"),
        (lambda: classify(IMAGES, 160, pixel_size_A=9, ctf=CTF(np.ones(2), 1e4)), "of the 30"),
        (
            lambda: classify(IMAGES, 160, pixel_size_A=9, ctf=CTF(1e4, 1e4, voltage_kV=3e5)),
            "must be in kV",
        ),
        (lambda: classify(IMAGES, 160, pixel_size_A=9, progress=False), "display.silent"),
        (
            lambda: reconstruct(IMAGES, Poses(UPRIGHT[:, 0], np.zeros((30, 2))), pixel_size_A=9),
            "euler_to_matrix",
        ),
        (
            lambda: reconstruct(IMAGES, Poses(2 * UPRIGHT, np.zeros((30, 2))), pixel_size_A=9),
            "rotation matrix",
        ),
        (
            lambda: reconstruct(IMAGES, Poses(-UPRIGHT, np.zeros((30, 2))), pixel_size_A=9),
            "not a mirror",
        ),
        (lambda: match(IMAGES[0], IMAGES[:24], pixel_size_A=9), "ctf"),
        (lambda: match(IMAGES, phantom(24, 9.0), pixel_size_A=9, ctf=CTF(1e4, 1e4)), "one image"),
        (lambda: jaxem.report.plot(IMAGES), "gallery_figure"),
    ],
)
def test_wrong_shapes_and_units_say_what_was_expected(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_array_functions_name_the_shapes_that_they_expect():
    @checks_shapes
    def turn(rotation: Float[ArrayLike, "n n"], point: Float[ArrayLike, " n"]):
        return rotation @ point

    assert jax.vmap(turn, (0, None))(UPRIGHT, np.ones(3)).shape == (30, 3)
    with pytest.raises(ValueError, match=r"point \[n\], and got rotation \[3, 3\], point \[2\]"):
        jax.jit(turn)(UPRIGHT[0], point=np.ones(2))


def test_importing_changes_nothing(tmp_path):
    code = """
import os, sys, threading
import jaxem
assert not {"jax", "numpy"} & sys.modules.keys()
import jax
def surroundings():
    return dict(os.environ), dict(jax.config.values), threading.active_count(), os.listdir()
before = surroundings()
for name in dir(jaxem):
    getattr(jaxem, name)
assert surroundings() == before
assert "matplotlib.pyplot" not in sys.modules
jax.config.update("jax_num_cpu_devices", 3)  # It fails once JAX has computed anything.
"""
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")


def test_the_cache_can_be_asked_for_after_jax_has_computed(tmp_path):
    code = (
        "import jax, jaxem; jax.numpy.ones(2); jaxem.cli.speed_up_compilation(); jax.numpy.ones(3)"
    )
    environment = {name: value for name, value in os.environ.items() if not name.startswith("JAX")}
    environment["XDG_CACHE_HOME"] = str(tmp_path)
    subprocess.run([sys.executable, "-c", code], env=environment, check=True)
    assert list(tmp_path.glob("jaxem/*-cache"))
