"""The exact mean and deviation of the score at a few places, without their maps."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxem.display import Progress, silent
from jaxem.imaging import fourier_shift, oversampled_spectrum
from jaxem.maps import soft_sphere
from jaxem.match.basis import Basis, ring_kernels, unit_weights
from jaxem.match.exact import cut_patch
from jaxem.match.filtering import FilteredMicrograph
from jaxem.match.moments import MomentForms, moment_forms, score_moments
from jaxem.match.resuming import resumable_chunks
from jaxem.match.search import Search
from jaxem.match.template import ring_harmonics, ring_radii
from jaxem.match.whitening import Transfer
from jaxem.parallel import NO_CHECKPOINT, Checkpoint, map_batches, replicate


@partial(jax.jit, static_argnames=("box", "angles"))
def _operators(
    basis: Basis, transfer: Transfer, offsets_A: Float[Array, " planes"], box: int, angles: int
) -> tuple[Float[Array, "harmonics rank rings"], MomentForms]:
    def forms(offset_A: Array) -> MomentForms:
        return moment_forms(unit_weights(basis, box, transfer, offset_A), angles)

    return ring_kernels(basis, box), jax.lax.map(forms, offsets_A)


def _moments_at(
    positions_px: Float[Array, "count 2"],
    filtered: FilteredMicrograph,
    kernels: Float[Array, "harmonics rank rings"],
    forms: MomentForms,
    offsets_A: Float[Array, " planes"],
    angles: int,
) -> Float[Array, "count 2"]:
    count, _, rings = kernels.shape
    box, radii = 2 * rings, ring_radii(rings)

    @partial(jax.vmap, in_axes=(None, 0))
    @partial(jax.vmap, in_axes=(0, None))
    def expand(image: Array, position_px: Array) -> Array:
        centre_px = jnp.rint(position_px)
        patch = fourier_shift(cut_patch(image, centre_px, box), centre_px - position_px)
        spectrum = oversampled_spectrum(patch * soft_sphere(box, 2, box / 2 - 1, 2))
        return ring_harmonics(spectrum, jnp.eye(3), rings, count)

    pairs = map_batches(partial(expand, filtered.matched), positions_px, item_bytes=400 * box**2)
    frequencies = np.stack([radii, 0 * radii])[:, None, None] / box

    def plane_moments(plane: tuple[Array, MomentForms]) -> Array:
        harmonics = filtered.transfer.refocus(pairs.swapaxes(0, 1), frequencies, plane[0])
        parts = jnp.stack([harmonics.real, harmonics.imag])
        real, imag = jnp.einsum("pcmk,mjk->pcmj", parts, kernels, precision="highest")
        return score_moments(jax.lax.complex(real, imag), plane[1], angles)

    return jax.lax.map(plane_moments, (offsets_A, forms)).mean(axis=0)


def exact_moments(
    filtered: FilteredMicrograph,
    search: Search,
    positions_px: Float[np.ndarray, "count 2"],
    progress: Progress = silent,
    checkpoint: Checkpoint = NO_CHECKPOINT,
) -> Float[np.ndarray, "count 2"]:
    """The mean and mean square of the score over all poses, at these (x, y)."""
    (_, angles, offsets_A), box = search.survey, search.template.box
    operators = _operators(search.survey_basis, filtered.transfer, offsets_A, box, angles)
    return resumable_chunks(
        _moments_at,
        positions_px,
        *replicate((filtered, *operators, offsets_A)),
        like=0,
        item_bytes=400 * box**2,
        checkpoint=checkpoint,
        progress=progress,
        angles=angles,
    )
