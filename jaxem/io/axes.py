"""Where other programs put the axes of a symmetry, if not where RELION does."""

import re
from pathlib import Path

import numpy as np
from jaxtyping import Float

CRYOSPARC, CISTEM = "cryoSPARC", "cisTEM"
AXES_LABEL = "jaxemAxes"
"""The column that names the program which a file's poses came from."""

_QUARTER_TURN = np.array([[0, -1, 0], [1, 0, 0], [0, 0, 1]], np.float32)
_AMBIGUOUS = {
    (CRYOSPARC, "I"): "I1 or I2, whichever it was refined with",
    (CISTEM, "I"): "I1 if it was refined as I or I1, or else I2",
    (CISTEM, "T"): "T1 if it was refined as T or T1, or else T2",
}


def check_unambiguous(path: Path, program: str, symmetry: str) -> None:
    if choice := _AMBIGUOUS.get((program, symmetry.upper())):
        raise ValueError(
            f"The poses in {path} are {program}'s, whose {symmetry} need not be RELION's. "
            f"Give --symmetry {choice}."
        )


def turn_to_axes(program: str, symmetry: str) -> Float[np.ndarray, "3 3"]:
    """What takes a map from RELION's axes to that program's.

    cryoSPARC has a two-fold axis of Dn on y, and RELION on x. An even n has both.
    """
    differs = program == CRYOSPARC and re.fullmatch(r"D\d*[13579]", symmetry.upper())
    return _QUARTER_TURN if differs else np.eye(3, dtype=np.float32)
