"""The cost of a command, for several seeds. Measure on an idle machine."""

import os
import subprocess
import sys
import tempfile
import time


def run(command):
    """CPU seconds, wall seconds and peak GB of a command with an empty compilation cache.

    To time a warm one, set JAX_COMPILATION_CACHE_DIR.
    """
    with tempfile.TemporaryDirectory() as cache:
        environment = {"JAX_COMPILATION_CACHE_DIR": cache, **os.environ}
        start = time.perf_counter()
        with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as process:
            _, status, usage = os.wait4(process.pid, 0)
        wall_s = time.perf_counter() - start
    if status:
        sys.exit(f"Failed: {command}")
    peak_gb = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    return usage.ru_utime + usage.ru_stime, wall_s, peak_gb


def run_seeds(out, seeds, *arguments):
    """The cost of `jaxem *arguments` for each seed, whose results go to a folder of that name."""
    out.mkdir(parents=True)
    command = [sys.executable, "-m", "jaxem.cli", *arguments]
    return [run([*command, f"--seed={seed}", f"--out={out / str(seed)}"]) for seed in range(seeds)]
