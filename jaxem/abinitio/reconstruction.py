"""A map from particles whose poses are known."""

from functools import partial
from math import ceil
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int, Real

from jaxem.abinitio.insertion import insert_particles, spread_over_mates
from jaxem.abinitio.views import view_colours
from jaxem.display import (
    Progress,
    Tile,
    displayed,
    progress_between,
    projection_tiles,
    show_progress,
    silent,
)
from jaxem.geometry import point_group
from jaxem.imaging import CTF, Particles, Poses, fast_box, fourier_crop
from jaxem.maps import (
    Sums,
    cross_power,
    empty_sums,
    flatten_solvent,
    fourier_correlation,
    half_maps,
    in_pairs,
    ml_map,
    particle_mask,
    resize_sums,
    resolution_A,
    soft_sphere,
)
from jaxem.parallel import (
    NO_CHECKPOINT,
    Checkpoint,
    Contrast,
    contrast_sign,
    device_memory_bytes,
    from_first_host,
    least_on_any_host,
    prepared,
    sum_particles,
    typical_deviation,
    usable_images,
)

GOLD_STANDARD = 0.143
"""The FSC of independent half maps at which the resolution is read."""
_PEAK_BYTES_PER_VOXEL = 400
# Times the box, this many slices fill Fourier space. Fewer particles are repeated at their mates.
_SLICES_PER_PIXEL = 60
_OUTLIER_DEVIATIONS = 2.0
# Per diameter. Wrongly placed views stop agreeing well before this.
_VIEW_SHELLS = 22


@displayed
class Reconstruction(NamedTuple):
    """Maps on the input's box and pixel size, with protein white and the corners cleared."""

    volume: Float[np.ndarray, "box box box"]
    """ML-regularised."""
    half_maps: Float[np.ndarray, "2 box box box"]
    """Unfiltered."""
    pixel_size_A: float
    fsc: Float[np.ndarray, " shells"]
    """Of the half maps inside the spherical mask, out to the last shell that was reconstructed."""
    cross_view_fsc: Float[np.ndarray, " shells"] | None
    """The part of that FSC which remains between particles of different views. It ends sooner."""
    diameter_A: float
    """Of that mask."""
    group: Float[np.ndarray, "order 3 3"]
    usable: Bool[np.ndarray, " count"]
    """False for blank or non-finite images, which were left out."""
    contrast_sign: float
    """−1 if the images show protein dark."""

    @property
    def field_A(self) -> float:
        return len(self.volume) * self.pixel_size_A

    @property
    def band_limit_A(self) -> float:
        return self.field_A / (len(self.fsc) - 1)

    def resolution_A(self, threshold: float = GOLD_STANDARD, across_views: bool = False) -> float:
        """Where the half maps' FSC, or `cross_view_fsc`, falls under the threshold."""
        curve = self.cross_view_fsc if across_views else self.fsc
        return float(jax.jit(resolution_A)(curve, self.field_A, threshold))

    def facts(self) -> dict[str, str]:
        """The resolution in words, with what it rests on."""
        return {
            "Resolution": f"{self.resolution_A():.1f} Å at half-map FSC = {GOLD_STANDARD}, if the "
            f"half sets were aligned apart; band limit {self.band_limit_A:.1f} Å"
        }

    def tiles(self) -> list[Tile]:
        return projection_tiles(self.volume)


def _insert_at_mates(
    sums: Sums,
    weights: Float[Array, " count"],
    particles: Particles,
    poses: Poses,
    parts: Int[Array, " count"],
    pairs: Int[Array, " count"],
    group: Float[Array, "order 3 3"],
    copies: Int[Array, ""],
) -> Sums:
    def insert(copy: Array, sums: Sums) -> Sums:
        mates = spread_over_mates(poses, group, pairs * copies + copy)
        return insert_particles(sums, particles, mates, weights, parts)

    return jax.lax.fori_loop(0, copies, insert, sums)


@partial(jax.jit, static_argnames=("box", "view_box"))
def _finish(
    sums: Sums, group: Array, diameter_boxes: float, box: int, view_box: int
) -> tuple[Array, Array, Array, Array | None]:
    """From the sums of two half sets, or of half set h and view colour c as entry 2c + h."""
    quarters, sums = sums, Sums(*(part.sum(axis=0) for part in in_pairs(sums)))

    def masked(volumes: Array) -> Array:
        mask = particle_mask(volumes.shape[-1], diameter_boxes)
        return jax.vmap(flatten_solvent, (0, None))(volumes, mask)

    halves = half_maps(sums, group)
    even, odd = masked(halves)
    fsc, cross_view_fsc = fourier_correlation(even, odd), None
    if view_box:
        a, b, c, d = masked(half_maps(resize_sums(quarters, view_box), group))
        # A map's values are per voxel of depth, so a smaller box has larger ones.
        cross = (cross_power(a, d) + cross_power(b, c)) / 2 * (view_box / sums.box) ** 2
        power = jnp.sqrt(cross_power(even, even)) * jnp.sqrt(cross_power(odd, odd))
        cross_view_fsc = (cross / (power[: len(cross)] + 1e-30))[:-1]

    def at_full_size(volume: Array) -> Array:
        # Few views see the box's corners, so they hold little but noise.
        return flatten_solvent(
            fourier_crop(volume, box) * sums.box / box, soft_sphere(box, 3, box / 2 + 1, 3)
        )

    return (
        at_full_size(ml_map(sums, fsc, group)),
        jax.lax.map(at_full_size, halves),
        fsc,
        cross_view_fsc,
    )


def reconstruct_states(
    particles: Particles,
    poses: Poses,
    labels: Int[ArrayLike, " count"],
    states: int,
    *,
    symmetry: str = "C1",
    weights: Float[ArrayLike, " count"] | None = None,
    halves: Int[ArrayLike, " count"] | None = None,
    diameter_A: float | None = None,
    limit_A: float | None = None,
    contrast: Contrast = "auto",
    unit_variance: bool = False,
    across_views: bool = False,
    usable: Bool[np.ndarray, " count"] | None = None,
    progress: Progress = silent,
    checkpoint: Checkpoint = NO_CHECKPOINT,
) -> list[Reconstruction]:
    """Solve equation 5 for each state's map and half maps: zeros, if it lacks a half set.

    Poses must be on the axes of `symmetry`. `diameter_A` sets the mask for the FSC. Detail is kept
    to `limit_A`, or by default as far toward Nyquist as the device's memory allows.
    `unit_variance` gives all images one scale; otherwise the map projects to their own values,
    less their means, and only images with over twice the usual contrast are scaled down.
    `across_views` adds the `cross_view_fsc`. `usable` spares the pass of `usable_images`.
    """
    group, count, field_A = point_group(symmetry), particles.count, float(particles.field_A)
    poses = Poses(*poses).checked(count)
    if np.ptp(poses.rotations[:, 2], axis=0).max() < 1e-4:
        raise ValueError(
            "All particles have the same viewing direction, so these are not 3D poses. "
            "Find the poses with abinitio."
        )
    halves = particles.half_sets(halves)
    if usable is None:
        usable = usable_images(
            particles, checkpoint.part("usable"), progress_between(progress, 0, 0)
        )
    if weights is not None and np.shape(weights) != (count,):
        raise ValueError(f"Expected weights [{count}], not {np.shape(weights)}.")
    weights = np.float32(usable) * np.asarray(1 if weights is None else weights, np.float32)
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError("Weights must be finite, and not negative.")
    if not np.bincount(halves, weights).all():
        raise ValueError(
            "In one half set, every image is blank, not finite or of weight 0. Remove those rows."
        )
    diameter_A = diameter_A or 0.9 * field_A
    sign = contrast_sign(particles, diameter_A, contrast)

    parts = halves + 2 * view_colours(poses.rotations[:, 2], group) if across_views else halves
    voxel_bytes = _PEAK_BYTES_PER_VOXEL * (1.5 if across_views else 1)
    memory_bytes = least_on_any_host(device_memory_bytes())
    box = min(particles.box, fast_box((0.6 * memory_bytes / voxel_bytes) ** (1 / 3)))
    if limit_A:
        box = min(box, fast_box(max(2 * field_A / limit_A + 2, 8)))
    view_box = min(box, fast_box(2 * _VIEW_SHELLS * field_A / diameter_A + 4)) * across_views
    unit = 0.0 if unit_variance else _OUTLIER_DEVIATIONS * typical_deviation(particles, usable)
    source = prepared(particles, sign, particles.box, box, unit)

    def of_state(label: int) -> Reconstruction:
        own = weights * (np.asarray(labels) == label)
        own *= np.bincount(halves, own).all()
        copies = min(len(group), ceil(_SLICES_PER_PIXEL * box / max(int(np.count_nonzero(own)), 1)))
        sums = sum_particles(
            _insert_at_mates,
            jax.eval_shape(partial(empty_sums, box, halves=4 if across_views else 2)),
            source,
            own,
            (poses, parts, np.arange(count) // 2),
            group,
            copies,
            read_box=particles.box,
            checkpoint=checkpoint.part(f"map{label + 1}"),
            progress=progress_between(progress, label / states, (label + 1) / states),
            task="Reconstructing",
        )
        volume, pair, *curves = jax.device_get(
            _finish(sums, group, diameter_A / field_A, particles.box, view_box)
        )
        fsc, across = from_first_host(curves)  # Hosts must reach one verdict.
        volume, pair, pixel_size_A = volume * (unit or 1), pair * (unit or 1), field_A / len(volume)
        return Reconstruction(
            volume, pair, pixel_size_A, fsc, across, diameter_A, group, usable, sign
        )

    reconstructions = [of_state(label) for label in range(states)]
    progress("Reconstructing", 1.0)
    return reconstructions


def reconstruct(
    particles: Particles | Real[ArrayLike, "count box box"],
    poses: Poses,
    *,
    pixel_size_A: float | None = None,
    ctf: CTF | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Reconstruction:
    """One map of all the particles. The options are those of `reconstruct_states`.

    An array of images needs `pixel_size_A`, and `ctf` unless it has none.
    """
    particles = Particles.of(particles, pixel_size_A, ctf)
    if not isinstance(poses, tuple) or len(poses) != 2:
        raise TypeError(
            "Expected Poses(rotations, origins_A), such as a result's .poses, "
            f"not {type(poses).__name__}."
        )
    with show_progress(progress) as shown:
        labels = np.zeros(particles.count, int)
        return reconstruct_states(particles, poses, labels, 1, progress=shown, **options)[0]
