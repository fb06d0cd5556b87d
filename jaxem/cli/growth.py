"""Recognising a STAR file that has grown since the results in a folder were made from it."""

from hashlib import sha256
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxem.abinitio import Earlier
from jaxem.cli.folder import read_summary
from jaxem.io import ParticleFile, read_particles

PARTICLES_FILE = "particles.star"
_CHECKED_IMAGES = 32


def image_digest(source: ParticleFile) -> str:
    """Changes when the stacks are made again with other images."""
    chosen = np.linspace(0, source.particles.count - 1, _CHECKED_IMAGES).astype(int)
    return sha256(np.asarray(source.particles.images[chosen], np.float32).tobytes()).hexdigest()


def earlier_run(out: Path, source: ParticleFile, options: dict[str, Any]) -> Earlier | None:
    """The folder's result, if this command made it from fewer of the very same particles."""
    summary = read_summary(out)
    if (summary.get("command"), summary.get("options")) != ("abinitio", options):
        return None
    try:
        old = read_particles(out / PARTICLES_FILE)
    except (ValueError, OSError):  # Its stacks are gone or cut, so the input is another.
        return None
    row_of = {name: row for row, name in enumerate(source.image_names)}
    rows = np.array([row_of.get(name, -1) for name in old.image_names])
    states, grown = old.tables.states(), len(rows) < source.particles.count and rows.min() >= 0
    if not grown or states is None or image_digest(old) != summary.get("image_digest"):
        return None
    was, now = old.particles, source.particles
    same_ctf = jax.tree.map(lambda old, new: np.allclose(old, new[rows]), was.ctf, now.ctf)
    if not jax.tree.all(same_ctf) or not np.isclose(was.pixel_size_A, now.pixel_size_A, rtol=2e-3):
        return None
    converged = summary.get("verdict") == "converged"
    return Earlier(rows, old.poses(), states - 1, old.tables.weights(), converged)
