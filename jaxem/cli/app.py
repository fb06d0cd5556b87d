"""Commands and their options. JAX is imported only once a command runs, so --help is instant."""

import json
import re
from enum import StrEnum
from math import isfinite
from pathlib import Path
from tempfile import mkdtemp
from typing import Annotated

import typer
from typer import Argument, Option

from jaxem import __version__

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


class ScheduleName(StrEnum):
    DEFAULT = "default"
    PAPER = "paper"


class MethodName(StrEnum):
    ALIGNMENT = "alignment"
    INVARIANTS = "invariants"


class FeaturesName(StrEnum):
    HARMONIC = "harmonic"
    AMPLITUDE = "amplitude"


class ContrastName(StrEnum):
    AUTO = "auto"
    WHITE = "white"
    DARK = "dark"


def _positive(value: float | None) -> float | None:
    if value is not None and not (value > 0 and isfinite(value)):
        raise typer.BadParameter("it must be a positive number.")
    return value


def _class_numbers(text: str) -> list[int]:
    spans = [
        re.fullmatch(r"(\d{1,4})(?:-(\d{1,4}))?", part)
        for part in re.split(r"[,\s]+", text.strip(", "))
    ]
    ranges = [range(int(span[1]), int(span[2] or span[1]) + 1) if span else () for span in spans]
    if not all(ranges):
        raise typer.BadParameter(
            "give numbers and rising ranges, like 1-5,8.", param_hint="--classes"
        )
    return sorted(set().union(*ranges))


def _print_version(asked: bool) -> None:
    if asked:
        print(__version__)
        raise typer.Exit


ParticlesPath = Annotated[
    Path,
    Argument(
        exists=True, dir_okay=False, help="A RELION STAR file, or an .mrcs stack without CTF."
    ),
]
Out = Annotated[Path, Option(file_okay=False, metavar="DIR", help="The folder for the results.")]
Diameter = Annotated[
    float, Option(callback=_positive, metavar="Å", help="The molecule's longest dimension.")
]
Symmetry = Annotated[str, Option(help="Cn, Dn, T, O or I, on RELION's axes.")]
PixelSize = Annotated[
    float | None, Option(callback=_positive, metavar="Å", help="Supply or override the pixel size.")
]
Contrast = Annotated[ContrastName, Option(help="How protein looks in the images.")]
Seed = Annotated[int, Option(min=0, max=2**31 - 1, metavar="N", help="Seed of the random numbers.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace other results in the folder.")]


@app.callback()
def jaxem(
    version: Annotated[
        bool, Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Cryo-EM in JAX. Start with `jaxem demo`."""


@app.command()
def demo(
    out: Annotated[
        Path | None,
        Option(file_okay=False, metavar="DIR", help="By default, a new temporary folder."),
    ] = None,
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Simulate particles of a phantom, solve them from nothing, and compare with the truth."""
    from jaxem.cli.simulation import run_demo

    run_demo(out or Path(mkdtemp(prefix="jaxem-demo-")), overwrite, seed=seed)


@app.command()
def abinitio(
    particles: ParticlesPath,
    diameter: Diameter,
    out: Out,
    symmetry: Symmetry = "C1",
    schedule: Annotated[
        ScheduleName, Option(help="The fast default, or the paper's Table 1.")
    ] = ScheduleName.DEFAULT,
    nsample: Annotated[
        int | None,
        Option(
            min=20,
            metavar="N",
            help="Particles that find the shape, or per iteration of the paper's schedule.",
        ),
    ] = None,
    seed: Seed = 0,
    pixel_size: PixelSize = None,
    contrast: Contrast = ContrastName.AUTO,
    overwrite: Overwrite = False,
) -> None:
    """Find a map and every particle's pose, with no reference."""
    from jaxem.cli.reconstruction import run_abinitio

    run_abinitio(
        particles,
        out,
        overwrite,
        diameter=diameter,
        symmetry=symmetry.upper(),
        schedule=schedule.value,
        nsample=nsample,
        seed=seed,
        pixel_size=pixel_size,
        contrast=contrast.value,
    )


@app.command()
def classify(
    particles: ParticlesPath,
    diameter: Diameter,
    out: Out,
    classes: Annotated[
        int | None,
        Option(
            min=1, metavar="K", help="By default from the count, or by the elbow for invariants."
        ),
    ] = None,
    method: Annotated[
        MethodName, Option(help="Invariants and then alignment, or invariants alone.")
    ] = MethodName.ALIGNMENT,
    features: Annotated[
        FeaturesName, Option(help="Harmonics bear more noise. Amplitudes ignore shifts.")
    ] = FeaturesName.HARMONIC,
    seed: Seed = 0,
    pixel_size: PixelSize = None,
    contrast: Contrast = ContrastName.AUTO,
    overwrite: Overwrite = False,
) -> None:
    """Sort particles into 2D classes, and average each."""
    from jaxem.cli.classification import run_classify

    run_classify(
        particles,
        out,
        overwrite,
        diameter=diameter,
        classes=classes,
        method=method.value,
        features=features.value,
        seed=seed,
        pixel_size=pixel_size,
        contrast=contrast.value,
    )


@app.command()
def select(
    particles: Annotated[
        Path, Argument(exists=True, dir_okay=False, help="A STAR file with class numbers.")
    ],
    classes: Annotated[str, Option(metavar="LIST", help="The classes to keep, like 1-5,8.")],
    out: Out,
    overwrite: Overwrite = False,
) -> None:
    """Write the particles of chosen classes to a STAR file."""
    numbers = _class_numbers(classes)
    from jaxem.cli.classification import run_select

    run_select(particles, out, overwrite, numbers)


@app.command()
def reconstruct(
    particles: ParticlesPath,
    out: Out,
    symmetry: Symmetry = "C1",
    pixel_size: PixelSize = None,
    contrast: Contrast = ContrastName.AUTO,
    overwrite: Overwrite = False,
) -> None:
    """Make a map and its half maps from the poses in a STAR file."""
    from jaxem.cli.reconstruction import run_reconstruct

    run_reconstruct(
        particles,
        out,
        overwrite,
        symmetry=symmetry.upper(),
        pixel_size=pixel_size,
        contrast=contrast.value,
    )


@app.command()
def simulate(
    out: Out,
    source: Annotated[
        Path | None,
        Argument(
            exists=True,
            dir_okay=False,
            help="An MRC map, or a PDB or mmCIF model. By default, the phantom.",
        ),
    ] = None,
    count: Annotated[int, Option(min=1, metavar="N", help="The number of particles.")] = 3000,
    box: Annotated[
        int | None,
        Option(
            min=16,
            max=512,
            metavar="N",
            help="Even. By default a map's own, or 1.3 times a model's size.",
        ),
    ] = None,
    pixel_size: Annotated[
        float | None,
        Option(callback=_positive, metavar="Å", help="By default a map's own, or 2.5 for a model."),
    ] = None,
    snr: Annotated[
        float, Option(callback=_positive, help="Signal over noise variance, in the whole box.")
    ] = 0.05,
    shift: Annotated[
        float, Option(min=0, max=1000, metavar="Å", help="Standard deviation of the picking error.")
    ] = 4.0,
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Simulate particles with CTF and noise, and write their true poses and map."""
    from jaxem.cli.simulation import run_simulate

    run_simulate(
        source,
        out,
        overwrite,
        count=count,
        box=box,
        pixel_size=pixel_size,
        snr=snr,
        shift=shift,
        seed=seed,
    )


@app.command()
def info(
    file: Annotated[
        Path, Argument(exists=True, dir_okay=False, help="A particle STAR file or an MRC file.")
    ],
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
) -> None:
    """Print the count, shape, pixel size and optics, from metadata alone."""
    from jaxem.io import describe_file

    description = describe_file(file)
    if as_json:
        print(json.dumps(description))
        return
    for name in ("count", "shape", "pixel_size"):
        print(f"{name}: {description[name] or 'unknown'}")
    for group in description["optics"]:
        print("optics:", ", ".join(f"{name} {value:.10g}" for name, value in group.items()))
