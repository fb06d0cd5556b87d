"""What the fields of cryoSPARC's particles mean, in RELION's terms."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.dtypes import StringDType
from scipy.spatial.transform import Rotation

from jaxem.io.optics import SCALE
from jaxem.io.records import slot_of
from jaxem.io.relion import (
    ANGLES,
    ORIGINS_A,
    ORIGINS_PX,
    angle_columns,
    name_column,
)
from jaxem.io.tables import distinct
from jaxem.io.text import Table

_LABELS = {
    "blob/psize_A": "rlnImagePixelSize",
    "ctf/accel_kv": "rlnVoltage",
    "ctf/cs_mm": "rlnSphericalAberration",
    "ctf/amp_contrast": "rlnAmplitudeContrast",
    "ctf/df1_A": "rlnDefocusU",
    "ctf/df2_A": "rlnDefocusV",
    "ctf/df_angle_rad": "rlnDefocusAngle",
    "ctf/phase_shift_rad": "rlnPhaseShift",
    "ctf/bfactor": "rlnCtfBfactor",
    "ctf/scale": SCALE,
    "ctf/exp_group_id": "rlnOpticsGroup",
    "filament/filament_uid": "rlnHelicalTubeID",
}
OWN_SLOT = "jaxem"
"""The slot for our own columns, and how their labels start."""
_POSE_SLOT = re.compile(r"alignments3D(_multi)?|alignments_class_(\d{1,4})")


@dataclass(frozen=True)
class _Fields:
    """Gives each field in the type and shape that cryoSPARC defines, or refuses the file."""

    path: Path
    fields: Table

    def _checked(self, name: str, kinds: str, shape: tuple[int, ...]) -> np.ndarray:
        column = self.fields.get(name, np.empty(()))
        if not column.ndim or column.dtype.kind not in kinds or column.shape[1:] != shape:
            raise ValueError(
                f"{self.path} has no {name} field of the usual type and shape. "
                "Export the particles from cryoSPARC again."
            )
        return column

    def numbers(self, name: str, *shape: int) -> np.ndarray:
        return self._checked(name, "fiu", shape).astype(float)

    def integers(self, name: str, *shape: int) -> np.ndarray:
        return self._checked(name, "iu", shape).astype(int)

    def paths(self, name: str) -> np.ndarray:
        """In an export, a > marks those that start from the file's own folder."""
        names, place = distinct(self._checked(name, "SU", ()))
        texts = (n.decode(errors="replace") if isinstance(n, bytes) else n for n in names)
        return np.array([text.removeprefix(">") for text in texts], StringDType())[place]


def _likeliest(path: Path, fields: Table, slots: list[str]) -> Table:
    """The alignment to each particle's likeliest class, as if it were the only one."""
    get, wanted = (
        _Fields(path, fields).numbers,
        {"pose": (3,), "shift": (2,), "psize_A": (), "split": ()},
    )
    wanted = {n: shape for n, shape in wanted.items() if shape or f"{slots[0]}/{n}" in fields}
    if slots[0].endswith("_multi"):
        classes = max(np.shape(fields.get(f"{slots[0]}/class_posterior", 0))[1:], default=1)
        numbers = np.arange(classes)

        def by_class(name: str, *shape: int) -> np.ndarray:
            if np.ndim(fields.get(name := f"{slots[0]}/{name}", 0)) == 1 + len(shape):
                return get(name, *shape)[:, None].repeat(classes, axis=1)
            return get(name, classes, *shape)
    else:
        numbers = np.array([int(slot.rpartition("_")[2]) for slot in slots])

        def by_class(name: str, *shape: int) -> np.ndarray:
            return np.stack([get(f"{slot}/{name}", *shape) for slot in slots], axis=1)

    best = by_class("class_posterior").argmax(axis=1)
    chosen = {n: by_class(n, *shape)[np.arange(len(best)), best] for n, shape in wanted.items()}
    return {f"{slots[0]}/{n}": c for n, c in (chosen | {"class": numbers[best]}).items()}


def _alignment_columns(path: Path, fields: Table) -> tuple[str, Table]:
    """From the slot that counts, whose name comes first."""
    slots = list(dict.fromkeys(filter(_POSE_SLOT.fullmatch, map(slot_of, fields))))
    slot = slots[0] if slots and f"{OWN_SLOT}/ClassScore" not in fields else "alignments2D"
    is_2d, is_mixture = slot == "alignments2D", slot not in ("alignments2D", "alignments3D")
    if is_2d and f"{slot}/pose" not in fields:
        return "alignments3D", {}
    if is_mixture:
        fields = fields | _likeliest(path, fields, [s for s in slots if s[:12] == slot[:12]])
    get = _Fields(path, fields).numbers
    vectors = np.outer(get(f"{slot}/pose"), [0, 0, 1]) if is_2d else get(f"{slot}/pose", 3)
    sound = np.abs(vectors).max(axis=1) < 1e3
    matrices = Rotation.from_rotvec(np.where(sound[:, None], vectors, 0)).as_matrix()
    angles = angle_columns(matrices.transpose(0, 2, 1))
    columns = {label: np.where(sound, column, np.nan) for label, column in angles.items()}
    # An alignment may have been made on binned images, and its shifts are in their pixels.
    sizes_A = [get(name) for name in (f"{slot}/psize_A", "blob/psize_A") if name in fields]
    unit_A = next((size_A for size_A in sizes_A if (size_A > 0).all()), None)
    labels, unit = (ORIGINS_PX, 1.0) if unit_A is None else (ORIGINS_A, unit_A)
    columns.update(zip(labels, get(f"{slot}/shift", 2).T * unit, strict=True))
    for name, label in (("split", "rlnRandomSubset"), ("class", "rlnClassNumber")):
        if f"{slot}/{name}" in fields:
            columns[label] = get(f"{slot}/{name}").astype(int) + 1
    if len(np.unique(columns.get("rlnRandomSubset", 0))) < 2:  # RELION fails on one half set.
        columns.pop("rlnRandomSubset", None)
    if is_mixture:  # Each class has a frame of its own, so no one map fits them all.
        columns["jaxemState"] = columns["rlnClassNumber"]
    return slot, columns


@np.errstate(all="ignore")  # Values that are not finite are refused where they are used.
def relion_columns(path: Path, fields: Table) -> tuple[Table, dict[str, str]]:
    """The columns, and the field that each label stands for."""
    given, rows = _Fields(path, fields), Table()
    if "blob/path" in fields:
        rows["rlnImageName"] = name_column(given.integers("blob/idx"), given.paths("blob/path"))
    if "blob/shape" in fields:
        rows["rlnImageSize"] = given.integers("blob/shape", 2)[:, 1]
    if "location/micrograph_path" in fields:
        rows["rlnMicrographName"] = given.paths("location/micrograph_path")
    for name in (name for name in _LABELS if name in fields):
        values = given.numbers(name)
        rows[_LABELS[name]] = np.degrees(values) if name.endswith("_rad") else values
    if "rlnOpticsGroup" in rows:
        rows["rlnOpticsGroup"] = rows["rlnOpticsGroup"].astype(int) + 1
    if not np.any(rows.get(SCALE)):  # Zeros are what cryoSPARC fills a new field with.
        rows.pop(SCALE, None)
    slot, alignment = _alignment_columns(path, fields)
    own = {
        name.replace("/", ""): given.numbers(name) for name in fields if slot_of(name) == OWN_SLOT
    }
    for label in ("jaxemState", "jaxemClassNumber"):  # cryoSPARC has no number for no class.
        if label in own and "rlnClassNumber" in alignment:
            alignment["rlnClassNumber"] = alignment["rlnClassNumber"] * (own[label] != 0)
    own_labels = {label: name for name, label in _LABELS.items()} | {
        "rlnImageName": "blob/path",
        "rlnImageSize": "blob/shape",
        **dict.fromkeys(ANGLES, f"{slot}/pose"),
        **dict.fromkeys(ORIGINS_A + ORIGINS_PX, f"{slot}/shift"),
    }
    return rows | own | alignment | {"ucsfUid": fields["uid"]}, own_labels
