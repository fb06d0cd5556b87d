"""Repeat the rows of a STAR file to a million, and measure `jaxem abinitio` on them.

Options that are not listed here are passed on to the command. Run this on an idle machine.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from cost import JAXEM, run


def write_repeated(data, star, rows):
    import numpy as np

    from jaxem.io import read_particles, write_star

    source = read_particles(data / "particles.star")
    tables = source.tables.with_columns(rlnImageName=source.image_names)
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

    first_stage_s = []

    def note(elapsed_s, line):
        print(f"{elapsed_s:6.0f} s  {line}", end="", flush=True)
        if line.startswith("Stage 1"):
            first_stage_s.append(elapsed_s)

    command = [*JAXEM, "abinitio", star, f"--out={options.out / 'run'}", *passed_on]
    cpu_s, wall_s, peak_gb = run(command, on_line=note)
    print("     rows  to stage 1 s  wall s   CPU s  peak GB")
    print(
        f"{options.rows:9}  {first_stage_s[0]:12.1f}  {wall_s:6.0f}  {cpu_s:6.0f}  {peak_gb:7.2f}"
    )


if __name__ == "__main__":
    main()
