"""Simulated micrographs with particles at known places."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Complex, Float

from jaxem.geometry import random_rotations
from jaxem.imaging import (
    CTF,
    Micrograph,
    apply_ctf,
    electron_wavelength_A,
    fast_box,
    fourier_shift,
    oversampled_spectrum,
    project_spectrum,
    rewindow,
)
from jaxem.simulate.volumes import check_volume

_MOST_OFFSET_PX = 3
_MAX_SIDE = 16384


class MontageTruth(NamedTuple):
    """The particle in each cell, row by row."""

    positions_px: Float[np.ndarray, "count 2"]
    """Its centre as (x, y), counted from zero."""
    rotations: Float[np.ndarray, "count 3 3"]
    defocus_offsets_A: Float[np.ndarray, " count"]
    """To be added to the micrograph's defocus."""
    is_target: Bool[np.ndarray, " count"]


def _fringe_reach_px(ctf: CTF, pixel_size_A: float, spread_A: float) -> float:
    """How far the lens moves the finest detail: λ Δ k + Cs λ³ k³ at most."""
    angle = float(electron_wavelength_A(ctf.voltage_kV)) / (2 * pixel_size_A)
    defocus_A = np.abs(np.array([ctf.defocus_u_A, ctf.defocus_v_A])).max() + spread_A
    return float(angle * defocus_A + 1e7 * ctf.spherical_aberration_mm * angle**3) / pixel_size_A


@partial(jax.jit, static_argnames="window")
def _render(
    spectrum: Complex[Array, "grid grid half"],
    rotation: Float[np.ndarray, "3 3"],
    shift_px: Float[np.ndarray, "2"],
    ctf: CTF,
    pixel_size_A: float,
    window: int,
) -> Float[Array, "window window"]:
    projection = rewindow(project_spectrum(spectrum, rotation), window)
    return -apply_ctf(fourier_shift(projection, shift_px), ctf, pixel_size_A)


def _draw_truth(
    generator: np.random.Generator, cells: int, cell_px: int, spread_A: float, has_decoy: bool
) -> MontageTruth:
    places = np.indices((cells, cells)).reshape(2, -1)[::-1].T
    offsets_px = generator.uniform(-_MOST_OFFSET_PX, _MOST_OFFSET_PX, places.shape)
    key = jax.random.key(generator.integers(2**31))
    return MontageTruth(
        (cell_px * places + cell_px // 2 + offsets_px).astype(np.float32),
        np.asarray(jax.jit(random_rotations, static_argnums=1)(key, len(places))),
        generator.uniform(-spread_A, spread_A, len(places)).astype(np.float32),
        (places.sum(axis=1) % 2 == 0) | (not has_decoy),
    )


def simulate_montage(
    volume: Float[ArrayLike, "box box box"],
    pixel_size_A: float,
    *,
    cells: int,
    cell_px: int | None = None,
    ctf: CTF,
    snr: float = 11.0,
    decoy: Float[ArrayLike, "other other other"] | None = None,
    defocus_spread_A: float = 0.0,
    seed: int = 0,
) -> tuple[Micrograph, MontageTruth]:
    """A grid of `cells` × `cells` dark particles in random poses, in white noise of unit variance.

    `snr` is the mean, over the targets, of the norm of a particle's image: the score that its exact
    template is expected to reach. A decoy, in the map's units and pixel size, takes every second
    cell, as on a chequerboard. Defocus offsets are uniform within ± the spread.
    """
    volumes = [volume] if decoy is None else [volume, decoy]
    box = max(map(check_volume, volumes))
    cell_px = box + 2 * _MOST_OFFSET_PX if cell_px is None else cell_px
    if not (cells > 0 and cell_px > 2 * _MOST_OFFSET_PX + 1 and cells * cell_px <= _MAX_SIDE):
        raise ValueError(
            f"{cells} cells of {cell_px} pixels do not make a micrograph. Give at least one cell, "
            f"of {2 * _MOST_OFFSET_PX + 2} pixels or more, and at most {_MAX_SIDE} pixels a side."
        )
    if not (0 <= snr < np.inf and 0 <= defocus_spread_A < np.inf and pixel_size_A > 0):
        raise ValueError(
            "The pixel size must be positive, and the SNR and the defocus spread not negative; "
            f"they are {pixel_size_A}, {snr} and {defocus_spread_A}."
        )
    generator, side = np.random.default_rng(seed), cells * cell_px
    truth = _draw_truth(generator, cells, cell_px, defocus_spread_A, decoy is not None)
    # A particle's fringes run on into its neighbours' cells, and off the edge of the image.
    reach_px = _fringe_reach_px(ctf, pixel_size_A, defocus_spread_A)
    if not reach_px < _MAX_SIDE / 4:
        raise ValueError(
            f"This CTF spreads a particle over {2 * reach_px:.0f} pixels. Check the pixel size, "
            "and that the defocus is in Å and the voltage in kV."
        )
    window = fast_box(box + 2 * reach_px + 2)
    canvas, norms = np.zeros((side + window,) * 2, np.float32), np.zeros(cells**2)
    for kind, chosen in zip(volumes, (truth.is_target, ~truth.is_target), strict=False):
        spectrum = jax.jit(oversampled_spectrum)(kind)
        for cell in np.flatnonzero(chosen):
            position, rotation, offset_A, _ = (field[cell] for field in truth)
            optics = replace(
                ctf, defocus_u_A=ctf.defocus_u_A + offset_A, defocus_v_A=ctf.defocus_v_A + offset_A
            )
            image = np.asarray(
                _render(spectrum, rotation, position % 1, optics, pixel_size_A, window)
            )
            x, y = position.astype(int)
            canvas[y : y + window, x : x + window] += image
            norms[cell] = np.linalg.norm(image)
    signal = canvas[window // 2 : -window // 2, window // 2 : -window // 2]
    scale = float(snr / norms[truth.is_target].mean())
    noise = generator.standard_normal(signal.shape, np.float32)
    return Micrograph(scale * signal + noise, pixel_size_A, ctf), truth
