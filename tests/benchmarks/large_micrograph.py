"""Print the cost of `jaxem match` on a 5760 × 4092 micrograph, made by repeating a montage.

Make the montage with `jaxem simulate --make montage --pixel-size 5 --out DIR`. Options that are not
listed here are passed on to the command. Run this on an idle machine.
"""

import argparse
import shutil
from pathlib import Path

import mrcfile
import numpy as np
from cost import JAXEM, run

SHAPE = 4092, 5760
COARSE = "--view-step=30", "--inplane-step=30"


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--data", type=Path, required=True, help="folder of a simulated montage")
    parser.add_argument("--out", type=Path, required=True, help="a new folder, which takes 0.9 GB")
    options, passed_on = parser.parse_known_args()

    options.out.mkdir(parents=True)
    star = shutil.copy(options.data / "micrographs.star", options.out)
    montage = mrcfile.read(options.data / "micrograph.mrc").squeeze()
    margins = [(0, max(size - side, 0)) for size, side in zip(SHAPE, montage.shape, strict=True)]
    mrcfile.write(options.out / "micrograph.mrc", np.pad(montage, margins, "wrap"))

    command = [*JAXEM, "match", star, options.data / "template.mrc"]
    cpu_s, wall_s, peak_gb = run([*command, f"--out={options.out / 'run'}", *COARSE, *passed_on])
    print(f"{cpu_s:.0f} CPU s, {wall_s:.0f} s wall, {peak_gb:.2f} GB")


if __name__ == "__main__":
    main()
