"""`jaxem match`."""

from collections import Counter
from dataclasses import asdict
from datetime import timedelta
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jaxtyping import Float

from jaxem import __version__
from jaxem.cli.folder import make_request
from jaxem.cli.run import Run, command_progress, start_run
from jaxem.cli.templates import given, load_template, template_options
from jaxem.imaging import CTF
from jaxem.io import (
    MicrographFile,
    Request,
    describe_changes,
    file_marks,
    load_matches,
    read_micrographs,
    save_matches,
    write_cistem_matches,
    write_leopard_matches,
    write_matches,
    write_mrc,
)
from jaxem.match import (
    Matches,
    Preview,
    ScoreMaps,
    Search,
    Template,
    check_shape,
    clean_micrograph,
    detection_facts,
    estimate_seconds,
    prepare_search,
    search_micrographs,
)
from jaxem.parallel import from_first_host
from jaxem.report import matching_sections

_MATCHES, _CANDIDATES, _KEPT = "matches.star", "candidates.star", "micrographs"
_CISTEM, _LEOPARD, _TEMPLATE = "matches_cistem.star", "matches_leopard.csv", "matches_template.mrc"
_SAVED = "matches.npz"
_PICTURES = 4
_OFF_CENTRE_RADII = 0.15
_OPTICS = {
    "defocus": "defocus_u_A",
    "defocus_v": "defocus_v_A",
    "defocus_angle": "astigmatism_angle_deg",
    "voltage": "voltage_kV",
    "cs": "spherical_aberration_mm",
    "amplitude_contrast": "amplitude_contrast",
    "phase_shift": "phase_shift_deg",
}


def _optics(options: dict[str, Any]) -> CTF | None:
    """The CTF that the options spell out, if they do."""
    named = given(**{name: options[name] for name in _OPTICS})
    if named and "defocus" not in named:
        option = "--" + next(iter(named)).replace("_", "-")
        raise ValueError(f"{option} goes with --defocus, for one MRC file. Give both or neither.")
    fields = {_OPTICS[name]: value for name, value in named.items()}
    return CTF(**{"defocus_v_A": options["defocus"]} | fields) if named else None


def _folders(files: MicrographFile, out: Path) -> list[Path]:
    """Where each micrograph's own results go. Equal names are numbered."""
    seen, folders = Counter[str](), []
    for path in files.image_paths:
        seen[name := path.name.casefold()] += 1
        folders.append(out / _KEPT / (path.name + f".{seen[name]}" * (seen[name] > 1)))
    return folders


def _requests(files: MicrographFile, template: Path, options: dict[str, Any]) -> list[Request]:
    """For each micrograph, all that its result depends on."""
    shared, optics = {"jaxem": __version__, "pixel_size_A": files.pixel_size_A}, asdict(files.ctf)
    return [
        {**make_request("match", options, file_marks([template, path])), **shared}
        | {name: float(field[index]) for name, field in optics.items()}
        for index, path in enumerate(files.image_paths)
    ]


def _finished(folders: list[Path], requests: list[Request], overwrite: bool) -> dict[int, Matches]:
    """What an earlier run of the same search left."""
    finished = {}
    for index, folder in enumerate(folders):
        if not (path := folder / _SAVED).exists():
            continue
        try:
            matches, answered = load_matches(path)
            if changes := describe_changes(answered, requests[index]):
                raise ValueError(
                    f"{folder} holds a search with other input or options ({changes}). "
                    "Choose another --out, or pass --overwrite."
                )
            finished[index] = matches
        except ValueError:
            if not overwrite:
                raise
    return finished


def _prepare(
    files: MicrographFile, template: Path, options: dict[str, Any]
) -> tuple[Search, Float[np.ndarray, "box box box"]]:
    voltage_kV = float(np.median(np.asarray(files.ctf.voltage_kV)))
    volume = load_template(
        template, files.pixel_size_A, voltage=voltage_kV, **template_options(options)
    )
    typical = next(filter(None, map(clean_micrograph, map(files.load, range(len(files))))), None)
    if typical is None:
        raise ValueError(f"Every micrograph of {files.tables.path} is blank.")
    search = prepare_search(
        volume,
        typical,
        symmetry=options["symmetry"],
        view_step_deg=options["view_step"],
        inplane_step_deg=options["inplane_step"],
        defocus_range_A=options["defocus_range"],
        defocus_step_A=options["defocus_step"],
        method="exhaustive" if options["exhaustive"] else "screen",
    )
    for path, shape in zip(files.image_paths, files.shapes, strict=True):
        check_shape(shape, search.template.box, str(path))
    return search, volume


def _announce(search: Search, shapes: list[tuple[int, int]], count: int, maps: bool) -> None:
    duration = timedelta(seconds=round(estimate_seconds(search, shapes)))
    print(
        f"Micrographs to search: {len(shapes):,} of {count:,}. Estimated time: {duration}",
        flush=True,
    )
    maps_GB = 4e-9 * len(ScoreMaps._fields) * sum(rows * columns for rows, columns in shapes)
    if maps and maps_GB > 1:
        print(f"Their maps will take {maps_GB:,.0f} GB. --no-maps leaves them out.", flush=True)


def _describe(template: Template, pixel_size_A: float) -> str:
    text = f"{2 * template.radius_px * pixel_size_A:.0f} Å across"
    if template.offset_px > _OFF_CENTRE_RADII * template.radius_px:
        text += (
            f". Coordinates mark the centre of its box, {template.offset_px * pixel_size_A:.0f} Å "
            "from that of the molecule. A centred map is also faster"
        )
    return text


def _record(
    run: Run,
    files: MicrographFile,
    search: Search,
    volume: Float[np.ndarray, "box box box"],
    results: dict[int, Matches],
    out: Path,
) -> None:
    found = {index: matches.candidates for index, matches in sorted(results.items())}
    write_matches(run.folder / _MATCHES, files, found, only_detected=True)
    write_matches(run.folder / _CANDIDATES, files, found, only_detected=False)
    write_cistem_matches(run.folder / _CISTEM, files, found)
    # Leopard-EM takes only a map at the micrographs' pixel size, and its corners rest on the box.
    write_mrc(run.folder / _TEMPLATE, volume, files.pixel_size_A)
    write_leopard_matches(
        run.folder / _LEOPARD,
        files,
        found,
        template_path=out / _TEMPLATE,
        template_box=len(volume),
        poses=search.grid.poses,
        map_folders=_folders(files, out),
    )
    joined = jax.tree.map(lambda *fields: np.concatenate(fields), *found.values())
    threshold = float(np.median([matches.threshold for matches in results.values()]))
    names, detections = list(map(str, files.image_paths)), int(joined.detected.sum())
    blank = [name for index, name in enumerate(names) if index not in results]
    run.results |= {
        "detections": detections,
        "candidates": len(joined),
        "pixel_size": round(files.pixel_size_A, 5),
        "template_box": search.template.box,
        "micrographs": [
            {
                "name": names[index],
                "detections": int(candidates.detected.sum()),
                "threshold": results[index].threshold,
            }
            for index, candidates in found.items()
        ],
        "left_out": blank,
    }
    run.facts["Micrographs"] = f"{len(results):,} at {files.pixel_size_A:g} Å a pixel"
    run.facts["Template"] = _describe(search.template, files.pixel_size_A)
    if blank:
        run.facts["Left out"] = f"{len(blank):,} blank, such as {blank[0]}"
    run.facts |= detection_facts(joined, threshold, len(results))
    shown = list(found)[:: -(-len(found) // _PICTURES)]
    previews = {n: Preview.of(files.load(n).image, search.template.radius_px) for n in shown}
    run.sections += matching_sections(
        [(files.image_paths[index].name, previews[index], found[index]) for index in shown],
        joined,
        lambda snr: np.sum([m.noise.expected_above(snr) for m in results.values()], axis=0),
        threshold,
    )


def run_match(
    micrographs: Path,
    template: Path,
    out: Path,
    overwrite: bool,
    ctffind: Path | None,
    data_dir: Path | None,
    **options: Any,
) -> None:
    files = read_micrographs(
        micrographs,
        pixel_size_A=options["pixel_size"],
        ctffind=ctffind,
        optics=_optics(options),
        data_dir=data_dir,
    )
    folders, requests = _folders(files, out), _requests(files, template, options)
    named = {"micrographs": str(micrographs.resolve()), "template": str(template.resolve())}
    inputs = [*files.paths, template]
    outputs = [_MATCHES, _CANDIDATES, _CISTEM, _LEOPARD, _TEMPLATE]
    with start_run("match", named | options, inputs, out, outputs, overwrite) as run:
        results = _finished(folders, requests, overwrite) if run.writes else {}
        unfinished = np.array([index for index in range(len(files)) if index not in results], int)
        waiting = from_first_host(unfinished).tolist()
        search, volume = _prepare(files, template, options)
        if run.writes:
            shapes = files.shapes
            _announce(search, [shapes[index] for index in waiting], len(files), options["maps"])

        def keep(index: int, matches: Matches) -> None:
            save_matches(folders[index] / _SAVED, matches, requests[index], files.pixel_size_A)
            results[index] = matches._replace(maps=None, preview=None)

        with command_progress() as progress:
            search_micrographs(
                search,
                files.load,
                waiting,
                keep,
                false_positives=options["false_positives"],
                maps=options["maps"],
                progress=progress,
                checkpoint=run.checkpoint,
            )
        if run.writes:
            _record(run, files, search, volume, results, out)
