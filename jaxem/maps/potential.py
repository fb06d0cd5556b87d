"""From atoms to a map."""

import itertools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Complex, Float

from jaxem.geometry import Scalar
from jaxem.imaging import frequency_axes, frequency_radius, resize_spectrum, to_real


class Atoms(NamedTuple):
    """A model whose atoms scatter electrons as occupancy · Σ a_j exp(−(b_j + B) k² / 4)."""

    positions_A: Float[np.ndarray, "atoms 3"]
    """(x, y, z) about the molecule's centre."""
    amplitudes_A: Float[np.ndarray, "atoms gaussians"]
    """The a_j of each atom's element."""
    widths_A2: Float[np.ndarray, "atoms gaussians"]
    """The b_j."""
    occupancies: Float[np.ndarray, " atoms"]
    b_factors_A2: Float[np.ndarray, " atoms"]


def _spline(fraction: Float[Array, "*shape"], width: int) -> Float[Array, "width *shape"]:
    """The shares of a B-spline at the nodes around a point, by de Boor's recursion."""
    shares, zero = [jnp.ones_like(fraction)], jnp.zeros(())
    for degree in range(1, width):
        pairs = enumerate(itertools.pairwise([zero, *shares, zero]))
        shares = [
            ((fraction + degree - n) * left + (n + 1 - fraction) * right) / degree
            for n, (left, right) in pairs
        ]
    return jnp.stack(shares)


def _structure_factors(
    positions_boxes: Float[Array, "atoms 3"], weights: Float[Array, " atoms"], box: int, width: int
) -> Complex[Array, "box box half"]:
    """Σ weight · exp(−2πi k · position) as a half spectrum, by spreading on a finer grid."""
    fine = 2 * box if width < 6 else 2 * math.ceil(0.75 * box)  # A wider spline aliases less.
    first, fraction = jnp.divmod(fine * positions_boxes.T + 1 - width / 2, 1)
    x, y, z = (first.astype(int)[:, None] + jnp.arange(width)[None, :, None]) % fine
    along_x, along_y, along_z = _spline(fraction, width).swapaxes(0, 1)

    def spread(layer: Array, grid: Array) -> Array:
        shares = (weights * along_z[layer])[None, None] * along_y[:, None] * along_x[None]
        return grid.at[z[layer][None, None], y[:, None], x[None]].add(shares)

    grid = jax.lax.fori_loop(0, width, spread, jnp.zeros((fine,) * 3))
    # Cropping plane by plane keeps the fine grid's whole spectrum out of memory.
    kept = np.arange(box) - box // 2
    planes = jax.lax.map(lambda plane: jnp.fft.rfft2(plane)[kept, : box // 2 + 1], grid)
    blur = math.prod(jnp.sinc(k / fine) ** width for k in frequency_axes(box, 3))
    return jnp.fft.fft(planes, axis=0)[kept] / blur


def atoms_to_potential(
    positions_A: Float[ArrayLike, "atoms 3"],
    weights: Float[ArrayLike, "kinds atoms"],
    form_factors: Float[ArrayLike, "kinds samples"],
    box: int,
    pixel_size_A: Scalar,
    width: int = 6,
) -> Float[Array, "box box box"]:
    """Scattering per Å³ of atoms that each scatter as Σ weight · f(|k|), over a few kinds of f.

    Form factors are sampled evenly from k = 0 to 1 / pixel size. Each kind costs one FFT. The map
    is cut at Nyquist, however sharp the atoms. Each is spread over `width` nodes on every axis,
    which leaves aliases at Nyquist of 1.6% for 6 and 11% for 2. Atoms outside the box wrap round.
    """
    field_A, samples = box * pixel_size_A, jnp.shape(form_factors)[1]

    def add(total: Array, kind: tuple[Array, Array]) -> tuple[Array, None]:
        below, part = jnp.divmod(frequency_radius(box, 3) * (samples - 1) / box, 1)
        weight, table = kind
        form_factor = table[below.astype(int)] + part * jnp.diff(table)[below.astype(int)]
        points = _structure_factors(jnp.asarray(positions_A) / field_A, weight, box, width)
        return total + form_factor * points, None

    empty = jnp.zeros((box, box, box // 2 + 1), jnp.complex64)
    spectrum, _ = jax.lax.scan(add, empty, (jnp.asarray(weights), jnp.asarray(form_factors)))
    return to_real(resize_spectrum(spectrum, box)) / field_A**3
