"""Run `jaxem abinitio` for several seeds, and print each run's cost and agreement with a true map.

With several true maps, truth.star gives each particle's class: N for the Nth map and 0 for junk.
Options that are not listed here are passed on to the command. Run this on an idle machine.
"""

import argparse
import json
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


def sorting(run, data, truths):
    """The state of each true map, and the share of all particles that are where they belong.

    Junk belongs in any state but those.
    """
    import numpy as np
    from scipy.optimize import linear_sum_assignment

    from jaxem.io import ParticleTables

    found = ParticleTables.read(run / "particles.star").class_numbers() - 1
    if not found.any():
        return [0] * truths, float("nan")
    true = ParticleTables.read(data / "truth.star").class_numbers()
    counts = np.zeros((truths + 1, max(found.max() + 1, truths)))
    np.add.at(counts, (true, found), 1)
    maps, states = linear_sum_assignment(counts[1:], maximize=True)
    right = counts[1 + maps, states].sum() + np.delete(counts[0], states).sum()
    return states, right / len(true)


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--data", type=Path, required=True, help="folder with particles.star")
    parser.add_argument(
        "--truth", nargs="+", default=["truth.mrc"], help="true maps in that folder, on its grid"
    )
    parser.add_argument("--out", type=Path, required=True, help="a new folder for the runs")
    parser.add_argument("--seeds", type=int, default=10)
    options, passed_on = parser.parse_known_args()

    costs = run_seeds(
        options.out, options.seeds, "abinitio", options.data / "particles.star", *passed_on
    )
    print("seed  CPU s  wall s  peak GB  sorted  fsc05 Å (stated Å) of each true map")
    for seed, (cpu_s, wall_s, peak_gb) in enumerate(costs):
        run = options.out / str(seed)
        states, right = sorting(run, options.data, len(options.truth))
        stated = json.loads((run / "summary.json").read_text())["states"]
        maps = [
            f"{fsc05(run / f'map_{state + 1}.mrc', options.data / truth):.2f} "
            f"({stated[state]['resolution']})"
            for state, truth in zip(states, options.truth, strict=True)
        ]
        print(f"{seed:4}  {cpu_s:5.0f}  {wall_s:6.0f}  {peak_gb:7.2f}  {right:6.1%} ", *maps)


if __name__ == "__main__":
    main()
