import json
import os
import signal
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

import jax
import numpy as np
import pytest
import typer
from toy_runs import Toy

from jaxem.cli.compilation import trim_cache
from jaxem.cli.devices import survey_machines
from jaxem.cli.exits import explain
from jaxem.cli.run import start_run
from jaxem.io import describe_changes, file_marks, open_checkpoint

FINISHED = ["inputs.json", "report.html", "summary.json", "total"]


def listing(folder):
    return sorted(path.name for path in folder.iterdir())


def test_a_checkpoint_outlasts_its_store_and_a_cut_write(tmp_path):
    tree = {"step": 3, "sums": np.arange(4, dtype=np.complex64), "name": "ab"}
    open_checkpoint(tmp_path, {"sizes": (1, 2)}).part("a").save(tree)
    whole = listing(tmp_path)
    (tmp_path / "run.a.checkpoint.partial").write_text("half")
    again = open_checkpoint(tmp_path, {"sizes": (1, 2)})
    np.testing.assert_equal(again.part("a").restore(dict.fromkeys(tree, 0)), tree)
    assert again.part("b").restore(7) == 7
    assert listing(tmp_path) == whole
    with pytest.raises(ValueError, match=r"sizes: \[1, 2\] → \[1, 3\]"):
        open_checkpoint(tmp_path, {"sizes": (1, 3)})


@pytest.mark.parametrize("harm", ["cut", "emptied", "flipped", "newer"])
def test_an_unreadable_checkpoint_is_refused_with_a_remedy(tmp_path, harm):
    checkpoint, path = open_checkpoint(tmp_path, {}), tmp_path / "run.checkpoint.npz"
    checkpoint.save(np.zeros(1000))
    data = path.read_bytes()
    if harm == "newer":
        np.savez(path, np.zeros(1000), version=2, count=1)
    else:
        flipped = data[:4000] + b"\1" + data[4001:]
        path.write_bytes({"cut": data[:4000], "emptied": b"", "flipped": flipped}[harm])
    with pytest.raises(ValueError, match=r"run.checkpoint.npz is damaged .* Delete"):
        checkpoint.restore(0)


def test_slow_saves_are_due_less_often(tmp_path, monkeypatch):
    clock = iter([0, 4, 6, 6, 8, 47, 49])  # The save takes from 6 to 8.
    monkeypatch.setattr("jaxem.io.checkpoints.monotonic", clock.__next__)
    checkpoint = open_checkpoint(tmp_path, {})
    assert [checkpoint.due(), checkpoint.due()] == [False, True]
    checkpoint.save(1)
    assert [checkpoint.due(), checkpoint.due()] == [False, True]


def test_changes_name_a_few_files_and_notice_order(tmp_path):
    paths = [tmp_path / name for name in "abcde"]
    for path in paths:
        path.touch()
    marks = file_marks(paths)
    assert "another order" in describe_changes({"inputs": marks}, {"inputs": marks[::-1]})
    assert describe_changes({}, {"inputs": marks}).endswith("c is a new input; 2 more files differ")


@pytest.fixture
def count_up(tmp_path):
    """A run that adds one to its checkpoint, so that its total tells how often it resumed."""
    (source := tmp_path / "source.star").write_text("first")

    def command(seed=0, overwrite=False, fail=None):
        options, out = {"seed": seed}, tmp_path / "out"
        with start_run("toy", options, [source], out, ["total"], overwrite) as run:
            total = run.checkpoint.restore(0) + 1
            if fail != "early":
                run.checkpoint.save(total)
            if fail:
                raise InterruptedError
            (run.folder / "total").write_text(str(total))
        return int((out / "total").read_text())

    return command


@pytest.mark.parametrize("finished", [False, True])
def test_changed_options_and_files_are_named(count_up, tmp_path, finished):
    with nullcontext() if finished else pytest.raises(InterruptedError):
        count_up(fail=not finished)
    with pytest.raises(FileExistsError, match=r"\(--seed: 0 → 4\)"):
        count_up(seed=4)
    (tmp_path / "source.star").write_text("second")
    with pytest.raises(FileExistsError, match=r"source.star has changed\).*--overwrite"):
        count_up()
    assert count_up(overwrite=True) == 1
    assert listing(tmp_path / "out") == FINISHED


def test_overwrite_resumes_the_same_request_and_an_early_failure_binds_nothing(count_up, capsys):
    with pytest.raises(InterruptedError):
        count_up(seed=9, fail="early")
    with pytest.raises(InterruptedError):
        count_up(fail=True)
    assert "Resuming" not in capsys.readouterr().out
    assert count_up(overwrite=True) == 2
    assert "Resuming" in capsys.readouterr().out


def test_publishing_that_was_cut_short_is_completed(count_up, tmp_path, monkeypatch):
    count_up()
    move = Path.replace

    def move_until_the_report(path, target):
        if path.name == "report.html":
            raise InterruptedError
        return move(path, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", move_until_the_report)
        with pytest.raises(InterruptedError):
            count_up(seed=1, overwrite=True)
    assert not (tmp_path / "out/summary.json").exists()
    with pytest.raises(typer.Exit):
        count_up(seed=1)
    assert json.loads((tmp_path / "out/summary.json").read_text())["seed"] == 1
    assert listing(tmp_path / "out") == FINISHED


def test_a_folder_is_held_until_ctrl_c_and_then_resumed(tmp_path):
    def start():
        return start_run("toy", {"seed": 0}, [], tmp_path / "out", ["total"], False)

    with Toy(tmp_path, "hold=work") as toy:
        toy.wait_until_holding()
        with pytest.raises(OSError, match="Another run is using"), start():
            pass
        toy.send_signal(signal.SIGINT)
        assert "Stopped by SIGINT. The same command resumes" in toy.last_words()
    with start() as run:
        assert run.checkpoint.restore(0) == 1
        (run.folder / "total").touch()
    assert listing(tmp_path / "out") == FINISHED


def test_a_lack_of_device_memory_is_explained():
    with pytest.raises(jax.errors.JaxRuntimeError) as caught:
        jax.numpy.zeros((1 << 24, 1 << 24)).block_until_ready()
    assert explain(caught.value).startswith("Out of memory")


def test_an_idle_nvidia_card_is_reported_unless_it_is_hidden(tmp_path, monkeypatch):
    (tool := tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 'GPU 0: NVIDIA T4 (UUID: 1)'\n")
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(jax, "default_backend", lambda: "cpu")
    for name in ("JAX_PLATFORMS", "CUDA_VISIBLE_DEVICES"):
        monkeypatch.delenv(name, raising=False)
    (warning,) = survey_machines().warnings
    assert "cannot use the NVIDIA T4 of" in warning
    assert 'pip install ".[cuda]"' in warning
    for name, value in (("JAX_PLATFORMS", "cpu"), ("CUDA_VISIBLE_DEVICES", "")):
        with monkeypatch.context() as patch:
            patch.setenv(name, value)
            assert not survey_machines().warnings


def python(code, folder, **settings):
    kept = {name: value for name, value in os.environ.items() if "_CACHE" not in name}
    kept.pop("XLA_FLAGS", None)
    environment = kept | {"XDG_CACHE_HOME": str(folder), "JAX_PLATFORMS": "cpu"} | settings
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")


def test_the_cache_is_private_and_mends_a_cut_entry(tmp_path):
    python(
        """
import os, pathlib, jaxem.cli.compilation
jaxem.cli.compilation.keep_compiled_code()
import jax
jax.numpy.sin(1.0)
(entry,) = pathlib.Path(os.environ["XDG_CACHE_HOME"]).glob("jaxem/*sin*")
entry.write_bytes(entry.read_bytes()[:100])
jax.clear_caches()
jax.numpy.sin(1.0)
assert entry.stat().st_size > 100
""",
        tmp_path,
    )
    assert (tmp_path / "jaxem").stat().st_mode & 0o777 == 0o700


def test_no_cache_is_kept_where_none_is_wanted_or_possible(tmp_path):
    code = "import os, jaxem.cli.compilation as c; c.keep_compiled_code()\n"
    code += "assert 'JAX_COMPILATION_CACHE_DIR' not in os.environ"
    python(code, tmp_path, JAX_ENABLE_COMPILATION_CACHE="False")
    (tmp_path / "file").touch()
    python(code, tmp_path / "file")


def test_the_cache_keeps_the_entries_last_used(tmp_path):
    for name, used in (("a-cache", 3), ("b-cache", 1), ("c-cache", 2)):
        (tmp_path / name).write_bytes(bytes(10))
        os.utime(tmp_path / name, (used, 0))
    trim_cache(tmp_path, 25)
    assert listing(tmp_path) == ["a-cache", "c-cache"]


def test_importing_changes_no_global_setting(tmp_path):
    python(
        """
import importlib, logging, os, pkgutil, signal, sys, jax, jaxem
def settings():
    hooks = signal.getsignal(signal.SIGTERM), sys.excepthook, list(logging.root.handlers)
    return dict(os.environ), dict(jax.config.values), hooks
before = settings()
for module in pkgutil.walk_packages(jaxem.__path__, "jaxem."):
    if not module.name.endswith("__main__"):
        importlib.import_module(module.name)
assert settings() == before
jax.config.update("jax_num_cpu_devices", 2)  # Refused once anything was computed.
""",
        tmp_path,
    )
    assert not (tmp_path / "jaxem").exists()
