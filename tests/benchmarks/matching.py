"""Run `jaxem match`, and print its cost and how its detections agree with the truth.

Options that are not listed here are passed on to the command. Run this on an idle machine.
"""

import argparse
import json
from math import ceil
from pathlib import Path

import numpy as np
from cost import JAXEM, run
from scipy.spatial.transform import Rotation

NOMINAL_ORIENTATIONS = 1_584_000


def read_places(path):
    """The micrograph, position and, if given, rotation of each target in a STAR file."""
    from jaxem.io import read_star

    rows = read_star(path)["particles"]
    names = np.array([Path(name).name for name in rows["rlnMicrographName"]])
    target = rows.get("rlnClassNumber", np.ones(len(names))).astype(int) == 1
    positions = np.array([rows[f"rlnCoordinate{axis}"] for axis in "XY"], float).T
    angles = [rows.get(f"rlnAngle{name}", np.zeros(len(names))) for name in ("Rot", "Tilt", "Psi")]
    return names[target], positions[target], np.array(angles, float).T[target]


def pair_up(found, truth, tolerance_px):
    """For each true particle, the index of the best detection near it, or −1."""
    distance = np.linalg.norm(truth[1][:, None] - found[1], axis=2)
    near = (distance <= tolerance_px) & (truth[0][:, None] == found[0])
    return np.array([row.argmax() if row.any() else -1 for row in near])


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--data", type=Path, required=True, help="folder with micrographs.star")
    parser.add_argument("--template", default="template.mrc", help="from that folder")
    parser.add_argument("--truth", default="truth.star", help="from that folder")
    parser.add_argument("--tolerance", type=float, default=5, help="pixels from a true centre")
    parser.add_argument("--border", type=float, default=0, help="pixels in which none is needed")
    parser.add_argument("--out", type=Path, required=True, help="a new folder for the run")
    options, passed_on = parser.parse_known_args()

    star, template = options.data / "micrographs.star", options.data / options.template
    command = [*JAXEM, "match", star, template, f"--out={options.out}"]
    cpu_s, wall_s, peak_gb = run([*command, *passed_on])

    # Imported late: a child's peak memory would otherwise start from this process's size.
    from jaxem.io import read_micrographs

    shapes = read_micrographs(star).shapes
    used = json.loads((options.out / "summary.json").read_text())["options"]
    planes = 2 * ceil(used["defocus_range"] / used["defocus_step"]) + 1
    scores = np.prod(shapes, axis=1).sum() * NOMINAL_ORIENTATIONS * planes
    print(
        f"{cpu_s:.0f} CPU s, {wall_s:.0f} s wall, {peak_gb:.2f} GB, {1e9 * cpu_s / scores:.3f} ns"
    )

    found, truth = map(read_places, (options.out / "matches.star", options.data / options.truth))
    partner = pair_up(found, truth, options.tolerance)
    clear = np.minimum(truth[1], shapes[0][::-1] - truth[1]).min(axis=1) >= options.border
    hit = partner >= 0
    false = len(found[0]) - len(set(partner[hit]))
    print(f"Found {np.sum(hit & clear)} of {clear.sum()}. False: {false} of {len(found[0])}.")
    if truth[2].any() and hit.any():
        ours, true = (
            Rotation.from_euler("ZYZ", angles, degrees=True)
            for angles in (found[2][partner[hit]], truth[2][hit])
        )
        print(f"Median pose error: {np.degrees(np.median((ours.inv() * true).magnitude())):.2f}°")


if __name__ == "__main__":
    main()
