"""The score of one template on one filtered micrograph, as a surface to climb."""

from functools import partial
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxem.display import Progress, silent
from jaxem.match.exact import DEFOCUS_UNIT_A, Placement
from jaxem.match.filtering import FilteredMicrograph
from jaxem.match.hops import best_hops
from jaxem.match.refine import peak_curvatures, refine_placement, step_axes
from jaxem.match.resuming import resumable_chunks
from jaxem.match.search import Search
from jaxem.match.template import Template
from jaxem.match.threshold import NoisePeaks
from jaxem.parallel import NO_CHECKPOINT, Checkpoint, map_batches, replicate

STEPS_TO_PEAK = 8
_CURVATURE_VIEWS = 32
_PIXEL_BYTES, _HOP_PIXEL_BYTES = 100, 800


def _refine_chunk(
    starts: Placement, filtered: FilteredMicrograph, template: Template, settings: tuple
) -> tuple:
    refine = jax.vmap(partial(refine_placement, filtered, template, *settings))
    return map_batches(refine, starts, item_bytes=_PIXEL_BYTES * template.box**2)


def _hop_chunk(
    starts: Placement, filtered: FilteredMicrograph, template: Template, axes: Float[Array, "6 6"]
) -> Placement:
    hop = jax.vmap(partial(best_hops, filtered, template, axes))
    return map_batches(hop, starts, item_bytes=_HOP_PIXEL_BYTES * template.box**2)


class Landscape(NamedTuple):
    """Build one with `survey_landscape`."""

    filtered: FilteredMicrograph
    template: Template
    shape: tuple[int, ...]
    """The micrograph's."""
    defocus_range_A: float
    axes: Float[np.ndarray, "6 6"]
    """The `step_axes` of a typical peak."""
    noise: NoisePeaks
    replicas: tuple[FilteredMicrograph, Template]
    """The first two fields, copied once to all of this host's devices."""

    def _inside(self, placements: Placement) -> Placement:
        last = np.array(self.shape[::-1], np.float32) - 1
        return placements._replace(position_px=np.clip(placements.position_px, 0, last[None]))

    def is_clear(self, positions_px: Float[np.ndarray, "count 2"]) -> Bool[np.ndarray, " count"]:
        """Which positions are far enough from the edge for most of a particle to show."""
        margins_px = np.minimum(positions_px, np.array(self.shape[::-1]) - 1 - positions_px)
        return margins_px.min(axis=1) >= self.template.border_px

    def refine(
        self,
        starts: Placement,
        steps: int = STEPS_TO_PEAK,
        progress: Progress = silent,
        checkpoint: Checkpoint = NO_CHECKPOINT,
    ) -> tuple[Placement, Float[np.ndarray, " count"]]:
        """`refine_placement` for any number of starts. With one step, they are only scored."""
        settings = self.axes, np.float32(self.defocus_range_A), steps
        placements, snr = resumable_chunks(
            _refine_chunk,
            self._inside(starts),
            *self.replicas,
            settings,
            like=(starts, 0),
            item_bytes=_PIXEL_BYTES * self.template.box**2,
            checkpoint=checkpoint,
            progress=progress,
        )
        return self._inside(placements), snr

    def hop(
        self, starts: Placement, progress: Progress = silent, checkpoint: Checkpoint = NO_CHECKPOINT
    ) -> Placement:
        """The `best_hops` of any number of starts, in one list."""
        hops = resumable_chunks(
            _hop_chunk,
            starts,
            *self.replicas,
            self.axes,
            like=starts,
            item_bytes=_HOP_PIXEL_BYTES * self.template.box**2,
            checkpoint=checkpoint,
            progress=progress,
        )
        return Placement._make(field.reshape(-1, *field.shape[2:]) for field in hops)


def survey_landscape(
    search: Search, filtered: FilteredMicrograph, shape: tuple[int, ...]
) -> Landscape:
    """Measure how wide the peaks are, which sets both a climb's steps and the reach of noise."""
    template, views, range_A = search.template, search.survey.views, search.defocus_range_A
    views = views[np.arange(_CURVATURE_VIEWS) * len(views) // _CURVATURE_VIEWS]
    curvatures = np.asarray(peak_curvatures(template, filtered.transfer, views))
    area_px2 = float(np.prod(np.subtract(shape, 2 * template.border_px)))
    noise = NoisePeaks.of(curvatures, area_px2, search.symmetry_order, 2 * range_A / DEFOCUS_UNIT_A)
    axes = step_axes(curvatures.mean(axis=0), range_A)
    return Landscape(
        filtered, template, shape, range_A, axes, noise, replicate((filtered, template))
    )
