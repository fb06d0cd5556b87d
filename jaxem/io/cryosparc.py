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
from jaxem.io.cryosparc_fields import OWN_SLOT, relion_columns
from jaxem.io.records import read_joined, slot_of
from jaxem.io.relion import (
    ParticleTables,
)
from jaxem.io.text import Table

_ALIGNMENT_FIELDS = (
    "split shift pose psize_A error error_min resid_pow slice_pow image_pow cross_cor alpha "
    "alpha_min weight pose_ess shift_ess class_posterior class class_ess"
)
_QUARTER_TURN = np.array([[0, -1, 0], [1, 0, 0], [0, 0, 1]], np.float32)


@dataclass(frozen=True)
class CryosparcTables(ParticleTables):
    """The tables, with the fields that they were made from."""

    fields: Table = field(default_factory=dict)

    remedy = "Give the particles.cs of a job, and not its passthrough file alone."
    column_remedy = "Put the job's passthrough file beside it, or name that with --passthrough."

    def take(self, rows: Int[np.ndarray, " chosen"]) -> Self:
        fields = {name: column[rows] for name, column in self.fields.items()}
        return replace(super().take(rows), fields=fields)

    def axes(self, symmetry: str) -> Float[np.ndarray, "3 3"]:
        """cryoSPARC has a two-fold axis of Dn on y, and RELION on x. An even n has both."""
        is_odd_dihedral = re.fullmatch(r"D\d*[13579]", symmetry)
        return _QUARTER_TURN if is_odd_dihedral else super().axes(symmetry)

    def poses(
        self, pixel_sizes_A: Float[np.ndarray, " count"] | float, symmetry: str = "C1"
    ) -> Poses:
        if symmetry.upper() == "I":
            raise ValueError(
                f"Programs disagree on the axes of I. For {self.path}, give --symmetry I1 or I2."
            )
        return super().poses(pixel_sizes_A, symmetry)

    @np.errstate(all="ignore")
    def with_blobs(self, paths: np.ndarray, pixel_sizes_A: Float[np.ndarray, " count"]) -> Self:
        """With these paths of the rows' stacks, as bytes, and the pixel size that was used."""
        stated_A = self.pixel_sizes_A()
        ratios = 1.0 if stated_A is None else pixel_sizes_A / stated_A
        changed = {
            name: (column.T * ratios).T.astype(column.dtype)
            for name, column in self.fields.items()
            if re.fullmatch(r"alignments\w*/psize_A", name) and column.dtype.kind == "f"
        }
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
        rotations = np.asarray(poses.rotations, float) @ self.axes(symmetry.upper()).T
        vectors = Rotation.from_matrix(rotations.transpose(0, 2, 1)).as_rotvec()
        is_2d = "jaxemClassScore" in columns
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
        slot = "alignments2D" if is_2d else "alignments3D"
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
    return CryosparcTables(path, {"particles": rows}, own_labels, tuple(used), fields=fields)
