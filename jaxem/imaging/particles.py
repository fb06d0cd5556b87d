"""The particle-set and pose types."""

from dataclasses import fields
from typing import Any, NamedTuple

import equinox as eqx
import jax
import numpy as np
from jaxtyping import ArrayLike, Int

from jaxem.display import Tile, card_html
from jaxem.imaging.ctf import CTF, NO_CTF
from jaxem.imaging.units import check_ctf, check_pixel_size

MIN_BOX = 16
"""The least side of a particle that is read or extracted."""
MIN_DIAMETER_PX = 12
_SHOWN = 8


class Poses(NamedTuple):
    """Where particles are: image(p) = projection(p + origin), as in RELION."""

    rotations: Any
    """[count, 3, 3]"""
    origins_A: Any
    """[count, 2], as (x, y)."""

    def take(self, rows: ArrayLike | slice) -> "Poses":
        """The poses of some particles."""
        return Poses(self.rotations[rows], self.origins_A[rows])

    def checked(self, count: int) -> "Poses":
        """The same poses in NumPy, if they are rotation matrices and origins of so many images."""
        rotations, origins_A = (np.asarray(field, np.float32) for field in self)
        if rotations.shape != (count, 3, 3) or origins_A.shape != (count, 2):
            raise ValueError(
                f"Expected rotations [{count}, 3, 3] and origins [{count}, 2], not "
                f"{rotations.shape} and {origins_A.shape}. For angles, use euler_to_matrix."
            )
        errors = np.abs(rotations @ rotations.mT - np.eye(3, dtype="f")[None]).max(axis=(1, 2))
        proper = np.sum(np.cross(rotations[:, 0], rotations[:, 1]) * rotations[:, 2], axis=1) > 0
        if (wrong := ~(errors < 0.02) | ~proper | ~np.isfinite(origins_A).all(axis=1)).any():
            raise ValueError(
                f"Pose {wrong.argmax()} needs a rotation matrix, not a mirror, and a finite origin."
            )
        return Poses(rotations, origins_A)


class Particles(eqx.Module):
    """Square images of even size, with their optics. Build one with `Particles.from_arrays`."""

    images: Any
    """[count, box, box]: an array, or a lazy stack that an array of indices selects from."""
    ctf: CTF
    """Every field has one entry per image."""
    pixel_size_A: Any

    @classmethod
    def from_arrays(
        cls, images: Any, pixel_size_A: ArrayLike | None, ctf: CTF = NO_CTF
    ) -> "Particles":
        """Check shapes and units, and give each image its own copy of any scalar CTF field."""
        shape = np.shape(images)
        if len(shape) != 3 or shape[1] != shape[2] or shape[1] % 2 or 0 in shape:
            raise ValueError(f"Expected images [count, box, box] with an even box, not {shape}.")
        if pixel_size_A is None:
            raise ValueError("An array of images needs its pixel size. Give pixel_size_A, in Å.")
        check_pixel_size(pixel_size_A)
        check_ctf(ctf, shape[:1])
        each = (np.broadcast_to(np.float32(getattr(ctf, f.name)), shape[:1]) for f in fields(ctf))
        return cls(images, CTF(*each), np.asarray(pixel_size_A, np.float32)[()])

    @classmethod
    def of(cls, given: Any, pixel_size_A: ArrayLike | None, ctf: CTF | None) -> "Particles":
        """What a driver was given, checked: `Particles`, or images with their optics."""
        images = given
        if isinstance(given, Particles):
            if pixel_size_A is not None or ctf is not None:
                raise ValueError("Particles hold their own pixel size and CTF. Leave those out.")
            images, pixel_size_A, ctf = given.images, given.pixel_size_A, given.ctf
        elif not hasattr(given, "shape"):
            raise TypeError(
                f"Expected Particles or an array [count, box, box], not {type(given).__name__}. "
                "For a file, give jaxem.io.read_particles(path).particles."
            )
        if np.issubdtype(getattr(images, "dtype", float), np.complexfloating):
            raise ValueError("Expected real images, not spectra.")
        # Batches are cut on the host. On a device, each new size of batch would compile.
        images = np.asarray(images) if isinstance(images, jax.Array) else images
        return cls.from_arrays(images, pixel_size_A, NO_CTF if ctf is None else ctf)

    @property
    def count(self) -> int:
        return self.images.shape[0]

    @property
    def box(self) -> int:
        return self.images.shape[-1]

    @property
    def field_A(self) -> Any:
        """The side of the box in Å. Shell k has resolution field_A / k."""
        return self.box * self.pixel_size_A

    def take(self, indices: ArrayLike) -> "Particles":
        """The particles at the given indices, in memory."""
        images, ctf = jax.tree.map(lambda field: field[indices], (self.images, self.ctf))
        return Particles(images, ctf, self.pixel_size_A)

    def half_sets(self, halves: Int[ArrayLike, " count"] | None) -> Int[np.ndarray, " count"]:
        """The given half sets, checked, or else even and odd particles."""
        halves = np.arange(self.count) % 2 if halves is None else np.asarray(halves)
        if halves.shape != (self.count,) or set(np.unique(halves)) != {0, 1}:
            raise ValueError(
                f"Half sets need two particles or more, and a 0 or 1 for each of the {self.count}."
            )
        return halves.astype(np.int32)

    def check_diameter(self, diameter_A: float) -> None:
        """Refuse a diameter that the images cannot hold or resolve."""
        least_A = MIN_DIAMETER_PX * self.pixel_size_A
        if not least_A <= diameter_A <= 1.001 * self.field_A:
            raise ValueError(
                f"A diameter of {diameter_A:g} Å does not suit images {self.field_A:.1f} Å wide: "
                f"it must lie between {least_A:.1f} Å and that width. "
                "Check the diameter and the pixel size."
            )

    def facts(self) -> dict[str, str]:
        """The count, the sizes and the defocus, in words."""
        defocus_um = 1e-4 * np.array([self.ctf.defocus_u_A, self.ctf.defocus_v_A])
        span = f"{defocus_um.min():.2f} to {defocus_um.max():.2f} µm"
        return {
            "Images": f"{self.count:,} of {self.box} pixels at {float(self.pixel_size_A):g} Å",
            "Defocus": span if defocus_um.any() else "none",
        }

    def tiles(self) -> list[Tile]:
        """The first images, with their indices."""
        first = np.asarray(self.images[np.arange(min(self.count, _SHOWN))], np.float32)
        return [Tile(str(index), image) for index, image in enumerate(first)]

    def _repr_html_(self) -> str:
        return card_html("Particles", self.facts(), self.tiles())


class Batch(NamedTuple):
    """`prepared` particles, with their places in the whole set."""

    particles: Particles
    indices: Int[ArrayLike, " count"]
