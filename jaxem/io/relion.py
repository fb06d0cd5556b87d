"""What the columns of a RELION particle STAR file mean."""

from pathlib import Path

import jax
import numpy as np
from jaxtyping import ArrayLike, Float, Int

from jaxem.geometry import euler_to_matrix, matrix_to_euler
from jaxem.imaging import CTF, Poses
from jaxem.io.star import Table
from jaxem.io.tables import Tables, ctf_columns

_ANGLES = ("rlnAngleRot", "rlnAngleTilt", "rlnAnglePsi")
ORIGINS_A, ORIGINS_PX = ("rlnOriginXAngst", "rlnOriginYAngst"), ("rlnOriginX", "rlnOriginY")


def angle_columns(rotations: Float[ArrayLike, "count 3 3"]) -> Table:
    """RELION's three angles, by label."""
    angles = np.asarray(jax.jit(jax.vmap(matrix_to_euler))(rotations))
    return dict(zip(_ANGLES, angles.T, strict=True))


class ParticleTables(Tables):
    """The blocks of a particle STAR file."""

    name_label = "rlnImageName"
    pixel_size_label = "rlnImagePixelSize"
    kind = "particles"
    remedy = "Give the STAR file of extracted particles, such as `jaxem extract` writes."

    @classmethod
    def describe(
        cls, path: Path, stack_name: str, count: int, box: int, pixel_size_A: float, ctf: CTF
    ) -> "ParticleTables":
        """Tables for all the images of one stack, with a group for each distinct optics."""
        return cls.of_stack(
            path, {"particles": ctf_columns(ctf, count)}, stack_name, box, pixel_size_A
        )

    @classmethod
    def of_stack(
        cls, path: Path, blocks: dict[str, Table], stack_name: str, box: int, pixel_size_A: float
    ) -> "ParticleTables":
        """Make the rows of the `particles` block name the images of one stack, in order."""
        count = len(blocks["particles"]["rlnDefocusU"])
        names = {
            cls.name_label: np.array([f"{n + 1:06d}@{stack_name}" for n in range(count)], object)
        }
        tables = cls(Path(path), blocks | {"particles": names | blocks["particles"] | names})
        return tables.with_optics(
            rlnImagePixelSize=float(pixel_size_A), rlnImageSize=box, rlnImageDimensionality=2
        )

    def origins_px(self, pixel_size_A: float) -> Float[np.ndarray, "count 2"]:
        """In pixels of the images. The given pixel size serves if the file states none."""
        if self.has(ORIGINS_A[0]):
            labels, stated = ORIGINS_A, self.pixel_sizes_A()
            unit_px = 1 / (pixel_size_A if stated is None else stated)
        else:
            labels, unit_px = ORIGINS_PX, 1.0
        return np.stack([self.numbers(label, 0) * unit_px for label in labels], axis=1)

    def poses(self, pixel_size_A: float) -> Poses:
        if missing := [label for label in _ANGLES if not self.has(label)]:
            raise ValueError(
                f"{self.path} has no poses (no {', '.join(missing)}). "
                "Find them with `jaxem abinitio`, or give the STAR file of a refinement."
            )
        angles = np.stack([self.numbers(label) for label in _ANGLES], axis=1)
        rotations = jax.jit(jax.vmap(euler_to_matrix))(angles)
        origins_A = self.origins_px(pixel_size_A) * pixel_size_A
        return Poses(np.asarray(rotations), np.float32(origins_A))

    def halves(self) -> Int[np.ndarray, " count"] | None:
        """The file's half sets as 0 and 1, if it splits its particles in two."""
        subsets = self.numbers("rlnRandomSubset", 0)
        return subsets.astype(int) - 1 if set(np.unique(subsets)) == {1, 2} else None

    def weights(self) -> Float[np.ndarray, " count"]:
        """The weights that an ab initio run gave, or else ones."""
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

    def with_poses(self, poses: Poses, pixel_size_A: float) -> "ParticleTables":
        """Set the pose columns and the pixel size they rest on, in this file's own generation."""
        origins_A = np.asarray(poses.origins_A)
        columns = angle_columns(poses.rotations)
        if self.optics or self.has(ORIGINS_A[0]):
            columns.update(zip(ORIGINS_A, origins_A.T, strict=True))
        if not self.optics or self.has(ORIGINS_PX[0]):
            columns.update(zip(ORIGINS_PX, origins_A.T / pixel_size_A, strict=True))
        return self.with_columns(**columns)._with_pixel_size(pixel_size_A)

    def _with_pixel_size(self, pixel_size_A: float) -> "ParticleTables":
        stated = self.pixel_sizes_A()
        if stated is not None and np.allclose(stated, pixel_size_A, rtol=1e-3):
            return self
        if "rlnImagePixelSize" in self.rows:
            return self.with_columns(rlnImagePixelSize=pixel_size_A)
        if not self.optics:
            return self.with_columns(rlnDetectorPixelSize=pixel_size_A, rlnMagnification=1e4)
        return self.with_optics(rlnImagePixelSize=float(pixel_size_A))
