"""MRC files that are put together here byte by byte, after the format's definition."""

import bz2
import gzip
import struct

import numpy as np
import pytest

from jaxem import io
from jaxem.io.stacks import regrid

MODES = {0: "i1", 1: "i2", 2: "f4", 6: "u2", 12: "f2"}
PACKERS = {"": bytes, ".gz": gzip.compress, ".bz2": bz2.compress}


def mrc_bytes(values, mode=2, order="<", extended=0, sizes_A=(2.5,) * 3, angle=90, words=()):
    header, shape = bytearray(1024), values.shape[::-1]
    cell = [n * size for n, size in zip(shape, sizes_A, strict=True)]
    numbers = (*shape, mode, 0, 0, 0, *shape, *cell, 90, angle, 90, 1, 2, 3, 0, 0, 0, 0, extended)
    struct.pack_into(order + "10i6f3i3f2i", header, 0, *numbers)
    for offset, kind, value in words:
        struct.pack_into(order + kind, header, offset, value)
    return (
        bytes(header) + b"\xff" * extended + values.astype(order + MODES.get(mode, "f4")).tobytes()
    )


@pytest.fixture
def save(tmp_path):
    def save(data, name="a.mrcs"):
        (tmp_path / name).write_bytes(data)
        return tmp_path / name

    return save


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("mode", MODES)
def test_every_mode_order_and_compression_gives_the_values(save, rng, mode, order):
    for ending, pack in PACKERS.items():
        count, box, extended = rng.integers([1, 16, 0], [70, 22, 3000]).tolist()
        values = rng.integers(0, 100, (count, box, box)) * (500 if mode == 6 else -1)
        path = save(pack(mrc_bytes(values, mode, order, extended)), "a.mrcs" + ending)
        volume, pixel_size_A = io.read_map(path)
        np.testing.assert_array_equal(volume, np.float32(values), strict=True)
        chosen, even = rng.integers(count, size=9), box // 2 * 2
        images = io.read_particles(path).particles.images[chosen]
        np.testing.assert_array_equal(images, values[chosen, :even, :even])
        assert pixel_size_A == io.describe_file(path)["pixel_size"] == 2.5


@pytest.mark.parametrize(
    ("words", "value"),
    [
        ([], -56),
        ([(80, "f", 200)], 200),
        ([(152, "i", 1146047817)], 200),
        ([(152, "i", 1146047817), (156, "i", 1), (80, "f", 200)], -56),
    ],
)
def test_bytes_are_signed_unless_the_header_says_otherwise(save, words, value):
    assert io.read_map(save(mrc_bytes(np.full((1, 1, 1), -56), 0, words=words)))[0] == value


@pytest.mark.parametrize(
    "sizes_A", [(0, 0, 0), (-2,) * 3, (np.nan,) * 3, (1e-10,) * 3, (1e9,) * 3, (2, 3, 2)]
)
def test_a_nonsensical_pixel_size_is_asked_for(save, sizes_A):
    path = save(mrc_bytes(np.ones((2, 16, 16)), sizes_A=sizes_A))
    with pytest.raises(ValueError, match="a.mrcs.*--pixel-size"):
        io.read_particles(path)
    assert io.read_particles(path, 1.5).particles.pixel_size_A == 1.5


@pytest.mark.parametrize("cell", [{"sizes_A": (2.5, 2.5, 1)}, {"angle": 94}])
def test_a_map_needs_cubic_voxels_but_a_stack_does_not(save, cell):
    path = save(mrc_bytes(np.ones((2, 16, 16)), **cell))
    assert io.read_map(path)[1] is None
    assert io.read_particles(path).particles.pixel_size_A == 2.5


@pytest.mark.parametrize("ending", PACKERS)
@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([(8, "i", 2**31 - 1)], "truncated"),
        ([(92, "i", 2**31 - 1)], "truncated"),
        ([(92, "i", -4)], "-4 further bytes"),
        ([(12, "i", 4)], "mode 4"),
    ],
)
def test_a_header_that_claims_too_much_is_refused(save, ending, words, message):
    data = PACKERS[ending](mrc_bytes(np.ones((2, 16, 16)), words=words))
    with pytest.raises(ValueError, match=f"a.mrcs.*{message}"):
        io.read_particles(save(data, "a.mrcs" + ending))


@pytest.mark.parametrize("ending", [".gz", ".bz2"])
def test_a_cut_archive_is_refused(save, rng, ending):
    data = PACKERS[ending](mrc_bytes(rng.random((9, 16, 16))))
    with pytest.raises(OSError, match="a.mrcs.* is damaged or truncated"):
        io.read_particles(save(data[:-2000], "a.mrcs" + ending))


@pytest.mark.parametrize("seed", range(5))
def test_regridding_samples_the_same_function_and_keeps_bad_images_bad(seed):
    rng = np.random.default_rng(seed)
    (stored, half), zoom = rng.integers([30, 8], [50, 30]).tolist(), rng.uniform(0.7, 1.5)

    def blob(box, pixel):
        y, x = (np.indices((box, box)) - box // 2) * pixel
        return 5 + np.exp(-((x - 2) ** 2 + (y + 1) ** 2) / 18)

    images = np.float32([blob(stored, 1), np.full((stored, stored), 0.1), blob(stored, np.nan)])
    good, blank, broken = regrid(images, zoom, 2 * half)
    near = slice(max(half - 10, 0), half + 10)
    np.testing.assert_allclose(good[near, near], blob(2 * half, 1 / zoom)[near, near], atol=1e-3)
    assert np.ptp(blank) == 0
    assert np.isnan(broken).all()
