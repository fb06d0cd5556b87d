"""The local search: from a particle's candidate poses to one pose, and how well it fits."""

from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Complex, Float, Int, PRNGKeyArray

from jaxem.geometry import Scalar
from jaxem.imaging.ctf import CTF, spectrum_and_transfer
from jaxem.imaging.draws import draw
from jaxem.imaging.noise import noise_spectrum, noise_weights
from jaxem.imaging.objective import Objective
from jaxem.imaging.particles import Poses
from jaxem.imaging.projection import extract_slice
from jaxem.imaging.refine import refine_pose
from jaxem.imaging.samples import disc_samples
from jaxem.imaging.shifts import centring_phase, search_shift, shift_log_likelihood

Polish = Literal["none", "shift", "pose"]
"""What is refined off the grid: nothing, the origin by L-BFGS, or the pose by Gauss–Newton."""

_GRID_STEP = 0.2  # In wavelengths of the low-pass limit.
# Any blob matches the molecule's outline, so only detail finer than this share of it marks junk.
_DETAIL_DIAMETERS = 0.3
# Of the gain of a typical good particle, which is the upper quartile even when half are junk.
_JUNK_GAIN, _JUNK_SOFTNESS = 0.7, 0.07


class Fit(NamedTuple):
    """How particles compare with their references at their poses."""

    gain: Float[Array, "*particles"]
    """The least-squares scale of the reference's detail in the image: about 1, and less in junk."""
    explained: Float[Array, "*particles"]
    """1 − |image − CTF · reference|² / |image|², both weighted by the noise."""
    noise: Float[Array, "*particles shells"]


class Candidates(NamedTuple):
    """What a particle might be: poses, each of one reference."""

    poses: Poses
    labels: Int[Array, "*particles candidates"]


def particle_weights(
    fit: Fit, noise: Float[Array, " shells"], peers: Bool[Array, " particles"] | bool = True
) -> Float[Array, " particles"]:
    """Near 1 for particles, and near 0 for images with too little detail or too much else.

    The `peers` set what is usual.
    """
    misfit = jnp.mean(fit.noise[:, 1:] / noise[None, 1:], axis=1)
    excess = jnp.maximum(misfit / jnp.nanmedian(jnp.where(peers, misfit, jnp.nan)), 1)
    gain = fit.gain / jnp.sqrt(excess)
    typical = jnp.maximum(jnp.nanquantile(jnp.where(peers, gain, jnp.nan), 0.75), 1e-6)
    return jax.nn.sigmoid((gain / typical - _JUNK_GAIN) / _JUNK_SOFTNESS) / excess


def align_particle(
    key: PRNGKeyArray,
    image: Float[Array, "box box"],
    ctf: CTF,
    candidates: Candidates,
    spectra: Complex[Array, "references *grid half"],
    objective: Objective,
    limit_shell: Scalar,
    shift_grid: int,
    polish: Polish,
) -> tuple[Int[Array, ""], Poses, Fit]:
    """Draw a candidate and an origin near its own from their joint posterior, then polish them.

    Each reference is an `oversampled_spectrum`. Origins are tried on a square of `shift_grid` nodes
    a side. The first result is the label of the candidate that was drawn.
    """
    samples, field_A = disc_samples(len(image)), objective.field_A
    frequencies = samples.frequencies / field_A
    weights = noise_weights(objective.noise, samples, limit_shell)
    step_A = _GRID_STEP * field_A / limit_shell
    steps_A = step_A * (jnp.arange(shift_grid) - shift_grid // 2)
    grid_A = jnp.stack(jnp.meshgrid(steps_A, steps_A), axis=-1).reshape(-1, 2)
    observed, transfer = spectrum_and_transfer(image, ctf, field_A)

    def log_posterior(candidate: Candidates) -> Array:
        (rotation, origin_A), label = candidate
        centred = observed * centring_phase(origin_A, frequencies)
        model = transfer * extract_slice(spectra, rotation, samples.frequencies, label)
        fit = shift_log_likelihood(grid_A, centred, model, weights, frequencies)
        return fit + objective.origin_log_prior(origin_A[None] + grid_A)

    count = len(candidates.labels)
    candidate = node = jnp.zeros((), int)
    if count * len(grid_A) > 1:
        scores = jax.vmap(log_posterior)(candidates)
        candidate, node = jnp.divmod(draw(key, scores.ravel()), len(grid_A))
    (rotation, origin_A), label = jax.tree.map(
        lambda field: jnp.asarray(field)[candidate], candidates
    )
    origin_A = origin_A + grid_A[node]
    if polish == "pose":
        rotation, origin = refine_pose(
            rotation,
            origin_A / field_A,
            observed,
            transfer,
            weights,
            spectra,
            samples.frequencies,
            label,
        )
        origin_A = origin * field_A
    model = transfer * extract_slice(spectra, rotation, samples.frequencies, label)
    if polish == "shift":
        origin_A = search_shift(origin_A, step_A, observed, model, weights, frequencies)

    centred = observed * centring_phase(origin_A, frequencies)
    cross, power = (weights * (other * model.conj()).real for other in (centred, model))
    first_detail = field_A / (_DETAIL_DIAMETERS * objective.diameter_A)
    detail = samples.shell > jnp.minimum(first_detail, limit_shell - 1)
    image_power = jnp.sum(weights * (observed * observed.conj()).real)
    fit = Fit(
        gain=jnp.sum(detail * cross) / (jnp.sum(detail * power) + 1e-20),
        explained=jnp.sum(2 * cross - power) / (image_power + 1e-20),
        noise=noise_spectrum(centred - model, samples),
    )
    return label, Poses(rotation, origin_A), fit
