"""MRC files: what a header says, the values behind it, and writing."""

import bz2
import gzip
import struct
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from math import prod
from pathlib import Path
from typing import IO, Any, NamedTuple

import mrcfile
import numpy as np
from jaxtyping import ArrayLike, Float, Real
from mrcfile.dtypes import HEADER_DTYPE

from jaxem.imaging.units import PIXEL_SIZES_A

COMPRESSORS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open}
MAX_BOX = 1024
"""The largest side of a particle or a map that is read."""

_SUFFIXES = (".mrc", ".mrcs", ".map", ".ccp4")
_HEADER_OF_ORDER = {order: HEADER_DTYPE.newbyteorder(order) for order in "<>"}
_TYPE_OF_MODE = {0: "i1", 1: "i2", 2: "f4", 6: "u2", 12: "f2"}
_IMOD_STAMP, _IMOD_STAMP_BYTE = 1146047817, 152


def unpacked_name(path: Path) -> Path:
    return path.with_suffix("") if path.suffix in COMPRESSORS else path


def is_mrc(path: Path) -> bool:
    """Whether the name is that of an MRC file, compressed or not."""
    return unpacked_name(path).suffix.lower() in _SUFFIXES


@contextmanager
def _open(path: Path) -> Iterator[IO[bytes]]:
    with COMPRESSORS.get(path.suffix, open)(path, "rb") as file:
        try:
            yield file
        except (OSError, EOFError, zlib.error) as error:
            raise OSError(f"{path} is damaged or truncated ({error}). Copy it again.") from None


class MrcLayout(NamedTuple):
    """What a header says, checked against the size of its file."""

    path: Path
    shape: tuple[int, int, int]
    """Along z, y and x, however the file orders them."""
    axes: tuple[int, ...]
    """The transposition that gives [z, y, x] from sections, rows and columns."""
    dtype: np.dtype
    offset_bytes: int
    pixel_size_A: float | None
    """None unless the header gives one size for x and y."""
    voxel_size_A: float | None
    """The same, unless it gives another for z, or a skewed cell. That matters for maps alone."""

    @property
    def credible_pixel_size_A(self) -> float | None:
        """Programs write 1 Å into headers for want of a value, and a CTF would be wrong with it."""
        return None if self.pixel_size_A == 1 else self.pixel_size_A

    @property
    def is_plain(self) -> bool:
        """Whether any image can be read at its offset, as it is."""
        return self.path.suffix not in COMPRESSORS and self.axes == (0, 1, 2)

    def _read(self, file: IO[bytes], shape: tuple[int, ...]) -> Real[np.ndarray, "_ y x"]:
        size = prod(shape) * self.dtype.itemsize
        if len(data := file.read(size)) < size:
            raise OSError("it has become shorter")
        stored = [shape[axis] for axis in np.argsort(self.axes)]
        return np.frombuffer(data, self.dtype).reshape(stored).transpose(self.axes)

    def planes(self) -> Iterator[Real[np.ndarray, "y x"]]:
        """Every image in turn. They are all in memory at once only if z is not the slowest axis."""
        depth = self.shape[0] if self.axes[0] else 1
        with _open(self.path) as file:
            file.seek(self.offset_bytes)
            for _ in range(0, self.shape[0], depth):
                yield from self._read(file, (depth, *self.shape[1:]))

    def values(self) -> Float[np.ndarray, "z y x"]:
        return np.fromiter(self.planes(), (np.float32, self.shape[1:]), self.shape[0])


def _data_type(header: dict[str, Any], raw: bytes, order: str) -> np.dtype:
    stamp, flags = struct.unpack_from(order + "2i", raw, _IMOD_STAMP_BYTE)
    # Bytes are signed since 2014. IMOD has a flag for it, and elsewhere their range gives it away.
    unsigned = (
        not flags & 1 if stamp == _IMOD_STAMP else 0 <= header["dmin"] <= 127 < header["dmax"]
    )
    return np.dtype(
        "u1" if unsigned and not header["mode"] else order + _TYPE_OF_MODE[header["mode"]]
    )


def _sizes_A(header: dict[str, Any]) -> tuple[float | None, float | None]:
    counts = header["mx"], header["my"], header["mz"]
    x, y, z = (side / n if n > 0 else 0.0 for side, n in zip(header["cella"], counts, strict=True))
    if not PIXEL_SIZES_A[0] <= x <= PIXEL_SIZES_A[1] or (y > 0 and abs(y - x) > 0.01 * x):
        return None, None
    skewed = any(angle > 0 and abs(angle - 90) > 0.5 for angle in header["cellb"])
    return round(x, 5), None if skewed or (z > 0 and abs(z - x) > 0.01 * x) else round(x, 5)


def _check_length(path: Path, file: IO[bytes], expected: int) -> None:
    if path.suffix in COMPRESSORS:
        size = file.seek(min(expected, 2**62))
        file.read(1)  # At the end, this compares the checksum.
    else:
        size = path.stat().st_size
    if size < expected:
        raise ValueError(
            f"{path} is truncated: its header describes {expected:,} bytes, and it has {size:,}. "
            "Copy or extract it again."
        )


def read_layout(path: Path | str) -> MrcLayout:
    """Sloppy headers pass if the data that they describe is there."""
    with _open(path := Path(path)) as file:
        if len(raw := file.read(HEADER_DTYPE.itemsize)) < HEADER_DTYPE.itemsize:
            raise ValueError(f"{path} is truncated or no MRC file: it has {len(raw)} bytes.")
        # The stamp of the byte order is often missing or wrong. In the wrong order, sizes are huge.
        order = min("<>", key=lambda order: max(struct.unpack_from(order + "4I", raw)))
        record = np.frombuffer(raw, _HEADER_OF_ORDER[order])
        # A record's attributes are slow, and a project may have tens of thousands of stacks.
        header = dict(zip(HEADER_DTYPE.names, record.item(), strict=True))
        stored, mode = (header["nz"], header["ny"], header["nx"]), header["mode"]
        if min(stored) < 1 or header["nsymbt"] < 0 or mode not in _TYPE_OF_MODE:
            raise ValueError(
                f"{path} is not an MRC file of real values: its header gives mode {mode}, size "
                f"{stored[::-1]} and {header['nsymbt']} further bytes. "
                "Export it again in mode 0, 1, 2, 6 or 12."
            )
        dtype, offset = _data_type(header, raw, order), len(raw) + header["nsymbt"]
        _check_length(path, file, offset + prod(stored) * dtype.itemsize)
    named = [header["maps"], header["mapr"], header["mapc"]]
    z, y, x = map(named.index, (3, 2, 1)) if sorted(named) == [1, 2, 3] else range(3)
    shape = stored[z], stored[y], stored[x]
    return MrcLayout(path, shape, (z, y, x), dtype, offset, *_sizes_A(header))


def known_voxel_size_A(path: Path, stated_A: float | None, option: str) -> float:
    if stated_A is None:
        raise ValueError(
            f"{path} gives no pixel size that holds for all axes. Supply it with {option}."
        )
    return stated_A


def read_map(path: Path | str) -> tuple[Float[np.ndarray, "z y x"], float | None]:
    """A map and its pixel size in Å, which is None unless the header gives one for all axes."""
    layout = read_layout(path)
    if max(layout.shape) > MAX_BOX:
        raise ValueError(f"{path} is over {MAX_BOX} voxels on a side. Bin or crop it.")
    return layout.values(), layout.voxel_size_A


def write_mrc(path: Path | str, values: Float[ArrayLike, "z y x"], pixel_size_A: float) -> None:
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
