"""Damages good files at random and reads them, in 2 GB. Usage: mutations.py FOLDER SEED COUNT."""

import faulthandler
import gzip
import os
import re
import resource
import sys
import warnings
from collections import Counter
from pathlib import Path

import foreign
import numpy as np

TOKENS = [
    *(
        b"",
        b"nan",
        b"inf",
        b"-1",
        b"0",
        b"1e308",
        b"1e-320",
        b"9" * 30,
        b"0.5",
        b"1,5",
        b"@",
        b"1@",
    ),
    *(
        b"'",
        b'"',
        b"#",
        b"\x00",
        b"\xff\xfe",
        b"_x",
        b"loop_",
        b"data_",
        b"\n",
        b"C",
        "²@é".encode(),
    ),
    *(b"x" * 5000, b"'a " * 20000, b"/", b"..", b"'|O'", b"(9999999999,)", b"'<c8',", b"'|S4',"),
]
WORDS = np.array([0, -1, 1, 3, 2**15, 2**31 - 1, -(2**31), 0x7FC00000, 0x7F800000], "<i4")
FIT = """# Input file: sum.mrc ; Number of micrographs: 1
# Pixel size: 5.000 Angstroms ; acceleration voltage: 200.0 keV ; spherical aberration: 1.40 mm ;
# amplitude contrast: 0.10
# Columns: #1 - micrograph number
1.000000 37034.929688 35846.542969 -14.849661 0.000000 0.017465 9.554261
"""


def mutate(data, rng, is_text):
    start = rng.integers(len(data) if is_text or rng.random() < 0.3 else min(len(data), 1100))
    kind = rng.integers(5)
    if kind == 0:
        return data[:start] + bytes([rng.integers(256)]) + data[start + 1 :]
    if kind == 1:
        return data[:start] + data[start + rng.choice([1, 20, len(data)]) :]
    if kind == 2 and is_text:
        lines = data.split(b"\n")
        lines[rng.integers(len(lines))] = lines[rng.integers(len(lines))]
        return b"\n".join(lines)
    if kind < 4 and not is_text:
        start = 4 * rng.integers(24) if kind == 2 else start
        return data[:start] + rng.choice(WORDS).tobytes() + data[start + 4 :]
    words = re.split(rb"( +|\n)", data)
    words[rng.integers(len(words))] = TOKENS[rng.integers(len(TOKENS))]
    return b"".join(words)


def use(path, folder):
    """Returns only if the result is valid."""
    import jax

    from jaxem import io

    if path.name.startswith("micrographs"):
        micrograph = io.read_micrographs(path).load(0)
        assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(micrograph))
        return
    source = io.read_particles(path)
    particles = source.particles
    assert particles.images[:].shape == (particles.count, particles.box, particles.box)
    poses = None if io.is_mrc(path) else source.poses()
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves((particles.ctf, poses)))
    io.write_particles(folder / "back.star", source, poses, contrast_sign=-1)
    for name in io.particle_files(source, "back.star")[:2]:
        try:
            assert io.read_particles(folder / name).particles.count == particles.count
        except (ValueError, OSError) as error:
            raise AssertionError("What was written cannot be read.") from error


def main(folder, seed, count):
    from jaxem import io

    warnings.simplefilter("error")
    rng, outcomes, s = np.random.default_rng(seed), Counter(), foreign.scene(6)
    pairs = [(path, path) for path in foreign.save_project(folder, s).values()]
    images, fields = foreign.render(s), foreign.cryosparc_fields(s)
    packed = foreign.save_stack(folder / "packed.mrcs.gz", images, 5.0)
    rows = {"rlnMicrographName": "sum.mrc", "rlnMicrographPixelSize": 5, "rlnDefocusAngle": 3}
    rows |= foreign.MICROSCOPE | {"rlnDefocusU": 9000, "rlnDefocusV": 8000}
    listed = foreign.save_text(folder / "micrographs.star", foreign.loop("micrographs", rows))
    pairs += [
        (folder / "stack.mrcs", folder / "new.star"),
        (packed, packed),
        (foreign.save_stack(folder / "sum.mrc", images[0]), listed),
        (listed, listed),
        (foreign.save_text(folder / "micrographs.txt", FIT),) * 2,
        (
            foreign.save_cs(folder / "J1/passthrough.cs", fields, ["ctf", "alignments3D"]),
            foreign.save_cs(folder / "J1/particles.cs", fields, ["blob"]),
        ),
    ]
    for _, path in pairs:
        use(path, folder)
    for trial in range(count):
        damaged, path = pairs[trial % len(pairs)]
        good, is_text = damaged.read_bytes(), damaged.suffix in (".star", ".par", ".txt")
        inside = damaged == packed and rng.random() < 0.7
        bad = mutate(gzip.decompress(good) if inside else good, rng, is_text)
        damaged.write_bytes(gzip.compress(bad) if inside else bad)
        faulthandler.dump_traceback_later(60, exit=True)
        for read in (io.describe_file, lambda path: use(path, folder)):
            try:
                read(path)
                outcomes["read"] += 1
            except (ValueError, OSError) as error:
                if str(folder) not in str(error) or "\n" in str(error):
                    raise AssertionError(
                        f"Trial {trial} on {damaged} has no clear error."
                    ) from error
                outcomes["refused"] += 1
        damaged.write_bytes(good)
    print(outcomes["read"], outcomes["refused"])


if __name__ == "__main__":
    if hasattr(os, "sched_setaffinity"):  # The stacks of a thread for each core would count too.
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    resource.setrlimit(resource.RLIMIT_DATA, (2 * 10**9,) * 2)
    main(Path(sys.argv[1]), *map(int, sys.argv[2:]))
