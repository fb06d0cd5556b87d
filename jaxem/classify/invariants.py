"""The paper's method (section 2.5): features, principal components, k-means, and angles."""

from typing import Literal, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Complex, Float, Int

from jaxem.classify.clusters import elbow, kmeans, squared_distances
from jaxem.classify.features import (
    Features,
    amplitude_features,
    best_lag,
    harmonic_features,
    masked_nudft,
)
from jaxem.classify.pca import Components, image_components, whitened_components
from jaxem.display import Progress, silent
from jaxem.imaging import (
    CTF,
    Particles,
    Scale,
    angular_harmonics,
    evaluate_ctf,
    fast_box,
    phasor,
    polar_samples,
    ring_power,
)
from jaxem.parallel import (
    NO_CHECKPOINT,
    Checkpoint,
    collect_rows,
    images_per_transfer,
    map_batches,
    map_rows,
    prepared,
    share_among_hosts,
)

_ELBOW_CHOICES = 28
_LIMIT_DIAMETERS = 1 / 12
_FITTED_COUNT, _FITTED_BYTES = 10_000, 256 << 20
_ALIGNMENT_ROUNDS = 3


class Invariants(eqx.Module):
    """Which invariants to take, and how to reduce them."""

    features: Features = eqx.field(static=True, default="harmonic")
    reduction: Literal["dataset", "image"] = eqx.field(static=True, default="dataset")
    """PCA across the data set alone, or the paper's two components of each image."""
    grid: tuple[int, int] | None = eqx.field(static=True, default=None)
    """Rings, and angles on the whole circle. By default, out to a twelfth of the diameter."""

    def sizes(self, scale: Scale) -> tuple[int, int, int]:
        """The rings, the angles on half a circle, and the least box that holds them."""
        limit_A = _LIMIT_DIAMETERS * scale.diameter_A
        rings, angles = self.grid or (scale.shell(limit_A), 2 * scale.harmonics(limit_A) + 4)
        if not 0 < rings < scale.window // 2 or angles < 4:
            raise ValueError(f"The grid needs 1 to {scale.window // 2 - 1} rings, and 4 angles.")
        # The mask spreads each frequency over a few rings.
        return rings, angles // 2, min(fast_box(2 * rings + 8), scale.window)


class Assignment(NamedTuple):
    """Each particle's class by its invariants, and its angle within that class."""

    labels: Int[np.ndarray, " count"]
    angles_deg: Float[np.ndarray, " count"]
    """RELION's ψ, from the class's mean to the image."""
    scores: Float[np.ndarray, " count"]
    """The correlation of the image with that mean."""
    within_sums_of_squares: Float[np.ndarray, " choices"] | None
    """For 1, 2, 3 … classes, if the elbow chose their number."""


class _Model(NamedTuple):
    components: Components | None
    centres: Float[Array, "classes dimensions"]
    references: Complex[Array, "classes harmonics rings"]


def _describe(
    rows: tuple[Array, CTF],
    pixel_size_A: float,
    diameter_px: float,
    invariants: Invariants,
    rings: int,
    angles: int,
) -> tuple[Float[Array, "count features"], Complex[Array, "count harmonics rings"]]:
    """Each image's feature vector, and its harmonics for the lag."""
    particles, samples = Particles(*rows, pixel_size_A), polar_samples(rings, angles)

    def describe(image: Array, ctf: CTF) -> tuple[Array, Array]:
        flip = jnp.sign(evaluate_ctf(ctf, samples.frequencies / particles.field_A))
        polar = masked_nudft(image, diameter_px, rings, angles) * flip
        polar *= np.sqrt(samples.area)  # White noise is then equally strong in every harmonic.
        harmonic = invariants.features == "harmonic"
        features = harmonic_features(polar) if harmonic else amplitude_features(polar)
        if invariants.reduction == "image":
            return image_components(features).ravel(), angular_harmonics(polar, angles)
        # Ring k of an object of radius r has no harmonics beyond 2π k r.
        order = np.arange(len(features))[:, None] * (1 if harmonic else 2)
        reach = 0.8 * np.pi * samples.shell[None, :, 0] * diameter_px / particles.box + 2
        return jnp.where(order <= reach, features, 0).ravel(), angular_harmonics(polar, angles)

    item_bytes = 8 * particles.box * samples.area.size
    return map_batches(jax.vmap(describe), particles.images, particles.ctf, item_bytes=item_bytes)


@jax.jit
def _aligned_means(
    points: Array, harmonics: Array, centres: Array, labels: Array
) -> Complex[Array, "classes harmonics rings"]:
    """Each class's mean, with its members turned first onto its most typical one."""

    def improve(_: Array, references: Array) -> Array:
        angles_deg, _ = map_batches(
            lambda images, labels: jax.vmap(best_lag)(images, references[labels]),
            harmonics,
            labels,
            item_bytes=64 * harmonics[0].size,
        )
        turns = jnp.outer(angles_deg / 360, jnp.arange(harmonics.shape[1]))
        return jax.ops.segment_sum(harmonics * phasor(-turns)[..., None], labels, len(centres))

    typical = squared_distances(points, centres).argmin(axis=0)
    return jax.lax.fori_loop(0, _ALIGNMENT_ROUNDS, improve, harmonics[typical])


def _assign(described: tuple[Array, Array], model: _Model) -> tuple[Array, Array, Array]:
    features, harmonics = described
    points = model.components.coordinates(features) if model.components else features
    labels = squared_distances(points, model.centres).argmin(axis=1)
    pair = harmonics, model.references[labels]
    angles_deg, peak = jax.vmap(best_lag)(*pair)
    own, other = (jax.vmap(ring_power)(part).sum(axis=1) for part in pair)
    return labels, angles_deg, peak / jnp.sqrt(own * other + 1e-30)


def cluster_invariants(
    particles: Particles,
    indices: Int[np.ndarray, " count"],
    scale: Scale,
    classes: int | None,
    invariants: Invariants,
    seed: int,
    progress: Progress = silent,
    checkpoint: Checkpoint = NO_CHECKPOINT,
) -> Assignment:
    """Classify the particles at some indices, of which the first 10,000 define the classes.

    Without `classes`, the elbow chooses their number.
    """
    rings, angles, box = invariants.sizes(scale)
    source = prepared(particles, 1.0, scale.window, box)
    diameter_px, size = scale.diameter_A / source.pixel_size_A, images_per_transfer(box)

    def describe(places: np.ndarray) -> tuple[Array, Array]:
        def read(rows: np.ndarray) -> tuple[np.ndarray, CTF]:
            chosen = source.take(indices[places[rows]])
            return chosen.images, chosen.ctf

        shared = source.pixel_size_A, diameter_px, invariants
        return map_rows(_describe, read, len(places), size, *shared, rings=rings, angles=angles)

    fitted = min(len(indices), _FITTED_COUNT, _FITTED_BYTES // (12 * rings * angles))
    features, harmonics = share_among_hosts(describe, np.arange(fitted))
    components, points = None, features
    if invariants.reduction == "dataset":
        dimensions = int(np.clip((classes or 0) + 4, 12, 32))
        components = jax.jit(whitened_components, static_argnums=1)(features, dimensions)
        points = jax.jit(Components.coordinates)(components, features)

    key, sums = jax.random.key(seed), None
    if classes is None:
        most = min(_ELBOW_CHOICES, fitted // 4)
        runs = [kmeans(key, points, most, used) for used in range(1, most + 1)]
        sums = np.array([run.within_sum_of_squares for run in runs])
        classes = int(jax.jit(elbow)(sums))
        centres, labels, _ = jax.device_get(runs[classes - 1])
    else:
        centres, labels, _ = jax.device_get(kmeans(key, points, classes))
    centres = centres[:classes]
    references = _aligned_means(points, harmonics, centres, labels)
    model, sums = checkpoint.part("model").first_value(
        (_Model(components, centres, references), sums)
    )

    def assign(places: np.ndarray) -> tuple[Array, Array, Array]:
        def read(rows: np.ndarray) -> tuple[Array, Array]:
            chosen = places[rows]
            return (
                (features[chosen], harmonics[chosen]) if chosen[-1] < fitted else describe(chosen)
            )

        return map_rows(_assign, read, len(places), size, model)

    empty: tuple = np.empty(0, np.int32), np.empty(0, "f"), np.empty(0, "f")
    labels, angles_deg, scores = collect_rows(
        assign, np.arange(len(indices)), empty, checkpoint, progress, "Clustering invariants"
    )
    return Assignment(labels, angles_deg, scores, sums)
