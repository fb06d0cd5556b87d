"""The candidates of a template search: a STAR file for users, and a file to resume from."""

import shutil
from pathlib import Path

import numpy as np
from jaxtyping import Int

from jaxem.io.archives import read_archive, write_archive
from jaxem.io.checkpoints import flush_to_disk
from jaxem.io.micrographs import MicrographFile
from jaxem.io.mrc import write_mrc
from jaxem.io.optics import CTF_COLUMNS
from jaxem.io.relion import angle_columns
from jaxem.io.requests import Request
from jaxem.io.star import write_star
from jaxem.match import Candidates, Matches, ScoreMaps

_KEPT_LABELS = (
    "rlnOpticsGroup",
    *(label for label, _ in CTF_COLUMNS.values()),
    "rlnCtfMaxResolution",
    "rlnCtfFigureOfMerit",
)
_NO_CANDIDATES = Candidates(
    *[*(np.empty((0, *shape), "f") for shape in [(2,), (3, 3), *[()] * 6]), np.empty(0, bool)]
)


def rank_candidates(
    candidates_by_index: dict[int, Candidates], only_detected: bool
) -> tuple[Candidates, Int[np.ndarray, " count"]]:
    """The rows of a table, from the highest SNR down, and the index of each one's micrograph."""
    indices = sorted(candidates_by_index)
    parts = [candidates_by_index[index] for index in indices]

    def joined(name: str) -> np.ndarray:  # Fields are joined one at a time, to save memory.
        return np.concatenate([getattr(part, name) for part in (_NO_CANDIDATES, *parts)])

    rows = np.flatnonzero(joined("detected") | (not only_detected))
    order = rows[np.argsort(-joined("snr")[rows], kind="stable")]
    source = np.repeat(np.array(indices, np.int32), list(map(len, parts)))
    return Candidates(*(joined(name)[order] for name in vars(_NO_CANDIDATES))), source[order]


def write_matches(
    path: Path | str,
    micrographs: MicrographFile,
    candidates_by_index: dict[int, Candidates],
    only_detected: bool,
) -> None:
    """Write candidates as RELION's coordinates with poses and CTF, from the highest SNR down.

    Micrograph paths become absolute, so that they resolve wherever the file is read from.
    """
    found, source = rank_candidates(candidates_by_index, only_detected)
    positions_px, snr, offsets_A = found.positions_px, found.snr, found.defocus_offsets_A
    tables = micrographs.tables.with_optics(rlnMicrographPixelSize=micrographs.pixel_size_A)
    rows = {
        "rlnMicrographName": np.array(list(map(str, micrographs.image_paths)), object)[source],
        "rlnCoordinateX": positions_px[:, 0],
        "rlnCoordinateY": positions_px[:, 1],
        **angle_columns(found.rotations),
        **{
            label: tables.rows[label].astype(object)[source]
            for label in _KEPT_LABELS
            if label in tables.rows
        },
        "rlnDefocusU": tables.numbers("rlnDefocusU")[source] + offsets_A,
        "rlnDefocusV": tables.numbers("rlnDefocusV")[source] + offsets_A,
        "rlnAutopickFigureOfMerit": snr,
        "jaxemSNR": snr,
        "jaxemZScore": found.z_score,
        "jaxemNegLogP": found.neg_log_p,
        "jaxemDefocusOffset": offsets_A,
    }
    if not only_detected:
        rows["jaxemDetected"] = found.detected.view(np.uint8)
    write_star(Path(path), {"optics": tables.optics, "particles": rows})


def save_matches(path: Path | str, matches: Matches, request: Request, pixel_size_A: float) -> None:
    """Keep one micrograph's outcome and what was asked in a .npz file, with its maps beside it.

    Each file appears whole or not at all. The .npz file comes last, and so marks the set as whole.
    """
    path = Path(path)
    names, staging = [f"{name}.mrc" for name in ScoreMaps._fields], path.with_name(".unfinished")
    staging.mkdir(parents=True, exist_ok=True)
    try:
        maps = dict(zip(names, matches.maps or (), strict=False))
        for name, values in maps.items():
            write_mrc(staging / name, values, pixel_size_A)
        write_archive(staging / path.name, matches._replace(maps=None, preview=None), request)
        for name in (path.name, *names):
            path.with_name(name).unlink(missing_ok=True)
        for name in (*maps, path.name):
            flush_to_disk(staging / name)
            flush_to_disk(path.parent)  # So that no power cut leaves a later step without this one.
            (staging / name).replace(path.with_name(name))
        flush_to_disk(path.parent)
    finally:
        shutil.rmtree(staging)


def load_matches(path: Path | str) -> tuple[Matches, Request]:
    """What `save_matches` kept, less the maps."""
    try:
        matches, request = read_archive(Path(path))
        if not isinstance(matches, Matches) or not isinstance(request, dict):
            raise ValueError(f"{path} holds no search.")
        for name, empty in vars(_NO_CANDIDATES).items():
            field = getattr(matches.candidates, name)
            if field.shape != (matches.candidates.snr.size, *empty.shape[1:]):
                raise ValueError(f"The arrays of {path} do not fit together.")
    except ValueError as error:
        raise ValueError(f"{error} Delete it, and its micrograph will be searched again.") from None
    return matches, request
