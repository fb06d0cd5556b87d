"""The poses that a search visits."""

from math import ceil, pi
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from jaxem.geometry import sphere_grid, unique_directions, view_along

_SPHERE_DEG2 = 360**2 / pi


class PoseGrid(NamedTuple):
    """Views of equal weight, each also from behind, at every in-plane angle and defocus."""

    views: Float[np.ndarray, "views 3 3"]
    """Each has psi = 0."""
    angles: int
    defocus_offsets_A: Float[np.ndarray, " planes"]

    @property
    def orientations(self) -> int:
        return 2 * len(self.views) * self.angles

    @property
    def poses(self) -> int:
        return self.orientations * len(self.defocus_offsets_A)

    def angles_deg(self, orientation: Int[np.ndarray, "*shape"]) -> Float[np.ndarray, "*shape 3"]:
        """RELION's (rot, tilt, psi) of number (2 · view + is opposite) · angles + angle."""
        x, y, z = np.stack([self.views[:, 2], -self.views[:, 2]], axis=1).reshape(-1, 3).T
        rot, tilt = np.degrees([np.arctan2(y, x), np.arctan2(np.hypot(x, y), z)])
        view, angle = np.divmod(orientation, self.angles)
        # The `opposite_view` mirrors x, where the view along the opposite direction mirrors y.
        psi = (np.float32(360 / self.angles) * angle.astype("f") + 180 * (1 + view % 2)) % 360 - 180
        return np.stack([rot[view], tilt[view], psi], axis=-1, dtype=np.float32)


@jax.jit
def _unique_views(directions: ArrayLike, group: ArrayLike) -> Float[Array, "views 3 3"]:
    return jax.vmap(view_along)(unique_directions(directions, group))


def even_views(step_deg: float, group: Float[np.ndarray, "order 3 3"]) -> np.ndarray:
    """Views a step apart that cover the sphere once, given their opposites and the symmetry."""
    count = max(round(_SPHERE_DEG2 / step_deg**2), 2 * len(group))
    return np.asarray(_unique_views(sphere_grid(count), group))


def even_angles(step_deg: float) -> int:
    """The even number of in-plane angles that are at most a step apart."""
    return 2 * ceil(180 / step_deg - 1e-6)
