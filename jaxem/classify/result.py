"""What a 2D classification hands back."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxem.classify.clusters import elbow_sharpness
from jaxem.classify.iteration import Info
from jaxem.display import Tile, displayed
from jaxem.imaging import Classes, Particles

_CLEAR_ELBOW = 2.0
# The FRC is averaged over three rings, so what the halves shared reaches one ring further.
_UNSHARED_RINGS = 2


@displayed
class Classification(NamedTuple):
    """Classes are ordered best first, and numbered from 1: class 1 has the label 0."""

    classes: Classes
    averages: Float[np.ndarray, "classes box box"]
    """On the input's box and pixel size."""
    resolutions_A: Float[np.ndarray, " classes"]
    """Where each FRC falls under 0.143. Unless the class is `confirmed`, the truth may be worse."""
    shared_A: float
    """A class's halves were aligned to one average down to this resolution."""
    contrast_sign: float
    """−1 if the images show protein dark."""
    history: Info | None
    """Of the alignment. Each field has one entry per iteration."""
    within_sums_of_squares: Float[np.ndarray, " choices"] | None
    """For 1, 2, 3 … classes, if the elbow chose their number."""

    @property
    def confirmed(self) -> Bool[np.ndarray, " classes"]:
        """Whose halves agree in detail that they did not share, as aligned noise does not."""
        rings_beyond = self.classes.field_A * (1 / self.resolutions_A - 1 / self.shared_A)
        return np.rint(rings_beyond) >= _UNSHARED_RINGS

    @property
    def resolution_A(self) -> float | None:
        """Of the finest `confirmed` class, if there is one."""
        return min(self.resolutions_A[self.confirmed].tolist(), default=None)

    def _labels(self, chosen: Iterable[int]) -> Int[np.ndarray, " kept"]:
        given, count = (
            np.array(list(chosen) if np.iterable(chosen) else [chosen]),
            len(self.averages),
        )
        if given.dtype == bool and given.shape == (count,):
            given = np.flatnonzero(given) + 1
        if given.dtype == bool or not given.size or not np.isin(given - 1, range(count)).all():
            raise ValueError(
                f"Choose one class or more, by their numbers from 1 to {count} or by a mask of "
                f"that length, not {given.tolist()}."
            )
        return np.unique(given).astype(int) - 1

    def rows(self, chosen: Iterable[int]) -> Int[np.ndarray, " kept"]:
        """Which particles are in some classes: those with these numbers, or under this mask."""
        return np.flatnonzero(np.isin(self.classes.labels, self._labels(chosen)))

    def select(self, particles: Particles, chosen: Iterable[int]) -> tuple[Particles, Classes]:
        """The particles in those `rows`, in memory, and their classes."""
        if not isinstance(particles, Particles) or particles.count != len(self.classes.labels):
            raise ValueError(f"Give the {len(self.classes.labels)} Particles that were classified.")
        kept = self.classes.reordered(self._labels(chosen))
        rows = np.flatnonzero(kept.labels >= 0)
        return particles.take(rows), kept.take(rows)

    def captions(self) -> list[str]:
        """Each class's size and resolution. One that is not `confirmed` is only a bound."""
        captions = []
        for count, leftover, confirmed, resolution_A in zip(
            self.classes.counts,
            self.classes.leftover,
            self.confirmed,
            self.resolutions_A,
            strict=True,
        ):
            detail = f" at {'' if confirmed else '≥ '}{resolution_A:.1f} Å"
            detail = " leftovers" if leftover else "" if np.isnan(resolution_A) else detail
            captions.append(f"{count:,}{detail}")
        return captions

    def facts(self) -> dict[str, str]:
        """The classes' sizes and resolution, in words."""
        counts, aside = self.classes.counts, self.classes.set_aside
        facts = {"Classes": f"{len(counts)}, of {counts.min():,} to {counts.max():,} particles"}
        if self.within_sums_of_squares is not None:
            clear = elbow_sharpness(self.within_sums_of_squares).max() > _CLEAR_ELBOW
            advice = "faint, so the images form no distinct groups. Choose their number yourself"
            facts["Elbow"] = "clear" if clear else advice
        if aside.any():
            holders = ", ".join(str(label + 1) for label in np.flatnonzero(aside))
            facts["Set aside"] = f"{aside.sum():,} faint or cut-off picks, in classes {holders}"
        shared = f"the {self.shared_A:.1f} Å to which they were aligned together"
        facts["Resolution"] = (
            f"{self.resolution_A:.1f} Å at best, at FRC = 0.143. In {self.confirmed.sum()} classes "
            f"the halves agree beyond {shared}"
            if self.resolution_A
            else f"unknown, since no class's halves agree beyond {shared}. Judge by the pictures"
        )
        return facts

    def tiles(self) -> list[Tile]:
        numbered = enumerate(zip(self.captions(), self.averages, strict=True), 1)
        return [Tile(f"{number}: {caption}", image) for number, (caption, image) in numbered]
