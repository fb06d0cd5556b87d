"""The cost of a command, for several seeds. Measure on an idle machine."""

import os
import signal
import subprocess
import sys
import tempfile
import threading
import time

JAXEM = [sys.executable, "-m", "jaxem.cli"]


def run(command, cache=None, limit_s=None, on_line=None):
    """CPU seconds, wall seconds and peak GB of a command, or None if it is cut off at `limit_s`.

    Its compilation cache is empty, unless `cache` or JAX_COMPILATION_CACHE_DIR names one.
    `on_line` is given the seconds so far and each line that the command prints.
    """
    with tempfile.TemporaryDirectory() as empty:
        cache = cache or os.environ.get("JAX_COMPILATION_CACHE_DIR", empty)
        environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(cache)}
        start = time.perf_counter()
        with subprocess.Popen(
            command, env=environment, stdout=subprocess.PIPE, text=True
        ) as process:
            timer = threading.Timer(limit_s, os.kill, [process.pid, signal.SIGKILL])
            timer.daemon = True
            timer.start()
            for line in process.stdout:
                if on_line:
                    on_line(time.perf_counter() - start, line)
            timer.cancel()
            _, status, usage = os.wait4(process.pid, 0)
        wall_s = time.perf_counter() - start
    if status and limit_s is not None and wall_s >= limit_s:
        return None
    if status:
        sys.exit(f"Failed: {command}")
    peak_gb = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    return usage.ru_utime + usage.ru_stime, wall_s, peak_gb


def run_seeds(out, seeds, *arguments):
    """The cost of `jaxem *arguments` for each seed, whose results go to a folder of that name."""
    out.mkdir(parents=True)
    command = [*JAXEM, *arguments]
    return [run([*command, f"--seed={seed}", f"--out={out / str(seed)}"]) for seed in range(seeds)]
