"""Remake the stored projections of the phantom. Needs relion_project (RELION 3.1.3 was used)."""

import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from jaxem.io import write_mrc
from jaxem.simulate import phantom

HERE = Path(__file__).parent

with TemporaryDirectory() as folder:
    write_mrc(Path(folder) / "map.mrc", phantom(48, 4.0), 4.0)
    for name, options in (("plain", []), ("ctf", ["--ctf"])):
        command = ["relion_project", "--i", "map.mrc", "--angpix", "4", "--o", name, *options]
        subprocess.run([*command, "--ang", HERE.resolve() / "poses.star"], cwd=folder, check=True)
        shutil.copy(Path(folder) / f"{name}.mrcs", HERE)
