"""A particle set from cryoSPARC, which keeps its fields so that results can go back."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np
from jaxtyping import ArrayLike, Float, Int
from scipy.spatial.transform import Rotation

from jaxem.imaging import Poses
from jaxem.io.axes import CRYOSPARC, turn_to_axes
from jaxem.io.cryosparc_fields import LABELS, relion_columns
from jaxem.io.records import OWN_SLOT, SLOT_2D, SLOT_3D, read_joined, slot_of
from jaxem.io.relion import ParticleTables
from jaxem.io.tables import OPTICS_LABELS
from jaxem.io.text import Table

_ALIGNMENT_FIELDS = (
    "split shift pose psize_A error error_min resid_pow slice_pow image_pow cross_cor alpha "
    "alpha_min weight pose_ess shift_ess class_posterior class class_ess"
)


@dataclass(frozen=True)
class CryosparcTables(ParticleTables):
    """The tables, with the fields that they were made from."""

    fields: Table = field(default_factory=dict)

    remedy = "Give the particles.cs of a job, and not its passthrough file alone."
    column_remedy = "Put the job's passthrough file beside it, or name that with --passthrough."

    def take(self, rows: Int[np.ndarray, " chosen"]) -> Self:
        fields = {name: column[rows] for name, column in self.fields.items()}
        return replace(super().take(rows), fields=fields)

    @np.errstate(all="ignore")
    def with_blobs(self, paths: np.ndarray, pixel_sizes_A: Float[np.ndarray, " count"]) -> Self:
        """With these paths of the rows' stacks, as bytes, and the optics that were used."""
        stated_A = self.pixel_sizes_A()
        ratios = 1.0 if stated_A is None else pixel_sizes_A / stated_A
        changed = {
            name: (column.T * ratios).T.astype(column.dtype)
            for name, column in self.fields.items()
            if re.fullmatch(r"alignments\w*/psize_A", name) and column.dtype.kind == "f"
        }
        optics = {name: label for name, label in LABELS.items() if label in OPTICS_LABELS}
        changed |= {name: self.numbers(label).astype("<f4") for name, label in optics.items()}
        changed["blob/path"] = paths
        changed["blob/psize_A"] = pixel_sizes_A.astype("<f4")
        return replace(self, fields=self.fields | changed)

    def with_results(
        self,
        poses: Poses,
        pixel_sizes_A: Float[np.ndarray, " count"],
        symmetry: str,
        **columns: ArrayLike,
    ) -> Self:
        """With a new slot of alignments among the fields. Our columns get a slot of their own."""
        rotations = np.asarray(poses.rotations, float) @ turn_to_axes(CRYOSPARC, symmetry).T
        vectors = Rotation.from_matrix(rotations.transpose(0, 2, 1)).as_rotvec()
        is_2d = np.abs(rotations[:, 2, 2] - 1).max() < 1e-6  # All turns are in the plane.
        known = self.with_columns(**columns)
        halves, numbers = known.halves(), known.numbers("rlnClassNumber", 1)
        values: dict[str, ArrayLike] = dict.fromkeys(_ALIGNMENT_FIELDS.split(), 0.0) | {
            "split": np.arange(self.count) % 2 if halves is None else halves,
            "shift": np.asarray(poses.origins_A) / pixel_sizes_A[:, None],
            "pose": vectors[:, 2] if is_2d else vectors,
            "psize_A": pixel_sizes_A,
            "alpha": 1.0,
            "class_posterior": numbers > 0,
            "class": np.maximum(numbers - 1, 0),
            "class_ess": 1.0,
        }
        slot = SLOT_2D if is_2d else SLOT_3D
        new = {
            f"{slot}/{name}": np.asarray(value, "<u4" if name in ("split", "class") else "<f4")
            for name, value in values.items()
        }
        for label in (label for label in columns if label.startswith(OWN_SLOT)):
            new[f"{OWN_SLOT}/{label.removeprefix(OWN_SLOT)}"] = known.numbers(label).astype("<f4")
        new = {n: np.broadcast_to(c, (self.count, *c.shape[1:])) for n, c in new.items()}
        kept = {n: c for n, c in self.fields.items() if slot_of(n) not in (slot, OWN_SLOT)}
        # Of several slots of poses, the first counts.
        return replace(self, fields={"uid": kept["uid"]} | new | kept)


def read_cryosparc(path: Path, passthroughs: Sequence[Path] = ()) -> CryosparcTables:
    fields, used = read_joined(path, passthroughs)
    rows, own_labels = relion_columns(path, fields)
    notes = [f"Joined with {other}" for other in used]
    if np.any(rows.get("rlnClassNumber", 1) > 1):
        source = own_labels["rlnClassNumber"]
        notes.append(f"Classes are from {source}, and count from 1 where that counts from 0")
    return CryosparcTables(path, {"particles": rows}, own_labels, tuple(used), tuple(notes), fields)
