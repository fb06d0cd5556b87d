"""The micrograph type."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from jaxem.imaging.ctf import CTF


class Micrograph(NamedTuple):
    """One image as the microscope recorded it, with protein dark."""

    image: Any
    """[rows, columns], of any shape."""
    pixel_size_A: float
    ctf: CTF
    """Every field is one number."""

    @classmethod
    def of(cls, given: Any, pixel_size_A: Any, ctf: CTF | None) -> "Micrograph":
        """What a driver was given: a `Micrograph`, or an image with its optics."""
        if isinstance(given, Micrograph):
            if pixel_size_A is not None or ctf is not None:
                raise ValueError("A Micrograph holds its own pixel size and CTF. Leave those out.")
            return given
        if not hasattr(given, "shape"):
            raise TypeError(
                f"Expected a Micrograph or an array [rows, columns], not {type(given).__name__}. "
                "For a file, give jaxem.io.read_micrographs(path).load(0)."
            )
        if pixel_size_A is None or ctf is None:
            raise ValueError("An array needs its optics. Give pixel_size_A, in Å, and ctf=CTF(…).")
        return cls(np.asarray(given), pixel_size_A, ctf)


def made_finite(image: Float[np.ndarray, "rows columns"]) -> Float[np.ndarray, "rows columns"]:
    """Pixels that are not finite become the mean, in place. One would spoil a whole spectrum."""
    if not (finite := np.isfinite(image)).all():
        image[~finite] = image[finite].sum(dtype=float) / max(finite.sum(), 1)
    return image
