"""The summary that CTFFIND 4 and 5 write for a micrograph."""

import glob
import re
from pathlib import Path, PureWindowsPath

import numpy as np

from jaxem.imaging import CTF

_SETTINGS = ("acceleration voltage", "spherical aberration", "amplitude contrast")
_REMEDY = "Give the summary that CTFFIND wrote for this micrograph, not its _avrot.txt."


def _text(path: Path) -> str:
    return path.read_text(encoding="utf-8-sig", errors="replace")


def read_ctffind(path: Path) -> CTF:
    """The fit, without its pixel size, which is that of a resampled spectrum."""
    text = _text(Path(path))
    found = [re.search(rf"{name}:\s*(-?\d+\.?\d*)(?!\S)", text) for name in _SETTINGS]
    settings = [float(match[1]) for match in found if match]
    if len(settings) < len(_SETTINGS) or "Columns:" not in text:
        raise ValueError(
            f"{path} lacks the header with CTFFIND's columns, {', '.join(_SETTINGS)}. {_REMEDY}"
        )
    rows = [row for line in text.splitlines() if (row := line.partition("#")[0].split())]
    if len(rows) != 1:
        raise ValueError(f"{path} holds {len(rows)} fits, where one is needed. {_REMEDY}")
    try:
        _, u_A, v_A, angle_deg, phase_rad, *_ = np.asarray_chkfinite(rows[0], float).tolist()
    except ValueError:
        raise ValueError(
            f"{path} has '{' '.join(rows[0])}' in place of the numbers of a fit. Run CTFFIND again."
        ) from None
    voltage_kV, aberration_mm, contrast = settings
    return CTF(u_A, v_A, angle_deg, voltage_kV, aberration_mm, contrast, np.degrees(phase_rad))


def _is_fit_of(path: Path, micrograph: Path) -> bool:
    text = _text(path)
    source = re.search(r"^# Input file: (.+?) ; Number of micrographs", text, re.MULTILINE)
    # RELION has CTFFIND fit a power spectrum that it names after the micrograph.
    stems = (micrograph.stem, f"{micrograph.stem}_PS")
    return "Columns:" in text and source is not None and PureWindowsPath(source[1]).stem in stems


def find_ctffind(micrograph: Path) -> Path:
    """The one summary beside a micrograph that is named after it and gives it as its input."""
    named = sorted(micrograph.parent.glob(f"{glob.escape(micrograph.stem)}*.txt"))
    fits = [path for path in named if path.is_file() and _is_fit_of(path, micrograph)]
    if not fits:
        raise ValueError(
            f"{micrograph} comes with no CTF. Give CTFFIND's output with --ctffind, the defocus "
            "with --defocus, or a STAR file of micrographs."
        )
    if len(fits) > 1:
        raise ValueError(
            f"{micrograph} has several CTFFIND fits beside it "
            f"({', '.join(path.name for path in fits)}). Choose one with --ctffind."
        )
    return fits[0]
