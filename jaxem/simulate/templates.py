"""Templates to search for: a model or a map, at the micrograph's pixel size."""

from math import ceil

import numpy as np
from jaxtyping import Float, Real
from scipy import fft

from jaxem.imaging.resampling import resampling_matrix
from jaxem.maps import Atoms, dose_filter
from jaxem.simulate.volumes import checked_box, diameter_px, form_factor_frequencies, render_atoms

_LEAST_BOX = 16
_MARGIN_A = 8.0  # Around the outermost atom, for its blur.
_FORM_FACTOR_TOLERANCE = 3e-3
_SOLVENT_B_A2 = 200.0


def _check_options(dose_e_per_A2: float | None, *sizes: float) -> None:
    if not all(0 < size < np.inf for size in sizes) or not 0 <= (dose_e_per_A2 or 0) < np.inf:
        raise ValueError(
            f"Pixel sizes and the voltage must be positive, and the dose not negative; they are "
            f"{', '.join(map(str, sizes))} and {dose_e_per_A2}."
        )


def _envelope(
    k_per_A: Float[np.ndarray, "*shape"],
    b_factor_A2: float,
    dose_e_per_A2: float | None,
    voltage_kV: float,
) -> Float[np.ndarray, "*shape"]:
    damage = np.asarray(dose_filter(k_per_A, dose_e_per_A2, voltage_kV)) if dose_e_per_A2 else 1
    return damage * np.exp(-b_factor_A2 * k_per_A**2 / 4)


def _checked_template(volume: np.ndarray) -> Float[np.ndarray, "box box box"]:
    if not np.isfinite(volume).all() or not volume.any():
        raise ValueError(
            "The template is empty or not finite. Check the map's values or the model's "
            "occupancies, and the B-factor."
        )
    return volume.astype(np.float32)


def _few_kinds(
    atoms: Atoms, b_scale: float, k_per_A: Float[np.ndarray, " samples"]
) -> tuple[Float[np.ndarray, "kinds atoms"], Float[np.ndarray, "kinds samples"]]:
    """Weights and form factors whose product is each atom's Σ a_j exp(−(b_j + B) k² / 4).

    These curves are much alike, so about five principal components hold every element at every B.
    """
    b_A2 = atoms.widths_A2 + np.round(b_scale * np.maximum(atoms.b_factors_A2, 0), 1)[:, None]
    distinct, which, counts = np.unique(
        np.hstack([atoms.amplitudes_A, b_A2]), axis=0, return_inverse=True, return_counts=True
    )
    a, b = np.split(distinct.T[:, :, None], 2)
    curves = np.sum(a * np.exp(-b * k_per_A**2 / 4), axis=0)
    # Faint high frequencies matter most to a search, so errors count relative to the signal there.
    signal = np.sqrt(counts @ curves**2)
    signal = np.maximum(signal, max(signal[len(signal) // 2], 1e-3 * signal[0]))
    curves /= signal
    energies, components = np.linalg.eigh(curves.T * counts @ curves)
    components = components[:, energies.cumsum() > _FORM_FACTOR_TOLERANCE**2 * energies.sum()]
    return (curves @ components)[which.ravel()].T * atoms.occupancies, components.T * signal


def template_from_atoms(
    atoms: Atoms,
    pixel_size_A: float,
    *,
    box: int | None = None,
    b_factor_A2: float = 50.0,
    b_scale: float = 0.0,
    dose_e_per_A2: float | None = None,
    voltage_kV: float = 300.0,
    solvent: float = 0.0,
) -> Float[np.ndarray, "box box box"]:
    """A model's scattering per Å³, by default in a box that just holds it at any angle.

    An atom's amplitude falls as exp(−B k² / 4), with B = `b_scale` × its own + `b_factor_A2`.
    `solvent` is the density of the displaced ice over the molecule's, about 0.7 for protein. By
    Babinet's principle it takes that share of the contrast away at low resolution.
    """
    _check_options(dose_e_per_A2, pixel_size_A, voltage_kV)
    if not (0 <= b_scale < np.inf and 0 <= solvent <= 1):
        raise ValueError(
            f"The B scale must not be negative and the solvent must be from 0 to 1, not {b_scale} "
            f"and {solvent}."
        )
    needed_px = diameter_px(atoms.positions_A, pixel_size_A) + 2 * _MARGIN_A / pixel_size_A
    box = box or max(_LEAST_BOX, 8 * ceil(needed_px / 8))
    k = form_factor_frequencies(pixel_size_A)
    weights, form_factors = _few_kinds(atoms, b_scale, k)
    form_factors *= _envelope(k, b_factor_A2, dose_e_per_A2, voltage_kV)
    form_factors *= 1 - solvent * np.exp(-_SOLVENT_B_A2 * k**2 / 4)
    volume = render_atoms(atoms.positions_A, weights, form_factors, box, pixel_size_A, width=6)
    return _checked_template(volume)


def template_from_map(
    volume: Real[np.ndarray, "z y x"],
    map_pixel_size_A: float,
    pixel_size_A: float,
    *,
    box: int | None = None,
    b_factor_A2: float = 0.0,
    dose_e_per_A2: float | None = None,
    voltage_kV: float = 300.0,
) -> Float[np.ndarray, "box box box"]:
    """A map of any shape at exactly another pixel size, with the level at its edge moved to zero.

    The voxel at half of each side, rounded down, stays the centre. The box spans the map's longest
    side by default; a smaller one crops it.
    """
    _check_options(dose_e_per_A2, map_pixel_size_A, pixel_size_A, voltage_kV)
    if np.ndim(volume) != 3 or min(np.shape(volume)) < 2:
        raise ValueError(f"A template needs a 3D map, and this has the shape {np.shape(volume)}.")
    step = pixel_size_A / map_pixel_size_A
    box = box or max(_LEAST_BOX, 2 * ceil(round(max(volume.shape) / step, 2) / 2))
    checked_box(box, least=2)
    volume = np.asarray(volume, np.float32)
    volume = volume - np.median(np.concatenate([volume.take([0, -1], n).ravel() for n in range(3)]))
    for size in volume.shape:  # Each product moves its axis from first to last.
        volume = np.tensordot(volume, resampling_matrix(size, box, float(step)), (0, 0))
    if b_factor_A2 or dose_e_per_A2:
        k2 = fft.fftfreq(box, pixel_size_A).astype(np.float32) ** 2
        k = np.sqrt(k2[:, None, None] + k2[:, None] + k2[: box // 2 + 1])
        volume = fft.irfftn(
            fft.rfftn(volume) * _envelope(k, b_factor_A2, dose_e_per_A2, voltage_kV)
        )
    return _checked_template(volume)
