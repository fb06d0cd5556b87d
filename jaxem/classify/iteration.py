"""One iteration: match a batch against every class average, and fold it into the next ones."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Complex, Float, Key, PRNGKeyArray

from jaxem.classify.averages import add_members, solve_class
from jaxem.classify.schedule import Stage
from jaxem.classify.state import State
from jaxem.classify.transitions import centre_classes, reseed
from jaxem.imaging import (
    Batch,
    Candidates,
    Particles,
    Poses,
    Scan,
    draw_several,
    oversampled_spectrum,
    particle_keys,
    particle_weights,
)
from jaxem.maps import Sums, centre_of_mass_px, flatten_solvent, in_pairs, particle_mask
from jaxem.parallel import (
    Share,
    align_particles,
    along_stage,
    map_batches,
    nearest_limit_shell,
    orient_particles,
    scan_particles,
)

_CANDIDATES = 3
_OCCUPANCY_MEMORY = 0.7


class Info(NamedTuple):
    """Diagnostics of one iteration."""

    lowpass_A: Float[Array, ""]
    changed_fraction: Float[Array, ""]
    """Of the batch, since each particle was last seen."""


def _references(
    state: State,
) -> tuple[Complex[Array, "classes grid half"], Float[Array, "classes 2"]]:
    """Each class's masked average as an `oversampled_spectrum`, and its centre of mass."""
    diameter_boxes = state.objective.diameter_A / state.objective.field_A
    mask = particle_mask(state.sums.box, diameter_boxes, ndim=2)

    def reference(sums: Sums) -> tuple[Array, Array]:
        average = flatten_solvent(solve_class(sums, diameter_boxes)[0], mask)
        return oversampled_spectrum(average), centre_of_mass_px(average)

    return map_batches(jax.vmap(reference), in_pairs(state.sums), item_bytes=200 * mask.size)


def _search(
    keys: Key[Array, " count"],
    scan: Scan,
    spectra: Complex[Array, "classes grid half"],
    particles: Particles,
    origins_A: Float[Array, "count 2"],
    allowed: Bool[Array, "count classes"],
) -> Candidates:
    """A few classes for each particle, drawn from their posterior, each at its best pose."""
    expanded = jax.vmap(scan.expand_reference, (0, None))(spectra, jnp.eye(3))
    matched, scores, trials = scan_particles(scan, expanded, particles, origins_A)
    scores = jnp.where(allowed, scores[:, 0], -jnp.inf)
    labels = jax.vmap(partial(draw_several, count=min(_CANDIDATES, len(spectra))))(keys, scores)
    labels = jnp.where(jnp.take_along_axis(allowed, labels, axis=1), labels, labels[:, :1])
    offsets_A = scan.offsets_A[jnp.take_along_axis(trials[:, 0], labels, axis=1)]
    rotations = orient_particles(keys, scan, expanded, matched, labels, offsets_A)
    return Candidates(Poses(rotations, origins_A[:, None] + offsets_A), labels)


@partial(jax.jit, static_argnames="axis")
def step(
    key: PRNGKeyArray, state: State, batch: Batch, stage: Stage, axis: str | None = None
) -> tuple[State, Info]:
    """Find new classes and poses for a batch, whose box must be that of the state.

    Under a `pmap` with this `axis`, the batch has all the indices but only this device's `Share` of
    the particles.
    """
    offset_key, class_key, align_key = jax.random.split(key, 3)
    (particles, indices), objective = batch, state.objective
    shells = objective.field_A / stage.lowpass_A[0], objective.field_A / stage.lowpass_A[1]
    shell = along_stage(shells, state.iteration, stage.iterations)
    limit_shell = nearest_limit_shell(shell, particles.box)
    memory = along_stage(stage.memory, state.iteration, stage.iterations)

    spectra, centres_px = _references(state)
    sizes = stage.rings, stage.harmonics, stage.trial_origins
    scan = Scan.plan(offset_key, objective, limit_shell, *sizes)
    share = Share(axis, jnp.size(indices))
    own = share.own(indices)
    allowed = ~state.aside[own, None] | state.leftovers[None]
    candidates = _search(
        particle_keys(class_key, own), scan, spectra, particles, state.poses.origins_A[own], allowed
    )
    found = align_particles(
        particle_keys(align_key, own),
        particles,
        candidates,
        spectra,
        objective,
        limit_shell,
        stage.shift_grid,
        stage.polish,
    )
    labels, poses, fit = share.gather(found)

    weights, shares = (
        share.own_weights(jnp.ones(share.rows)),
        jnp.full(share.rows, 1 / share.rows),
    )
    sums = share.accumulate(
        lambda sums: add_members(sums, weights, particles, found[1], found[0], state.halves[own]),
        jax.tree.map(lambda part: memory * part, state.sums),
    )
    drawn = jnp.zeros_like(state.occupancy).at[labels].add(shares)
    info = Info(
        lowpass_A=objective.field_A / limit_shell,
        changed_fraction=jnp.mean(labels != state.labels[indices]),
    )
    state = replace(
        state,
        sums=sums,
        occupancy=_OCCUPANCY_MEMORY * state.occupancy + (1 - _OCCUPANCY_MEMORY) * drawn,
        objective=objective.learn_noise(fit.noise, shares).learn_origins(poses.origins_A, shares),
        labels=state.labels.at[indices].set(labels),
        poses=jax.tree.map(lambda whole, part: whole.at[indices].set(part), state.poses, poses),
        scores=state.scores.at[indices].set(fit.explained),
        weights=state.weights.at[indices].set(particle_weights(fit, objective.noise)),
        iteration=state.iteration + 1,
    )
    state = centre_classes(state, jnp.where(stage.exploring, centres_px / 2, 0))
    return reseed(state, stage.exploring), info
