"""Maps to simulate from, in a box that holds them."""

from math import ceil

import jax
import numpy as np
from jaxtyping import ArrayLike, Float

from jaxem.maps import atoms_to_potential

MAX_SIMULATED_BOX = 512
_FORM_FACTOR_SAMPLES = 256


def checked_box(box: int, least: int) -> int:
    """The box, if it is even, holds `least` pixels and is not too large to work with."""
    if max(box, least) > MAX_SIMULATED_BOX:
        raise ValueError(
            f"A box of {max(box, least)} pixels is more than the {MAX_SIMULATED_BOX} allowed. "
            "Check the pixel size; then use a larger one, a smaller box or a part of the molecule."
        )
    if box % 2 or box < least:
        raise ValueError(
            f"The box must be even and at least {least} pixels, to hold the molecule, not {box}. "
            "Change the box or the pixel size."
        )
    return box


def check_volume(volume: Float[ArrayLike, "box box box"]) -> int:
    """The box of a map that can be projected."""
    box = np.shape(volume)[0]
    if (
        np.shape(volume) != (box,) * 3
        or box % 2
        or not np.isfinite(volume).all()
        or not np.any(volume)
    ):
        raise ValueError(
            f"Expected a finite, non-empty cubic map of even size; its shape is {np.shape(volume)}."
        )
    return box


def diameter_px(positions_A: Float[np.ndarray, "atoms 3"], pixel_size_A: float) -> float:
    """The width that atoms need, however they are turned about the origin."""
    return 2 * float(np.linalg.norm(positions_A, axis=1).max()) / pixel_size_A


def form_factor_frequencies(pixel_size_A: float) -> Float[np.ndarray, " samples"]:
    """The |k| in 1/Å at which `render_atoms` takes form factors."""
    return np.linspace(0, 1 / pixel_size_A, _FORM_FACTOR_SAMPLES)


def render_atoms(
    positions_A: Float[np.ndarray, "atoms 3"],
    weights: Float[np.ndarray, "kinds atoms"],
    form_factors: Float[np.ndarray, "kinds samples"],
    box: int,
    pixel_size_A: float,
    width: int,
) -> Float[np.ndarray, "box box box"]:
    """`atoms_to_potential`, compiled, in a box that is known to hold the atoms."""
    checked_box(box, least=2 * ceil(diameter_px(positions_A, pixel_size_A) / 2))
    render = jax.jit(atoms_to_potential, static_argnums=(3, 5))
    return np.asarray(render(positions_A, weights, form_factors, box, pixel_size_A, width))


def map_from_atoms(
    positions_A: Float[np.ndarray, "atoms 3"],
    scattering: Float[np.ndarray, " atoms"],
    box: int | None,
    pixel_size_A: float,
    b_factor_A2: float = 120.0,
) -> Float[np.ndarray, "box box box"]:
    """Centred points in vacuum, blurred alike, by default in a box 1.3 times their diameter."""
    box = box or max(16, 8 * ceil(1.3 * diameter_px(positions_A, pixel_size_A) / 8))
    blur = np.exp(-b_factor_A2 * form_factor_frequencies(pixel_size_A) ** 2 / 4)
    return render_atoms(positions_A, scattering[None], blur[None], box, pixel_size_A, width=2)


def map_in_box(
    volume: Float[np.ndarray, "z y x"], box: int | None
) -> Float[np.ndarray, "box box box"]:
    """A map of any shape, padded about its centre to an even cube."""
    least = 2 * ceil(max(volume.shape) / 2)
    box = checked_box(box or max(16, least), least)
    before = [box // 2 - size // 2 for size in volume.shape]
    return np.pad(
        volume, [(n, box - n - size) for n, size in zip(before, volume.shape, strict=True)]
    )
