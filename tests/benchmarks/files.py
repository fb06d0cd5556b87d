"""Time the opening and the handing back of a million rows, in each format.

The rows are as wide as those of a refinement, and name 5,000 stacks. Run this on an idle machine.
"""

import argparse
import multiprocessing
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))
import foreign

PER_STACK, BLOCK = 200, 20_000
EXTRAS = "CoordinateX CoordinateY CtfMaxResolution CtfFigureOfMerit NormCorrection GroupNumber"
EXTRAS += " LogLikeliContribution MaxValueProbDistribution NrOfSignificantSamples ClassNumber"


def write_files(folder, rows):
    s, rng = foreign.scene(BLOCK), np.random.default_rng(0)
    stem = "Extract/job012/Movies/FoilHole_10984848_Data_10985376_{:05d}_fractions.mrcs"
    stacks = [stem.format(n) for n in range(rows // PER_STACK)]
    first = foreign.save_stack(folder / "stack.mrc", foreign.render(foreign.scene(PER_STACK)))
    (folder / stacks[0]).parent.mkdir(parents=True)
    for stack in stacks:
        (folder / stack).hardlink_to(first)

    def repeat(path, name_of_row):
        """The block's rows again and again, with numbers as wide as RELION writes them."""
        lines = path.read_text().splitlines()
        block = [
            " ".join(w if w in ("N", "'S'", "P") else f"{float(w):12.6f}" for w in line.split())
            for line in lines[-BLOCK:]
        ]
        with path.open("w") as file:
            print(*lines[:-BLOCK], sep="\n", file=file)
            for row in range(rows):
                print(
                    name_of_row(block[row % BLOCK], row % PER_STACK + 1, stacks[row // PER_STACK]),
                    file=file,
                )

    extras = {f"rln{label}": rng.uniform(0, 99, BLOCK) for label in EXTRAS.split()}
    more = {"rlnImageName": "N", "rlnMicrographName": "'S'", "rlnRandomSubset": 1}
    repeat(
        foreign.save_relion(folder / "relion.star", s, **extras | more),
        lambda line, n, stack: line.replace("'S'", stack[:-1]).replace("N", f"{n:06d}@{stack}"),
    )
    extras = {label: rng.uniform(0, 99, BLOCK) for label in ("Occupancy", "LogP", "Sigma")}
    repeat(
        foreign.save_cistem(folder / "cistem.star", s, "S", PositionInStack="P", **extras),
        lambda line, n, stack: line.replace("P", str(n)).replace("'S'", f"'{stack}'"),
    )
    fields = {n: c[np.arange(rows) % BLOCK] for n, c in foreign.cryosparc_fields(s).items()}
    fields["uid"] = rng.integers(2**64, size=rows, dtype="<u8")
    fields["blob/path"] = np.array(stacks, "S").repeat(PER_STACK)
    fields["blob/idx"] %= PER_STACK
    foreign.save_cs(folder / "particles.cs", fields, ["blob", "ctf"])
    foreign.save_cs(folder / "passthrough.cs", fields, ["alignments3D"], rng.permutation(rows))


def measure(path):
    from jaxem.io import read_particles, write_particles

    start_s = time.perf_counter()
    source = read_particles(path)
    opened_s, peak_GB = (
        time.perf_counter(),
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6,
    )
    poses = source.poses()
    posed_s = time.perf_counter()
    write_particles(path.with_name("back.star"), source, poses)
    times_s = np.diff([start_s, opened_s, posed_s, time.perf_counter()])
    return "{:8.1f} {:9.2f} {:9.1f} {:9.1f}".format(times_s[0], peak_GB, *times_s[1:])


def in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True, help="a folder for 2 GB of files")
    parser.add_argument("--rows", type=int, default=1_000_000)
    options = parser.parse_args()
    if not options.out.exists():
        in_new_process(write_files, options.out, options.rows)
    print("file             MB  open s   peak GB   poses s   write s")
    for name in ("relion.star", "cistem.star", "particles.cs"):
        path = options.out / name
        print(f"{name:13} {path.stat().st_size / 1e6:5.0f}{in_new_process(measure, path)}")


if __name__ == "__main__":
    main()
