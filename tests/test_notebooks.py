"""The notebooks run in a real kernel, on small data, and reach what they claim."""

import tarfile
from pathlib import Path

import nbclient
import nbformat
import pytest
import small_jobs as jobs

from jaxem.cli.app import app

TESTS = Path(__file__).parent
NOTEBOOKS = sorted(TESTS.parent.glob("examples/*.ipynb"))
SMALL = f"COUNT, BOX, PIXEL_SIZE_A, SNR = {jobs.COUNT}, {jobs.BOX}, {jobs.PIXEL_A}, 0.5"
SHORT = f"import sys; sys.path.append({str(TESTS)!r}); import reduced; _ = reduced.one_stage_each()"
# For each notebook: what follows its parameters, what must hold at its end, and its pictures.
CASES = {
    "1": (
        f"{SMALL}; CLASSES = {jobs.CLASSES}; {SHORT}",
        "comparison.has_consensus and jaxem.io.load_result('run.npz').labels.size == good.count",
        7,
    ),
    "2": (
        f"BOX, PIXEL_SIZE_A, CELLS, SNR = {jobs.BOX}, {jobs.PIXEL_A}, 3, 15",
        "hits == planted.is_target.sum() and not np.any(sharp & ~on_target)",
        7,
    ),
    "3": (
        f"{SMALL}; SNR, SEEDS, ITERATIONS = 2, 2, 130; {SHORT}",
        "abs(2 * np.trace(counts) / COUNT - 1) > 0.8 "
        "and ensemble.outliers.tolist() == [False, False, True]",
        9,
    ),
    "4": (
        "COUNT, BOX, PIXEL_SIZE_A, SNR, STEPS = 32, 40, 5.0, 1.0, 40",
        "all(np.median(after[name]) < 0.8 * np.median(before[name]) for name in before)",
        6,
    ),
}


def read(path):
    notebook = nbformat.read(path, as_version=4)
    tags = [cell.metadata.get("tags") for cell in notebook.cells]
    return notebook, tags.index(["parameters"])


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_runs(path, tmp_path):
    (notebook, parameters), (smaller, claim, pictures) = read(path), CASES[path.name[0]]
    notebook.cells[parameters].source += f"\n{smaller}"
    notebook.cells.append(nbformat.v4.new_code_cell(f"assert {claim}"))
    nbclient.execute(notebook, cwd=tmp_path)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert sum("image/png" in str(output.get("data")) for output in outputs) == pictures
    assert not [output.text for output in outputs if "Warning" in output.get("text", "")]


@pytest.mark.parametrize("choice", ["own file", "RELION tutorial"])
def test_the_first_notebook_switches_to_files(choice, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    app(["simulate", "--count=9", "--box=24", "--pixel-size=9", "--out=sim"], standalone_mode=False)
    with tarfile.open("results.tar.gz", "w:gz") as archive:
        archive.add("sim/truth.mrc", "Tutorial5.0/Refine3D/job019/run_class001.mrc")
        archive.add("sim", "Tutorial5.0/Extract/job012")
    notebook, parameters = read(NOTEBOOKS[0])
    exec(f"import jaxem\n{notebook.cells[parameters].source}", names := {})
    names |= {"DATA": choice, "PATH": "sim/particles.star"}
    names["TUTORIAL"] = (tmp_path / "results.tar.gz").as_uri()
    exec(notebook.cells[parameters + 1].source, names)
    assert names["particles"].count == 9
    assert not list(tmp_path.rglob("run_class001.mrc"))
