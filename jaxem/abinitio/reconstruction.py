"""A map from particles whose poses are known."""

from functools import partial
from math import ceil
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from jaxem.abinitio.insertion import insert_particles, spread_over_mates
from jaxem.geometry import point_group
from jaxem.imaging import Particles, Poses, fast_box, fourier_crop
from jaxem.maps import (
    Sums,
    empty_sums,
    flatten_solvent,
    fourier_correlation,
    half_maps,
    ml_map,
    particle_mask,
    resolution_A,
    soft_sphere,
)
from jaxem.parallel import (
    Contrast,
    Progress,
    contrast_sign,
    device_memory_bytes,
    prepared,
    silent,
    stream,
    typical_deviation,
    usable_images,
)

_PEAK_BYTES_PER_VOXEL = 400
# Times the box, this many slices fill Fourier space. Fewer particles are repeated at their mates.
_SLICES_PER_PIXEL = 60
_OUTLIER_DEVIATIONS = 2.0


class Reconstruction(NamedTuple):
    """Maps on the input's box and pixel size, with protein white and the corners cleared."""

    volume: Float[np.ndarray, "box box box"]
    """ML-regularised."""
    half_maps: Float[np.ndarray, "2 box box box"]
    """Unfiltered."""
    pixel_size_A: float
    fsc: Float[np.ndarray, " shells"]
    """Of the half maps inside the spherical mask, out to the last shell that was reconstructed."""
    usable: Bool[np.ndarray, " count"]
    """False for blank or non-finite images, which were left out."""
    contrast_sign: float
    """−1 if the images show protein dark."""

    @property
    def field_A(self) -> float:
        return len(self.volume) * self.pixel_size_A

    def resolution_A(self, threshold: float = 0.143) -> float:
        """Where the half maps' FSC falls under the threshold."""
        return float(jax.jit(resolution_A)(self.fsc, self.field_A, threshold))


_spread = jax.jit(spread_over_mates)
_insert = jax.jit(insert_particles, donate_argnums=0)


@partial(jax.jit, static_argnames="box")
def _finish(
    sums: Sums, group: Array, diameter_boxes: float, box: int
) -> tuple[Array, Array, Array]:
    halves = half_maps(sums, group)
    mask = particle_mask(sums.box, diameter_boxes)
    fsc = fourier_correlation(*(flatten_solvent(half, mask) for half in halves))

    def at_full_size(volume: Array) -> Array:
        # Few views see the box's corners, so they hold little but noise.
        return flatten_solvent(
            fourier_crop(volume, box) * sums.box / box, soft_sphere(box, 3, box / 2 + 1, 3)
        )

    return at_full_size(ml_map(sums, fsc, group)), jax.lax.map(at_full_size, halves), fsc


def reconstruct(
    particles: Particles,
    poses: Poses,
    *,
    symmetry: str = "C1",
    weights: Float[ArrayLike, " count"] | None = None,
    halves: Int[ArrayLike, " count"] | None = None,
    diameter_A: float | None = None,
    limit_A: float | None = None,
    contrast: Contrast = "auto",
    unit_variance: bool = False,
    progress: Progress = silent,
) -> Reconstruction:
    """Solve equation 5 for the map and its half maps.

    Poses must be on the axes of `symmetry`. `diameter_A` sets the mask for the FSC. Detail is kept
    to `limit_A`, or by default as far toward Nyquist as the device's memory allows.
    `unit_variance` gives all images one scale; otherwise the map projects to their own values,
    less their means, and only images with over twice the usual contrast are scaled down.
    """
    group, count, field_A = point_group(symmetry), particles.count, float(particles.field_A)
    poses = Poses(*(np.asarray(field, np.float32) for field in poses))
    if poses.rotations.shape != (count, 3, 3) or poses.origins_A.shape != (count, 2):
        raise ValueError(f"Expected rotations [{count}, 3, 3] and origins [{count}, 2].")
    if np.ptp(poses.rotations[:, 2], axis=0).max() < 1e-4:
        raise ValueError(
            "All particles have the same viewing direction, so these are not 3D poses. "
            "Find the poses with `jaxem abinitio`."
        )
    halves, usable = particles.half_sets(halves), usable_images(particles)
    weights = np.float32(usable) * np.asarray(1 if weights is None else weights, np.float32)
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError("Weights must be finite, and not negative.")
    if not np.bincount(halves, weights).all():
        raise ValueError(
            "In one half set, every image is blank, not finite or of weight 0. Remove those rows."
        )
    diameter_A = diameter_A or 0.9 * field_A
    sign = contrast_sign(particles, diameter_A, contrast)

    box = min(
        particles.box, fast_box((0.6 * device_memory_bytes() / _PEAK_BYTES_PER_VOXEL) ** (1 / 3))
    )
    if limit_A:
        box = min(box, fast_box(max(2 * field_A / limit_A + 2, 8)))
    unit = 0.0 if unit_variance else _OUTLIER_DEVIATIONS * typical_deviation(particles, usable)
    source, sums = prepared(particles, sign, particles.box, box, unit), empty_sums(box)
    copies = min(len(group), ceil(_SLICES_PER_PIXEL * box / count))
    for indices, valid in stream(count, 4 * particles.box**2):
        progress("Reconstructing", indices[0] / count)
        batch, chosen = source.take(indices), Poses(*(field[indices] for field in poses))
        for copy in range(copies):
            mates = _spread(chosen, group, indices // 2 * copies + copy)
            sums = _insert(sums, batch, mates, weights[indices] * valid, halves[indices])
        jax.block_until_ready(sums)  # Reading must not run far ahead of the device.
    volume, pair, fsc = map(np.asarray, _finish(sums, group, diameter_A / field_A, particles.box))
    progress("Reconstructing", 1.0)
    return Reconstruction(
        volume * (unit or 1), pair * (unit or 1), field_A / particles.box, fsc, usable, sign
    )
