"""Feed `jaxem abinitio` a STAR file that grows, and compare its map with a true one each time.

Options that are not listed here are passed on to the command. Run this on an idle machine.
"""

import argparse
import json
from pathlib import Path

import numpy as np
from abinitio import fsc05
from cost import JAXEM, run

from jaxem.io import read_particles, write_star


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--data", type=Path, required=True, help="folder with particles.star")
    parser.add_argument("--truth", default="truth.mrc", help="the true map in that folder")
    parser.add_argument("--out", type=Path, required=True, help="a new folder for the run")
    parser.add_argument("--instalments", type=int, default=6)
    options, passed_on = parser.parse_known_args()

    options.out.mkdir(parents=True)
    source, star = read_particles(options.data / "particles.star"), options.out / "growing.star"
    tables = source.tables.with_columns(rlnImageName=source.image_names)
    print("particles  continued from  fsc05 Å  stated Å  CPU s")
    for count in np.linspace(0, tables.count, options.instalments + 1, dtype=int)[1:]:
        write_star(star, tables.take(np.arange(count)).blocks)
        command = [*JAXEM, "abinitio", star, f"--out={options.out / 'run'}", *passed_on]
        cpu_s, *_ = run(command)
        summary = json.loads((options.out / "run/summary.json").read_text())
        agreement_A = fsc05(options.out / "run/map_1.mrc", options.data / options.truth)
        print(
            f"{count:9}  {summary['continued_from']!s:>14}  {agreement_A:7.2f}  "
            f"{summary['resolution']!s:>8}  {cpu_s:5.0f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
