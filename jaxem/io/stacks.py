"""Particle images on disk, read when they are needed and brought to one box and pixel size."""

import os
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from functools import lru_cache
from itertools import groupby
from operator import itemgetter
from tempfile import TemporaryFile
from typing import IO

import numpy as np
from jaxtyping import Float, Int, Real

from jaxem.io.mrc import MrcLayout

_SECTIONS_AT_ONCE = 32


@lru_cache(64)
def _interpolation(stored: int, zoom: float, box: int) -> Float[np.ndarray, "box stored"]:
    """Band-limited, along one axis, about index n // 2. It gives 0 beyond the stored pixels."""
    old, new = np.arange(stored) - stored // 2, (np.arange(box) - box // 2) / zoom
    frequencies = np.arange(-(stored // 2), stored // 2 + 1) / stored
    # Above the new Nyquist frequency they would alias. The old one is listed twice.
    weights = (np.abs(frequencies) <= zoom / 2) / (1 + (np.abs(frequencies) == 0.5)) / stored
    to_new, to_old = (np.exp(2j * np.pi * np.outer(places, frequencies)) for places in (new, old))
    inside = (old[0] - 0.5 <= new) & (new <= old[-1] + 0.5)
    return np.asarray(((to_new * weights) @ to_old.conj().T).real * inside[:, None], np.float32)


def regrid(
    images: Real[np.ndarray, "count stored stored"], zoom: float, box: int
) -> Real[np.ndarray, "count box box"]:
    """Magnify about the centre, into another box. Pixels that this adds hold the image's mean."""
    stored = images.shape[-1]
    if zoom == 1 and stored >= box:
        kept = slice(stored // 2 - box // 2, stored // 2 - box // 2 + box)
        return images[:, kept, kept]
    matrix = _interpolation(stored, zoom, box)
    with np.errstate(all="ignore"):  # An image that is not finite stays so, and is left out later.
        means = images.mean(axis=(1, 2), dtype=float, keepdims=True).astype(np.float32)
        return matrix @ (images - means) @ matrix.T + means


class LazyImages:
    """Images spread over stacks on disk, read as float32 when they are indexed, by any thread.

    `zooms` is each image's own pixel size over the common one. Stacks that are compressed, or have
    their axes in another order, are first unpacked into a temporary file that has no name.
    """

    def __init__(
        self,
        stacks: Sequence[MrcLayout],
        stack_of_image: Int[np.ndarray, " count"],
        section_of_image: Int[np.ndarray, " count"],
        zooms: Float[np.ndarray, " count"],
        box: int,
    ) -> None:
        self.stacks, self.zooms = stacks, zooms
        self.stack_of_image, self.section_of_image = stack_of_image, section_of_image
        self.shape = (len(stack_of_image), box, box)
        self._scratch: IO[bytes] | None = None
        self._offsets = [s.offset_bytes if s.is_plain else self._unpack(s) for s in stacks]

    def _unpack(self, stack: MrcLayout) -> int:
        if self._scratch is None:
            self._scratch = TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, self._scratch.close)
        start = self._scratch.tell()
        self._scratch.writelines(plane.tobytes() for plane in stack.planes())
        self._scratch.flush()
        return start

    def _read(self, number: int, runs: Iterable[list[int]]) -> Iterator[Real[np.ndarray, "_ y x"]]:
        """A memory map would hold the GIL while it waits, and crash if the file were cut."""
        stack = self.stacks[number]
        size = stack.shape[1] * stack.shape[2] * stack.dtype.itemsize
        scratch = None if stack.is_plain else self._scratch
        try:
            with nullcontext(scratch) if scratch else stack.path.open("rb", buffering=0) as file:
                for _, first, count, _ in runs:
                    data = os.pread(
                        file.fileno(), count * size, self._offsets[number] + first * size
                    )
                    if len(data) < count * size:
                        raise OSError(f"it ends before image {first + count}")
                    yield np.frombuffer(data, stack.dtype).reshape(count, *stack.shape[1:])
        except OSError as error:
            raise OSError(
                f"{stack.path} can no longer be read ({error.strerror or error}). "
                "Restore it, and run the command again."
            ) from None

    def __getitem__(self, indices: int | slice | np.ndarray) -> Float[np.ndarray, "... y x"]:
        chosen = [own[indices] for own in (self.stack_of_image, self.section_of_image, self.zooms)]
        places = np.lexsort((np.ravel(chosen[1]), np.ravel(chosen[0])))
        stack, section, zooms = (np.ravel(values)[places] for values in chosen)
        images = np.empty((len(places), *self.shape[1:]), np.float32)
        for number, group in groupby(_runs(stack, section, zooms), itemgetter(0)):
            runs = list(group)
            for (_, _, count, start), part in zip(runs, self._read(number, runs), strict=True):
                images[places[start : start + count]] = regrid(part, zooms[start], self.shape[1])
        return images.reshape(*np.shape(chosen[0]), *self.shape[1:])


def _runs(
    stack: Int[np.ndarray, " count"],
    section: Int[np.ndarray, " count"],
    zooms: Float[np.ndarray, " count"],
) -> list[list[int]]:
    """Stack, first section, length and first index of each run of like neighbours in a file."""
    starts = np.flatnonzero(
        (np.diff(stack, prepend=-1) != 0)
        | (np.diff(section, prepend=-1) != 1)
        | (np.diff(zooms, prepend=0) != 0)
        | (section % _SECTIONS_AT_ONCE == 0)
    )
    counts = np.diff(starts, append=len(stack))
    return np.stack([stack[starts], section[starts], counts, starts], axis=1).tolist()
