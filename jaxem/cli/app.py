"""Commands and their options. JAX is imported only once a command runs, so --help is instant."""

import json
import re
from collections.abc import Callable
from enum import Enum
from pathlib import Path
from tempfile import mkdtemp
from typing import Annotated, Any

import typer
from typer import Argument, Option

from jaxem import __version__
from jaxem.cli.options import (
    Assembly,
    BFactor,
    BScale,
    Contrast,
    ContrastName,
    Coordinator,
    DataDir,
    Diameter,
    Dose,
    FeaturesName,
    GivenAmplitudeContrast,
    GivenCs,
    GivenVoltage,
    HostCount,
    HostIndex,
    MapPixelSize,
    MethodName,
    ModeName,
    Out,
    Overwrite,
    ParticlesPath,
    Passthrough,
    PixelSize,
    ScheduleName,
    Seed,
    SimulationName,
    Solvent,
    Stack,
    Symmetry,
    Voltage,
    not_negative,
    positive,
)

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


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


def _plain(typed: dict[str, Any]) -> dict[str, Any]:
    """A command's options as the summary keeps them."""
    options = {name: v.value if isinstance(v, Enum) else v for name, v in typed.items()}
    if "symmetry" in options:
        options["symmetry"] = options["symmetry"].upper()
    return options


def _run_on_hosts(command: Callable[..., None], options: dict[str, Any]) -> None:
    """Call it with the options, less those that find the other hosts."""
    from jaxem.cli.hosts import on_hosts

    with on_hosts(*map(options.pop, ("coordinator", "hosts", "host_index"))):
        command(**options)


def _print_version(asked: bool) -> None:
    if asked:
        print(__version__)
        raise typer.Exit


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
    states: Annotated[
        int,
        Option(min=1, metavar="N", help="Maps to sort the particles into, junk included."),
    ] = 1,
    mode: Annotated[
        ModeName,
        Option(
            help="States start apart, for junk and mixtures, or split from one map, for variants."
        ),
    ] = ModeName.INDEPENDENT,
    repeats: Annotated[
        int, Option(min=1, metavar="N", help="Run this many seeds, and keep the most typical.")
    ] = 1,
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
    data_dir: DataDir = None,
    stack: Stack = None,
    passthrough: Passthrough = None,
    voltage: GivenVoltage = None,
    cs: GivenCs = None,
    amplitude_contrast: GivenAmplitudeContrast = None,
    contrast: Contrast = ContrastName.AUTO,
    overwrite: Overwrite = False,
    coordinator: Coordinator = None,
    hosts: HostCount = None,
    host_index: HostIndex = None,
) -> None:
    """Find maps and every particle's pose, with no reference, and say whether to believe them."""
    options = _plain(locals())
    from jaxem.cli.reconstruction import run_abinitio

    _run_on_hosts(run_abinitio, options)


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
    data_dir: DataDir = None,
    stack: Stack = None,
    passthrough: Passthrough = None,
    voltage: GivenVoltage = None,
    cs: GivenCs = None,
    amplitude_contrast: GivenAmplitudeContrast = None,
    contrast: Contrast = ContrastName.AUTO,
    overwrite: Overwrite = False,
    coordinator: Coordinator = None,
    hosts: HostCount = None,
    host_index: HostIndex = None,
) -> None:
    """Sort particles into 2D classes, and average each."""
    options = _plain(locals())
    from jaxem.cli.classification import run_classify

    _run_on_hosts(run_classify, options)


@app.command()
def select(
    particles: Annotated[
        Path, Argument(exists=True, dir_okay=False, help="A file of particles with class numbers.")
    ],
    classes: Annotated[str, Option(metavar="LIST", help="The classes to keep, like 1-5,8.")],
    out: Out,
    pixel_size: PixelSize = None,
    data_dir: DataDir = None,
    stack: Stack = None,
    passthrough: Passthrough = None,
    voltage: GivenVoltage = None,
    cs: GivenCs = None,
    amplitude_contrast: GivenAmplitudeContrast = None,
    contrast: Contrast = ContrastName.AUTO,
    overwrite: Overwrite = False,
) -> None:
    """Keep the particles of chosen classes."""
    options: dict[str, Any] = _plain(locals()) | {"classes": _class_numbers(classes)}
    from jaxem.cli.classification import run_select

    run_select(**options)


@app.command()
def reconstruct(
    particles: ParticlesPath,
    out: Out,
    symmetry: Symmetry = "C1",
    pixel_size: PixelSize = None,
    data_dir: DataDir = None,
    stack: Stack = None,
    passthrough: Passthrough = None,
    voltage: GivenVoltage = None,
    cs: GivenCs = None,
    amplitude_contrast: GivenAmplitudeContrast = None,
    contrast: Contrast = ContrastName.AUTO,
    overwrite: Overwrite = False,
    coordinator: Coordinator = None,
    hosts: HostCount = None,
    host_index: HostIndex = None,
) -> None:
    """Make a map and its half maps from known poses."""
    options = _plain(locals())
    from jaxem.cli.reconstruction import run_reconstruct

    _run_on_hosts(run_reconstruct, options)


@app.command()
def match(
    micrographs: Annotated[
        Path,
        Argument(
            exists=True,
            dir_okay=False,
            help="A RELION STAR file with CTFs, CTFFIND's summaries, or one MRC file.",
        ),
    ],
    template: Annotated[
        Path, Argument(exists=True, dir_okay=False, help="An MRC map, or a PDB or mmCIF model.")
    ],
    out: Out,
    symmetry: Symmetry = "C1",
    view_step: Annotated[float, Option(metavar="DEG", help="Between viewing directions.")] = 2.5,
    inplane_step: Annotated[float, Option(metavar="DEG", help="Between in-plane angles.")] = 1.5,
    defocus_range: Annotated[
        float, Option(metavar="Å", help="Search this far on either side of the defocus.")
    ] = 0.0,
    defocus_step: Annotated[float, Option(metavar="Å", help="Between defocus planes.")] = 200.0,
    exhaustive: Annotated[
        bool, Option("--exhaustive", help="Score every pose at every pixel, with no screen.")
    ] = False,
    false_positives: Annotated[
        float,
        Option(
            callback=positive, metavar="N", help="Detections that noise may give per micrograph."
        ),
    ] = 0.2,
    maps: Annotated[
        bool, Option(help="Write maps of scores and poses, rough unless --exhaustive.")
    ] = True,
    pixel_size: PixelSize = None,
    data_dir: DataDir = None,
    ctffind: Annotated[
        Path | None, Option(exists=True, dir_okay=False, help="CTFFIND's summary of one MRC file.")
    ] = None,
    defocus: Annotated[
        float | None, Option(metavar="Å", help="Of one MRC file. Underfocus is positive.")
    ] = None,
    defocus_v: Annotated[
        float | None, Option(metavar="Å", help="The second defocus, if there is astigmatism.")
    ] = None,
    defocus_angle: Annotated[
        float | None, Option(metavar="DEG", help="From x to the axis of --defocus.")
    ] = None,
    voltage: Voltage = None,
    cs: Annotated[float | None, Option(metavar="mm", help="By default 2.7.")] = None,
    amplitude_contrast: Annotated[float | None, Option(metavar="X", help="By default 0.1.")] = None,
    phase_shift: Annotated[float | None, Option(metavar="DEG", help="Of a phase plate.")] = None,
    map_pixel_size: MapPixelSize = None,
    box: Annotated[
        int | None,
        Option(
            min=16, max=512, metavar="N", help="Of the template. By default it fits the molecule."
        ),
    ] = None,
    b_factor: BFactor = None,
    b_scale: BScale = None,
    dose: Dose = None,
    solvent: Solvent = None,
    assembly: Assembly = True,
    overwrite: Overwrite = False,
    coordinator: Coordinator = None,
    hosts: HostCount = None,
    host_index: HostIndex = None,
) -> None:
    """Find a known molecule in micrographs, with its position, pose and defocus."""
    options = _plain(locals())
    from jaxem.cli.matching import run_match

    _run_on_hosts(run_match, options)


@app.command()
def extract(
    matches: Annotated[
        Path,
        Argument(exists=True, dir_okay=False, help="A STAR file with coordinates and CTFs."),
    ],
    box: Annotated[int, Option(metavar="N", help="Even, and about 1.5 times the particle.")],
    out: Out,
    pixel_size: PixelSize = None,
    data_dir: DataDir = None,
    overwrite: Overwrite = False,
) -> None:
    """Cut the matched particles out of their micrographs."""
    from jaxem.cli.extraction import run_extract

    run_extract(matches, out, overwrite, box=box, pixel_size=pixel_size, data_dir=data_dir)


@app.command()
def simulate(
    context: typer.Context,
    out: Out,
    source: Annotated[
        Path | None,
        Argument(
            exists=True,
            dir_okay=False,
            help="An MRC map, or a PDB or mmCIF model. By default, the phantom.",
        ),
    ] = None,
    make: Annotated[
        SimulationName, Option(help="A particle stack, a micrograph, or a template alone.")
    ] = SimulationName.PARTICLES,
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
        Option(callback=positive, metavar="Å", help="By default a map's own, or 2.5 for a model."),
    ] = None,
    snr: Annotated[
        float | None,
        Option(
            callback=positive,
            help="Of particles, signal over noise variance in the box: by default 0.05. "
            "Of a montage, a target's mean score: by default 11.",
        ),
    ] = None,
    shift: Annotated[
        float, Option(min=0, max=1000, metavar="Å", help="Standard deviation of the picking error.")
    ] = 4.0,
    cells: Annotated[int, Option(min=1, metavar="N", help="Particles along a montage's side.")] = 5,
    cell_size: Annotated[
        int | None, Option(metavar="N", help="Pixels between them. By default just over the box.")
    ] = None,
    decoy: Annotated[
        Path | None,
        Option(exists=True, dir_okay=False, help="A map or model for every second cell."),
    ] = None,
    defocus: Annotated[float, Option(metavar="Å", help="Of a montage.")] = 8000.0,
    defocus_spread: Annotated[
        float,
        Option(callback=not_negative, metavar="Å", help="How far its particles stray from that."),
    ] = 0.0,
    map_pixel_size: MapPixelSize = None,
    b_factor: BFactor = None,
    b_scale: BScale = None,
    dose: Dose = None,
    solvent: Solvent = None,
    assembly: Assembly = True,
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Simulate particles or a micrograph, with CTF, noise and their true poses, or a template."""
    options = dict(locals())
    from jaxem.cli.simulation import run_simulate

    defaults = {parameter.name: parameter.default for parameter in context.command.params}
    changed = {name for name, value in defaults.items() if name and options[name] != value}
    run_simulate(source, out, overwrite, make.value, options, changed)


@app.command()
def info(
    file: Annotated[
        Path,
        Argument(
            exists=True,
            dir_okay=False,
            help="A file of particles or micrographs in any format, or an MRC file.",
        ),
    ],
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
    data_dir: DataDir = None,
) -> None:
    """Print the count, shape, pixel size and optics, from metadata alone."""
    from jaxem.io import describe_file

    description = describe_file(file, data_dir)
    if as_json:
        print(json.dumps(description))
        return
    for name in ("count", "shape", "pixel_size"):
        print(f"{name}: {'unknown' if description[name] is None else description[name]}")
    for group in description["optics"]:
        print("optics:", ", ".join(f"{name} {value:.10g}" for name, value in group.items()))
    for note in description["notes"]:
        print("note:", note)
    if description["problem"]:
        print("problem for a run:", description["problem"])


@app.command()
def ensemble(
    maps: Annotated[
        list[Path],
        Argument(exists=True, dir_okay=False, help="2 to 50 MRC maps, of any pose and hand."),
    ],
    out: Out,
    diameter: Annotated[
        float | None,
        Option(callback=positive, metavar="Å", help="The molecule's. By default from the maps."),
    ] = None,
    resolution: Annotated[
        float | None,
        Option(
            callback=positive,
            metavar="Å",
            help="Of the comparison and the differences. By default a twelfth of the diameter.",
        ),
    ] = None,
    pixel_size: Annotated[
        list[float] | None,
        Option(
            callback=lambda sizes: [positive(size) for size in sizes or ()],
            metavar="Å",
            help="Supply or override the pixel size: once for all maps, or once for each.",
        ),
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Dock maps on the most typical one, flag failed runs, and show how the others differ."""
    from jaxem.cli.ensemble import run_ensemble

    run_ensemble(
        maps,
        out,
        overwrite,
        diameter=diameter,
        resolution=resolution,
        pixel_size=pixel_size or None,
    )
