"""Detections as the table of Leopard-EM's match_template, with the maps that refining needs."""

import csv
import gzip
import shutil
from collections.abc import Sequence
from operator import itemgetter
from pathlib import Path
from tempfile import TemporaryDirectory

import jax
import numpy as np
from jaxtyping import Float, Int

from jaxem.io.checkpoints import flush_to_disk
from jaxem.io.matches import rank_candidates
from jaxem.io.micrographs import MicrographFile
from jaxem.io.mrc import write_mrc
from jaxem.io.relion import angle_columns
from jaxem.match import Candidates

_MEAN, _VARIANCE = "leopard_mean.mrc.gz", "leopard_variance.mrc.gz"
_REACH_PX = 16
_UNKNOWN_VARIANCE = 1e10  # As Leopard-EM assumes beyond a map's edge. It makes z vanish.


def _spread(
    values: Float[np.ndarray, " count"],
    corners_px: Int[np.ndarray, "count 2"],
    shape: tuple[int, int],
    elsewhere: float,
) -> Float[np.ndarray, "rows columns"]:
    """A map in which the pixels within reach of a corner take the nearest one's value."""
    spread = np.full(shape, elsewhere, np.float32)
    for reach in range(_REACH_PX, -1, -1):
        for (x, y), value in zip(corners_px.tolist(), values, strict=True):
            spread[max(y - reach, 0) : y + reach + 1, max(x - reach, 0) : x + reach + 1] = value
    return spread


def _write_compressed(
    path: Path, values: Float[np.ndarray, "rows columns"], pixel_size_A: float
) -> None:
    """mrcfile's own compression takes over three times as long."""
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_name(f".{path.name}")
    with TemporaryDirectory() as scratch:
        write_mrc(plain := Path(scratch, "map.mrc"), values, pixel_size_A)
        with plain.open("rb") as source, gzip.open(unfinished, "wb", compresslevel=1) as target:
            shutil.copyfileobj(source, target)
    flush_to_disk(unfinished)
    unfinished.replace(path)


def _write_maps(
    micrographs: MicrographFile,
    folders: Sequence[Path],
    found: Candidates,
    source: Int[np.ndarray, " count"],
    corners_px: Int[np.ndarray, "count 2"],
) -> None:
    """The mean and variance of the scores around each detection, indexed by the template's corner.

    The search's own maps would not do, even if shifted: a screen's are exact at single pixels, and
    Leopard-EM would move each particle to where the deviation is underestimated.
    """
    shapes = micrographs.shapes
    # For the same reason, a corner that lies outside the map must find no edge of a patch nearby.
    inside = (corners_px >= 0).all(axis=1)
    for index in np.unique(source):
        own = inside & (source == index)
        for name, values, elsewhere in (
            (_MEAN, found.mean[own], 0),
            (_VARIANCE, found.deviation[own] ** 2, _UNKNOWN_VARIANCE),  # Refining takes its root.
        ):
            spread = _spread(values, corners_px[own], shapes[index], elsewhere)
            _write_compressed(folders[index] / name, spread, micrographs.pixel_size_A)


def write_leopard_matches(
    path: Path | str,
    micrographs: MicrographFile,
    candidates_by_index: dict[int, Candidates],
    *,
    template_path: Path,
    template_box: int,
    poses: int,
    map_folders: Sequence[Path],
) -> None:
    """Write the detections in the order of `write_matches`, and two maps for each micrograph.

    The template is the map that Leopard-EM will be given. `poses` were scored at each position.
    `map_folders` has an entry for every micrograph, and those with detections get the maps.
    """
    found, source = rank_candidates(candidates_by_index, only_detected=True)
    phi_deg, theta_deg, psi_deg = angle_columns(found.rotations).values()
    ctf, pixel_size_A = jax.tree.map(itemgetter(source), micrographs.ctf), micrographs.pixel_size_A
    centres_px = np.rint(found.positions_px).astype(int)
    corners_px = centres_px - template_box // 2
    _write_maps(micrographs, map_folders, found, source, corners_px)

    def by_row(paths: Sequence[Path]) -> np.ndarray:
        return np.array([path.absolute() for path in paths], object)[source]

    # Leopard-EM ignores the sign of the astigmatism, so the larger defocus must come first.
    swapped = np.less(ctf.defocus_u_A, ctf.defocus_v_A)
    columns = {
        "particle_index": np.arange(len(source)),
        "mip": found.snr,
        "scaled_mip": found.z_score,
        "correlation_mean": found.mean,
        "correlation_variance": found.deviation,  # Leopard-EM's own tables hold σ here too.
        "total_correlations": poses,
        "pos_x": corners_px[:, 0],
        "pos_y": corners_px[:, 1],
        "pos_x_img": centres_px[:, 0],
        "pos_y_img": centres_px[:, 1],
        "pos_x_img_angstrom": np.round(centres_px[:, 0] * pixel_size_A, 6),
        "pos_y_img_angstrom": np.round(centres_px[:, 1] * pixel_size_A, 6),
        "phi": phi_deg % 360,
        "theta": theta_deg,
        "psi": psi_deg % 360,
        "relative_defocus": found.defocus_offsets_A,
        "defocus_u": np.maximum(ctf.defocus_u_A, ctf.defocus_v_A),
        "defocus_v": np.minimum(ctf.defocus_u_A, ctf.defocus_v_A),
        "astigmatism_angle": ctf.astigmatism_angle_deg + 90 * swapped,
        "pixel_size": pixel_size_A,
        "refined_pixel_size": pixel_size_A,
        "voltage": ctf.voltage_kV,
        "spherical_aberration": ctf.spherical_aberration_mm,
        "amplitude_contrast_ratio": ctf.amplitude_contrast,
        "phase_shift": ctf.phase_shift_deg,
        "ctf_B_factor": ctf.b_factor_A2,
        **dict.fromkeys(["even_zernikes", "odd_zernikes", "mag_matrix"], ""),
        "micrograph_path": by_row(micrographs.image_paths),
        "template_path": str(template_path.absolute()),
        # Ours are indexed by the template's centre, and would be misread.
        **{f"{kind}_path": "" for kind in ("mip", "scaled_mip", "psi", "theta", "phi", "defocus")},
        "correlation_average_path": by_row([folder / _MEAN for folder in map_folders]),
        "correlation_variance_path": by_row([folder / _VARIANCE for folder in map_folders]),
    }
    with Path(path).open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(columns)
        writer.writerows(zip(*np.broadcast_arrays(*columns.values()), strict=True))
