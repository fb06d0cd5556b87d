"""Docking every pair of maps, and how alike they then are."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from math import ceil

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from jaxem.display import Progress, silent
from jaxem.ensemble.survey import COPY_BOX, centred_copy, find_extent
from jaxem.imaging import shell_mean, to_fourier
from jaxem.imaging.units import check_pixel_size
from jaxem.maps import (
    Frame,
    dock,
    flatten_solvent,
    fourier_correlation,
    move_to_frame,
    particle_mask,
)

MAX_MAPS = 50
"""The most maps in one comparison."""
_FIELD_DIAMETERS = 1.35
_MASK_BOXES, _DOCKED_BOXES = 1.15 / _FIELD_DIAMETERS, 1.06 / _FIELD_DIAMETERS
# In shells of the copies. Below the first, any lump of the right outline correlates.
_FIRST_SHELL, _USUAL_LAST_SHELL = 8, 16
_LAST_SHELL_LIMITS, _LEAST_SHELLS = (7, 40), 4
# Of the power in the shells of a molecule's outline. Proteins keep about 1e-2 in the usual band.
_POWER_FLOOR, _OUTLINE_SHELLS = 3e-4, slice(3, 6)

Volumes = Sequence[Float[ArrayLike, "z y x"]] | Float[np.ndarray | Array, "maps z y x"]


@dataclass(frozen=True)
class Comparison:
    """Maps docked in pairs. Entry [i, j] is of map i, docked on map j."""

    similarity: Float[np.ndarray, "maps maps"]
    """The mean FSC from `low_resolution_A` to `resolution_A`. Empty shells count as 0."""
    fsc: Float[np.ndarray, "maps maps shells"]
    """Shells are 1 / `field_A` apart."""
    matrices: Float[np.ndarray, "maps maps 3 3"]
    shifts_A: Float[np.ndarray, "maps maps 3"]
    """The point r of map j is `matrix @ r + shift_A` in map i, each from the centre of its box."""
    pixel_sizes_A: Float[np.ndarray, " maps"]
    shapes: list[tuple[int, ...]]
    extents_A: Float[np.ndarray, " maps"]
    """The diameter that each map shows."""
    diameter_A: float
    low_resolution_A: float
    resolution_A: float
    field_A: float
    copies: Float[np.ndarray, "maps box box box"]
    """What was compared: small, masked, and centred on each molecule."""
    centres_A: Float[np.ndarray, "maps 3"]
    """Of the copies, in their maps."""


def check_count(count: int) -> None:
    """Refuse too few maps to compare, or too many pairs."""
    if not 2 <= count <= MAX_MAPS:
        raise ValueError(f"Give from 2 to {MAX_MAPS} maps to compare, not {count}.")


@jax.jit
def _mask(copy: Float[ArrayLike, "box box box"]) -> tuple[Array, Float[Array, " shells"]]:
    """The masked copy, and its power in each shell."""
    masked = flatten_solvent(jnp.asarray(copy), particle_mask(np.shape(copy)[0], _MASK_BOXES))
    return masked, shell_mean(abs(to_fourier(masked)) ** 2)


@jax.jit
def _dock_pair(
    moving: Float[ArrayLike, "box box box"], fixed: Float[ArrayLike, "box box box"]
) -> tuple[Frame, Float[Array, " shells"]]:
    frame, _ = dock(moving, fixed, _DOCKED_BOXES * np.shape(fixed)[0] / 2)
    return frame, fourier_correlation(move_to_frame(moving, frame), fixed)


def _presence(power: Float[np.ndarray, "maps shells"]) -> Float[np.ndarray, "maps shells"]:
    """Near 1 where a map has detail, and 0 where it was filtered away, which the FSC ignores."""
    floor = _POWER_FLOOR * power[:, _OUTLINE_SHELLS].mean(axis=1, keepdims=True)
    return np.sqrt(power / (power + floor + 1e-30))


def _last_shell(field_A: float, resolution_A: float | None, pixel_size_A: float) -> int:
    wanted = round(field_A / resolution_A) if resolution_A else _USUAL_LAST_SHELL
    sampled, (least, most) = int(field_A / (2.2 * pixel_size_A)), _LAST_SHELL_LIMITS
    if sampled < least:
        raise ValueError(
            f"A molecule of {field_A / _FIELD_DIAMETERS:.0f} Å spans too few pixels of "
            f"{pixel_size_A:g} Å to be compared. Check the pixel sizes and the diameter."
        )
    if wanted < least:
        raise ValueError(
            f"At {resolution_A:g} Å only the outline of this molecule is left. Ask for a "
            f"resolution of {int(field_A / least)} Å or finer."
        )
    return min(wanted, sampled, most)


def similarity_matrix(
    volumes: Volumes,
    pixel_size_A: float | Sequence[float],
    *,
    diameter_A: float | None = None,
    resolution_A: float | None = None,
    names: Sequence[str] | None = None,
    progress: Progress = silent,
) -> Comparison:
    """Dock every pair of maps in both hands, and score it.

    Maps may differ in shape and pixel size. They are indexed one at a time and not kept, so
    `volumes` may read them from disk. `names` are for error messages.
    """
    count = len(volumes)
    check_count(count)
    if isinstance(volumes, list | tuple) and not all(hasattr(one, "shape") for one in volumes):
        raise TypeError("Expected maps as arrays, such as a result's .reconstruction.volume.")
    sizes_A = np.array(pixel_size_A, float, ndmin=1)
    if len(sizes_A) not in (1, count):
        raise ValueError(f"Give one pixel size, or one for each of the {count} maps.")
    if not all(0 < A < np.inf for A in (*sizes_A, diameter_A, resolution_A) if A is not None):
        raise ValueError("Pixel sizes, the diameter and the resolution must be positive.")
    sizes_A = np.resize(sizes_A, count)
    for size_A in sizes_A:
        check_pixel_size(size_A)
    names = names or [f"Map {index + 1}" for index in range(count)]

    progress("Finding the molecules", 0.0)
    extents = [find_extent(np.asarray(volumes[i]), sizes_A[i], names[i]) for i in range(count)]
    extents_A = np.array([extent.diameter_A for extent in extents])
    diameter_A = diameter_A or float(np.sort(extents_A)[count // 2])
    widest_A = np.max([max(extent.shape) for extent in extents] * sizes_A)
    if diameter_A > 2 * widest_A:
        raise ValueError(
            f"A diameter of {diameter_A:g} Å is far more than the maps' width of {widest_A:.0f} Å. "
            "Check it and the pixel size."
        )
    field_A = _FIELD_DIAMETERS * diameter_A
    last = _last_shell(field_A, resolution_A, np.sort(sizes_A)[count // 2])
    box = max(COPY_BOX, 8 * ceil(2.4 * last / 8))
    centres_A = np.array([extent.centre_A for extent in extents])
    masked = (
        _mask(centred_copy(np.asarray(volumes[i]), sizes_A[i], centres_A[i], field_A, box))
        for i in range(count)
    )
    copies, power = map(np.array, zip(*masked, strict=True))
    presence = _presence(power)
    if resolution_A is None:
        detailed = np.flatnonzero(np.sort(presence, axis=0)[count // 2, : last + 1] > 0.9)
        last = int(detailed.max(initial=min(last, _FIRST_SHELL + _LEAST_SHELLS - 1)))
    first = min(_FIRST_SHELL, last + 1 - _LEAST_SHELLS)

    fsc = np.ones((count, count, box // 2))
    matrices, shifts_A = np.tile(np.eye(3), (count, count, 1, 1)), np.zeros((count, count, 3))
    pairs = list(combinations(range(count), 2))
    for done, (j, i) in enumerate(pairs):
        progress("Docking pairs", done / len(pairs))
        (matrix, centre_px), fsc[i, j] = jax.device_get(_dock_pair(copies[i], copies[j]))
        shift_A = centres_A[i] + centre_px * field_A / box - matrix @ centres_A[j]
        matrices[i, j], shifts_A[i, j] = matrix, shift_A
        matrices[j, i], shifts_A[j, i], fsc[j, i] = matrix.T, -matrix.T @ shift_A, fsc[i, j]
    similarity = (fsc * presence[:, None] * presence)[..., first : last + 1].mean(axis=-1)
    np.fill_diagonal(similarity, 1)
    return Comparison(
        similarity=similarity,
        fsc=fsc,
        matrices=matrices,
        shifts_A=shifts_A,
        pixel_sizes_A=sizes_A,
        shapes=[extent.shape for extent in extents],
        extents_A=extents_A,
        diameter_A=diameter_A,
        low_resolution_A=field_A / first,
        resolution_A=field_A / last,
        field_A=field_A,
        copies=copies,
        centres_A=centres_A,
    )
