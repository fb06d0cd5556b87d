"""Check accuracy and time the commands on whatever devices JAX finds, from simulated data.

It ends within ten minutes, and with status 1 if a result is wrong or a small case is unfinished.
The large cases run only on an accelerator. Run this on an idle machine.
"""

import argparse
import json
import sys
import time
from pathlib import Path

import jax
import numpy as np
from abinitio import fsc05, sorting
from classify import view_spread_deg
from cost import JAXEM, run
from matching import pair_up, read_places

from jaxem.geometry import point_group
from jaxem.io import read_particles, write_mrc, write_star
from jaxem.simulate import map_from_atoms, phantom_atoms

LIMIT_S = 570


class Bench:
    def __init__(self, out):
        self.out, self.deadline, self.sound = out, time.monotonic() + LIMIT_S, True

    def jaxem(self, name, *arguments):
        """The wall and CPU seconds of a command that writes to the folder of that name."""
        command = [*JAXEM, *map(str, arguments), f"--out={self.out / name}"]
        if not (cost := run(command, self.out / "cache", self.deadline - time.monotonic())):
            raise TimeoutError
        return f"{cost[1]:6.1f} {cost[0]:6.0f}"

    def simulate(self, name, positions_A, box, pixel_size_A, options, b_factor_A2=120.0):
        volume = map_from_atoms(
            positions_A, np.full(len(positions_A), 100.0), box, pixel_size_A, b_factor_A2
        )
        write_mrc(self.out / f"{name}.mrc", volume, pixel_size_A)
        self.jaxem(name, "simulate", self.out / f"{name}.mrc", *options.split())
        return self.out / name

    def record(self, name, times, result, good):
        self.sound &= bool(good)
        print(f"{name:28} {times}  {result}{'' if good else '  WRONG'}", flush=True)

    def abinitio(self, name, data, options, goal_A):
        times = self.jaxem(name, "abinitio", data / "particles.star", *options.split())
        found_A = fsc05(self.out / name / "map_1.mrc", data / "truth.mrc")
        self.record(name, times, f"fsc05 {found_A:.1f} Å, of at most {goal_A}", found_A <= goal_A)

    def match(self, name, data, *options):
        times = self.jaxem(
            name, "match", data / "micrographs.star", data / "template.mrc", *options
        )
        found, truth = map(read_places, (self.out / name / "matches.star", data / "truth.star"))
        hit = pair_up(found, truth, 5) >= 0
        false = len(found[0]) - hit.sum()
        result = f"{hit.sum()} of {len(hit)} found, {false} false"
        self.record(name, times, result, hit.mean() >= 0.9 and false <= 2)


def particles(bench, beads_A):
    data = bench.simulate("particles", 1.2 * beads_A, 96, 2.5, "--count 3000")
    bench.abinitio("abinitio", data, "--diameter 190", 6.5)
    bench.abinitio("abinitio-warm", data, "--diameter 190 --seed 1", 6.5)
    times = bench.jaxem(
        "classify", "classify", data / "particles.star", "--diameter=190", "--classes=30"
    )
    labels = read_particles(bench.out / "classify/particles.star").tables.class_numbers()
    spread = view_spread_deg(labels, read_particles(data / "truth.star").poses().rotations[:, 2])
    bench.record("classify", times, f"view spread {spread:.1f}°, of at most 20", spread <= 20)


def montage(bench, beads_A):
    bench.match(
        "match", bench.simulate("montage", beads_A, 56, 3.5, "--make montage --cells 4 --snr 12")
    )


def symmetry(bench, beads_A):
    tetramer_A = np.concatenate(
        [(0.55 * beads_A + [25, 30, 15]) @ mate for mate in point_group("D2")]
    )
    data = bench.simulate("tetramer", tetramer_A, 48, 4.5, "--count 1500 --snr 0.1")
    bench.abinitio("abinitio-D2", data, "--diameter 170 --symmetry D2", 11)


def mixture(bench, beads_A):
    names, data = ("round", "long"), bench.out / "mixture"
    for seed, (name, shape) in enumerate(
        zip(names, (beads_A, beads_A * [1.1, 0.6, 0.8]), strict=True)
    ):
        bench.simulate(name, shape, 48, 4.5, f"--count 1000 --snr 0.1 --seed {seed}")
    sources = [read_particles(bench.out / name / "particles.star") for name in names]
    first, second = (s.tables.with_columns(rlnImageName=s.image_names) for s in sources)
    rows = {label: np.append(column, second.rows[label]) for label, column in first.rows.items()}
    data.mkdir()
    for name, known in ("particles", {}), ("truth", {"rlnClassNumber": np.repeat([1, 2], 1000)}):
        write_star(data / f"{name}.star", first.blocks | {"particles": rows | known})
    times = bench.jaxem(
        "abinitio-states", "abinitio", data / "particles.star", "--diameter=170", "--states=2"
    )
    right = sorting(bench.out / "abinitio-states", data, 2)[1]
    bench.record("abinitio-states", times, f"{right:.1%} sorted, of at least 90%", right >= 0.9)


def many_particles(bench, beads_A):
    data = bench.simulate("many", 1.2 * beads_A, 128, 2.0, "--count 100000 --snr 0.03")
    bench.abinitio("abinitio-100000", data, "--diameter 190", 5.5)


def large_micrograph(bench, beads_A):
    data = bench.simulate(
        "field", 1.6 * beads_A, 256, 1.25, "--make montage --cells 8 --cell-size 512", 50.0
    )
    bench.match("match-4096", data, "--defocus-range=1200")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True, help="a new folder, with 8 GB free")
    bench = Bench(parser.parse_args().out)
    bench.out.mkdir(parents=True)
    jax.config.update("jax_platforms", "cpu")  # The commands need the accelerator to themselves.

    devices = []
    small, large = [particles, montage, symmetry, mixture], [many_particles, large_micrograph]
    print(f"{'':28} wall s  CPU s")
    for case in small + large:
        if case in large and set(devices) <= {"cpu"}:
            continue
        try:
            case(bench, phantom_atoms()[0])
        except TimeoutError:
            print(f"{case.__name__}: not finished within the ten minutes")
            bench.sound &= case in large
        devices = json.loads((bench.out / "particles/summary.json").read_text())["devices"]
    print("Devices:", ", ".join(devices))
    sys.exit(not bench.sound)


if __name__ == "__main__":
    main()
