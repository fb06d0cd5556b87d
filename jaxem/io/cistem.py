"""The particle tables of cisTEM and Frealign, STAR and .par, in RELION's terms."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import numpy as np

from jaxem.io.axes import AXES_LABEL, CISTEM
from jaxem.io.relion import ORIGINS_A, ORIGINS_PX, ParticleTables, name_column
from jaxem.io.text import Lines, Table, check_encoding, open_lines, split_rows

PREFIX = "cisTEM"
# These mean the same in both programs.
_RELION_LABELS = {
    "cisTEMAnglePhi": "rlnAngleRot",
    "cisTEMAngleTheta": "rlnAngleTilt",
    "cisTEMAnglePsi": "rlnAnglePsi",
    "cisTEMDefocus1": "rlnDefocusU",
    "cisTEMDefocus2": "rlnDefocusV",
    "cisTEMDefocusAngle": "rlnDefocusAngle",
    "cisTEMPhaseShift": "rlnPhaseShift",
    "cisTEMPixelSize": "rlnImagePixelSize",
    "cisTEMMicroscopeVoltagekV": "rlnVoltage",
    "cisTEMMicroscopeCsMM": "rlnSphericalAberration",
    "cisTEMAmplitudeContrast": "rlnAmplitudeContrast",
    "cisTEMBest2DClass": "rlnClassNumber",
    "cisTEMAssignedSubset": "rlnRandomSubset",
}
_POSITION, _STACK, _SHIFTS = "cisTEMPositionInStack", "cisTEMStackFilename", ("XShift", "YShift")
_PAR_START = (
    "PositionInStack AnglePsi AngleTheta AnglePhi XShift YShift Magnification ImageActivity "
    "Defocus1 Defocus2 DefocusAngle"
)
# By the number of columns. Version 8 has the first two, with its shifts in pixels.
_PAR_ENDS = {
    12: "PhaseResidual",
    13: "PhaseResidual PhaseResidualChange",
    16: "Occupancy LogP Sigma Score ScoreChange",
    17: "PhaseShift Occupancy LogP Sigma Score ScoreChange",
}
# What the comments of a .par file may state, in cisTEM's words and in Frealign's.
_PAR_SETTINGS = {
    "PixelSize": r"Pixel size (?:of images \(A\)|\[Angstroms\])",
    "MicroscopeVoltagekV": r"Beam energy \(keV\)|Voltage \[kV\]",
    "MicroscopeCsMM": r"Spherical aberration \(mm\)|Cs \[mm\]",
    "AmplitudeContrast": r"(?:% )?Amplitude contrast",
    "StackFilename": r"Input particle images|Input image stack",
}


@dataclass(frozen=True)
class CistemTables(ParticleTables):
    remedy = "Give the parameters of a particle stack, with their positions in it."


def _stack_beside(path: Path) -> str | None:
    """The one that has the name of the table."""
    found = [path.stem + end for end in (".mrc", ".mrcs") if path.with_suffix(end).is_file()]
    return found[0] if len(found) == 1 else None


def _with_images(tables: CistemTables, stack: Path | None) -> CistemTables:
    """Where no stack is known, the names hold the positions alone."""
    if not tables.has(_POSITION):
        return tables
    stacks = str(stack.absolute()) if stack else tables.rows.get(_STACK, "")
    if np.all(stacks == ""):
        stacks = _stack_beside(tables.path) or ""
    sections = tables.numbers(_POSITION).astype(int) - 1
    return tables.with_columns(rlnImageName=name_column(sections, stacks)).without(_STACK)


def _with_weights(tables: CistemTables) -> CistemTables:
    """Each class has its own file, in which the particles of the others have no occupancy."""
    occupancy = tables.numbers("cisTEMOccupancy", 0).clip(0)
    share = occupancy / occupancy.max() if occupancy.any() else 1.0
    weights = share * (tables.numbers("cisTEMImageActivity", 1) >= 0)
    return tables if (weights == 1).all() else tables.with_columns(jaxemWeight=weights)


def _with_phases_in_degrees(tables: CistemTables, is_par: bool) -> CistemTables:
    """cisTEM writes radians into a STAR file, but reads degrees there, as other programs write."""
    phases = tables.numbers("rlnPhaseShift", 0)
    in_radians = is_par or np.abs(phases).max(initial=0) <= 2 * np.pi
    if phases.any() and not is_par:
        unit = "radians, as none is above 2π" if in_radians else "degrees, as some are above 2π"
        tables = replace(tables, notes=(f"The phase shifts were taken to be in {unit}",))
    return tables.with_columns(rlnPhaseShift=np.degrees(phases) if in_radians else phases)


def from_cistem(path: Path, table: Table, stack: Path | None, is_par: bool = False) -> CistemTables:
    """Columns that RELION has no label for keep their own."""
    origins = ORIGINS_PX if "cisTEMPhaseResidual" in table else ORIGINS_A
    labels = _RELION_LABELS | {PREFIX + s: o for s, o in zip(_SHIFTS, origins, strict=True)}
    rows = {labels.get(label, label): column for label, column in table.items()}
    own_labels = {label: own for own, label in labels.items()} | {"rlnImageName": _POSITION}
    if is_par:
        own_labels = {label: own.removeprefix(PREFIX) for label, own in own_labels.items()}
    tables = CistemTables(path, {"particles": rows}, own_labels)
    tables = tables.with_columns(**{AXES_LABEL: np.array(CISTEM, object)})
    if tables.halves() is None:  # RELION fails on one half set.
        tables = tables.without("rlnRandomSubset")
    # A shift is where the particle is, and an origin is what brings it back.
    tables = tables.with_columns(**{o: -tables.numbers(o) for o in origins if tables.has(o)})
    return _with_phases_in_degrees(_with_weights(_with_images(tables, stack)), is_par)


def _par_rows(lines: Lines, comments: list[str]) -> Iterator[str]:
    for line in lines:
        if (text := line.partition("#")[0].strip()).startswith("C"):
            comments.append(line.strip())
        elif text:
            check_encoding(text)
            yield text


def read_par(path: Path, stack: Path | None) -> CistemTables:
    """The columns follow from their number. The optics are in the comments, if anywhere."""
    comments: list[str] = []
    with open_lines(path, ".par") as lines:
        rows = _par_rows(lines, comments)
        first = next(rows, "")
        if (width := len(first.split()) or max(_PAR_ENDS)) not in _PAR_ENDS:
            raise ValueError(f"a row has {width} values, and not one of {list(_PAR_ENDS)}")
        # Some of cisTEM's files lack the last column, and so are as wide as Frealign's.
        end = _PAR_ENDS[17 if width == 16 and "PSHIFT" in "".join(comments) else width]
        labels = [PREFIX + label for label in f"{_PAR_START} {end}".split()[:width]]
        table = split_rows(chain([first], rows), labels)
    header = "\n".join(comments)
    for label, words in _PAR_SETTINGS.items():
        # The value follows a colon, or a row of dots.
        if stated := re.search(rf"(?m)^C[ \t]+(?:{words})(?::|\.?(?: \.)*+)[ \t]*+(\S.*)", header):
            table[PREFIX + label] = np.full(len(table[_POSITION]), stated[1], object)
    return from_cistem(path, table, stack, is_par=True)
