"""A local search for the higher peak that a climb misses when noise traps it on the flank."""

from functools import partial
from itertools import product

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxem.imaging import disc_samples, extract_slice, phasor
from jaxem.match.exact import Patch, Placement, disc_frequencies_per_px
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
    box, frequencies = template.box, disc_frequencies_per_px(template.box)
    patch = Patch.at(filtered, start.position_px, box)
    image, gain = patch.focused(start.defocus_offset_A, box)
    with jax.default_matmul_precision("highest"):
        rotations = jax.vmap(start.moved)(_TURNS @ axes[:, 2:5].T).rotation
        positions_px = start.position_px[None] + _SHIFTS @ axes[:2, :2].T
        # `exact_score` for every turn and shift, as one product of slices and shifted images.
        moved = image[None] * phasor((positions_px - patch.centre_px[None]) @ frequencies)
    area, samples = 2 * disc_samples(box).area, disc_samples(box).frequencies
    moved, power = (
        jnp.hstack([moved.real, moved.imag]) * np.tile(area, (1, 2)),
        jnp.tile(area * gain**2, 2),
    )

    def scores(rotations: Array) -> Array:
        slices = jax.vmap(partial(extract_slice, template.spectrum, frequencies=samples))(rotations)
        slices = jnp.hstack([slices.real, slices.imag])
        # These scores only choose where to climb from, so an accelerator may round them.
        cross = jnp.einsum("tk,sk->ts", slices, moved, precision=None)
        return cross / jnp.sqrt(jnp.matmul(slices**2, power, precision="highest"))[:, None]

    table = map_batches(scores, rotations, item_bytes=50 * box**2)
    _, best = jax.lax.top_k(table.max(axis=1), HOPS)
    offsets_A = jnp.full(HOPS, start.defocus_offset_A)
    return Placement(positions_px[table[best].argmax(axis=1)], rotations[best], offsets_A)
