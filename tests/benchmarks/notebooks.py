"""Time the start of the command and of the library, and each notebook at full size.

Every notebook starts with an empty compilation cache. Run this on an idle machine.
"""

import argparse
import shutil
import sys
from pathlib import Path
from statistics import median

from cost import JAXEM, run

EXAMPLES = Path(__file__).parents[2] / "examples"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True, help="a new folder for the notebooks")
    out = shutil.copytree(EXAMPLES, parser.parse_args().out)

    starts = {"--help": [*JAXEM, "--help"], "import": [sys.executable, "-c", "import jaxem"]}
    for name, command in starts.items():
        print(f"{name}: {median(run(command)[1] for _ in range(9)):.2f} s wall")
    for path in sorted(out.glob("*.ipynb")):
        _, wall_s, _ = run([Path(sys.executable).with_name("jupyter-execute"), "--inplace", path])
        print(f"{path.name}: {wall_s:.0f} s wall", flush=True)


if __name__ == "__main__":
    main()
