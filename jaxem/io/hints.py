"""The readers' messages name the commands' options. These notes give Python's names for them."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

_ARGUMENTS = {
    "--amplitude-contrast": "amplitude_contrast=",
    "--b-scale": "b_scale=",
    "--cs": "spherical_aberration_mm=",
    "--ctffind": "ctffind=",
    "--data-dir": "data_dir=",
    "--defocus": "optics=CTF(…)",
    "--map-pixel-size": "map_pixel_size_A=",
    "--no-assembly": "assembly=False",
    "--passthrough": "passthroughs=[…]",
    "--pixel-size": "pixel_size_A=",
    "--solvent": "solvent=",
    "--stack": "stack=",
    "--symmetry": "symmetry=",
    "--voltage": "voltage_kV=",
}


@contextmanager
def python_hints() -> Iterator[None]:
    """Tracebacks show an error's notes, and the commands do not."""
    try:
        yield
    except (ValueError, OSError) as error:
        named = _ARGUMENTS.keys() & re.findall(r"--[a-z-]+", str(error))
        error.__notes__ = [f"In Python, {name} is {_ARGUMENTS[name]}" for name in sorted(named)]
        raise
