"""The CTF under RELION's labels, and the data that it does not suffice for."""

import numpy as np

from jaxem.imaging import CTF
from jaxem.imaging.units import looks_like_um, out_of_range
from jaxem.io.tables import PHASE_FLIPPED, PREMULTIPLIED, Tables, kinds
from jaxem.io.text import Table

SCALE = "rlnCtfScalefactor"
# CTF field: (label, value when the file has no such column).
CTF_COLUMNS = {
    "defocus_u_A": ("rlnDefocusU", None),
    "defocus_v_A": ("rlnDefocusV", None),
    "astigmatism_angle_deg": ("rlnDefocusAngle", None),
    "voltage_kV": ("rlnVoltage", None),
    "spherical_aberration_mm": ("rlnSphericalAberration", None),
    "amplitude_contrast": ("rlnAmplitudeContrast", None),
    "phase_shift_deg": ("rlnPhaseShift", 0.0),
    "b_factor_A2": ("rlnCtfBfactor", 0.0),
    "scale": (SCALE, 1.0),
    "phase_flipped": (PHASE_FLIPPED, 0.0),
    "premultiplied": (PREMULTIPLIED, 0.0),
}
OPTION_OF_LABEL = {
    "rlnVoltage": "--voltage",
    "rlnSphericalAberration": "--cs",
    "rlnAmplitudeContrast": "--amplitude-contrast",
}


def ctf_columns(ctf: CTF, count: int) -> Table:
    """Every field under RELION's label."""
    columns = {
        label: np.broadcast_to(getattr(ctf, field), count)
        for field, (label, _) in CTF_COLUMNS.items()
    }
    return columns | {flag: columns[flag].astype(int) for flag in (PHASE_FLIPPED, PREMULTIPLIED)}


def _has_tilts(tables: Tables, particle: str, dose: str) -> bool:
    """Exports of tilt series look like single particles, in groups that see a rising dose."""
    if not (particle in tables.rows and dose in tables.rows):
        return False
    if not np.ptp(doses := tables.numbers(dose)):
        return False
    groups, images = (len(kinds(tables.rows[particle], *more)[0]) for more in ([], [doses]))
    return groups < tables.count / 2 and images == tables.count


def _check_single_particles(tables: Tables) -> None:
    is_warps = tables.has(SCALE) and np.ptp(tables.numbers(SCALE)) > 0  # The cosine of the tilt.
    for data, found in {
        "helical segments": tables.has("rlnHelicalTubeID"),
        "tilt-series particles": any(map(tables.has, ("rlnTomoName", "rlnTomoParticleName")))
        or (is_warps and _has_tilts(tables, "rlnGroupName", "rlnCtfBfactor"))
        or _has_tilts(tables, "cisTEMParticleGroup", "cisTEMTotalExposure"),
        "subtomograms of tilt series": (tables.numbers("rlnImageDimensionality", 2) == 3).any()
        or (tables.has("rlnCtfImage") and tables.has("rlnCoordinateZ")),
    }.items():
        if found:
            raise ValueError(f"{tables.path} holds {data}. jaxem takes plain single particles.")


def _checked_column(tables: Tables, field: str) -> np.ndarray:
    label, default = CTF_COLUMNS[field]
    if label in OPTION_OF_LABEL and not tables.has(label):
        raise ValueError(
            f"{tables.path} has no {tables.named(label)} column. "
            f"Export it with its optics, or give {OPTION_OF_LABEL[label]}."
        )
    values = tables.numbers(label, default)
    wrong, unit = out_of_range(field, values)
    if wrong.any():
        raise ValueError(
            f"{tables.path}: {tables.named(label)} is {values[wrong][0]:g} for row "
            f"{wrong.argmax() + 1}, and must be {unit}. Correct the values."
        )
    return values


def read_ctf(tables: Tables) -> CTF:
    """The optics of every row, unless the file needs a model that jaxem lacks.

    The scale loses its sign, which says no more than that the images show protein dark.
    """
    _check_single_particles(tables)
    fields = {field: _checked_column(tables, field) for field in CTF_COLUMNS}
    small, scale = looks_like_um(fields["defocus_u_A"], fields["defocus_v_A"]), fields["scale"]
    for label, wrong, problem in [
        ("rlnDefocusU", small, "or its mate looks like µm, and must be in Å"),
        (SCALE, scale * scale[np.abs(scale).argmax()] < 0, "differs in sign from other rows"),
        (SCALE, np.atleast_1d(not scale.any()), "is 0, as in every row"),
    ]:
        if wrong.any():
            raise ValueError(
                f"{tables.path}: in row {wrong.argmax() + 1}, {tables.named(label)} {problem}. "
                "Correct the values."
            )
    return CTF(**fields | {"scale": np.abs(scale)})
