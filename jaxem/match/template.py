"""The template, cut to size and transformed once for all micrographs."""

from math import ceil
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Complex, Float

from jaxem.imaging import (
    OVERSAMPLING,
    angular_harmonics,
    extract_slice,
    fast_box,
    frequency_radius,
    oversampled_spectrum,
    polar_samples,
)

MAX_TEMPLATE_BOX = 512
_ENCLOSED_ENERGY = 0.999
_MEDIAN_OF_SQUARES = 0.455  # Of a standard normal variable.
_LEAST_BOX = 16
_FADED_RINGS = 3


@jax.jit
def _spectrum(volume: Float[Array, "box box box"]) -> Complex[Array, "grid grid half"]:
    """Faded out below Nyquist, where a sharp edge would ring beyond the box."""
    below_nyquist = len(volume) / 2 - frequency_radius(OVERSAMPLING * len(volume), 3) / OVERSAMPLING
    fade = jnp.clip(below_nyquist / _FADED_RINGS, 0, 1)
    return oversampled_spectrum(volume) * fade**2 * (3 - 2 * fade)


def _radius_px(energy: Float[np.ndarray, "box box box"], shell: np.ndarray) -> int:
    """The radius that holds nearly all the energy beyond that of the solvent's noise."""
    half = len(energy) // 2
    # The molecule seldom fills half of every outer shell.
    noise = min(
        np.median(energy[shell == outer]) for outer in (3 * half // 4, 7 * half // 8, half - 1)
    )
    shells = (np.bincount(shell.ravel(), weights)[:half] for weights in (energy.ravel(), None))
    total, voxels = map(np.cumsum, shells)
    noise_energy = noise / _MEDIAN_OF_SQUARES * voxels
    excess = total - noise_energy
    allowance = min(0.1 * noise_energy[-1], 0.05 * excess.max())
    return int(np.argmax(excess >= _ENCLOSED_ENERGY * excess.max() - allowance)) + 1


class Template(NamedTuple):
    """A map at the micrographs' pixel size. Build one with `Template.from_map`."""

    spectrum: Complex[Array, "grid grid half"]
    """The `oversampled_spectrum` of the smallest box that holds the molecule."""
    radius_px: float
    """The molecule's reach from the centre of the box."""
    offset_px: float
    """How far its own centre lies from there."""

    @classmethod
    def from_map(cls, volume: Float[ArrayLike, "box box box"]) -> "Template":
        if not hasattr(volume, "shape"):
            raise TypeError(
                f"Expected a map [box, box, box], not {type(volume).__name__}. For a file, give "
                "jaxem.io.read_template(path, pixel_size_A)."
            )
        volume = np.array(volume, np.float32, ndmin=1, copy=None)
        box = len(volume)
        if volume.shape != (box,) * 3 or box % 2 or not _LEAST_BOX <= box <= MAX_TEMPLATE_BOX:
            raise ValueError(
                f"A template must be a cube of even size, from {_LEAST_BOX} to "
                f"{MAX_TEMPLATE_BOX} voxels, not {volume.shape}."
            )
        x, y, z = np.meshgrid(*[np.arange(box, dtype="f") - box // 2] * 3, sparse=True)
        shell = np.sqrt(x**2 + y**2 + z**2).astype(np.int16)
        inside = shell < box // 2
        volume = np.where(inside, volume - volume.mean(where=~inside), 0)
        if not 0 < (peak := np.abs(volume).max()) < np.inf:
            raise ValueError("The template is blank or holds NaN. Give a map of the molecule.")
        volume /= peak
        radius = _radius_px(volume**2, shell)
        weight = volume**2 * (shell <= radius)
        offset = np.linalg.norm([np.sum(axis * weight) for axis in (x, y, z)]) / weight.sum()
        tight = min(box, fast_box(max(2 * radius, _LEAST_BOX)))
        kept = (slice((box - tight) // 2, (box + tight) // 2),) * 3
        return cls(_spectrum((volume * (shell < tight // 2))[kept]), radius, float(offset))

    @property
    def box(self) -> int:
        return len(self.spectrum) // OVERSAMPLING

    @property
    def border_px(self) -> float:
        """Nearer than this to a micrograph's edge, too much of a particle is missing."""
        return self.radius_px / 2


def ring_radii(rings: int) -> Float[np.ndarray, " rings"]:
    """The rings of `ring_harmonics`, in cycles per box. Mirrored in zero, they stay even."""
    return np.arange(rings, dtype=np.float32) + 0.5


def ring_harmonics(
    spectrum: Complex[Array, "*grid half"],
    rotation: Float[ArrayLike, "3 3"],
    rings: int,
    count: int,
) -> Complex[Array, "count rings"]:
    """The angular harmonics of a map's projection, or of a turned image, at `ring_radii`."""
    # Orders up to 2π r k occur, and 2 · angles − count is the first to alias onto those kept.
    angles = max(count, ceil((np.pi * rings + count) / 2))
    samples = polar_samples(rings, angles)
    frequencies = samples.frequencies * np.float32(ring_radii(rings)[:, None] / samples.shell)
    return angular_harmonics(extract_slice(spectrum, rotation, jnp.array(frequencies)), count)
