"""What the columns of a RELION particle STAR file mean. Other formats are put in these terms."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import jax
import numpy as np
from jaxtyping import ArrayLike, Float, Int
from numpy.dtypes import StringDType

from jaxem.geometry import euler_to_matrix, matrix_to_euler
from jaxem.imaging import CTF, Poses
from jaxem.io.axes import AXES_LABEL, check_unambiguous, turn_to_axes
from jaxem.io.optics import SCALE, ctf_columns
from jaxem.io.tables import DETECTOR_LABELS, SAME_SIZE, Tables
from jaxem.io.text import Table

ANGLES = ("rlnAngleRot", "rlnAngleTilt", "rlnAnglePsi")
ORIGINS_A, ORIGINS_PX = ("rlnOriginXAngst", "rlnOriginYAngst"), ("rlnOriginX", "rlnOriginY")
Sizes = Float[np.ndarray, " count"] | float
"""Pixel sizes in Å: one for each row, or one for all."""

_to_angles, _to_matrices = (jax.jit(jax.vmap(f)) for f in (matrix_to_euler, euler_to_matrix))


def angle_columns(rotations: Float[ArrayLike, "count 3 3"]) -> Table:
    """RELION's three angles, by label."""
    return dict(zip(ANGLES, np.asarray(_to_angles(rotations)).T, strict=True))


def name_column(sections: Int[np.ndarray, " count"], stacks: np.ndarray | str) -> np.ndarray:
    """RELION's names for these sections, which count from 0 here and from 1 there."""
    numbers = np.strings.zfill((sections + 1).astype(StringDType()), 6)
    return numbers + "@" + np.asarray(stacks, StringDType())


@dataclass(frozen=True)
class ParticleTables(Tables):
    """The blocks of a particle STAR file."""

    more_paths: tuple[Path, ...] = ()
    """Further files that the columns came from."""
    notes: tuple[str, ...] = ()
    """What users should know of how the file was understood."""

    name_label = "rlnImageName"
    pixel_size_label = "rlnImagePixelSize"
    kind = "particles"
    remedy = "Give the STAR file of extracted particles, such as `jaxem extract` writes."
    column_remedy = "Export it with its CTF. Images without one are given as a bare stack."

    @classmethod
    def describe(
        cls, path: Path, stack_name: str, count: int, box: int, pixel_size_A: float, ctf: CTF
    ) -> Self:
        """Tables for all the images of one stack, with a group for each distinct optics."""
        return cls.of_stack(
            path, {"particles": ctf_columns(ctf, count)}, stack_name, box, pixel_size_A
        )

    @classmethod
    def of_stack(
        cls, path: Path, blocks: dict[str, Table], stack_name: str, box: int, pixel_size_A: float
    ) -> Self:
        """Make the rows of the `particles` block name the images of one stack, in order."""
        count = len(blocks["particles"]["rlnDefocusU"])
        names = {cls.name_label: name_column(np.arange(count), stack_name)}
        tables = cls(Path(path), blocks | {"particles": names | blocks["particles"] | names})
        return tables.with_optics(
            rlnImagePixelSize=float(pixel_size_A), rlnImageSize=box, rlnImageDimensionality=2
        )

    @property
    def program(self) -> str:
        """Whose axes the poses are on. RELION passes our column on, beside poses of its own."""
        is_foreign = AXES_LABEL in self.rows and not self.has("rlnLogLikeliContribution")
        return str(self.rows[AXES_LABEL][0]) if is_foreign else "RELION"

    def origins_A(self, pixel_sizes_A: Sizes) -> Float[np.ndarray, "count 2"]:
        """If the images' true pixel sizes are not the stated ones, these scale along."""
        labels, unit_A = ORIGINS_PX, pixel_sizes_A
        if self.has(ORIGINS_A[0]):
            stated_A = self.pixel_sizes_A()
            labels, unit_A = ORIGINS_A, 1.0 if stated_A is None else pixel_sizes_A / stated_A
        default = None if any(map(self.has, labels)) else 0
        return np.stack([self.numbers(label, default) * unit_A for label in labels], axis=1)

    def poses(self, pixel_sizes_A: Sizes, symmetry: str = "C1") -> Poses:
        """On RELION's axes, if the file's were found under this symmetry."""
        if missing := dict.fromkeys(self.named(label) for label in ANGLES if not self.has(label)):
            raise ValueError(
                f"{self.path} has no poses (no {', '.join(missing)}). "
                "Find them with `jaxem abinitio`, or give the file of a refinement."
            )
        check_unambiguous(self.path, self.program, symmetry)
        angles = np.stack([self.numbers(label) for label in ANGLES], axis=1)
        rotations = np.asarray(_to_matrices(angles)) @ turn_to_axes(self.program, symmetry)
        return Poses(rotations, self.origins_A(pixel_sizes_A).astype(np.float32))

    def halves(self) -> Int[np.ndarray, " count"] | None:
        """The file's half sets as 0 and 1, if it splits its particles in two."""
        subsets = self.numbers("rlnRandomSubset", 0)
        return subsets.astype(int) - 1 if set(np.unique(subsets)) == {1, 2} else None

    def weights(self) -> Float[np.ndarray, " count"]:
        """The weights that an ab initio run gave, or cisTEM's occupancies, or else ones."""
        return self.numbers("jaxemWeight", 1.0)

    def class_numbers(self) -> Int[np.ndarray, " count"]:
        """From 1, with 0 for a particle in no class."""
        return self.numbers("rlnClassNumber").astype(int)

    def states(self) -> Int[np.ndarray, " count"] | None:
        """The states of an ab initio run, from 1, unless another program has since set classes."""
        own = self.has("jaxemState") and self.has("rlnClassNumber")
        if own and (self.numbers("jaxemState") == self.class_numbers()).all():
            return self.class_numbers()
        return None

    def class_scores(self) -> Float[np.ndarray, " count"] | None:
        """The scores of a 2D classification, if the file's classes and poses are still its own."""
        own = self.has("jaxemClassScore") and not self.numbers("rlnAngleTilt", 0).any()
        # Other programs pass our columns on, beside classes of their own.
        if own and (self.numbers("jaxemClassNumber") == self.class_numbers()).all():
            return self.numbers("jaxemClassScore")
        return None

    def with_poses(self, poses: Poses, pixel_sizes_A: Sizes) -> Self:
        """Set the pose columns, in this file's own generation."""
        origins_A, columns = np.asarray(poses.origins_A).T, angle_columns(poses.rotations)
        if self.optics or self.has(ORIGINS_A[0]):
            columns.update(zip(ORIGINS_A, origins_A, strict=True))
        if not self.optics or self.has(ORIGINS_PX[0]):
            columns.update(zip(ORIGINS_PX, (row / pixel_sizes_A for row in origins_A), strict=True))
        return self.without(AXES_LABEL).with_columns(**columns)

    def with_contrast(self, sign: float) -> Self:
        """RELION takes protein to be white. A CTF of negative scale tells it otherwise."""
        scale = self.numbers(SCALE, 1)
        return self if sign * scale.sum() > 0 else self.with_columns(**{SCALE: -scale})

    def for_relion(
        self,
        boxes: Int[np.ndarray, " count"],
        pixel_sizes_A: Float[np.ndarray, " count"],
        poses: Poses | None,
    ) -> Self:
        """With the images' true sizes, any new poses, and all else that RELION demands.

        A single table stays one if RELION can convert it, which takes one box and its old labels.
        """
        stated_A = self.pixel_sizes_A()
        is_right = stated_A is not None and np.allclose(stated_A, pixel_sizes_A, SAME_SIZE)
        is_old = all(map(self.has, DETECTOR_LABELS)) and not self.has(self.pixel_size_label)
        stays_old = is_old and not self.optics and not np.ptp(boxes)
        if not stays_old:
            tables = self._with_sizes_in_optics(boxes, pixel_sizes_A, is_right)
        elif is_right:
            tables = self
        else:
            tables = self.with_columns(rlnDetectorPixelSize=pixel_sizes_A, rlnMagnification=1e4)
        if poses is not None:
            return tables.with_poses(poses, pixel_sizes_A)
        # Origins in Å scale with a corrected pixel size. Beside optics groups, RELION needs them.
        in_A, in_px = self.has(ORIGINS_A[0]), self.has(ORIGINS_PX[0])
        if (in_A and not is_right) or (in_px and not in_A and not stays_old):
            x_A, y_A = self.origins_A(pixel_sizes_A).T
            return tables.with_columns(rlnOriginXAngst=x_A, rlnOriginYAngst=y_A)
        return tables

    def _with_sizes_in_optics(
        self, boxes: Int[np.ndarray, " count"], pixel_sizes_A: Sizes, is_right: bool
    ) -> Self:
        """Those that are there and right keep their text."""
        there = self.optics.keys() - self.rows.keys()
        sizes: dict[str, ArrayLike] = {"rlnImageSize": boxes, "rlnImageDimensionality": 2}
        sizes = {label: value for label, value in sizes.items() if label not in there}
        if not is_right or self.pixel_size_label not in there:
            sizes[self.pixel_size_label] = pixel_sizes_A
        return self.with_optics(**sizes)._led_by_a_used_group().under_relions_name()

    def _led_by_a_used_group(self) -> Self:
        """RELION wants a reference of the first group's size, even if no particle is in it."""
        first, optics = self.optics_row.min(), self.optics
        if all(
            optics[size][0] == optics[size][first]
            for size in (self.pixel_size_label, "rlnImageSize")
        ):
            return self
        used = {label: column[first:] for label, column in optics.items()}
        return replace(self, blocks=self.blocks | {"optics": used})
