"""The particle-set and pose types."""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import numpy as np
from jaxtyping import ArrayLike, Int

from jaxem.imaging.ctf import CTF, NO_CTF

MIN_DIAMETER_PX = 12


class Poses(NamedTuple):
    """Where particles are: image(p) = projection(p + origin), as in RELION."""

    rotations: Any
    """[count, 3, 3]"""
    origins_A: Any
    """[count, 2], as (x, y)."""


class Particles(eqx.Module):
    """Square images of even size, with their optics. Build one with `Particles.from_arrays`."""

    images: Any
    """[count, box, box]: an array, or a lazy stack that an array of indices selects from."""
    ctf: CTF
    """Every field has one entry per image."""
    pixel_size_A: Any

    @classmethod
    def from_arrays(cls, images: Any, pixel_size_A: float, ctf: CTF = NO_CTF) -> "Particles":
        """Check the shapes, and give each image its own copy of any scalar CTF field."""
        shape = images.shape
        if len(shape) != 3 or shape[1] != shape[2] or shape[1] % 2 or 0 in shape:
            raise ValueError(f"Expected images [count, box, box] with an even box, not {shape}.")
        if not 0 < pixel_size_A < np.inf:
            raise ValueError(f"The pixel size must be positive, in Å, not {pixel_size_A}.")
        if any(np.shape(field) not in ((), shape[:1]) for field in jax.tree.leaves(ctf)):
            raise ValueError(f"Each CTF field must be one number, or {shape[0]}: one per image.")
        ctf = jax.tree.map(lambda field: np.broadcast_to(np.float32(field), shape[:1]), ctf)
        return cls(images, ctf, np.float32(pixel_size_A))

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


class Batch(NamedTuple):
    """`prepared` particles, with their places in the whole set."""

    particles: Particles
    indices: Int[ArrayLike, " count"]
