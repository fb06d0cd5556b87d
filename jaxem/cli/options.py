"""The types of options that several commands share."""

from enum import StrEnum
from math import isfinite
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option


class ScheduleName(StrEnum):
    DEFAULT = "default"
    PAPER = "paper"


class ModeName(StrEnum):
    INDEPENDENT = "independent"
    DOCKED = "docked"


class MethodName(StrEnum):
    ALIGNMENT = "alignment"
    INVARIANTS = "invariants"


class FeaturesName(StrEnum):
    HARMONIC = "harmonic"
    AMPLITUDE = "amplitude"


class SimulationName(StrEnum):
    PARTICLES = "particles"
    MONTAGE = "montage"
    TEMPLATE = "template"


class ContrastName(StrEnum):
    AUTO = "auto"
    WHITE = "white"
    DARK = "dark"


def positive(value: float | None) -> float | None:
    if value is not None and not (value > 0 and isfinite(value)):
        raise typer.BadParameter("it must be a positive number.")
    return value


def not_negative(value: float | None) -> float | None:
    if value is not None and not (value >= 0 and isfinite(value)):
        raise typer.BadParameter("it must be zero or a positive number.")
    return value


ParticlesPath = Annotated[
    Path,
    Argument(
        exists=True,
        dir_okay=False,
        help="A STAR file of RELION or cisTEM, a .cs or .par file, or a stack without CTF.",
    ),
]
DataDir = Annotated[
    Path | None,
    Option(exists=True, file_okay=False, metavar="DIR", help="Look for the images here first."),
]
Stack = Annotated[
    Path | None, Option(exists=True, dir_okay=False, help="The images of a cisTEM file.")
]
Passthrough = Annotated[
    list[Path] | None,
    Option(exists=True, dir_okay=False, help="Of a .cs file. By default, those beside it."),
]
GivenVoltage = Annotated[float | None, Option(metavar="kV", help="Supply or override the file's.")]
GivenCs = Annotated[float | None, Option(metavar="mm", help="Supply or override the file's.")]
GivenAmplitudeContrast = Annotated[
    float | None, Option(metavar="X", help="Supply or override the file's.")
]
Out = Annotated[Path, Option(file_okay=False, metavar="DIR", help="The folder for the results.")]
Diameter = Annotated[
    float, Option(callback=positive, metavar="Å", help="The molecule's longest dimension.")
]
Symmetry = Annotated[str, Option(help="Cn, Dn, T, O or I, on RELION's axes.")]
PixelSize = Annotated[
    float | None, Option(callback=positive, metavar="Å", help="Supply or override the pixel size.")
]
Contrast = Annotated[ContrastName, Option(help="How protein looks in the images.")]
Seed = Annotated[int, Option(min=0, max=2**31 - 1, metavar="N", help="Seed of the random numbers.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace other results in the folder.")]
Coordinator = Annotated[
    str | None, Option(metavar="HOST:PORT", help="The address of host 0. Found under SLURM.")
]
HostCount = Annotated[
    int | None, Option(min=1, metavar="N", help="Processes that share the run. Found under SLURM.")
]
HostIndex = Annotated[int | None, Option(min=0, metavar="I", help="This one's number, from 0.")]
Voltage = Annotated[float | None, Option(callback=positive, metavar="kV", help="By default 300.")]
MapPixelSize = Annotated[
    float | None,
    Option(callback=positive, metavar="Å", help="Supply or override a template map's pixel size."),
]
BFactor = Annotated[
    float | None,
    Option(
        min=-500,
        max=5000,
        metavar="Å²",
        help="Blurs the template. By default 50 for a model, 0 for a map.",
    ),
]
BScale = Annotated[
    float | None,
    Option(
        callback=not_negative, metavar="X", help="Add this multiple of a model's own B-factors."
    ),
]
Dose = Annotated[
    float | None,
    Option(callback=positive, metavar="e/Å²", help="Filter the template for this total exposure."),
]
Solvent = Annotated[
    float | None,
    Option(min=0, max=1, metavar="X", help="The share of a model's contrast that ice cancels."),
]
Assembly = Annotated[bool, Option(help="Build a model's first biological assembly.")]
