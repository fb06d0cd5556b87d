"""The whole method: particles in, classes out."""

from collections.abc import Callable
from functools import partial
from itertools import islice
from typing import Literal, NamedTuple, get_args

import jax
import numpy as np
from jaxtyping import Array, Float, Int

from jaxem.classify.averages import average_usable
from jaxem.classify.invariants import Invariants, cluster_invariants
from jaxem.classify.iteration import Info, step
from jaxem.classify.quality import class_quality, class_resolutions_A
from jaxem.classify.schedule import Stage, default_schedule
from jaxem.classify.state import State, init
from jaxem.classify.transitions import begin_stage, set_aside
from jaxem.geometry import inplane_rotation
from jaxem.imaging import Batch, Classes, Particles, Poses, Scale, fourier_crop, rewindow
from jaxem.parallel import (
    Contrast,
    Progress,
    batches,
    contrast_sign,
    cycle,
    map_stream,
    prepared,
    progress_between,
    shuffled_usable,
    silent,
)

Method = Literal["alignment", "invariants"]
MAX_CLASSES = 1000
_fold_in = jax.jit(jax.random.fold_in)


class Classification(NamedTuple):
    classes: Classes
    """Best first."""
    averages: Float[np.ndarray, "classes box box"]
    """On the input's box and pixel size."""
    resolutions_A: Float[np.ndarray, " classes"]
    contrast_sign: float
    """−1 if the images show protein dark."""
    history: Info | None
    """Of the alignment. Each field has one entry per iteration."""
    within_sums_of_squares: Float[np.ndarray, " choices"] | None
    """For 1, 2, 3 … classes, if the elbow chose their number."""


def check_classes(classes: int | None, count: int) -> None:
    """Refuse more classes than can each have two halves."""
    most = max(1, min(MAX_CLASSES, count // 2))
    if classes is not None and not 1 <= classes <= most:
        raise ValueError(f"{count} particles allow 1 to {most} classes, not {classes}.")


def _default_classes(count: int) -> int:
    """One per 100 particles, from 20 to 100, but never more than one per 30."""
    return max(2, min(max(count // 100, 20), 100, count // 30))


def _align(
    state: State,
    source: Callable[[int], Particles],
    order: Int[np.ndarray, " usable"],
    schedule: tuple[Stage, ...],
    image_width_A: float,
    seed: int,
    progress: Progress,
) -> tuple[State, Info]:
    """Run the stages, on particles that `source` prepares for a box."""
    key = jax.random.key(seed)
    history: list[Info] = []
    total, done = sum(stage.iterations * stage.sample for stage in schedule), 0
    for number, stage in enumerate(schedule, 1):
        state, pool = begin_stage(state, stage.box), order[: stage.pool]
        if stage.sorting:
            state = set_aside(state, image_width_A)
        settings = jax.device_put(stage)  # Once, and not number by number at every step.
        samples = islice(cycle(len(pool), stage.sample, done // stage.sample), stage.iterations)
        for batch in batches(source(stage.box), pool, samples):
            progress(f"Aligning, stage {number} of {len(schedule)}", done / total)
            state, info = step(_fold_in(key, len(history)), state, batch, settings)
            history.append(jax.device_get(info))
            done += stage.sample
    return state, Info(*np.array(history).T)


def _fill_empty(labels: np.ndarray, scores: np.ndarray, classes: int) -> np.ndarray:
    """Give each empty class the worse-fitting half of the largest."""
    for empty in np.setdiff1d(np.arange(classes), labels):
        members = np.flatnonzero(labels == np.bincount(labels[labels >= 0]).argmax())
        labels[members[np.argsort(scores[members])[: len(members) // 2]]] = empty
    return labels


@partial(jax.jit, static_argnames=("window", "box"))
def _on_input_grid(averages: Array, window: int, box: int) -> Array:
    return jax.vmap(lambda average: rewindow(fourier_crop(average, window), box))(averages)


def classify(
    particles: Particles,
    diameter_A: float,
    classes: int | None = None,
    *,
    method: Method = "alignment",
    invariants: Invariants | None = None,
    schedule: tuple[Stage, ...] | None = None,
    seed: int = 0,
    contrast: Contrast = "auto",
    progress: Progress = silent,
) -> Classification:
    """Cluster the particles' invariants, refine those classes by alignment, and average them.

    Without `classes` their number follows from the count. The method "invariants" skips the
    alignment, so its particles must be centred, and by default the elbow counts its classes.
    """
    diameter_A, count, invariants = float(diameter_A), particles.count, invariants or Invariants()
    particles.check_diameter(diameter_A)
    if method not in get_args(Method):
        raise ValueError(f"Unknown method {method!r}: choose alignment or invariants.")
    progress("Reading particles", 0.0)
    order = shuffled_usable(particles, seed)
    check_classes(classes, len(order))
    scale, sign = Scale.of(particles, diameter_A), contrast_sign(particles, diameter_A, contrast)
    first = order
    if method == "alignment":
        classes = classes or _default_classes(len(order))
        schedule = schedule or default_schedule(particles, diameter_A, classes)
        first = order[: schedule[0].pool]

    progress("Clustering invariants", 0.03)
    start = cluster_invariants(particles, first, scale, classes, invariants, seed)
    classes = classes or int(start.labels.max()) + 1
    labels, history = np.full(count, -1), None
    if method == "alignment" and schedule:
        source = partial(prepared, particles, sign, scale.window)
        batch = Batch(source(schedule[0].box).take(first), first)
        halves = np.zeros(count, int)
        halves[order[::2]] = 1
        state = init(batch, start.labels, start.angles_deg, halves, classes, diameter_A)
        aligning = progress_between(progress, 0.2, 0.85)
        state, history = _align(state, source, order, schedule, particles.field_A, seed, aligning)
        state = jax.device_get(state)
        poses, scores = state.poses, np.where(state.aside, 0, state.scores)
        labels[order] = state.labels[order]
    else:
        angles_deg, scores = np.zeros((2, count), np.float32)
        labels[order], angles_deg[order], scores[order], _ = start
        poses = Poses(jax.jit(jax.vmap(inplane_rotation))(angles_deg), np.zeros((count, 2)))

    labels, averaging = _fill_empty(labels, scores, classes), progress_between(progress, 0.85, 1)
    unranked = average_usable(particles, diameter_A, labels, poses, scores, sign, averaging)
    ranked = unranked.reordered(np.argsort(-class_quality(unranked, diameter_A), kind="stable"))
    averages = map_stream(
        lambda labels: _on_input_grid(ranked.averages[labels], scale.window, particles.box),
        classes,
        16 * particles.box**2,
    )
    sums = start.within_sums_of_squares
    return Classification(ranked, averages, class_resolutions_A(ranked), sign, history, sums)
