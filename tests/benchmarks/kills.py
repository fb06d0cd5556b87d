"""Kill a command at random moments until it finishes, and compare with an unbroken run's files.

New runs are begun until there have been enough kills.
For example: kills.py --out runs -- abinitio particles.star --diameter 190
"""

import argparse
import filecmp
import random
import sys
from pathlib import Path
from tempfile import mkdtemp

from cost import JAXEM, run

_UNLIKE = ("summary.json", "report.html")  # These state the time that a run took.


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True, help="a new folder for the runs")
    parser.add_argument("--kills", type=int, default=10)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("command", nargs="+", help="what follows `jaxem`, less --out")
    options = parser.parse_args()

    generator, command = random.Random(options.seed), [*JAXEM, *options.command]
    unbroken, cache = options.out / "unbroken", options.out / "cache"
    options.out.mkdir(parents=True)
    _, wall_s, _ = run([*command, f"--out={unbroken}"], cache)
    files = [path.relative_to(unbroken) for path in unbroken.rglob("*") if path.is_file()]
    files, kills, lines = [name for name in files if name.name not in _UNLIKE], 0, ["Starting\n"]

    while kills < options.kills:
        broken = Path(mkdtemp(prefix="broken-", dir=options.out))
        while True:
            limit_s = generator.uniform(0.05, 0.5) * wall_s if kills < options.kills else None
            if run(
                [*command, f"--out={broken}"], cache, limit_s, lambda _, line: lines.append(line)
            ):
                break
            kills += 1
            print(f"Killed after {limit_s:5.1f} s, at: {lines[-1]}", end="", flush=True)
        if unequal := [str(name) for name in files if not same(unbroken / name, broken / name)]:
            sys.exit(f"These differ in {broken}: {', '.join(unequal)}")
        print(f"Finished, with all {len(files)} files identical.", flush=True)


def same(first, second):
    if first.suffix in (".mrc", ".mrcs"):  # A label in the header holds the time of writing.
        ours, theirs = first.read_bytes(), second.read_bytes()
        return (ours[:224], ours[1024:]) == (theirs[:224], theirs[1024:])
    return filecmp.cmp(first, second, shallow=False)


if __name__ == "__main__":
    main()
