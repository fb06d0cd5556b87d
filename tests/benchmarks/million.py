"""Repeat the rows of a STAR file to a million, and measure `jaxem abinitio` on them.

Options that are not listed here are passed on to the command. Run this on an idle machine.
"""

import argparse
import os
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path


def write_repeated(data, star, rows):
    import numpy as np

    from jaxem.io import read_particles, write_star

    source = read_particles(data / "particles.star")
    tables = source.tables.with_columns(rlnImageName=np.array(source.image_names, object))
    write_star(star, tables.take(np.arange(rows) % tables.count).blocks)


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--data", type=Path, required=True, help="folder with particles.star")
    parser.add_argument("--out", type=Path, required=True, help="a new folder for the run")
    parser.add_argument("--rows", type=int, default=1_000_000)
    options, passed_on = parser.parse_known_args()

    options.out.mkdir(parents=True)
    star = options.out / "repeated.star"
    # A child's peak memory starts from its parent's, so this process stays small.
    with ProcessPoolExecutor(1) as pool:
        pool.submit(write_repeated, options.data, star, options.rows).result()

    command = ["-m", "jaxem.cli", "abinitio", star, f"--out={options.out / 'run'}", *passed_on]
    environment = os.environ | {"JAX_ENABLE_COMPILATION_CACHE": "false"}
    start, first_s = time.perf_counter(), float("inf")
    with subprocess.Popen(
        [sys.executable, *command], env=environment, stdout=subprocess.PIPE, text=True
    ) as process:
        for line in process.stdout:
            elapsed_s = time.perf_counter() - start
            print(f"{elapsed_s:6.0f} s  {line}", end="", flush=True)
            if line.startswith("Stage 1"):
                first_s = min(first_s, elapsed_s)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"Failed: {command}")
    peak_gb = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    print("     rows  to stage 1 s  wall s   CPU s  peak GB")
    print(
        f"{options.rows:9}  {first_s:12.1f}  {time.perf_counter() - start:6.0f}  "
        f"{usage.ru_utime + usage.ru_stime:6.0f}  {peak_gb:7.2f}"
    )


if __name__ == "__main__":
    main()
