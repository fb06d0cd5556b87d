"""What the columns of a RELION particle STAR file mean."""

from dataclasses import dataclass
from pathlib import Path

import jax
import numpy as np
from jaxtyping import ArrayLike, Float, Int

from jaxem.geometry import euler_to_matrix, matrix_to_euler
from jaxem.imaging import CTF, Poses
from jaxem.io.star import Table, read_star

# CTF field: (label, value when the file has no such column).
_CTF_COLUMNS = {
    "defocus_u_A": ("rlnDefocusU", None),
    "defocus_v_A": ("rlnDefocusV", None),
    "astigmatism_angle_deg": ("rlnDefocusAngle", None),
    "voltage_kV": ("rlnVoltage", None),
    "spherical_aberration_mm": ("rlnSphericalAberration", None),
    "amplitude_contrast": ("rlnAmplitudeContrast", None),
    "phase_shift_deg": ("rlnPhaseShift", 0.0),
    "b_factor_A2": ("rlnCtfBfactor", 0.0),
    "scale": ("rlnCtfScalefactor", 1.0),
    "phase_flipped": ("rlnCtfDataArePhaseFlipped", 0.0),
}
OPTICS_LABELS = ("rlnVoltage", "rlnSphericalAberration", "rlnAmplitudeContrast")
_ANGLES = ("rlnAngleRot", "rlnAngleTilt", "rlnAnglePsi")
_ORIGINS_A, _ORIGINS_PX = ("rlnOriginXAngst", "rlnOriginYAngst"), ("rlnOriginX", "rlnOriginY")


@dataclass(frozen=True)
class ParticleTables:
    """The blocks of a particle STAR file. `path` names it in messages."""

    path: Path
    blocks: dict[str, Table]

    @classmethod
    def read(cls, path: Path) -> "ParticleTables":
        tables = cls(Path(path), read_star(path))
        if tables.count == 0:
            raise ValueError(f"{path} lists no particles. Select or extract some first.")
        return tables

    @classmethod
    def describe(
        cls, path: Path, stack_name: str, count: int, box: int, pixel_size_A: float, ctf: CTF
    ) -> "ParticleTables":
        """Tables for all the images of one stack, with a group for each distinct optics."""
        rows = {
            label: np.broadcast_to(getattr(ctf, field), count)
            for field, (label, _) in _CTF_COLUMNS.items()
        }
        rows["rlnCtfDataArePhaseFlipped"] = rows["rlnCtfDataArePhaseFlipped"].astype(int)
        shared = {label: rows.pop(label) for label in (*OPTICS_LABELS, "rlnCtfDataArePhaseFlipped")}
        _, first, group = np.unique(
            np.array(list(shared.values())), axis=1, return_index=True, return_inverse=True
        )
        numbers = np.arange(1, len(first) + 1)
        optics = {
            "rlnOpticsGroupName": np.array([f"opticsGroup{number}" for number in numbers]),
            "rlnOpticsGroup": numbers,
            **{label: column[first] for label, column in shared.items()},
            "rlnImagePixelSize": np.full(len(first), pixel_size_A, float),
            "rlnImageSize": np.full(len(first), box),
            "rlnImageDimensionality": np.full(len(first), 2),
        }
        names = np.array([f"{index + 1:06d}@{stack_name}" for index in range(count)])
        rows = {"rlnImageName": names, "rlnOpticsGroup": group.ravel() + 1, **rows}
        return cls(Path(path), {"optics": optics, "particles": rows})

    @property
    def block_name(self) -> str:
        for name, table in self.blocks.items():
            if "rlnImageName" in table and table["rlnImageName"].ndim == 1:
                return name
        raise ValueError(
            f"{self.path} has no table with an rlnImageName column. "
            "Give the STAR file of extracted particles."
        )

    @property
    def rows(self) -> Table:
        return self.blocks[self.block_name]

    @property
    def optics(self) -> Table:
        return {label: np.ravel(column) for label, column in self.blocks.get("optics", {}).items()}

    @property
    def count(self) -> int:
        return len(self.rows["rlnImageName"])

    def has(self, label: str) -> bool:
        return label in self.rows or label in self.optics

    def _parse(self, table: Table, label: str) -> Float[np.ndarray, " rows"]:
        if label not in table:
            raise ValueError(f"{self.path} has no {label} column. Export it with that column.")
        try:
            return np.asarray_chkfinite(table[label], float)
        except ValueError:
            row = next(n for n, text in enumerate(table[label]) if not _is_number(text))
            raise ValueError(
                f"{self.path}: {label} is {table[label][row]!r} in row {row + 1}. "
                "Put a number there or remove the row."
            ) from None

    def _optics_row(self) -> Int[np.ndarray, " count"]:
        known, wanted = (self._parse(table, "rlnOpticsGroup") for table in (self.optics, self.rows))
        if (unknown := ~np.isin(wanted, known)).any():
            raise ValueError(
                f"{self.path}: row {unknown.argmax() + 1} is in optics group "
                f"{wanted[unknown][0]:g}. Add that group to data_optics."
            )
        if len(np.unique(known)) < len(known):
            raise ValueError(f"{self.path} lists an optics group twice. Give each its own number.")
        order = np.argsort(known)
        return order[np.searchsorted(known[order], wanted)]

    def numbers(self, label: str, default: float | None = None) -> Float[np.ndarray, " count"]:
        """A value per particle: its own, or else its optics group's, or else the default."""
        if label in self.optics and label not in self.rows:
            return self._parse(self.optics, label)[self._optics_row()]
        if default is not None and label not in self.rows:
            return np.full(self.count, default)
        return self._parse(self.rows, label)

    def pixel_sizes_A(self) -> Float[np.ndarray, " count"] | None:
        if self.has("rlnImagePixelSize"):
            return self.numbers("rlnImagePixelSize")
        if self.has("rlnDetectorPixelSize") and self.has("rlnMagnification"):
            return 1e4 * self.numbers("rlnDetectorPixelSize") / self.numbers("rlnMagnification")
        return None

    def ctf(self) -> CTF:
        """The optics of every particle, unless the file needs a model that jaxem lacks."""
        for data, unsupported in {
            "CTF-premultiplied images": self.numbers("rlnCtfDataAreCtfPremultiplied", 0).any(),
            "helical segments": self.has("rlnHelicalTubeID"),
            "tilt-series particles": self.has("rlnTomoName"),
        }.items():
            if unsupported:
                raise ValueError(f"{self.path} holds {data}. jaxem takes plain single particles.")
        ctf = CTF(**{field: self.numbers(*column) for field, column in _CTF_COLUMNS.items()})
        for problem, found in {
            "rlnDefocusU looks like µm, and must be in Å": 0 < np.abs(ctf.defocus_u_A).max() < 50,
            "rlnVoltage must be in kV": not 0
            < np.min(ctf.voltage_kV)
            <= np.max(ctf.voltage_kV)
            < 5e3,
            "rlnSphericalAberration must be in mm": np.max(ctf.spherical_aberration_mm) > 50,
            "rlnCtfScalefactor is 0 for every particle": not np.any(ctf.scale),
            "rlnAmplitudeContrast must be a fraction": np.abs(ctf.amplitude_contrast).max() > 1,
        }.items():
            if found:
                raise ValueError(f"{self.path}: {problem}. Correct that column.")
        return ctf

    def poses(self, pixel_size_A: float) -> Poses:
        if missing := [label for label in _ANGLES if not self.has(label)]:
            raise ValueError(
                f"{self.path} has no poses (no {', '.join(missing)}). "
                "Find them with `jaxem abinitio`, or give the STAR file of a refinement."
            )
        angles = np.stack([self.numbers(label) for label in _ANGLES], axis=1)
        if self.has(_ORIGINS_A[0]):
            labels, stated = _ORIGINS_A, self.pixel_sizes_A()
            unit_px = 1 / (pixel_size_A if stated is None else stated)
        else:
            labels, unit_px = _ORIGINS_PX, 1.0
        origins_px = np.stack([self.numbers(label, 0) * unit_px for label in labels], axis=1)
        rotations = jax.jit(jax.vmap(euler_to_matrix))(angles)
        return Poses(np.asarray(rotations), np.float32(origins_px * pixel_size_A))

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

    def class_scores(self) -> Float[np.ndarray, " count"] | None:
        """The scores of a 2D classification, if the file's classes and poses are still its own."""
        own = self.has("jaxemClassScore") and not self.numbers("rlnAngleTilt", 0).any()
        # Other programs pass our columns on, beside classes of their own.
        if own and (self.numbers("jaxemClassNumber") == self.class_numbers()).all():
            return self.numbers("jaxemClassScore")
        return None

    def take(self, rows: Int[np.ndarray, " chosen"]) -> "ParticleTables":
        """The same file with only these particles."""
        chosen = {label: column[rows] for label, column in self.rows.items()}
        return ParticleTables(self.path, self.blocks | {self.block_name: chosen})

    def with_columns(self, **columns: ArrayLike) -> "ParticleTables":
        """Add or replace particle columns. A single value serves every row."""
        rows = self.rows | {label: np.broadcast_to(c, self.count) for label, c in columns.items()}
        return ParticleTables(self.path, self.blocks | {self.block_name: rows})

    def with_poses(self, poses: Poses, pixel_size_A: float) -> "ParticleTables":
        """Set the pose columns and the pixel size they rest on, in this file's own generation."""
        angles = np.asarray(jax.jit(jax.vmap(matrix_to_euler))(poses.rotations))
        origins_A = np.asarray(poses.origins_A)
        columns = dict(zip(_ANGLES, angles.T, strict=True))
        if self.optics or self.has(_ORIGINS_A[0]):
            columns.update(zip(_ORIGINS_A, origins_A.T, strict=True))
        if not self.optics or self.has(_ORIGINS_PX[0]):
            columns.update(zip(_ORIGINS_PX, origins_A.T / pixel_size_A, strict=True))
        return self.with_columns(**columns)._with_pixel_size(pixel_size_A)

    def _with_pixel_size(self, pixel_size_A: float) -> "ParticleTables":
        stated = self.pixel_sizes_A()
        if stated is not None and np.allclose(stated, pixel_size_A, rtol=1e-3):
            return self
        if "rlnImagePixelSize" in self.rows:
            return self.with_columns(rlnImagePixelSize=pixel_size_A)
        if not self.optics:
            return self.with_columns(rlnDetectorPixelSize=pixel_size_A, rlnMagnification=1e4)
        sizes = np.full(len(self.optics["rlnOpticsGroup"]), pixel_size_A, float)
        return ParticleTables(
            self.path, self.blocks | {"optics": self.optics | {"rlnImagePixelSize": sizes}}
        )


def _is_number(text: str) -> bool:
    try:
        return bool(np.isfinite(float(text)))
    except ValueError:
        return False
