"""The plain form of the search, with one Fourier transform of the micrograph for every pose."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from jaxem.display import Progress, silent
from jaxem.geometry import Scalar, euler_to_matrix
from jaxem.imaging import project_spectrum
from jaxem.match.filtering import FilteredMicrograph
from jaxem.match.grid import PoseGrid
from jaxem.match.scores import LatticeScores
from jaxem.match.template import Template
from jaxem.match.whitening import plane_frequencies


def correlation_map(
    filtered: FilteredMicrograph,
    template: Template,
    rotation: Float[ArrayLike, "3 3"],
    offset_A: Scalar,
) -> Float[Array, "rows columns"]:
    """c(x) = Σ_u Y(x + u) t(u) / ‖t‖ for one pose, where t is the filtered projection.

    Entry [y, x] is for a particle centred on that pixel. Those beyond the micrograph mean nothing.
    """
    shape, transfer = filtered.flipped.shape, filtered.transfer
    frequencies = plane_frequencies(shape)
    image = transfer.refocus(jnp.fft.rfft2(filtered.matched), frequencies, offset_A)
    projection = jnp.fft.rfft2(project_spectrum(template.spectrum, rotation), shape)
    power = (projection.real**2 + projection.imag**2) * transfer.at(frequencies, offset_A) ** 2
    norm = jnp.sqrt((2 * power.sum() - power[:, 0].sum()) / filtered.flipped.size)
    return jnp.fft.irfft2(image * projection.conj(), shape) / norm


@jax.jit
def _score_plane(
    filtered: FilteredMicrograph,
    template: Template,
    angles_deg: Float[Array, "views angles 3"],
    offset_A: Scalar,
) -> tuple[Array, ...]:
    def add_pose(found: tuple, pose: tuple) -> tuple[tuple, None]:
        (snr, orientation, sums), (number, angles_deg) = found, pose
        score = correlation_map(filtered, template, euler_to_matrix(angles_deg), offset_A)[
            ..., None
        ]
        sums += jnp.concatenate([score, score**2], axis=2)
        return (jnp.maximum(score, snr), jnp.where(score > snr, number, orientation), sums), None

    def add_view(found: tuple, poses: tuple) -> tuple[tuple, None]:
        # Sums are taken view by view, since float32 cannot add up millions of terms in a row.
        *best, sums = jax.lax.scan(add_pose, (*found[:2], jnp.zeros_like(found[2])), poses)[0]
        return (*best, found[2] + sums / numbers.size), None

    numbers = jnp.arange(angles_deg.size // 3).reshape(angles_deg.shape[:2])
    zero = jnp.zeros((*filtered.flipped.shape, 1))
    start = zero - jnp.inf, zero.astype(int), zero.repeat(2, axis=2)
    return jax.lax.scan(add_view, start, (numbers, angles_deg))[0]


def reference_scores(
    filtered: FilteredMicrograph,
    template: Template,
    grid: PoseGrid,
    shape: tuple[int, ...],
    progress: Progress = silent,
) -> LatticeScores:
    """Every pose of the grid at every pixel of a micrograph of this shape, by `correlation_map`."""
    scores = LatticeScores.empty(shape, 1, grid, 1.0)
    angles_deg = grid.angles_deg(np.arange(grid.orientations).reshape(-1, grid.angles))
    for plane, offset_A in enumerate(grid.defocus_offsets_A):
        progress("Scoring poses", plane / len(grid.defocus_offsets_A))
        scores.record((0, 0), plane, *_score_plane(filtered, template, angles_deg, offset_A))
    return scores
