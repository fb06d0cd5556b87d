"""Kill a command at random moments until it finishes, and compare with an unbroken run's files.

For example: kills.py --out runs -- abinitio particles.star --diameter 190
"""

import argparse
import filecmp
import random
import sys
from pathlib import Path

from cost import JAXEM, run

_UNLIKE = ("summary.json", "report.html")  # These state the time that a run took.


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True, help="a new folder for the runs")
    parser.add_argument("--kills", type=int, default=10)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("command", nargs="+", help="what follows `jaxem`, less --out")
    options = parser.parse_args()

    unbroken, broken, cache = (options.out / name for name in ("unbroken", "broken", "cache"))
    options.out.mkdir(parents=True)
    _, wall_s, _ = run([*JAXEM, *options.command, f"--out={unbroken}"], cache)
    command, generator, kills = (
        [*JAXEM, *options.command, f"--out={broken}"],
        random.Random(options.seed),
        0,
    )
    while kills < options.kills:
        lines, limit_s = ["Starting\n"], generator.uniform(0.05, 0.3) * wall_s
        if run(command, cache, limit_s, lambda _, line, lines=lines: lines.append(line)):
            break
        kills += 1
        print(f"Killed after {limit_s:5.1f} s, at: {lines[-1]}", end="", flush=True)
    run(command, cache)

    files = [path.relative_to(unbroken) for path in unbroken.rglob("*") if path.is_file()]
    files = [name for name in files if name.name not in _UNLIKE]
    unequal = [name for name in files if not same(unbroken / name, broken / name)]
    print(f"After {kills} kills, {len(files) - len(unequal)} of {len(files)} files are identical.")
    sys.exit(f"These differ: {', '.join(map(str, unequal))}" if unequal else 0)


def same(first, second):
    if first.suffix in (".mrc", ".mrcs"):  # A label in the header holds the time of writing.
        ours, theirs = first.read_bytes(), second.read_bytes()
        return (ours[:224], ours[1024:]) == (theirs[:224], theirs[1024:])
    return filecmp.cmp(first, second, shallow=False)


if __name__ == "__main__":
    main()
