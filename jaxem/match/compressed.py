"""Scores of every pose of a grid, from one correlation of the micrograph with each kernel."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Complex, Float

from jaxem.geometry import Scalar
from jaxem.imaging import phasor
from jaxem.match.basis import TABLE_STEPS, Basis, unit_weights
from jaxem.match.blocks import SECTORS, best_orientations, device_blocks
from jaxem.match.filtering import FilteredMicrograph
from jaxem.match.grid import PoseGrid
from jaxem.match.moments import MomentForms, moment_forms, score_moments
from jaxem.match.scores import LatticeScores
from jaxem.match.tiles import LATTICE, Tiling, tile_corners
from jaxem.match.whitening import plane_frequencies
from jaxem.parallel import Progress, batch_size, silent


def tile_features(
    tile: Float[Array, "side side"],
    kernels: Float[Array, "harmonics rank table"],
    box: int,
    tiling: Tiling,
) -> Complex[Array, "pixels harmonics rank"]:
    """y_mj(x): the tile's correlation with each kernel, for templates that start at the lattice."""
    side, scored = len(tile), tiling.scored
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
        images = jnp.fft.ifft2(product, norm="forward")[:, :scored, :scored]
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


@partial(jax.jit, static_argnames=("box", "angles", "tiling"))
def _score_tile(
    image: Float[Array, "rows columns"],
    corner_px: tuple[int, int],
    basis: Basis,
    forms: MomentForms,
    box: int,
    angles: int,
    tiling: Tiling,
) -> tuple[Array, ...]:
    tile = jax.lax.dynamic_slice(image, corner_px, (tiling.to_px(tiling.transformed),) * 2)
    features = tile_features(tile, basis.kernels, box, tiling)
    size = LATTICE * batch_size(len(features) // LATTICE, LATTICE, device_blocks().pixels)

    def score(start: Array) -> tuple[Array, ...]:
        block = jax.lax.dynamic_slice_in_dim(features, start, size)
        return *best_orientations(block, basis.weights, angles), score_moments(block, forms, angles)

    starts = np.minimum(np.arange(0, len(features), size), len(features) - size)
    pixel = np.arange(len(features))
    block = np.minimum(pixel // size, len(starts) - 1)
    return tuple(
        field[block, pixel - starts[block]].reshape(tiling.scored, tiling.scored, *field.shape[2:])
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
) -> LatticeScores:
    """Every pose of the grid, at every point of the tiling's lattice on a micrograph."""
    scores = LatticeScores.empty(shape, SECTORS, grid, tiling.spacing_px)
    tiles, corners = tuple(tiling.counts(shape)), tile_corners(tiling, shape)
    for plane, offset_A in enumerate(grid.defocus_offsets_A):
        image, *focused = _focus(filtered, basis, offset_A, box, grid.angles, tiling, tiles)
        for number, corner in enumerate(corners):
            progress("Scoring poses", (plane + number / len(corners)) / len(grid.defocus_offsets_A))
            corner_px = tuple(map(tiling.to_px, corner))
            scores.record(
                corner, plane, *_score_tile(image, corner_px, *focused, box, grid.angles, tiling)
            )
    return scores
