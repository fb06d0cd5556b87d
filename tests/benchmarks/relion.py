"""Hand one simulated set back from each format, and start `relion_refine` on what was written.

It prints the correlation with the true map of ours, and of RELION's after one iteration.
"""

import argparse
import subprocess
import sys
from pathlib import Path

import mrcfile
import numpy as np

from jaxem import io
from jaxem.abinitio import reconstruct

sys.path.insert(0, str(Path(__file__).parents[1]))
import foreign

REFINE = (
    "relion_refine --i particles.star --ref map_1.mrc --o ./run --iter 1 --ctf --ctf_corrected_ref "
    "--particle_diameter 100 --ini_high 20 --healpix_order 1 --oversampling 0 --offset_range 1 "
    "--offset_step 2 --norm --scale"
)


def write_files(folder):
    s, rng = foreign.scene(), np.random.default_rng(0)
    files, clean = foreign.save_project(folder, s), foreign.render(s)
    for name, images in {
        "stack.mrcs": clean,
        "big.mrcs": foreign.render(s, 32, 4.0),
        "stack.mrc": -clean,
        "packed.mrcs.gz": clean,
    }.items():
        noisy = images / (2 * clean.std()) + rng.normal(size=images.shape)
        foreign.save_stack(folder / name, np.float32(noisy))
    is_big = np.arange(len(s)) % 2
    names = [f"{n + 1}@{'big' if big else 'stack'}.mrcs" for n, big in enumerate(is_big)]
    optics = {"rlnOpticsGroup": [1, 2], "rlnImageSize": [24, 32], "rlnImagePixelSize": [5, 4]}
    mixed = {"rlnOpticsGroup": is_big + 1, "rlnImageName": names}
    return [
        *files.values(),
        foreign.save_relion(folder / "packed.star", s, stack="packed.mrcs.gz"),
        foreign.save_relion(folder / "mixed.star", s, optics, **mixed),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True, help="a new folder")
    for path in write_files(parser.parse_args().out):
        (out := path.with_name(f"from_{path.stem}")).mkdir()
        source = io.read_particles(path)
        ours = reconstruct(source.particles, poses := source.poses())
        io.write_mrc(out / "map_1.mrc", ours.volume, ours.pixel_size_A)
        io.write_particles(out / "particles.star", source, poses, contrast_sign=ours.contrast_sign)
        subprocess.run(REFINE.split(), cwd=out, check=True, capture_output=True)
        volumes = foreign.true_map(), ours.volume, mrcfile.read(out / "run_it001_class001.mrc")
        print(f"{path.name:13}", *np.corrcoef([v.ravel() for v in volumes])[0, 1:].round(2))


if __name__ == "__main__":
    main()
