"""One row of a schedule."""

from collections.abc import Callable
from typing import Literal

import equinox as eqx
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxem.imaging import Polish
from jaxem.parallel import EVERY_PARTICLE

OwnSearch = Callable[[PRNGKeyArray, Float[Array, " choices"]], Int[Array, " candidates"]]
"""From one particle's log-likelihood in every direction and state to those worth a closer look."""
OwnRegulariser = Callable[
    [Float[Array, "box box box"], Float[Array, "box box box"], Float[Array, " shells"]],
    Float[Array, "box box box"],
]
"""From the two masked half maps and their FSC to the reference."""

Search = Literal["posterior", "hill_climbing", "table", "local"] | OwnSearch
Regulariser = Literal["none", "ml", "icm"] | OwnRegulariser


class Stage(eqx.Module):
    """How to run some iterations. Stages whose static fields and sample agree share compiled code.

    A pair of numbers gives the values at the first and last iteration, with even steps between.
    """

    iterations: int
    sample: int
    """Particles per iteration."""
    lowpass_A: tuple[float, float]
    """The finest detail that alignment may use."""
    box: int = eqx.field(static=True)
    """The size that images are downscaled to."""
    search: Search = eqx.field(static=True)
    """Directions are drawn from their posterior, by section 2.5, by section 2.4, or are kept.

    It may also be an `OwnSearch`.
    """
    regulariser: Regulariser = eqx.field(static=True)
    """The plain mean of the half maps, equation 5, ICM, or an `OwnRegulariser`."""
    directions: int = eqx.field(static=True, default=0)
    """Over the whole sphere, before symmetry."""
    rings: int = eqx.field(static=True, default=0)
    """The shells on which all directions are scored."""
    harmonics: int = eqx.field(static=True, default=0)
    """The angular harmonics on those rings."""
    trial_origins: int = eqx.field(static=True, default=1)
    """The origins, around a particle's own, at which all directions are scored."""
    shift_grid: int = eqx.field(static=True, default=1)
    """The side of the grid of origins tried against each chosen view. 1 keeps the origin."""
    polish: Polish = eqx.field(static=True, default="none")
    """What is refined off the grid: nothing, the origin by L-BFGS, or the pose by Gauss–Newton."""
    automatic_lowpass: bool = eqx.field(static=True, default=False)
    """Let the half maps choose the limit between the two of `lowpass_A` (section 2.7)."""
    memory: tuple[float, float] = (0.0, 0.0)
    """The share of the running sums that outlives an iteration."""
    temperature: tuple[float, float] = (1.0, 1.0)
    """Poses are drawn as if the noise had this many times its variance."""
    states: int = eqx.field(static=True, default=1)
    """The number of maps. A stage with more than the last one splits that one's map (2.10)."""
    docked: bool = eqx.field(static=True, default=False)
    """The states share a frame, so a particle's last pose is tried in all of them."""
    shared_A: float = 0.0
    """For finer detail than this, each half set is aligned to its own map. 0 shares all detail.

    It needs the ML regulariser.
    """
    positive: bool = False
    """Clip the reference at the solvent level."""
    reject_junk: bool = False
    selective: tuple[float, float] = (0.0, 0.0)
    """From 1 up, only the better-fitting half of a state builds its map. From 0 down, all do."""
    symmetric: bool = False
    """Impose the point group. Its axes are found before the first stage that does."""
    pool: int = EVERY_PARTICLE
    """Draw samples from only this many particles, so that each is seen again soon."""
    balanced: bool = False
    """Sample evenly across the 2D classes, if there are any, and not from the pool (2.6)."""
    top_share: float = 0.0
    """Take such samples from this best share of each class, or from its very best."""
    on_averages: bool = False
    """Align the classes' half averages, whose poses then pass to their members (2.9)."""
    try_twin: bool = False
    """Run the stage from the map and from its `twin`, and go on from the one that fits better."""
    stop_when_settled: bool = False
    """End once 90% of a sample keep their direction."""

    @property
    def on_fixed_grid(self) -> bool:
        """The paper's searches keep one grid, and draw the in-plane angle as in section 2.3."""
        return self.search in ("hill_climbing", "table")


Schedule = tuple[Stage, ...]
"""Stages in the order in which they run."""
