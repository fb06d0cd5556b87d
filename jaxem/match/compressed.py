"""Scores of every pose of a grid, from one correlation of the micrograph with each kernel."""

from collections.abc import Iterator
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Complex, Float, Int

from jaxem.display import Progress, silent
from jaxem.geometry import Scalar
from jaxem.imaging import phasor
from jaxem.match.basis import TABLE_STEPS, Basis, unit_weights
from jaxem.match.blocks import SECTORS, best_orientations, device_blocks
from jaxem.match.filtering import FilteredMicrograph
from jaxem.match.grid import PoseGrid
from jaxem.match.moments import MomentForms, moment_forms, score_moments
from jaxem.match.resuming import stamped
from jaxem.match.scores import LatticeScores
from jaxem.match.tiles import LATTICE, Tiling
from jaxem.match.whitening import plane_frequencies
from jaxem.parallel import (
    NO_CHECKPOINT,
    Checkpoint,
    batch_size,
    fetch_behind,
    map_devices,
    replicate,
)


def tile_features(
    tile: Float[Array, "side side"],
    kernels: Float[Array, "harmonics rank table"],
    box: int,
    tiling: Tiling,
    first_row: Int[ArrayLike, ""] = 0,
) -> Complex[Array, "pixels harmonics rank"]:
    """y_mj(x): the tile's correlation with each kernel, for templates that start in a band."""
    side, scored, rows = len(tile), tiling.scored, tiling.band_rows
    cycles = np.rint(np.fft.fftfreq(tiling.transformed) * tiling.transformed).astype(np.int32)
    kx, ky = jnp.meshgrid(cycles / side, cycles / side)
    # Dropping the frequencies that the lattice cannot hold bins the tile.
    spectrum = jnp.fft.fft2(tile, norm="forward")[cycles][:, cycles] * phasor((kx + ky) * box / 2)
    entry = jnp.rint(jnp.hypot(kx, ky) * box * TABLE_STEPS).astype(int)
    theta_turns = jnp.arctan2(ky, kx) / (2 * jnp.pi)

    def correlate(harmonic: tuple[Array, Array]) -> Array:
        order, tables = harmonic
        product = (
            tables.take(entry, 1, mode="clip") * (spectrum * phasor(-order * theta_turns))[None]
        )
        images = jnp.fft.ifft2(product, norm="forward")
        images = jax.lax.dynamic_slice(images, (0, first_row, 0), (len(tables), rows, scored))
        return box * images.reshape(len(tables), -1).T

    return jax.lax.map(correlate, (jnp.arange(len(kernels)), kernels)).transpose(1, 0, 2)


@partial(jax.jit, static_argnames=("box", "angles", "tiling", "tiles"))
def _focus(
    filtered: FilteredMicrograph,
    basis: Basis,
    offset_A: Scalar,
    box: int,
    angles: int,
    tiling: Tiling,
    tiles: tuple[int, ...],
) -> tuple[Float[Array, "rows columns"], Basis, MomentForms]:
    """The image, padded to whole tiles, and the views, for one defocus."""
    shape, transfer = filtered.flipped.shape, filtered.transfer
    spectrum = transfer.refocus(jnp.fft.rfft2(filtered.matched), plane_frequencies(shape), offset_A)
    covered = (tiling.to_px((n - 1) * tiling.scored + tiling.transformed) for n in tiles)
    margins = [(0, max(need - size, 0)) for need, size in zip(covered, shape, strict=True)]
    weights = unit_weights(basis, box, transfer, offset_A)
    image = jnp.pad(jnp.fft.irfft2(spectrum), margins)
    return image, Basis(weights, basis.kernels), moment_forms(weights, angles)


def _score_band(
    place: Int[Array, "3"],
    image: Float[Array, "rows columns"],
    basis: Basis,
    forms: MomentForms,
    box: int,
    angles: int,
    tiling: Tiling,
) -> tuple[Array, ...]:
    """The place is the tile's first row and column in pixels, and the band's first row in it."""
    tile = jax.lax.dynamic_slice(image, place[:2], (tiling.to_px(tiling.transformed),) * 2)
    features = tile_features(tile, basis.kernels, box, tiling, place[2])
    size = LATTICE * batch_size(len(features) // LATTICE, LATTICE, device_blocks().pixels)

    def score(start: Array) -> tuple[Array, ...]:
        block = jax.lax.dynamic_slice_in_dim(features, start, size)
        return *best_orientations(block, basis.weights, angles), score_moments(block, forms, angles)

    starts = np.minimum(np.arange(0, len(features), size), len(features) - size)
    pixel = np.arange(len(features))
    block = np.minimum(pixel // size, len(starts) - 1)
    return tuple(
        field[block, pixel - starts[block]].reshape(-1, tiling.scored, *field.shape[2:])
        for field in jax.lax.map(score, starts)
    )


def compressed_scores(
    filtered: FilteredMicrograph,
    basis: Basis,
    box: int,
    grid: PoseGrid,
    tiling: Tiling,
    shape: tuple[int, ...],
    progress: Progress = silent,
    checkpoint: Checkpoint = NO_CHECKPOINT,
) -> LatticeScores:
    """Every pose of the grid, at every point of the tiling's lattice on a micrograph."""
    scores = LatticeScores.empty(shape, SECTORS, grid, tiling.spacing_px)
    checkpoint = stamped(checkpoint, tiling)
    done, arrays = checkpoint.restore((0, scores[:4]))
    scores = LatticeScores._make((*arrays, *scores[4:]))

    tiles, bands = tuple(tiling.counts(shape)), tiling.bands(shape)
    # A band that would reach beyond its tile starts earlier, and the rows it repeats are dropped.
    starts = [min(band.first_row, tiling.scored - tiling.band_rows) for band in bands]
    corners_px = [list(map(tiling.to_px, band.corner)) for band in bands]
    places = np.column_stack([corners_px, starts]).astype(np.int32)
    devices, total = jax.local_device_count(), len(grid.defocus_offsets_A) * len(bands)
    sizes = {"box": box, "angles": grid.angles, "tiling": tiling}

    def rounds() -> Iterator[tuple[int, np.ndarray, tuple[Array, ...]]]:
        for plane, offset_A in enumerate(grid.defocus_offsets_A):
            left = np.arange(max(done - plane * len(bands), 0), len(bands))
            if len(left):
                focused = replicate(_focus(filtered, basis, offset_A, tiles=tiles, **sizes))
            for first in range(0, len(left), devices):
                numbers = left[first : first + devices]
                dealt = np.resize(places[numbers], (devices, 3))
                yield plane, numbers, map_devices(_score_band, dealt, *focused, **sizes)

    progress("Scoring poses", done / total)
    for plane, numbers, fields in fetch_behind(rounds()):
        for device, number in enumerate(numbers):
            (row, column), first_row = bands[number]
            new = (field[device, first_row - starts[number] :] for field in fields)
            scores.record((row + first_row, column), plane, *new)
        recorded = plane * len(bands) + numbers[-1] + 1
        if checkpoint.due():
            checkpoint.save((recorded, scores[:4]))
        progress("Scoring poses", recorded / total)
    return scores
