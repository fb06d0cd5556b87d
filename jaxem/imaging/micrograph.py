"""The micrograph type."""

from typing import Any, NamedTuple

from jaxem.imaging.ctf import CTF


class Micrograph(NamedTuple):
    """One image as the microscope recorded it, with protein dark."""

    image: Any
    """[rows, columns], of any shape."""
    pixel_size_A: float
    ctf: CTF
    """Every field is one number."""
