"""Docking errors, outliers and cost of `jaxem ensemble` on moved copies of a map and a failed run.

python tests/benchmarks/ensemble.py --map MAP.mrc --out DIR
"""

import argparse
import json
import sys
from pathlib import Path

import mrcfile
import numpy as np
from cost import run
from scipy import fft, ndimage
from scipy.spatial.transform import Rotation


def moved(volume, matrix, shift_px):
    """The map whose point `matrix @ r + shift_px` is the given one's r."""
    back, centre = matrix.T[::-1, ::-1], np.array(volume.shape) // 2
    offset = centre - back @ (centre + shift_px[::-1])
    return ndimage.affine_transform(volume, back, offset, order=3)


def failed_run(volume, rng):
    """The right outline and spectrum, with random lumps beyond a sixth of the box."""
    k = fft.fftfreq(len(volume)) * len(volume)
    shell = np.rint(np.sqrt(k[:, None, None] ** 2 + k[:, None] ** 2 + k**2)).astype(int)
    outline = ndimage.gaussian_filter(volume, len(volume) / 30).clip(0)
    true, lumps = fft.fftn(volume), fft.fftn(outline * rng.standard_normal(volume.shape))
    power = [np.bincount(shell.ravel(), np.abs(part.ravel()) ** 2) for part in (true, lumps)]
    return fft.ifftn(np.where(shell <= 6, true, lumps * np.sqrt(power[0] / power[1])[shell])).real


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--map", type=Path, required=True, help="Cubic, with solvent at zero.")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--count", type=int, default=10, help="Maps, of which the last fails.")
    parser.add_argument("--symmetry", default="C1", help="The map's group, on RELION's axes.")
    parser.add_argument("--shift", type=float, default=0.12, help="In boxes.")
    parser.add_argument("--noise", type=float, default=2, help="The most, in the map's deviations.")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    from jaxem.geometry import point_group

    with mrcfile.open(options.map) as mrc:
        truth, pixel_size_A = mrc.data.astype("f"), float(mrc.voxel_size.x)
    rng, count = np.random.default_rng(options.seed), options.count
    matrices = Rotation.random(count, rng).as_matrix() * (-1) ** np.arange(count)[:, None, None]
    shifts_px = Rotation.random(count, rng).apply([options.shift * len(truth), 0, 0])
    options.out.mkdir(parents=True)
    paths = [options.out / f"map_{index + 1}.mrc" for index in range(count)]
    for index, path in enumerate(paths):
        source = truth if index < count - 1 else failed_run(truth, rng)
        noise = rng.uniform(0.25, 1) * options.noise * rng.standard_normal(truth.shape)
        copy = moved(source, matrices[index], shifts_px[index]) + truth.std() * noise
        mrcfile.write(path, copy.astype("f"), voxel_size=pixel_size_A)

    results = options.out / "ensemble"
    cpu_s, wall_s, peak_gb = run(
        [sys.executable, "-m", "jaxem.cli", "ensemble", *paths, f"--out={results}"]
    )
    summary = json.loads((results / "summary.json").read_text())
    medoid, group = summary["medoid"], np.asarray(point_group(options.symmetry))
    errors_deg, errors_A, wrong_hands = [], [], 0
    for index in sorted(set(range(count - 1)) - {medoid}):
        matrix, shift_A = np.array(summary["rotations"][index]), summary["shifts"][index]
        left = matrices[index].T @ matrix @ matrices[medoid]
        wrong_hands += np.linalg.det(left) < 0
        cosine = (np.einsum("gij,ij->g", group, left).max() - 1) / 2
        errors_deg.append(np.degrees(np.arccos(min(cosine, 1))))
        missed_A = (matrix @ shifts_px[medoid] - shifts_px[index]) * pixel_size_A + shift_A
        errors_A.append(np.linalg.norm(missed_A))
    agreement = np.delete(summary["agreement"], medoid)
    print(
        f"Worst errors: {max(errors_deg):.2f}°, {max(errors_A):.2f} Å; wrong hands: {wrong_hands}"
    )
    print(f"Agreement: {agreement[:-1].min():.2f} to {agreement[:-1].max():.2f}", end="; ")
    print(f"failed run: {agreement[-1]:.2f}")
    print(f"Outliers: {summary['outliers']}; planted: [{count - 1}]")
    print(f"Cost: {cpu_s:.1f} CPU s, {wall_s:.1f} s wall, {peak_gb:.2f} GB")


if __name__ == "__main__":
    main()
