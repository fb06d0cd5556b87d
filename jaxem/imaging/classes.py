"""The result of a 2D classification, as plain data."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int, Real

from jaxem.imaging.particles import Poses

LEAST_MEMBERS = 10
"""With fewer, a class has no FRC to speak of, and half averages full of gaps."""


class Classes(NamedTuple):
    """Every particle's class, and every class's average, with protein white."""

    labels: Int[np.ndarray, " count"]
    """From 0, or −1 for a particle that is in no class."""
    poses: Poses
    """In-plane rotations and origins: image(p) = rotated average(p + origin)."""
    scores: Float[np.ndarray, " count"]
    """Higher for a particle that agrees better with its average, and 0 if it was set aside."""
    averages: Float[np.ndarray, "classes box box"]
    """Filtered by their FRC, on a grid of their own that spans `field_A`."""
    half_averages: Float[np.ndarray, "classes 2 box box"]
    """Unfiltered."""
    frc: Float[np.ndarray, "classes shells"]
    field_A: float

    @property
    def counts(self) -> Int[np.ndarray, " classes"]:
        return np.bincount(self.labels[self.labels >= 0], minlength=len(self.averages))

    @property
    def set_aside(self) -> Int[np.ndarray, " classes"]:
        """How many of each class's members were put there as doubtful."""
        doubtful = (self.labels >= 0) & (self.scores == 0)
        return np.bincount(self.labels[doubtful], minlength=len(self.averages))

    @property
    def leftover(self) -> Bool[np.ndarray, " classes"]:
        """Which classes mostly hold such picks."""
        return 2 * self.set_aside > self.counts

    def mean_of(self, values: Real[np.ndarray, " count"]) -> Float[np.ndarray, " classes"]:
        """The mean over each class's members."""
        placed = self.labels >= 0
        total = np.bincount(self.labels[placed], values[placed], len(self.averages))
        return total / np.maximum(self.counts, 1)

    def take(self, rows: Int[np.ndarray, " kept"]) -> "Classes":
        """The same classes, for a set of only these particles."""
        poses = self.poses.take(rows)
        return self._replace(labels=self.labels[rows], poses=poses, scores=self.scores[rows])

    def reordered(self, order: Sequence[int] | Int[np.ndarray, " kept"]) -> "Classes":
        """The named classes, numbered in this order. Members of the others are left in no class."""
        order = np.asarray(order)
        new_label = np.full(len(self.averages) + 1, -1)
        new_label[order] = np.arange(len(order))
        return self._replace(
            labels=new_label[self.labels],
            averages=self.averages[order],
            half_averages=self.half_averages[order],
            frc=self.frc[order],
        )
