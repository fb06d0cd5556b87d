"""The whole method: particles in, classes out."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import Literal, get_args

import jax
import numpy as np
from jaxtyping import Array, ArrayLike, Real

from jaxem.classify.averages import average_usable
from jaxem.classify.invariants import Invariants, cluster_invariants
from jaxem.classify.iteration import Info, step
from jaxem.classify.quality import class_quality, class_resolutions_A
from jaxem.classify.result import Classification
from jaxem.classify.schedule import Stage, default_schedule
from jaxem.classify.state import State, init
from jaxem.classify.transitions import begin_stage, set_aside
from jaxem.display import Progress, progress_between, show_progress
from jaxem.geometry import inplane_rotation
from jaxem.imaging import CTF, Batch, Classes, Particles, Poses, Scale, fourier_crop, rewindow
from jaxem.parallel import (
    NO_CHECKPOINT,
    Checkpoint,
    Contrast,
    Order,
    batches,
    check_enough,
    contrast_sign,
    cycle,
    from_first_host,
    images_per_transfer,
    iterate,
    map_rows,
    prepared,
    read_together,
    usable_images,
)

Method = Literal["alignment", "invariants"]
"""Invariants and then multi-reference alignment, or invariants alone."""
Callback = Callable[[State, Info, Stage], object]
"""Called after every iteration of the alignment, with NumPy copies of state and diagnostics."""
MAX_CLASSES = 1000
# More usable particles than this change neither the default nor the greatest number of classes.
_DECIDING_COUNT = 10_000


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
    order: Order,
    schedule: tuple[Stage, ...],
    seed: int,
    progress: Progress,
    checkpoint: Checkpoint,
    callback: Callback | None,
) -> tuple[State, Info]:
    """Run the stages, on particles that `source` prepares for a box."""
    seen = np.cumsum([0, *(stage.iterations * stage.sample for stage in schedule)])
    histories: list[np.ndarray] = []

    def remaining(number: int, done: int) -> Iterator[Batch]:
        stage, pool = schedule[number], order.pool(schedule[number].pool)
        samples = cycle(len(pool), stage.sample, seen[number] // stage.sample)
        return batches(source(stage.box), pool, list(islice(samples, done, stage.iterations)))

    def report(number: int, done: int) -> None:
        fraction = (seen[number] + done * schedule[number].sample) / seen[-1]
        progress(f"Aligning, stage {number + 1} of {len(schedule)}", fraction)

    def watch(callback: Callback, stage: Stage, state: State, info: np.ndarray) -> None:
        callback(state, Info(*info), stage)

    for number, stage in enumerate(schedule):
        state = begin_stage(state, stage.box)
        if stage.sorting:
            state = set_aside(state, order.particles.field_A)
        state, history = iterate(
            step,
            jax.random.key(seed),
            state,
            stage,
            partial(remaining, number),
            first_number=sum(map(len, histories)),
            checkpoint=checkpoint.part(f"stage{number + 1}"),
            report=partial(report, number),
            watch=callback and partial(watch, callback, stage),
        )
        histories.append(history)
    return state, Info(*np.concatenate(histories).T)


def _fill_empty(labels: np.ndarray, scores: np.ndarray, classes: int) -> np.ndarray:
    """Give each empty class the worse-fitting half of the largest."""
    for empty in np.setdiff1d(np.arange(classes), labels):
        members = np.flatnonzero(labels == np.bincount(labels[labels >= 0]).argmax())
        labels[members[np.argsort(scores[members])[: len(members) // 2]]] = empty
    return labels


def _on_input_grid(averages: Array, window: int, box: int) -> Array:
    return jax.vmap(lambda average: rewindow(fourier_crop(average, window), box))(averages)


def _best_first(classes: Classes, scale: Scale, box: int) -> tuple[Classes, np.ndarray]:
    """The classes in order, and their averages in the input's box."""
    quality = from_first_host(class_quality(classes, scale.diameter_A))
    ranked, count = classes.reordered(np.argsort(-quality, kind="stable")), len(quality)
    size, read = min(count, images_per_transfer(box)), ranked.averages.__getitem__
    return ranked, map_rows(_on_input_grid, read, count, size, window=scale.window, box=box)


def classify(
    particles: Particles | Real[ArrayLike, "count box box"],
    diameter_A: float,
    classes: int | None = None,
    *,
    pixel_size_A: float | None = None,
    ctf: CTF | None = None,
    method: Method = "alignment",
    invariants: Invariants | None = None,
    schedule: tuple[Stage, ...] | None = None,
    seed: int = 0,
    contrast: Contrast = "auto",
    progress: Progress | None = None,
    callback: Callback | None = None,
    checkpoint: Checkpoint = NO_CHECKPOINT,
) -> Classification:
    """Cluster the particles' invariants, refine those classes by alignment, and average them.

    An array of images needs `pixel_size_A`, and `ctf` unless it has none. Without `classes` their
    number follows from the count. The method "invariants" skips the alignment, so its particles
    must be centred, and by default the elbow counts its classes.
    """
    particles = Particles.of(particles, pixel_size_A, ctf)
    diameter_A, count, invariants = float(diameter_A), particles.count, invariants or Invariants()
    particles.check_diameter(diameter_A)
    if method not in get_args(Method):
        raise ValueError(f"Unknown method {method!r}: choose alignment or invariants.")
    with show_progress(progress) as progress:
        progress("Reading particles", 0.0)
        checkpoint = checkpoint.part("classes")
        shuffled = np.random.default_rng(seed).permutation(count)
        order = Order(
            particles, shuffled, partial(usable_images, particles, checkpoint.part("usable"))
        )
        known = len(order.pool(_DECIDING_COUNT))
        check_enough(known)
        check_classes(classes, known)
        scale, sign = (
            Scale.of(particles, diameter_A),
            contrast_sign(particles, diameter_A, contrast),
        )
        if method == "alignment":
            classes = classes or _default_classes(known)
            schedule = schedule or default_schedule(particles, diameter_A, classes)
        aligned = schedule if method == "alignment" else None
        first = order.pool(aligned[0].pool if aligned else count)

        progress("Clustering invariants", 0.03)
        clustering = progress_between(progress, 0.03, 0.2 if aligned else 0.85)
        start = cluster_invariants(
            particles,
            first,
            scale,
            classes,
            invariants,
            seed,
            clustering,
            checkpoint.part("invariants"),
        )
        classes, history = classes or int(start.labels.max()) + 1, None
        if aligned:
            source = partial(prepared, particles, sign, scale.window)
            batch = Batch(read_together(source(aligned[0].box), first), first)
            halves = np.zeros(count, int)
            halves[shuffled[::2]] = 1
            state = init(batch, start.labels, start.angles_deg, halves, classes, diameter_A)
            aligning = progress_between(progress, 0.2, 0.85)
            state, history = _align(
                state, source, order, aligned, seed, aligning, checkpoint, callback
            )
            poses, scores = state.poses, np.where(state.aside, 0, state.scores)
            labels = np.where(order.usable(), state.labels, -1)
        else:
            labels, (angles_deg, scores) = np.full(count, -1), np.zeros((2, count), np.float32)
            labels[first], angles_deg[first], scores[first], _ = start
            poses = Poses(jax.jit(jax.vmap(inplane_rotation))(angles_deg), np.zeros((count, 2)))

        labels, averaging = (
            _fill_empty(labels, scores, classes),
            progress_between(progress, 0.85, 1),
        )
        unranked = average_usable(
            particles, diameter_A, labels, poses, scores, sign, averaging, checkpoint
        )
        ranked, averages = _best_first(unranked, scale, particles.box)
        shared_A = (
            history.lowpass_A.min() if history else scale.field_A / invariants.sizes(scale)[0]
        )
    resolutions_A, sums = class_resolutions_A(ranked), start.within_sums_of_squares
    return Classification(ranked, averages, resolutions_A, float(shared_A), sign, history, sums)
