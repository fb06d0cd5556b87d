"""The global search: every particle against every direction, then a choice of candidate poses."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Complex, Float, Int, PRNGKeyArray

from jaxem.abinitio.reference import Reference
from jaxem.abinitio.sampling import (
    coupled_assignment,
    draw_in_neighbourhood,
    hill_climb,
    probability_table,
)
from jaxem.abinitio.stage import Stage
from jaxem.abinitio.state import State
from jaxem.geometry import (
    compose,
    inplane_rotation,
    nearest_direction,
    opposite_view,
    random_rotations,
    sphere_grid,
    unique_directions,
    view_along,
)
from jaxem.imaging import (
    CTF,
    Particles,
    Poses,
    angular_correlation,
    angular_harmonics,
    centring_phase,
    direction_log_likelihood,
    evaluate_ctf,
    extract_slice,
    noise_weights,
    polar_nudft,
    polar_samples,
)
from jaxem.parallel import map_batches

_POSTERIOR_CANDIDATES = 4
# In wavelengths of the finest ring. A match survives an origin that is wrong by half of this.
_TRIAL_ORIGIN_SPACING = 0.3


def origin_log_prior(origins_A: Float[Array, "*batch 2"], state: State) -> Float[Array, "*batch"]:
    """Picking errors are Gaussian about the centre of the box."""
    return -jnp.sum(origins_A**2, axis=-1) / (2 * state.origin_spread_A**2)


def _views(key: PRNGKeyArray, state: State, stage: Stage) -> Float[Array, "views 3 3"]:
    """One of each pair of opposite views. Turning the grid lets posterior draws reach any view."""
    directions = sphere_grid(stage.directions)
    if stage.search == "posterior":
        directions = jnp.matmul(directions, random_rotations(key, 1)[0], precision="highest")
    return jax.vmap(view_along)(unique_directions(directions, state.group))


def _trial_offsets(key: PRNGKeyArray, count: int, spacing: Array) -> Float[Array, "count 2"]:
    """A sunflower pattern of even density, starting at zero and turned at random."""
    azimuth = np.pi * (3 - 5**0.5) * jnp.arange(count) + 2 * np.pi * jax.random.uniform(key)
    radius = spacing * jnp.sqrt(jnp.arange(count) / np.pi)
    return jnp.stack([radius * jnp.cos(azimuth), radius * jnp.sin(azimuth)], axis=1)


def _choose_directions(
    key: PRNGKeyArray,
    scores: Float[Array, "particles directions"],
    views: Float[Array, "directions 3 3"],
    poses: Poses,
    state: State,
    stage: Stage,
) -> Int[Array, "particles candidates"]:
    match stage.search:
        case "posterior":  # The largest Gumbel-perturbed scores are a draw without replacement.
            perturbed = scores + jax.random.gumbel(key, scores.shape)
            return jax.lax.optimization_barrier(
                jax.lax.top_k(perturbed, min(_POSTERIOR_CANDIDATES, len(views)))
            )[1]
        case "hill_climbing":
            previous = jax.vmap(nearest_direction, (0, None, None))(
                poses.rotations[:, 2], views[:, 2], state.group
            )
            return jax.vmap(hill_climb)(jax.random.split(key, len(scores)), scores, previous)[
                :, None
            ]
        case "table":
            return coupled_assignment(key, probability_table(scores), state.thresholds_deg[0])[
                :, None
            ]
        case unknown:
            raise ValueError(f"Unknown search {unknown!r}.")


def search_globally(
    key: PRNGKeyArray,
    particles: Particles,
    poses: Poses,
    reference: Reference,
    state: State,
    stage: Stage,
) -> Poses:
    """Candidate poses on the grid, with axes [particles, candidates]."""
    grid_key, offset_key, direction_key, angle_key = jax.random.split(key, 4)
    rings, harmonics = stage.rings, stage.harmonics
    half_ring = harmonics + 2 + harmonics % 2
    angles = 2 * half_ring + 4
    samples = polar_samples(rings, half_ring)
    frequencies = samples.frequencies / state.field_A
    ring_weights = noise_weights(state.noise, samples, reference.limit_shell).sum(axis=1)
    spacing_A = _TRIAL_ORIGIN_SPACING * state.field_A / jnp.minimum(rings, reference.limit_shell)
    # Trials must also reach as far as the picks stray, or a wrong origin is never escaped.
    spacing_A = jnp.maximum(spacing_A, state.origin_spread_A)
    offsets_A = _trial_offsets(offset_key, stage.trial_origins, spacing_A)

    def expand_view(view: Array) -> Complex[Array, "harmonics rings"]:
        return angular_harmonics(
            extract_slice(reference.spectrum, view, samples.frequencies), harmonics
        )

    def match_filter(image: Array, ctf: CTF, origin_A: Array) -> tuple[Array, Array]:
        transfer = evaluate_ctf(ctf, frequencies)
        centred = polar_nudft(image, rings, half_ring) * centring_phase(origin_A, frequencies)
        return ring_weights[:, None] * transfer * centred, ring_weights * jnp.mean(
            transfer**2, axis=1
        )

    def expand_particle(matched: Array, offset_A: Array) -> Complex[Array, "harmonics rings"]:
        return angular_harmonics(matched * centring_phase(offset_A, frequencies), harmonics)

    views = _views(grid_key, state, stage)
    expanded_views = map_batches(jax.vmap(expand_view), views, item_bytes=64 * samples.area.size)

    def score(matched: Array, ring_gain: Array, origins_A: Array) -> tuple[Array, Array]:
        """Each direction's best score over angles and trial origins, and that origin."""
        trials = jax.vmap(jax.vmap(expand_particle, (None, 0)), (0, None))(matched, offsets_A)
        gains = jnp.repeat(ring_gain, len(offsets_A), axis=0)
        scores = direction_log_likelihood(
            trials.reshape(-1, harmonics, rings), gains, expanded_views, angles
        )
        prior = origin_log_prior(origins_A[:, None] + offsets_A[None], state)
        scores = scores.reshape(*prior.shape, -1) + prior[..., None]
        return scores.max(axis=1), scores.argmax(axis=1)

    matched, ring_gain = map_batches(
        jax.vmap(match_filter),
        particles.images,
        particles.ctf,
        poses.origins_A,
        item_bytes=4 * particles.box * samples.area.size,
    )
    score_bytes = 16 * len(offsets_A) * len(views) * (harmonics + angles // 2)
    scores, best_offset = map_batches(
        score, matched, ring_gain, poses.origins_A, item_bytes=score_bytes
    )
    all_views = jnp.concatenate([views, jax.vmap(opposite_view)(views)])
    all_expanded = jnp.concatenate([expanded_views, expanded_views.conj()])
    chosen = _choose_directions(direction_key, scores, all_views, poses, state, stage)
    chosen_offsets_A = offsets_A[jnp.take_along_axis(best_offset, chosen, axis=1)]

    def orient(key: PRNGKeyArray, matched: Array, direction: Array, offset_A: Array) -> Array:
        """The table kept only maxima, so the angle is found again for the chosen directions."""
        image = expand_particle(matched, offset_A)
        scores = (
            2 * angular_correlation(image[None], all_expanded[direction][None], 2 * angles)[0, 0]
        )
        if stage.search == "posterior":
            angle = jnp.argmax(scores)
        else:
            angle = draw_in_neighbourhood(key, scores, state.thresholds_deg[1])
        return compose(inplane_rotation(360 * angle / len(scores)), all_views[direction])

    rotations = map_batches(
        jax.vmap(jax.vmap(orient, (None, None, 0, 0))),
        jax.random.split(angle_key, particles.count),
        matched,
        chosen,
        chosen_offsets_A,
        item_bytes=40 * chosen.shape[1] * samples.area.size,
    )
    return Poses(rotations, poses.origins_A[:, None] + chosen_offsets_A)
