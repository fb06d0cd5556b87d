"""MRC maps and image stacks."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

import mrcfile
import numpy as np
from jaxtyping import ArrayLike, Float, Int, Real

MRC_SUFFIXES = (".mrc", ".mrcs", ".map")
_SECTIONS_AT_ONCE = 32


class MrcLayout(NamedTuple):
    """What a header says, checked against the size of its file."""

    path: Path
    shape: tuple[int, int, int]
    """Sections, rows and columns, as stored."""
    axes: tuple[int, ...]
    """The transposition that gives [z, y, x]."""
    dtype: np.dtype
    offset_bytes: int
    pixel_size_A: float | None

    @property
    def credible_pixel_size_A(self) -> float | None:
        """Programs write 1 Å into headers for want of a value, and a CTF would be wrong with it."""
        return None if self.pixel_size_A == 1 else self.pixel_size_A

    def memmap(self) -> np.ndarray:
        return np.memmap(self.path, self.dtype, "r", self.offset_bytes, self.shape)

    def read(self, runs: Iterable[tuple[int, int]]) -> Iterator[Real[np.ndarray, "_ y x"]]:
        """The sections of each run, which is given by its first section and its length.

        A memory map would hold the GIL while it waits, and crash if the file were cut meanwhile.
        """
        size = self.shape[1] * self.shape[2] * self.dtype.itemsize
        try:
            with self.path.open("rb", buffering=0) as file:
                for first, count in runs:
                    file.seek(self.offset_bytes + first * size)
                    data = file.read(count * size)
                    if len(data) < count * size:
                        raise OSError(f"it ends before image {first + count}")
                    yield np.frombuffer(data, self.dtype).reshape(count, *self.shape[1:])
        except OSError as error:
            raise OSError(
                f"{self.path} can no longer be read ({error.strerror or error}). "
                "Restore it, and run the command again."
            ) from None


def read_layout(path: Path) -> MrcLayout:
    """Read the header alone. Sloppy headers pass if the data they describe is there."""
    path = Path(path)
    try:
        with (
            warnings.catch_warnings(action="ignore", category=RuntimeWarning),
            mrcfile.mrcfile.MrcFile(path, permissive=True, header_only=True) as mrc,
        ):
            header = mrc.header
        dtype = mrcfile.utils.data_dtype_from_header(header)
    except ValueError as error:
        raise ValueError(f"{path} is not an uncompressed MRC file ({error}).") from None
    # A record's attributes are slow, and a project may have tens of thousands of stacks.
    fields = dict(zip(header.dtype.names, header.item(), strict=True))
    sections, rows, columns = fields["nz"], fields["ny"], fields["nx"]
    if min(sections, rows, columns) < 1 or dtype.kind == "c":
        raise ValueError(f"{path} holds no real-valued images. Export it again as MRC.")
    offset = header.nbytes + fields["nsymbt"]
    expected, size = offset + sections * rows * columns * dtype.itemsize, path.stat().st_size
    if size < expected:
        raise ValueError(
            f"{path} is truncated: its header describes {expected:,} bytes, and it has {size:,}. "
            "Copy or extract it again."
        )
    order = [fields["maps"], fields["mapr"], fields["mapc"]]
    axes = tuple(map(order.index, (3, 2, 1))) if sorted(order) == [1, 2, 3] else (0, 1, 2)
    pixel_size = round(fields["cella"][0] / max(fields["mx"], 1), 5)
    known = fields["mx"] > 0 and 0 < pixel_size < np.inf
    return MrcLayout(
        path, (sections, rows, columns), axes, dtype, offset, pixel_size if known else None
    )


def read_map(path: Path) -> tuple[Float[np.ndarray, "z y x"], float | None]:
    """A map and its pixel size in Å, which is None if the header has none."""
    layout = read_layout(path)
    return np.array(layout.memmap().transpose(layout.axes), np.float32), layout.pixel_size_A


def write_mrc(path: Path, values: Float[ArrayLike, "z y x"], pixel_size_A: float) -> None:
    """Write a map, or a stack of images if the name ends in .mrcs."""
    with mrcfile.new(path, np.asarray(values, np.float32), overwrite=True) as mrc:
        if Path(path).suffix == ".mrcs":
            mrc.set_image_stack()
        mrc.voxel_size = pixel_size_A


def write_stack(
    path: Path,
    shape: tuple[int, int, int],
    pixel_size_A: float,
    images: Iterable[tuple[int, Float[ArrayLike, "y x"]]],
) -> None:
    """Write a stack of any size from pairs of section and image, which may come in any order."""
    with mrcfile.new_mmap(path, shape, mrc_mode=2, overwrite=True) as mrc:
        mrc.set_image_stack()
        mrc.voxel_size = pixel_size_A
        start = mrc.header.nbytes
    # Pages written through the memory map would stay in this process's memory.
    with Path(path).open("r+b") as file:
        for section, image in images:
            data = np.asarray(image, np.float32).tobytes()
            file.seek(start + int(section) * len(data))
            file.write(data)


class LazyImages:
    """Images spread over stacks on disk, read as float32 when they are indexed, by any thread."""

    def __init__(
        self,
        stacks: Sequence[MrcLayout],
        stack_of_image: Int[np.ndarray, " count"],
        section_of_image: Int[np.ndarray, " count"],
    ) -> None:
        self.stacks = stacks
        self.stack_of_image = stack_of_image
        self.section_of_image = section_of_image
        self.shape = (len(stack_of_image), *stacks[0].shape[1:])

    def __getitem__(self, indices: int | slice | np.ndarray) -> Float[np.ndarray, "... y x"]:
        stack, section = self.stack_of_image[indices], self.section_of_image[indices]
        shape, stack, section = np.shape(stack), np.ravel(stack), np.ravel(section)
        images = np.empty((len(stack), *self.shape[1:]), np.float32)
        places = np.lexsort((section, stack))
        for number, group in groupby(_runs(stack[places], section[places]), itemgetter(0)):
            runs = list(group)
            parts = self.stacks[number].read((first, count) for _, first, count, _ in runs)
            for (_, _, count, start), part in zip(runs, parts, strict=True):
                images[places[start : start + count]] = part
        return images.reshape(*shape, *self.shape[1:])


def _runs(stack: Int[np.ndarray, " count"], section: Int[np.ndarray, " count"]) -> list[list[int]]:
    """Stack, first section, length and first index of each run of neighbours in a file."""
    starts = np.flatnonzero(
        (np.diff(stack, prepend=-1) != 0)
        | (np.diff(section, prepend=-1) != 1)
        | (section % _SECTIONS_AT_ONCE == 0)
    )
    counts = np.diff(starts, append=len(stack))
    return np.stack([stack[starts], section[starts], counts, starts], axis=1).tolist()
