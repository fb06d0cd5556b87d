"""Run `jaxem abinitio` for several seeds, and print each run's cost and agreement with a true map.

Options that are not listed here are passed on to the command. Run this on an idle machine.
"""

import argparse
from pathlib import Path

from cost import run_seeds


def fsc05(map_path, truth_path):
    # Imported late: a child's peak memory would otherwise start from this process's size.
    from jaxem.io import read_map
    from jaxem.maps import docked_correlation, resolution_A

    (volume, _), (truth, pixel_size_A) = read_map(map_path), read_map(truth_path)
    return float(
        resolution_A(docked_correlation(volume, truth, 0.85), len(truth) * pixel_size_A, 0.5)
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--data", type=Path, required=True, help="folder with particles.star")
    parser.add_argument(
        "--truth", default="truth.mrc", help="the true map in that folder, on the same grid"
    )
    parser.add_argument("--out", type=Path, required=True, help="a new folder for the runs")
    parser.add_argument("--seeds", type=int, default=10)
    options, passed_on = parser.parse_known_args()

    costs = run_seeds(
        options.out, options.seeds, "abinitio", options.data / "particles.star", *passed_on
    )
    print("seed  fsc05 Å  CPU s  wall s  peak GB")
    for seed, (cpu_s, wall_s, peak_gb) in enumerate(costs):
        agreement_A = fsc05(options.out / str(seed) / "map_1.mrc", options.data / options.truth)
        print(f"{seed:4}  {agreement_A:7.2f}  {cpu_s:5.0f}  {wall_s:6.0f}  {peak_gb:7.2f}")


if __name__ == "__main__":
    main()
