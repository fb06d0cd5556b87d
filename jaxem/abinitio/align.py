"""The local search: from candidate poses to one pose per particle, and how well it fits."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jaxem.abinitio.insertion import spectrum_and_transfer
from jaxem.abinitio.reference import Reference
from jaxem.abinitio.sampling import draw
from jaxem.abinitio.search import origin_log_prior
from jaxem.abinitio.stage import Stage
from jaxem.abinitio.state import State
from jaxem.imaging import (
    CTF,
    Particles,
    Poses,
    centring_phase,
    disc_samples,
    extract_slice,
    noise_spectrum,
    noise_weights,
    refine_pose,
    search_shift,
    shift_log_likelihood,
)
from jaxem.parallel import map_batches

_GRID_STEP = 0.2  # In wavelengths of the low-pass limit.
# Any blob matches the molecule's outline, so only detail finer than this share of it marks junk.
_DETAIL_DIAMETERS = 0.3


class Fit(NamedTuple):
    """How particles compare with the reference at their poses."""

    gain: Float[Array, "*particles"]
    """The least-squares scale of the reference's detail in the image: about 1, and less in junk."""
    noise: Float[Array, "*particles shells"]


def align_locally(
    key: PRNGKeyArray,
    particles: Particles,
    candidates: Poses,
    reference: Reference,
    state: State,
    stage: Stage,
) -> tuple[Poses, Fit]:
    """Draw each particle's candidate and origin from their joint posterior, then polish them."""
    samples, field_A = disc_samples(particles.box), state.field_A
    frequencies = samples.frequencies / field_A
    weights = noise_weights(state.noise, samples, reference.limit_shell)
    first_detail = jnp.minimum(
        field_A / (_DETAIL_DIAMETERS * state.diameter_A), reference.limit_shell - 1
    )
    detail = weights * (samples.shell > first_detail)
    step_A = _GRID_STEP * field_A / reference.limit_shell
    steps_A = step_A * (jnp.arange(stage.shift_grid) - stage.shift_grid // 2)
    grid_A = jnp.stack(jnp.meshgrid(steps_A, steps_A), axis=-1).reshape(-1, 2)

    def align(key: PRNGKeyArray, image: Array, ctf: CTF, candidates: Poses) -> tuple[Poses, Fit]:
        observed, transfer = spectrum_and_transfer(image, ctf, field_A)

        def model_at(rotation: Array) -> Array:
            return transfer * extract_slice(reference.spectrum, rotation, samples.frequencies)

        def log_posterior(rotation: Array, origin_A: Array) -> Array:
            centred = observed * centring_phase(origin_A, frequencies)
            fit = shift_log_likelihood(grid_A, centred, model_at(rotation), weights, frequencies)
            return fit + origin_log_prior(origin_A[None] + grid_A, state)

        candidate = node = jnp.zeros((), int)
        if len(candidates.rotations) * len(grid_A) > 1:
            scores = jax.vmap(log_posterior)(*candidates).ravel()
            candidate, node = jnp.divmod(draw(key, scores), len(grid_A))
        rotation, origin_A = (
            candidates.rotations[candidate],
            candidates.origins_A[candidate] + grid_A[node],
        )
        if stage.polish == "pose":
            rotation, origin = refine_pose(
                rotation,
                origin_A / field_A,
                observed,
                transfer,
                weights,
                reference.spectrum,
                samples.frequencies,
            )
            origin_A = origin * field_A
        model = model_at(rotation)
        if stage.polish == "shift":
            origin_A = search_shift(origin_A, step_A, observed, model, weights, frequencies)
        centred = observed * centring_phase(origin_A, frequencies)
        gain = jnp.sum(detail * (centred * model.conj()).real) / (
            jnp.sum(detail * (model * model.conj()).real) + 1e-20
        )
        return Poses(rotation, origin_A), Fit(gain, noise_spectrum(centred - model, samples))

    keys = jax.random.split(key, particles.count)
    item_bytes = (100 + 32 * candidates.rotations.shape[1]) * samples.area.size
    return map_batches(
        jax.vmap(align), keys, particles.images, particles.ctf, candidates, item_bytes=item_bytes
    )
