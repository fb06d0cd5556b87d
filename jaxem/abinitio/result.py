"""What an ab initio run hands back."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from jaxem.abinitio.continuation import Earlier
from jaxem.abinitio.findings import verdict_facts
from jaxem.abinitio.iteration import Info
from jaxem.abinitio.reconstruction import Reconstruction
from jaxem.abinitio.verdict import Verdict
from jaxem.display import Tile, displayed, projection_tiles
from jaxem.imaging import Poses


@displayed
class AbInitioResult(NamedTuple):
    """States are ordered by their verdict, the best first, and then from full to empty."""

    reconstructions: list[Reconstruction]
    verdicts: list[Verdict]
    poses: Poses
    labels: Int[np.ndarray, " count"]
    """Each particle's state, from 0, or −1 for none."""
    weights: Float[np.ndarray, " count"]
    """Each particle's weight in its state's maps, from 0 for junk to 1."""
    halves: Int[np.ndarray, " count"]
    history: Info
    """Each field has one entry per iteration."""
    stage_of_iteration: Int[np.ndarray, " iterations"]

    @property
    def reconstruction(self) -> Reconstruction:
        """Of the first state."""
        return self.reconstructions[0]

    @property
    def resolution_A(self) -> float | None:
        """Of the first state, or None if the run found no structure."""
        return self.verdicts[0].resolution_A

    def facts(self) -> dict[str, str]:
        """The verdicts in words. States are numbered from 1, so state 1 has the label 0."""
        return verdict_facts(dict(enumerate(self.verdicts, 1)), self.reconstruction.band_limit_A)

    def tiles(self) -> list[Tile]:
        numbered = enumerate(self.reconstructions, 1)
        return [
            tile for n, maps in numbered for tile in projection_tiles(maps.volume, f"State {n}")
        ]

    def as_earlier(self) -> Earlier:
        """The start for a run on a set that begins with these particles."""
        rows, converged = np.arange(len(self.labels)), self.verdicts[0].status == "converged"
        return Earlier(rows, self.poses, self.labels, self.weights, converged)

    def best_first(self) -> "AbInitioResult":
        """The same result with its states in order."""
        order = np.lexsort(np.array([(-v.members, v.rank) for v in self.verdicts]).T)
        return self._replace(
            reconstructions=[self.reconstructions[label] for label in order],
            verdicts=[self.verdicts[label] for label in order],
            labels=np.append(np.argsort(order), -1)[self.labels],
        )

    def without_last_state(self) -> "AbInitioResult":
        """Its particles get weight 0. They join the state before, if that is junk too."""
        *kept, last, dropped = self.verdicts
        leaving, home = self.labels == len(kept) + 1, -1
        if last.status == "no structure":
            last, home = last._replace(members=last.members + dropped.members), len(kept)
        return self._replace(
            reconstructions=self.reconstructions[:-1],
            verdicts=[*kept, last],
            labels=np.where(leaving, home, self.labels),
            weights=self.weights * ~leaving,
        )
