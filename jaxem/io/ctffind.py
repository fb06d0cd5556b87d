"""The summaries that CTFFIND 4 and 5 write, alone or joined in one file."""

import glob
import re
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

import numpy as np

from jaxem.imaging import CTF
from jaxem.io.mrc import unpacked_name
from jaxem.io.text import open_lines

_SETTINGS = ("acceleration voltage", "spherical aberration", "amplitude contrast")
_STATED = re.compile(rf"(Pixel size|{'|'.join(_SETTINGS)}):\s*(-?\d+\.?\d*)(?!\S)")
_INPUT = re.compile(r"#\s+Input\s+file:\s+(\S.*?)\s;\s+Number\s+of\s+micrographs")
_REMEDY = "Give the summary that CTFFIND wrote for this micrograph, not its _avrot.txt."


class Fit(NamedTuple):
    """What CTFFIND found for one image."""

    input_name: str
    pixel_size_A: float
    """Of that input, or 0 if it is not stated."""
    ctf: CTF

    @property
    def is_of_spectrum(self) -> bool:
        """RELION has CTFFIND fit a resampled power spectrum, named after the micrograph."""
        return PureWindowsPath(self.input_name).stem.endswith("_PS")


def _fit(name: str, settings: dict[str, float], values: list[str]) -> Fit:
    try:
        _, u_A, v_A, angle_deg, phase_rad, *_ = np.asarray_chkfinite(values, float).tolist()
    except ValueError:
        raise ValueError(
            f"'{' '.join(values)[:80]}' stands in place of the numbers of a fit"
        ) from None
    voltage_kV, aberration_mm, contrast = map(settings.__getitem__, _SETTINGS)
    ctf = CTF(u_A, v_A, angle_deg, voltage_kV, aberration_mm, contrast, phase_rad * 180 / np.pi)
    return Fit(name, settings.get("Pixel size", 0.0), ctf)


def read_fits(path: Path) -> list[Fit]:
    """Every fit of a file, under the header that precedes it."""
    fits, name, settings, has_columns = [], "", dict[str, float](), False
    with open_lines(path, "CTFFIND") as lines:
        for line in lines:
            if source := _INPUT.match(line.lstrip()):
                name, settings, has_columns = source[1].strip("'\""), {}, False
            elif not (values := line.partition("#")[0].split()):
                settings |= {
                    key: float(text) for key, text in _STATED.findall(" ".join(line.split()))
                }
                has_columns |= "Columns:" in line
            elif not has_columns or not settings.keys() >= set(_SETTINGS):
                raise ValueError(
                    f"it lacks the header with CTFFIND's columns, {', '.join(_SETTINGS)}. "
                    "An _avrot.txt is no summary"
                )
            else:
                fits.append(_fit(name, settings, values))
    return fits


def read_ctffind(path: Path | str) -> CTF:
    """The fit of a summary that has one."""
    if len(fits := read_fits(Path(path))) != 1:
        raise ValueError(f"{path} holds {len(fits)} fits, where one is needed. {_REMEDY}")
    return fits[0].ctf


def _is_fit_of(path: Path, stem: str) -> bool:
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    source = _INPUT.search(text)
    named = PureWindowsPath(source[1]).stem if source else None
    return "Columns:" in text and named in (stem, f"{stem}_PS")


def find_ctffind(micrograph: Path) -> Path:
    """The one summary beside a micrograph that is named after it and gives it as its input."""
    stem = unpacked_name(micrograph).stem
    named = sorted(micrograph.parent.glob(f"{glob.escape(stem)}*.txt"))
    fits = [path for path in named if path.is_file() and _is_fit_of(path, stem)]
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
