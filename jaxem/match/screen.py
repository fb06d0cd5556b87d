"""The coarse search that finds where exact scores are worth their cost.

A screen scores each cell of a coarse grid by the template's average over that cell. The share of
the template's energy that survives this blur sets how well the screen foretells the exact score.
"""

from itertools import takewhile
from math import ceil, degrees, pi, sqrt
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from jaxem.match.template import ring_radii
from jaxem.match.tiles import LATTICE

_COARSEST_STEP_DEG = 15
_BROAD_ORDER = 10


class Screen(NamedTuple):
    """The sides of a cell."""

    spacing_px: float
    view_step_deg: float
    inplane_step_deg: float
    defocus_step_A: float


def cell_blur(
    screen: Screen,
    energy: Float[np.ndarray, "harmonics rings"],
    box: int,
    defocus_rad_per_A: Float[np.ndarray, " rings"],
) -> Float[np.ndarray, "harmonics rings"]:
    """exp(−½ Var φ): what is left of each term when its phase φ varies evenly across a cell."""
    order, k_per_px = np.arange(len(energy))[:, None], ring_radii(energy.shape[1]) / box
    # A tilt moves a ring's terms as far as an in-plane turn does, on average.
    rms_order = np.sqrt(np.sum(energy * order**2, axis=0) / energy.sum(axis=0))
    spans_rad = (
        2 * pi * k_per_px * screen.spacing_px,
        rms_order * np.radians(screen.view_step_deg),
        order * np.radians(screen.inplane_step_deg),
        defocus_rad_per_A * screen.defocus_step_A,
    )
    blur = np.exp(-sum(span**2 for span in spans_rad) / 24)
    return (blur * (k_per_px < 0.5 / screen.spacing_px)).astype(np.float32)


def choose_screen(
    energy: Float[np.ndarray, "harmonics rings"],
    box: int,
    defocus_rad_per_A: Float[np.ndarray, " rings"],
    defocus_span_A: float,
    finest: Screen,
    share: float,
) -> Screen:
    """The cheapest screen that keeps a share of the energy that tells orientations apart."""
    order, k_per_px = np.arange(len(energy))[:, None], ring_radii(energy.shape[1]) / box
    lever_px = sqrt(np.sum(energy * order**2) / np.sum(energy * (2 * pi * k_per_px) ** 2))
    # Low orders match almost as well far from the true orientation.
    telling = energy * -np.expm1(-((order / _BROAD_ORDER) ** 2))

    def screen(spacing_px: float, planes: int) -> Screen:
        # With these ratios, each of the five axes of a pose loses the same energy.
        step_deg = min(degrees(spacing_px / lever_px), _COARSEST_STEP_DEG)
        return Screen(
            max(round(spacing_px * LATTICE) / LATTICE, 1),
            max(step_deg, finest.view_step_deg),
            max(step_deg / sqrt(2), finest.inplane_step_deg),
            defocus_span_A / planes,
        )

    def keeps_enough(screen: Screen) -> bool:
        blur = cell_blur(screen, energy, box, defocus_rad_per_A)
        return np.sum(telling * blur**2) >= share * telling.sum()

    def cost(screen: Screen) -> float:
        cell = (screen.spacing_px * screen.view_step_deg) ** 2 * screen.inplane_step_deg
        return 1 / (screen.spacing_px * cell * (screen.defocus_step_A or 1))

    most_planes = max(ceil(defocus_span_A / finest.defocus_step_A), 1)
    spacings_px, screens = np.geomspace(0.5, box / 8, 150).tolist(), list[Screen]()
    for planes in range(1, most_planes + 1):
        screens += takewhile(keeps_enough, (screen(spacing, planes) for spacing in spacings_px))
    return min(screens, key=cost, default=screen(spacings_px[0], most_planes))
