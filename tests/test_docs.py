"""The manual's Python and its `jaxem` commands run as printed, on small data."""

import re
import shlex
from contextlib import chdir
from glob import glob
from pathlib import Path

import numpy as np
import pytest
import reduced
import small_jobs as jobs

from jaxem.cli.app import app
from jaxem.io import read_map, read_particles
from jaxem.maps import docked_correlation

pytestmark = pytest.mark.xdist_group("docs")

ROOT = Path(__file__).parents[1]
PAGES = {path.stem: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
SMALL_DATA = {
    "sim": f"--count {jobs.COUNT} --box {jobs.BOX} --pixel-size {jobs.PIXEL_A} --snr 0.5",
    "field": f"--box {jobs.BOX} --pixel-size {jobs.PIXEL_A} --cells 2 --snr 15 --defocus 20000",
}


def blocks(page, language):
    text = PAGES[page].read_text(encoding="utf-8")
    return "".join(re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL))


def run_commands(page):
    for line in re.findall(r"^jaxem (.*)", blocks(page, "sh"), re.MULTILINE):
        words = shlex.split(line, comments=True)
        words = [name for word in words for name in sorted(glob(word)) or [word]]  # noqa: PTH207
        smaller = SMALL_DATA[words[-1]].split() if words[0] == "simulate" else []
        assert not app([*words, *smaller], standalone_mode=False), line


def run_python(page):
    exec(blocks(page, "python"), names := {})
    return names


def is_the_phantom(volume):
    return docked_correlation(volume, read_map("sim/truth.mrc")[0], 0.85)[2:7].min() > 0.85


@pytest.fixture(scope="module", autouse=True)
def _after_the_first_steps(tmp_path_factory):
    with chdir(tmp_path_factory.mktemp("manual")), reduced.one_stage_each():
        run_commands("index")
        yield


def test_first_steps_end_in_maps():
    assert is_the_phantom(read_map("run/map_1.mrc")[0])
    assert read_map("map/map_1.mrc")[0].shape == (64, 64, 64)


# Those of clusters.md need several hosts, and those of benchmarks.md are the benchmarks.
WITH_COMMANDS = {page for page in PAGES if re.search(r"^jaxem ", blocks(page, "sh"), re.MULTILINE)}


@pytest.mark.parametrize("page", sorted(WITH_COMMANDS - {"index", "clusters", "benchmarks"}))
def test_commands(page):
    """Bad input raises. A command that the first steps ran must find its finished results."""
    run_commands(page)


def test_python():
    names = run_python("python")
    assert is_the_phantom(names["result"].reconstruction.volume)
    assert is_the_phantom(names["again"].volume)
    assert names["good"].count == names["sorted_2d"].classes.counts[:10].sum()
    written, steered = read_particles("good.star"), names["steered"]
    np.testing.assert_equal(np.asarray(written.particles.images), names["good"].images)
    np.testing.assert_allclose(written.poses().rotations, steered.poses.rotations, atol=1e-4)
    np.testing.assert_allclose(written.tables.weights(), steered.weights, atol=1e-4)
    np.testing.assert_equal(written.tables.halves(), steered.halves)
    assert names["picks"].count == 4
    assert len(names["changes_deg"]) == len(names["result"].stage_of_iteration)
    assert all(Path(f"{name}.png").exists() for name in ("classes", "map", "matches"))


def test_array_functions_and_steps():
    names = run_python("library")
    assert np.isfinite(names["volume"]).all()
    assert abs(names["slope"]) > 0


def test_a_regulariser_and_a_search_of_ones_own_solve_the_phantom():
    assert is_the_phantom(run_python("architecture")["result"].reconstruction.volume)


def test_ensemble():
    names = run_python("ensemble")
    assert names["ensemble"].has_consensus
    assert names["change"].std() < 0.5 * names["volumes"][names["medoid"]].std()


def test_matching():
    assert run_python("matching")["found"][0].candidates.detected.sum() == 4


def test_clusters():
    assert is_the_phantom(run_python("clusters")["result"].reconstruction.volume)
    assert not Path("progress").exists()


def test_no_page_has_python_that_is_not_run():
    tested = {"python", "library", "architecture", "ensemble", "matching", "clusters"}
    assert {page for page in PAGES if blocks(page, "python")} == tested
