"""The work on a template that serves every micrograph."""

from math import ceil, pi, sqrt
from typing import Literal, NamedTuple, get_args

import jax
import numpy as np
from jaxtyping import ArrayLike, Complex, Float

from jaxem.geometry import point_group
from jaxem.imaging import Micrograph, electron_wavelength_A
from jaxem.match.basis import Basis, compress, harmonic_energy, least_holding, view_harmonics
from jaxem.match.filtering import CleanMicrograph, filter_micrograph
from jaxem.match.grid import PoseGrid, even_angles, even_views
from jaxem.match.screen import Screen, cell_blur, choose_screen
from jaxem.match.template import Template, ring_radii
from jaxem.match.tiles import Tiling, choose_tiling
from jaxem.match.whitening import Transfer

Method = Literal["screen", "exhaustive", "reference"]

# The shares of the energy kept by each of two cuts, in harmonics and in rank.
_EXACT_SHARE, _SCREEN_SHARE = 0.999, 0.98
_CELL_SHARE = 0.47
_SURVEY_STEP_DEG = 8
_LEAST_SYMMETRY = 0.7
_STEPS_DEG, _MOST_PLANES = (0.5, 90), 201


class Search(NamedTuple):
    """What `prepare_search` makes of a template."""

    method: Method
    template: Template
    pixel_size_A: float
    symmetry_order: int
    survey: PoseGrid
    """The poses that μ and σ refer to. Fewer views than a fine search's give the same values."""
    survey_basis: Basis
    grid: PoseGrid
    """The poses that are scored everywhere."""
    basis: Basis
    spacing_px: float
    """Between the positions that are scored."""

    @property
    def defocus_range_A(self) -> float:
        return float(self.survey.defocus_offsets_A[-1])

    def tiling(self, shape: tuple[int, ...]) -> Tiling:
        """How a micrograph of this shape is cut to fit the devices."""
        return choose_tiling(
            shape, self.template.box, self.spacing_px, self.basis.size, self.grid.orientations
        )


def _typical_gain(transfer: Transfer, box: int) -> Float[np.ndarray, " rings"]:
    """w · CTF on each ring, with the CTF's oscillations replaced by their root mean square."""
    k_per_px = ring_radii(box // 2) / box
    sine, cosine = np.asarray(
        jax.jit(Transfer.quadrature)(transfer, np.stack([k_per_px, 0 * k_per_px]))
    )
    envelope = np.maximum(np.hypot(sine, cosine), 1e-6)
    return envelope * np.clip(np.maximum.accumulate(np.abs(sine) / envelope), 0.05, sqrt(0.5))


def _check_symmetry(mates: Complex[np.ndarray, "order harmonics rings"], symmetry: str) -> None:
    """Refuse a template whose filtered projection differs between views that should be equal."""
    products = np.tensordot(mates[:, 1:], mates[0, 1:].conj(), 2).real
    # A round shape hides a wrong axis, but the axis then matters little.
    allowance = 0.01 * np.sum(np.abs(mates[0, 0]) ** 2)
    if (least := (products.min() + allowance) / (products[0] + allowance)) < _LEAST_SYMMETRY:
        raise ValueError(
            f"The template lacks {symmetry} symmetry on RELION's axes: views that should be equal "
            f"correlate at {least:.2f}. Turn it onto those axes, or search with symmetry C1."
        )


def _check_options(
    method: str, steps_deg: tuple[float, ...], range_A: float, step_A: float
) -> None:
    if method not in get_args(Method):
        raise ValueError(f"The method must be one of {get_args(Method)}, not {method!r}.")
    if not all(_STEPS_DEG[0] <= step <= _STEPS_DEG[1] for step in steps_deg):
        raise ValueError("Angular steps must lie between {}° and {}°.".format(*_STEPS_DEG))
    if not (step_A > 0 and 0 <= range_A <= step_A * (_MOST_PLANES // 2) < np.inf):
        raise ValueError(
            f"A defocus range of ±{range_A:g} Å in steps of {step_A:g} Å must give from 1 to "
            f"{_MOST_PLANES} planes. Both are in Å."
        )


def prepare_search(
    volume: Float[ArrayLike, "box box box"],
    typical: Micrograph | CleanMicrograph,
    *,
    symmetry: str = "C1",
    view_step_deg: float = 2.5,
    inplane_step_deg: float = 1.5,
    defocus_range_A: float = 0.0,
    defocus_step_A: float = 200.0,
    method: Method = "screen",
) -> Search:
    """Expand and compress the views of a map that has the micrographs' pixel size.

    The `typical` micrograph shows which frequencies matter. The defocus is searched to
    `defocus_range_A` on either side of each micrograph's own.
    """
    _check_options(method, (view_step_deg, inplane_step_deg), defocus_range_A, defocus_step_A)
    group, template = point_group(symmetry), Template.from_map(volume)
    box, angles = template.box, even_angles(inplane_step_deg)
    transfer = filter_micrograph(typical, box).transfer
    gain, radii = _typical_gain(transfer, box), ring_radii(box // 2)
    planes = 2 * ceil(defocus_range_A / defocus_step_A - 1e-6) + 1
    offsets_A = np.linspace(-defocus_range_A, defocus_range_A, planes, dtype=np.float32)

    views = even_views(max(view_step_deg, _SURVEY_STEP_DEG / sqrt(len(group))), group)
    most = ceil(pi * template.radius_px) + 1
    harmonics = view_harmonics(template, np.vstack([views, views[0] @ group]), len(radii), most)
    harmonics, mates = np.split(np.asarray(harmonics), [len(views)])
    _check_symmetry(mates * gain * np.sqrt(radii), symmetry)
    energy = harmonic_energy(harmonics, gain)
    count = max(least_holding(energy.sum(axis=1), _EXACT_SHARE), 2)
    survey = PoseGrid(views, angles, offsets_A), compress(harmonics[:, :count], gain, _EXACT_SHARE)

    screen = Screen(1.0, view_step_deg, inplane_step_deg, defocus_step_A)
    blur, share = np.ones_like(energy[:count]), _EXACT_SHARE
    if method == "screen":
        k_per_A = radii / (box * typical.pixel_size_A)
        rad_per_A = pi * float(electron_wavelength_A(typical.ctf.voltage_kV)) * k_per_A**2
        screen = choose_screen(energy, box, rad_per_A, 2 * defocus_range_A, screen, _CELL_SHARE)
        blur, share = cell_blur(screen, energy, box, rad_per_A), _SCREEN_SHARE
        blur = blur[: max(least_holding(np.sum(energy * blur**2, axis=1), share), 2), blur[0] > 0]
        planes = round(2 * defocus_range_A / screen.defocus_step_A) if defocus_range_A else 1
        offsets_A = ((np.arange(planes) - (planes - 1) / 2) * screen.defocus_step_A).astype("f")
    views = even_views(screen.view_step_deg, group)
    count, rings = blur.shape
    basis = compress(
        blur * np.asarray(view_harmonics(template, views, rings, count)), gain[:rings], share
    )
    grid = PoseGrid(views, even_angles(screen.inplane_step_deg), offsets_A)
    return Search(
        method, template, typical.pixel_size_A, len(group), *survey, grid, basis, screen.spacing_px
    )
