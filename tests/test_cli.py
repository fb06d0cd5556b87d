import csv
import json
import subprocess
import sys

import mrcfile
import numpy as np
import pytest
import reduced

from jaxem.io import read_particles, read_star, write_mrc, write_star
from jaxem.maps import docked_correlation, fourier_correlation


def command_line(*arguments):
    """Ab initio runs get a shorter first stage. test_abinitio.py runs the whole default."""
    words = " ".join(arguments).split()
    program = [reduced.__file__] if words[0] == "abinitio" else ["-m", "jaxem.cli"]
    return [sys.executable, *program, *words]


def jaxem(*arguments, cwd):
    command = command_line(*arguments)
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)


def succeed(*arguments, cwd):
    done = jaxem(*arguments, cwd=cwd)
    assert done.returncode == 0, done.stderr
    return done.stdout


def kill_at(task, command, cwd):
    arguments = command_line(command)
    with subprocess.Popen(arguments, cwd=cwd, stdout=subprocess.PIPE, text=True) as process:
        assert any(line.startswith(task) for line in process.stdout)
        process.kill()


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    succeed("simulate --count 600 --box 32 --pixel-size 6.5 --snr 0.3 --out <script>", cwd=folder)
    return folder


def test_simulate_feeds_abinitio_which_feeds_reconstruct(project):
    command = "abinitio <script>/particles.star --diameter 160 --out run"
    printed = succeed(command, cwd=project)
    assert "Device: " in printed
    assert " left" in printed
    volume = mrcfile.read(project / "run/map_1.mrc")
    assert (
        docked_correlation(volume, mrcfile.read(project / "<script>/truth.mrc"), 0.85)[2:12].min()
        > 0.9
    )
    with mrcfile.open(project / "run/map_1_half2.mrc") as half:
        assert (half.data.shape, half.voxel_size.x) == ((32, 32, 32), 6.5)
    summary = json.loads((project / "run/summary.json").read_text())
    assert 13 < summary["resolution"] < 20
    assert {"options", "seed", "versions", "devices", "times"} <= summary.keys()
    report = (project / "run/report.html").read_text()
    assert report.count("data:image/png") == 4
    assert "<script>" not in report
    assert read_particles(project / "run/particles.star").particles.count == 600

    succeed("reconstruct run/particles.star --out again", cwd=project)
    assert fourier_correlation(volume, mrcfile.read(project / "again/map_1.mrc"))[2:].min() > 0.98

    again = json.loads((project / "again/summary.json").read_text())
    assert (again["verdict"], again["resolution"]) == ("converged", summary["resolution"])

    assert "already holds the finished" in succeed(command, cwd=project)
    assert "--overwrite" in jaxem(command, "--seed 1", cwd=project).stderr
    np.testing.assert_array_equal(mrcfile.read(project / "run/map_1.mrc"), volume)

    command = command.replace("--out run", "--out killed")
    kill_at("Stage 2", command, cwd=project)
    assert "--seed" in jaxem(command, "--seed 1", cwd=project).stderr
    assert "Stage 1" not in succeed(command, cwd=project)
    np.testing.assert_array_equal(mrcfile.read(project / "killed/map_1.mrc"), volume)


def test_repeats_give_a_medoid_that_a_grown_file_continues_but_not_a_changed_one(project):
    blocks = read_star(project / "<script>/particles.star")

    def keep(rows):
        chosen = {label: column[rows] for label, column in blocks["particles"].items()}
        write_star(project / "<script>/growing.star", blocks | {"particles": chosen})

    command = "abinitio <script>/growing.star --diameter 160 --repeats 2 --seed 4 --out grown"
    keep(np.arange(400))
    assert "1 of the other runs agree" in succeed(command, cwd=project)
    summary = json.loads((project / "grown/summary.json").read_text())
    assert [entry["seed"] for entry in summary["repeats"]] == [4, 5]
    assert 0.8 < summary["agreement"] < 1
    before = read_particles(project / "grown/particles.star").poses().rotations
    keep(np.arange(100, 600))
    assert "--overwrite" in jaxem(command, cwd=project).stderr
    keep(np.arange(600)[::-1])
    assert "Continuing from the result for 400" in succeed(command, cwd=project)
    after = read_particles(project / "grown/particles.star").poses().rotations[::-1]
    # A new start would put the map in another frame.
    assert np.median(np.einsum("nij,nij->n", before, after[:400])) > 1 + 2 * np.cos(np.radians(15))
    volume, truth = (
        mrcfile.read(project / name) for name in ("grown/map_1.mrc", "<script>/truth.mrc")
    )
    assert docked_correlation(volume, truth, 0.85)[2:12].min() > 0.9


def test_classify_feeds_select_which_feeds_abinitio(project):
    succeed("classify <script>/particles.star --diameter 160 --classes 12 --out 2d", cwd=project)
    with mrcfile.open(project / "2d/classes.mrcs") as stack:
        assert (stack.data.shape, stack.voxel_size.x) == ((12, 32, 32), 6.5)
    tables = read_particles(project / "2d/particles.star").tables
    listed = json.loads((project / "2d/summary.json").read_text())["classes"]
    assert [entry["count"] for entry in listed] == list(np.bincount(tables.class_numbers())[1:])
    assert not tables.numbers("rlnAngleRot").any()
    assert (project / "2d/report.html").read_text().count("data:image/png") == 3

    assert tables.with_columns(rlnClassNumber=1).class_scores() is None

    succeed("select 2d/particles.star --classes 1-9,11 --out kept", cwd=project)
    wanted = np.isin(tables.class_numbers(), [*range(1, 10), 11])
    kept = read_particles(project / "kept/particles.star").tables.rows
    assert {label: list(column[wanted]) for label, column in tables.rows.items()} == {
        label: list(column) for label, column in kept.items()
    }
    assert "class 13" in jaxem("select 2d/particles.star --classes 13 --out no", cwd=project).stderr

    assert "2D classes: 10" in succeed(
        "abinitio kept/particles.star --diameter 160 --out 3d", cwd=project
    )
    volume, truth = (
        mrcfile.read(project / name) for name in ("3d/map_1.mrc", "<script>/truth.mrc")
    )
    assert docked_correlation(volume, truth, 0.85)[2:12].min() > 0.9
    assert read_particles(project / "3d/particles.star").tables.class_scores() is None


def test_the_papers_schedule_classifies_first(project):
    command = "abinitio <script>/particles.star --diameter 160 --schedule paper --nsample 300"
    assert "2D classes: 20" in succeed(command, "--out paper", cwd=project)
    volume, truth = (
        mrcfile.read(project / name) for name in ("paper/map_1.mrc", "<script>/truth.mrc")
    )
    assert docked_correlation(volume, truth, 0.85)[2:12].min() > 0.8


def test_info_prints_json(project):
    for name, count, shape in (("particles.star", 600, [32] * 2), ("truth.mrc", 1, [32] * 3)):
        info = json.loads(succeed(f"info <script>/{name} --json", cwd=project))
        assert (info["count"], info["shape"], info["pixel_size"]) == (count, shape, 6.5)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("abinitio <script>/particles.star --diameter 900 --out bad", "diameter of 900"),
        (
            "abinitio <script>/particles.star --diameter 160 --symmetry Q --out bad",
            "Unknown symmetry",
        ),
        (
            "abinitio <script>/particles.star --diameter 160 --out <script> --overwrite",
            "is an input",
        ),
        ("abinitio <script>/particles.star --diameter 160 --mode docked --out bad", "--states 2"),
        ("classify <script>/particles.star --diameter 160 --classes 400 --out bad", "1 to 300"),
        ("select <script>/particles.star --classes 1 --out bad", "has no classes"),
        ("reconstruct <script>/particles.star --out bad", "has no poses"),
        ("info <script>/summary.json", "not a valid STAR"),
    ],
)
def test_bad_input_gives_one_message(project, command, message):
    done = jaxem(command, cwd=project)
    assert done.returncode == 1
    assert message in done.stderr
    assert len(done.stderr.splitlines()) == 1
    assert not (project / "bad").exists()


def test_demo_finds_the_phantom(tmp_path):
    assert "Agreement with the truth" in succeed("demo --out demo", cwd=tmp_path)
    assert json.loads((tmp_path / "demo/summary.json").read_text())["resolution_against_truth"] < 13


def test_help_does_not_import_jax():
    code = "import sys, jaxem.cli; sys.exit('jax' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_match_resumes_and_feeds_extract_which_feeds_reconstruct(tmp_path):
    succeed("simulate --make montage --pixel-size 7 --cells 8 --snr 40 --out sim", cwd=tmp_path)
    blocks = read_star(tmp_path / "sim/micrographs.star")
    rows = {label: column.repeat(2) for label, column in blocks["micrographs"].items()}
    rows["rlnMicrographName"][0] = "blank.mrc"
    write_mrc(tmp_path / "sim/blank.mrc", np.ones((70, 90)), 7)
    write_star(tmp_path / "sim/micrographs.star", blocks | {"micrographs": rows})

    command = (
        "match sim/micrographs.star sim/template.mrc --view-step 12 --inplane-step 12 --out run"
    )
    printed = succeed(command, cwd=tmp_path)
    assert "to search: 2 of 2. Estimated time: 0:" in printed
    assert "Left out: 1 blank" in printed
    assert "Detections: 64 of" in printed
    assert (tmp_path / "run/report.html").read_text().count("data:image/png") == 3
    tables = ("matches.star", "matches_cistem.star", "matches_leopard.csv")
    first = [(tmp_path / "run" / name).read_text() for name in tables]

    for path in (tmp_path / "run").glob("*.*"):
        path.unlink()  # As a killed run leaves the folder.
    assert "other input or options" in jaxem(command, "--b-factor 9", cwd=tmp_path).stderr
    assert "to search: 1 of 2" in succeed(command, cwd=tmp_path)
    assert [(tmp_path / "run" / name).read_text() for name in tables] == first

    template = mrcfile.read(tmp_path / "sim/template.mrc")
    best = next(csv.DictReader(first[2].splitlines()))
    assert mrcfile.read(best["template_path"]).shape == template.shape
    x, y = int(best["pos_x"]), int(best["pos_y"])
    assert int(best["pos_x_img"]) - x == len(template) // 2
    mean = mrcfile.read(best["correlation_average_path"])[y, x]
    deviation = mrcfile.read(best["correlation_variance_path"])[y, x] ** 0.5
    assert (float(best["mip"]) - mean) / deviation == pytest.approx(float(best["scaled_mip"]))

    succeed(f"extract run/matches.star --box {len(template)} --out stack", cwd=tmp_path)
    succeed("reconstruct stack/particles.star --out map", cwd=tmp_path)
    assert fourier_correlation(mrcfile.read(tmp_path / "map/map_1.mrc"), template)[1:9].min() > 0.9
