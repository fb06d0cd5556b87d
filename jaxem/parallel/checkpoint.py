"""Where a driver keeps its progress, so that the same call can go on from there."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol, TypeVar

import jax
import numpy as np
from jaxtyping import PyTree

from jaxem.parallel.hosts import from_first_host

Tree = TypeVar("Tree")


class Store(Protocol):
    """Lists of arrays by name. `jaxem.io.open_checkpoint` keeps them in a folder."""

    def load(self, name: str) -> list[np.ndarray] | None:
        """What was last saved whole under this name, if anything was."""

    def save(self, name: str, arrays: Sequence[np.ndarray]) -> None:
        """Replace what the name holds, wholly or not at all."""

    def due(self) -> bool:
        """Whether enough work has been done since the last save to be worth another."""


class Checkpoint(NamedTuple):
    """One named place in a store. Without a store, as on all hosts but the first, it keeps nothing.

    A resumed driver runs from its top, and each of its loops skips what its place says is done.
    """

    store: Store | None = None
    name: str = "run"

    def part(self, name: str) -> "Checkpoint":
        """The place for one part of the job. Names hold letters, digits, _ and - alone."""
        return self._replace(name=f"{self.name}.{name}")

    def restore(self, start: Tree) -> Tree:
        """What was saved here, in NumPy and with the structure of `start`, or else `start`."""
        arrays = self.store and self.store.load(self.name)
        return jax.tree.unflatten(jax.tree.structure(start), arrays) if arrays else start

    def first_value(self, tree: Tree) -> Tree:
        """What the first host had here on the first attempt, since later work may rest on that."""
        if (kept := self.restore(tree)) is tree:
            self.save(tree)
        return from_first_host(kept)

    def save(self, tree: PyTree) -> None:
        if self.store:
            self.store.save(self.name, [np.asarray(leaf) for leaf in jax.tree.leaves(tree)])

    def due(self) -> bool:
        return bool(self.store and self.store.due())


NO_CHECKPOINT = Checkpoint()
"""It keeps nothing."""
