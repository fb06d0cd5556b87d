"""Particle images on disk, read when they are needed and brought to one box and pixel size."""

import os
import weakref
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from functools import lru_cache
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, NamedTuple

import numpy as np
from jaxtyping import Float, Int, Real
from numpy.dtypes import StringDType

from jaxem.imaging.resampling import resampling_matrix
from jaxem.io.mrc import MrcLayout
from jaxem.io.relion import name_column

_SECTIONS_AT_ONCE = 32
_resampling_matrix = lru_cache(64)(resampling_matrix)


class ImagePlaces(NamedTuple):
    """Where the images of a table's rows are."""

    stacks: list[MrcLayout]
    stack_of_image: Int[np.ndarray, " count"]
    section_of_image: Int[np.ndarray, " count"]

    @property
    def boxes(self) -> Int[np.ndarray, " count"]:
        return np.array([stack.shape[2] for stack in self.stacks])[self.stack_of_image]

    def take(self, rows: int | slice | np.ndarray) -> "ImagePlaces":
        return ImagePlaces(self.stacks, self.stack_of_image[rows], self.section_of_image[rows])

    def names(self, paths: Iterable[Path | str]) -> np.ndarray:
        """RELION's names for them, given a path for each stack."""
        texts = np.array(list(map(str, paths)), StringDType())
        return name_column(self.section_of_image, texts[self.stack_of_image])


def regrid(
    images: Real[np.ndarray, "count stored stored"], zoom: float, box: int
) -> Real[np.ndarray, "count box box"]:
    """Magnify about the centre, into another box. Pixels that this adds hold the image's mean."""
    stored = images.shape[-1]
    if zoom == 1 and stored >= box:
        kept = slice(stored // 2 - box // 2, stored // 2 - box // 2 + box)
        return images[:, kept, kept]
    matrix = _resampling_matrix(stored, box, 1 / zoom)
    with np.errstate(all="ignore"):  # An image that is not finite stays so, and is left out later.
        means = images.mean(axis=(1, 2), dtype=float, keepdims=True).astype(np.float32)
        return matrix.T @ (images - means) @ matrix + means


class LazyImages:
    """Images spread over stacks on disk, read as float32 when they are indexed, by any thread.

    `zooms` is each image's own pixel size over the common one. Stacks that are compressed, or have
    their axes in another order, are first unpacked into a temporary file that has no name.
    """

    def __init__(self, places: ImagePlaces, zooms: Float[np.ndarray, " count"], box: int) -> None:
        self.places, self.zooms, self.shape = places, zooms, (len(zooms), box, box)
        self._scratch: IO[bytes] | None = None
        self._offsets = [s.offset_bytes if s.is_plain else self._unpack(s) for s in places.stacks]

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
        stack = self.places.stacks[number]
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

    def __array__(self, dtype: type | None = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)

    def __getitem__(self, indices: int | slice | np.ndarray) -> Float[np.ndarray, "... y x"]:
        _, stack, section = self.places.take(indices)
        shape, order = np.shape(stack), np.lexsort((np.ravel(section), np.ravel(stack)))
        stack, section, zooms = (
            np.ravel(own)[order] for own in (stack, section, self.zooms[indices])
        )
        images = np.empty((len(order), *self.shape[1:]), np.float32)
        for number, group in groupby(_runs(stack, section, zooms), itemgetter(0)):
            runs = list(group)
            for (_, _, count, start), part in zip(runs, self._read(number, runs), strict=True):
                images[order[start : start + count]] = regrid(part, zooms[start], self.shape[1])
        return images.reshape(*shape, *self.shape[1:])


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
