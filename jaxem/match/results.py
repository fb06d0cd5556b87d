"""What a search of one micrograph returns."""

from typing import NamedTuple

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Bool, Float

from jaxem.display import Tile, displayed
from jaxem.match.preview import Preview
from jaxem.match.threshold import NoisePeaks


class ScoreMaps(NamedTuple):
    """The best pose for a particle centred on each pixel, and how all poses score there."""

    snr: Float[np.ndarray, "rows columns"]
    mean: Float[np.ndarray, "rows columns"]
    deviation: Float[np.ndarray, "rows columns"]
    z_score: Float[np.ndarray, "rows columns"]
    rot_deg: Float[np.ndarray, "rows columns"]
    tilt_deg: Float[np.ndarray, "rows columns"]
    psi_deg: Float[np.ndarray, "rows columns"]
    defocus_offset_A: Float[np.ndarray, "rows columns"]


class Candidates(eqx.Module):
    """Every local maximum, with its refined pose and exact scores. Detections come first.

    `len` counts them, and an index, a slice or a mask chooses some.
    """

    positions_px: Float[np.ndarray, "count 2"]
    """The particle's centre as (x, y), counted from zero."""
    rotations: Float[np.ndarray, "count 3 3"]
    defocus_offsets_A: Float[np.ndarray, " count"]
    """To be added to the micrograph's defocus."""
    snr: Float[np.ndarray, " count"]
    mean: Float[np.ndarray, " count"]
    """Of the scores of all poses at that place, as is the deviation."""
    deviation: Float[np.ndarray, " count"]
    z_score: Float[np.ndarray, " count"]
    neg_log_p: Float[np.ndarray, " count"]
    detected: Bool[np.ndarray, " count"]

    def __len__(self) -> int:
        return len(self.snr)

    def __getitem__(self, rows: int | slice | np.ndarray) -> "Candidates":
        return jax.tree.map(lambda field: field[rows], self)


def detection_facts(
    candidates: Candidates, threshold: float, micrographs: int = 1
) -> dict[str, str]:
    """What was found in some micrographs, in words."""
    snr = candidates.snr[candidates.detected]
    span = f", with an SNR from {snr.min():.1f} to {snr.max():.1f}" if snr.size else ""
    facts = {
        "Detections": f"{snr.size:,} of {len(candidates):,} candidates{span}",
        "SNR threshold": f"{threshold:.2f}",
    }
    if (snr < threshold).any():
        facts["SNR threshold"] += (
            ". Detections under it passed against the noise between the others"
        )
    if snr.size <= micrographs:
        facts["If you expected more"] = (
            "Check the pixel sizes, the defocus and its sign, the template's hand, "
            "and that protein is dark."
        )
    return facts


@displayed
class Matches(NamedTuple):
    """The outcome for one micrograph."""

    candidates: Candidates
    maps: ScoreMaps | None
    threshold: float
    """The SNR that noise exceeds as often as was asked. See `detect` for the whole rule."""
    noise: NoisePeaks
    """How many candidates noise alone would raise above any SNR."""
    preview: Preview | None = None
    """Of the micrograph. It is made together with the maps, and stays on its host."""

    @property
    def detections(self) -> Candidates:
        """The candidates that were detected, by falling SNR."""
        return self.candidates[self.candidates.detected]

    def facts(self) -> dict[str, str]:
        """What was found, in words."""
        return detection_facts(self.candidates, self.threshold)

    def tiles(self) -> list[Tile]:
        if not self.preview:
            return []
        return [Tile("Detections", self.preview.marked(self.detections.positions_px), 560)]
