"""The candidates of a template search: a STAR file for users, and a file to resume from."""

from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import BadZipFile

import numpy as np

from jaxem.io.micrographs import MicrographFile
from jaxem.io.relion import angle_columns
from jaxem.io.star import write_star
from jaxem.io.tables import CTF_COLUMNS
from jaxem.match import Candidates, Matches, NoisePeaks

_FORMAT_VERSION = 1
_KEPT_LABELS = (
    "rlnOpticsGroup",
    *(label for label, _ in CTF_COLUMNS.values()),
    "rlnCtfMaxResolution",
    "rlnCtfFigureOfMerit",
)
_NO_CANDIDATES = Candidates._make(
    [*(np.empty((0, *shape), np.float32) for shape in [(2,), (3, 3), *[()] * 4]), np.empty(0, bool)]
)


def write_matches(
    path: Path | str,
    micrographs: MicrographFile,
    candidates_by_index: dict[int, Candidates],
    only_detected: bool,
) -> None:
    """Write candidates as RELION's coordinates with poses and CTF, from the highest SNR down.

    Micrograph paths become absolute, so that they resolve wherever the file is read from.
    """
    indices = sorted(candidates_by_index)
    parts = [candidates_by_index[index] for index in indices]
    joined = Candidates(*map(np.concatenate, zip(_NO_CANDIDATES, *parts, strict=True)))
    order = np.argsort(-joined.snr, kind="stable")
    if only_detected:
        order = order[joined.detected[order]]
    found = Candidates(*(field[order] for field in joined))
    source = np.repeat(np.array(indices, int), [len(part.snr) for part in parts])[order]
    tables = micrographs.tables.with_optics(rlnMicrographPixelSize=micrographs.pixel_size_A)
    rows = {
        "rlnMicrographName": np.array(list(map(str, micrographs.image_paths)), object)[source],
        "rlnCoordinateX": found.positions_px[:, 0],
        "rlnCoordinateY": found.positions_px[:, 1],
        **angle_columns(found.rotations),
        **{label: tables.rows[label][source] for label in _KEPT_LABELS if label in tables.rows},
        "rlnDefocusU": tables.numbers("rlnDefocusU")[source] + found.defocus_offsets_A,
        "rlnDefocusV": tables.numbers("rlnDefocusV")[source] + found.defocus_offsets_A,
        "rlnAutopickFigureOfMerit": found.snr,
        "jaxemSNR": found.snr,
        "jaxemZScore": found.z_score,
        "jaxemNegLogP": found.neg_log_p,
        "jaxemDefocusOffset": found.defocus_offsets_A,
    }
    if not only_detected:
        rows["jaxemDetected"] = found.detected.astype(int)
    write_star(Path(path), {"optics": tables.optics, "particles": rows})


def save_matches(path: Path | str, matches: Matches, request: str) -> None:
    """Keep one micrograph's outcome, less its maps, with a text that says what was asked.

    The file appears whole or not at all.
    """
    path, fields = Path(path), matches.candidates._asdict()
    fields |= {"threshold": matches.threshold, "noise": matches.noise, "request": request}
    with TemporaryDirectory(prefix=".unfinished-", dir=path.parent) as staging:
        whole = Path(staging) / "matches.npz"
        np.savez(whole, version=_FORMAT_VERSION, **fields)
        whole.replace(path)


def load_matches(path: Path | str) -> tuple[Matches, str]:
    """What `save_matches` kept."""
    try:
        with Path(path).open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as saved:
            if saved["version"] != _FORMAT_VERSION:
                raise ValueError(f"it has format {saved['version']}, not {_FORMAT_VERSION}")
            candidates = Candidates(*(saved[name] for name in Candidates._fields))
            for field, empty in zip(candidates, _NO_CANDIDATES, strict=True):
                if field.shape != (candidates.snr.size, *empty.shape[1:]):
                    raise ValueError("its arrays do not fit together")
            noise = NoisePeaks(*saved["noise"].tolist())
            return Matches(candidates, None, float(saved["threshold"]), noise), str(
                saved["request"]
            )
    except (ValueError, TypeError, KeyError, EOFError, BadZipFile) as error:
        raise ValueError(
            f"{path} is not a saved search that this jaxem can read ({error}). "
            "Delete it, and its micrograph will be searched again."
        ) from None
