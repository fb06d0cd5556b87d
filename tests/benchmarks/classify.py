"""Run `jaxem classify` for several seeds, and print each run's cost and the merit of its classes.

Options that are not listed here are passed on to the command. Run this on an idle machine.
"""

import argparse
from pathlib import Path

import numpy as np
from cost import run_seeds


def view_spread_deg(labels, views):
    """The median angle between a particle's true viewing axis and the main axis of its class."""
    cosines = []
    for label in np.unique(labels):
        members = views[labels == label]
        cosines.extend(np.abs(members @ np.linalg.eigh(members.T @ members)[1][:, -1]))
    return np.degrees(np.arccos(np.median(cosines)))


def kept_percent(labels, known):
    """Of the known particles, those in the first classes that hold half of all the picks."""
    picks, found = (np.cumsum(np.bincount(labels, weights)) for weights in (None, known))
    return 100 * np.interp(len(labels) / 2, picks, found) / known.sum()


def merit(classified, folder):
    # Imported late: a child's peak memory would otherwise start from this process's size.
    from jaxem.io import read_particles

    def places(source):
        images = source.places
        stacks = (images.stacks[stack].path.resolve() for stack in images.stack_of_image)
        return list(zip(stacks, images.section_of_image, strict=True))

    source = read_particles(classified)
    labels = source.tables.class_numbers()
    if (folder / "truth.star").exists():
        views = read_particles(folder / "truth.star").poses().rotations[:, 2]
        return f"view spread {view_spread_deg(labels, views):.1f}°"
    posed = set(places(read_particles(folder / "posed.star")))
    return f"kept {kept_percent(labels, np.array([p in posed for p in places(source)])):.1f}%"


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument(
        "--data",
        type=Path,
        required=True,
        help="folder with particles.star, and truth.star or posed.star",
    )
    parser.add_argument("--out", type=Path, required=True, help="a new folder for the runs")
    parser.add_argument("--seeds", type=int, default=3)
    options, passed_on = parser.parse_known_args()

    costs = run_seeds(
        options.out, options.seeds, "classify", options.data / "particles.star", *passed_on
    )
    print("seed  CPU s  wall s  peak GB")
    for seed, (cpu_s, wall_s, peak_gb) in enumerate(costs):
        found = merit(options.out / str(seed) / "particles.star", options.data)
        print(f"{seed:4}  {cpu_s:5.0f}  {wall_s:6.0f}  {peak_gb:7.2f}  {found}")


if __name__ == "__main__":
    main()
