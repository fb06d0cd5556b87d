"""Recognising a STAR file that has grown since the results in a folder were made from it."""

from hashlib import sha256
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jaxtyping import Int

from jaxem.abinitio import Earlier
from jaxem.cli.folder import read_summary
from jaxem.cli.particles import PARTICLES_FILE
from jaxem.imaging import Poses
from jaxem.io import ImagePlaces, ParticleFile, read_particles
from jaxem.parallel import arrays_from_host

_CHECKED_IMAGES = 32


def image_digest(source: ParticleFile) -> str:
    """Changes when the stacks are made again with other images."""
    chosen = np.linspace(0, source.particles.count - 1, _CHECKED_IMAGES).astype(int)
    return sha256(np.asarray(source.particles.images[chosen], np.float32).tobytes()).hexdigest()


def _rows_in(source: ParticleFile, old: ParticleFile) -> Int[np.ndarray, " old"] | None:
    """Where the source has each old image, if it has all. Repeats of an image pair up in order."""
    numbers: dict[Path, int] = {}

    def keys(images: ImagePlaces) -> Int[np.ndarray, " count"]:
        paths = (stack.path.resolve() for stack in images.stacks)  # Results may name links.
        stacks = np.array([numbers.setdefault(path, len(numbers)) for path in paths])
        return stacks[images.stack_of_image] << 32 | images.section_of_image

    now, was = keys(source.places), keys(old.places)
    now_order, was_order = np.argsort(now, stable=True), np.argsort(was, stable=True)
    now, was = now[now_order], was[was_order]
    repeat = np.arange(len(was)) - np.searchsorted(was, was)
    places = np.searchsorted(now, was) + repeat
    if places.max() >= len(now) or (now[places] != was).any():
        return None
    return now_order[places][np.argsort(was_order)]


def earlier_run(out: Path, source: ParticleFile, options: dict[str, Any]) -> Earlier | None:
    """The folder's result, if this command made it from fewer of the very same particles.

    The first host looks, since the others may not see its folder.
    """
    found = None if jax.process_index() else _read_earlier(out, source, options)
    if not (arrays := arrays_from_host(jax.tree.leaves(found))):
        return None
    rows, rotations, origins_A, labels, weights, converged = arrays
    return Earlier(rows, Poses(rotations, origins_A), labels, weights, bool(converged))


def _read_earlier(out: Path, source: ParticleFile, options: dict[str, Any]) -> Earlier | None:
    summary = read_summary(out)
    if (summary.get("command"), summary.get("options")) != ("abinitio", options):
        return None
    if summary.get("count") == source.particles.count:  # Spares reading a second large file.
        return None
    try:
        old = read_particles(out / PARTICLES_FILE)
    except (ValueError, OSError):  # Its stacks are gone or cut, so the input is another.
        return None
    rows, states = _rows_in(source, old), old.tables.states()
    if rows is None or len(rows) == source.particles.count or states is None:
        return None
    if image_digest(old) != summary.get("image_digest"):
        return None
    was, now = old.particles, source.particles
    same_ctf = jax.tree.map(lambda old, new: np.allclose(old, new[rows]), was.ctf, now.ctf)
    if not jax.tree.all(same_ctf) or not np.isclose(was.pixel_size_A, now.pixel_size_A, rtol=2e-3):
        return None
    converged = summary.get("verdict") == "converged"
    return Earlier(rows, old.poses(), states - 1, old.tables.weights(), converged)
