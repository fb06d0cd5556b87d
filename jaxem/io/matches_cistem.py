"""Detections as the STAR file of cisTEM's template matching."""

from operator import itemgetter
from pathlib import Path

import jax
import numpy as np

from jaxem.io.matches import rank_candidates
from jaxem.io.micrographs import MicrographFile
from jaxem.io.relion import angle_columns
from jaxem.io.star import in_quotes
from jaxem.match import Candidates


def write_cistem_matches(
    path: Path | str, micrographs: MicrographFile, candidates_by_index: dict[int, Candidates]
) -> None:
    """Write the detections in the order of `write_matches`. Their score is z."""
    found, source = rank_candidates(candidates_by_index, only_detected=True)
    phi_deg, theta_deg, psi_deg = angle_columns(found.rotations).values()
    ctf, pixel_size_A = jax.tree.map(itemgetter(source), micrographs.ctf), micrographs.pixel_size_A
    x_A, y_A = found.positions_px.T.astype(float) * pixel_size_A
    # cisTEM insists on single quotes.
    names = np.array([in_quotes(str(image), "'\"") for image in micrographs.image_paths], object)
    columns = [
        ("AnglePsi", "PSI", psi_deg % 360),
        ("AngleTheta", "THETA", theta_deg),
        ("AnglePhi", "PHI", phi_deg % 360),
        ("Defocus1", "DF1", ctf.defocus_u_A + found.defocus_offsets_A),
        ("Defocus2", "DF2", ctf.defocus_v_A + found.defocus_offsets_A),
        ("DefocusAngle", "ANGAST", ctf.astigmatism_angle_deg),
        ("Score", "SCORE", found.z_score),
        ("PixelSize", "PSIZE", pixel_size_A),
        ("MicroscopeVoltagekV", "VOLT", ctf.voltage_kV),
        ("MicroscopeCsMM", "Cs", ctf.spherical_aberration_mm),
        ("AmplitudeContrast", "AmpC", ctf.amplitude_contrast),
        ("BeamTiltX", "BTILTX", 0),
        ("BeamTiltY", "BTILTY", 0),
        ("ImageShiftX", "ISHFTX", 0),
        ("ImageShiftY", "ISHFTY", 0),
        ("OriginalImageFilename", "ORIGINAL_IMAGE_FILENAME", names[source]),
        ("OriginalXPosition", "ORIGX", x_A),
        ("OriginalYPosition", "ORIGY", y_A),
    ]
    if np.any(micrographs.ctf.phase_shift_deg):
        # cisTEM reads this as degrees. It comes last, so that the usual columns keep their places.
        columns.append(("PhaseShift", "PSHIFT", ctf.phase_shift_deg))
    labels, headings, values = zip(*columns, strict=True)

    with Path(path).open("w", encoding="utf-8", newline="\n") as file:
        file.write("# Written by jaxem\n \ndata_\n \nloop_\n")
        file.writelines(f"_cisTEM{label} #{n}\n" for n, label in enumerate(labels, 1))
        print("#", *headings, sep="\t", file=file)
        for row in zip(*np.broadcast_arrays(*values), strict=True):
            print(*(cell if isinstance(cell, str) else f"{cell:.6f}" for cell in row), file=file)
