"""What the fields of cryoSPARC's particles mean, in RELION's terms."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path

import numpy as np
from numpy.dtypes import StringDType
from scipy.spatial.transform import Rotation

from jaxem.io.axes import AXES_LABEL, CRYOSPARC
from jaxem.io.optics import SCALE
from jaxem.io.records import CLASS_SLOTS, OWN_SLOT, SLOT_2D, SLOT_3D, slot_of
from jaxem.io.relion import ANGLES, ORIGINS_A, ORIGINS_PX, angle_columns, name_column
from jaxem.io.tables import distinct
from jaxem.io.text import Table

LABELS = {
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
_MULTI = "alignments3D_multi"


@dataclass(frozen=True)
class _Fields:
    """Gives each field in the type and shape that cryoSPARC defines, or refuses the file."""

    path: Path
    fields: Table

    @cached_property
    def slots(self) -> list[str]:
        return list(dict.fromkeys(map(slot_of, self.fields)))

    @cached_property
    def class_slots(self) -> list[str]:
        """An ab initio job has one for each class."""
        return [slot for slot in self.slots if re.fullmatch(rf"{CLASS_SLOTS}[0-9]{{1,4}}", slot)]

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
        texts = (n.decode(errors="backslashreplace") if isinstance(n, bytes) else n for n in names)
        return np.array([text.removeprefix(">") for text in texts], StringDType())[place]


def _by_class(given: _Fields, slot: str, name: str, *shape: int) -> np.ndarray:
    """A field of a job with several classes, which get the second axis."""
    if slot != _MULTI:
        return np.stack([given.numbers(f"{s}/{name}", *shape) for s in given.class_slots], axis=1)
    classes = max(np.shape(given.fields.get(f"{slot}/class_posterior", 0))[1:], default=1)
    if np.ndim(given.fields.get(f"{slot}/{name}", 0)) == 1 + len(shape):  # One serves them all.
        return given.numbers(f"{slot}/{name}", *shape)[:, None].repeat(classes, axis=1)
    return given.numbers(f"{slot}/{name}", classes, *shape)


def _alignment(given: _Fields, slot: str) -> Table:
    """The fields of a slot, by their short names. Of several classes, the likeliest counts."""
    shapes = {"pose": () if slot == SLOT_2D else (3,), "shift": (2,)}
    shapes |= {n: () for n in ("psize_A", "split", "class") if f"{slot}/{n}" in given.fields}
    if slot in (SLOT_2D, SLOT_3D):
        return {name: given.numbers(f"{slot}/{name}", *shape) for name, shape in shapes.items()}
    best = _by_class(given, slot, "class_posterior").argmax(axis=1)
    chosen = np.arange(len(best)), best
    numbers = [int(name.removeprefix(CLASS_SLOTS)) for name in given.class_slots]
    alignment = {
        name: _by_class(given, slot, name, *shape)[chosen] for name, shape in shapes.items()
    }
    return alignment | {"class": best if slot == _MULTI else np.take(numbers, best)}


def _choose_slots(given: _Fields, alignment: Callable[[str], Table]) -> tuple[str, str]:
    """For the poses and for the classes. A file's own slots come before those of a passthrough."""
    fields = given.fields
    slots = [s for s in given.slots if s in {SLOT_2D, SLOT_3D, _MULTI, *given.class_slots[:1]}]
    spatial = next((slot for slot in slots if slot != SLOT_2D), None)
    if SLOT_2D not in slots or f"{OWN_SLOT}/State" in fields:
        return spatial or SLOT_3D, spatial or SLOT_3D
    if spatial is None or f"{OWN_SLOT}/ClassScore" in fields:
        return SLOT_2D, SLOT_2D
    if spatial != SLOT_3D:  # Poses in the frames of several classes are of no use without those.
        return slots[0], slots[0]
    has_classes = len(np.unique(alignment(SLOT_3D).get("class", 0))) > 1
    return SLOT_3D, slots[0] if has_classes else SLOT_2D


def _pose_columns(alignment: Table, slot: str) -> Table:
    vectors = np.outer(alignment["pose"], [0, 0, 1]) if slot == SLOT_2D else alignment["pose"]
    sound = np.abs(vectors).max(axis=1) < 1e3
    matrices = Rotation.from_rotvec(np.where(sound[:, None], vectors, 0)).as_matrix()
    angles = angle_columns(matrices.transpose(0, 2, 1))
    columns = {label: np.where(sound, column, np.nan) for label, column in angles.items()}
    # An alignment may have been made on binned images, and its shifts are in their pixels.
    if np.all(alignment.get("psize_A", 0) > 0):
        columns.update(zip(ORIGINS_A, alignment["shift"].T * alignment["psize_A"], strict=True))
    else:
        columns.update(zip(ORIGINS_PX, alignment["shift"].T, strict=True))
    if len(np.unique(alignment.get("split", 0))) > 1:  # RELION fails on one half set.
        columns["rlnRandomSubset"] = alignment["split"].astype(int) + 1
    return columns | {AXES_LABEL: np.full(len(sound), CRYOSPARC, object)}


def _class_columns(alignment: Table, slot: str, own: Table) -> Table:
    if (labels := alignment.get("class")) is None:
        return {}
    # cryoSPARC has no number for no class, and ours is 0.
    numbers = (labels.astype(int) + 1) * (
        own.get("jaxemState", own.get("jaxemClassNumber", 1)) != 0
    )
    # Several classes each have a frame of their own, so no one map fits them all.
    return {"rlnClassNumber": numbers} | (
        {} if slot in (SLOT_2D, SLOT_3D) else {"jaxemState": numbers}
    )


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
    for name in (name for name in LABELS if name in fields):
        values = given.numbers(name)
        rows[LABELS[name]] = np.degrees(values) if name.endswith("_rad") else values
    if "rlnOpticsGroup" in rows:
        rows["rlnOpticsGroup"] = rows["rlnOpticsGroup"].astype(int) + 1
    if not np.any(rows.get(SCALE)):  # Zeros are what cryoSPARC fills a new field with.
        rows.pop(SCALE, None)
    rows |= {
        name.replace("/", ""): given.numbers(name) for name in fields if slot_of(name) == OWN_SLOT
    }
    alignment = cache(partial(_alignment, given))
    pose_slot, class_slot = _choose_slots(given, alignment)
    if pose_slot in given.slots:
        rows |= _pose_columns(alignment(pose_slot), pose_slot)
        rows |= _class_columns(alignment(class_slot), class_slot, rows)
    own_labels = {label: name for name, label in LABELS.items()} | {
        "rlnImageName": "blob/path",
        "rlnImageSize": "blob/shape",
        "rlnClassNumber": re.sub(r"_\d+$", "_N", class_slot),
        **dict.fromkeys(ANGLES, f"{pose_slot}/pose"),
        **dict.fromkeys(ORIGINS_A + ORIGINS_PX, f"{pose_slot}/shift"),
    }
    return rows | {"ucsfUid": fields["uid"]}, own_labels
