"""A local search for the higher peak that a climb misses when noise traps it on the flank."""

from itertools import product

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxem.imaging import phasor
from jaxem.match.exact import Patch, Placement, disc_frequencies_per_px, score_terms
from jaxem.match.filtering import FilteredMicrograph
from jaxem.match.template import Template
from jaxem.parallel import map_batches

HOPS = 3


def _turns() -> Float[np.ndarray, "turns 3"]:
    """A body-centred cubic lattice, which covers space with the fewest points, in peak widths."""
    corners = np.array(list(product(range(-2, 3), repeat=3)))
    points = 1.2 * np.vstack([corners, corners + 0.5])
    distance = np.linalg.norm(points, axis=1)
    return points[(distance > 0) & (distance < 2.3)].astype(np.float32)


_TURNS = _turns()
_SHIFTS = 0.7 * np.array(list(product(range(-2, 3), repeat=2)), np.float32)


def best_hops(
    filtered: FilteredMicrograph, template: Template, axes: Float[Array, "6 6"], start: Placement
) -> Placement:
    """The `HOPS` best orientations near that of `start`, each at its best position."""
    patch = Patch.at(filtered, start.position_px, template.box)
    with jax.default_matmul_precision("highest"):
        turned = jax.vmap(start.moved)((_TURNS @ axes[:, 2:5].T).at[:, 5].set(0))
        shifts_px = _SHIFTS @ axes[:2, :2].T
        ramps = phasor(disc_frequencies_per_px(template.box).T @ shifts_px.T)

    def scores(placements: Placement) -> Array:
        terms = jax.vmap(lambda one: score_terms(patch, template, one))(placements)
        return terms.real @ ramps.real - terms.imag @ ramps.imag

    table = map_batches(scores, turned, item_bytes=50 * template.box**2)
    _, best = jax.lax.top_k(table.max(axis=1), HOPS)
    hops = turned.take(best)
    return hops._replace(position_px=hops.position_px + shifts_px[jnp.argmax(table[best], axis=1)])
