import json
import shutil
import subprocess
import sys
from pathlib import Path

import mrcfile
import numpy as np
import pytest

from jaxem import io
from jaxem.cli import growth

DATA = Path(__file__).parent / "data" / "relion"
STAR = (DATA / "poses.star").read_text()
IMAGES = mrcfile.read(DATA / "ctf.mrcs")
OLD_STAR = """data_
loop_
_rlnImageName
_rlnDefocusU
_rlnDefocusV
_rlnDefocusAngle
_rlnVoltage
_rlnSphericalAberration
_rlnAmplitudeContrast
_rlnMagnification
_rlnDetectorPixelSize
_rlnAngleRot
_rlnAngleTilt
_rlnAnglePsi
_rlnOriginX
_rlnOriginY
_myNote
3@ctf.mrcs 9000 8000 5 300 2.7 0.1 25000 5 10 20 30 1.5 -2 "two words"
1@ctf.mrcs 9000 8000 5 300 2.7 0.1 25000 5 40 50 60 0 0 0007%20Å
"""


@pytest.fixture
def save(tmp_path):
    shutil.copy(DATA / "ctf.mrcs", tmp_path)

    def save(text, name="particles.star"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return save


def reordered(text):
    first, second = text.split("data_particles")
    return f"data_particles{second}\n{first}"


@pytest.mark.parametrize(
    "vary",
    [
        str,
        reordered,
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace(" ", "\t").replace("\n", "\n\n# é\n"),
        lambda text: text.replace("1@ctf.mrcs", "'000001@ctf.mrcs'").rstrip(),
    ],
)
def test_star_is_read_however_it_was_saved(save, vary):
    particles = io.read_particles(save(vary(STAR))).particles
    np.testing.assert_array_equal(particles.images[np.arange(4)], IMAGES)
    np.testing.assert_array_equal(particles.ctf.voltage_kV, [300, 300, 100, 100])
    np.testing.assert_array_equal(particles.ctf.phase_shift_deg, [0, 0, 60, 0])
    assert particles.pixel_size_A == 4


def test_stacks_are_found_from_the_project_root_under_any_name(save, tmp_path):
    (tmp_path / "ctf.mrcs").rename(tmp_path / "données 1.mrcs")
    text = OLD_STAR.replace("3@ctf.mrcs", '"3@données 1.mrcs"').replace(
        "1@ctf.mrcs", '"1@données 1.mrcs"'
    )
    particles = io.read_particles(save(text, "Select/job007/particles.star")).particles
    np.testing.assert_array_equal(particles.images[:], IMAGES[[2, 0]])


@pytest.mark.parametrize("text", [STAR, OLD_STAR], ids=["optics groups", "single table"])
@pytest.mark.parametrize("pixel_size_A", [None, 3.0])
def test_written_star_keeps_everything_and_still_resolves(
    save, tmp_path_factory, text, pixel_size_A
):
    source = io.read_particles(save(text), pixel_size_A)
    path = tmp_path_factory.mktemp("elsewhere") / "out.star"
    io.write_particles(path, source, source.poses(), rlnClassNumber=1)
    copy = io.read_particles(path)
    np.testing.assert_array_equal(copy.particles.images[:], source.particles.images[:])
    assert copy.particles.pixel_size_A == source.particles.pixel_size_A
    for written, original in zip(copy.poses(), source.poses(), strict=True):
        np.testing.assert_allclose(written, original, atol=1e-4)
    assert list(copy.tables.rows)[: len(source.tables.rows)] == list(source.tables.rows)
    for label in {"myNote", "rlnDefocusU"} & source.tables.rows.keys():
        assert list(copy.tables.rows[label]) == list(source.tables.rows[label])


def test_old_origins_are_pixels_and_text_stays_text(save):
    source = io.read_particles(save(OLD_STAR))
    np.testing.assert_allclose(source.poses().origins_A[0], [3, -4])
    assert list(source.tables.rows["myNote"]) == ["two words", "0007%20Å"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("4@ctf", "5@ctf", "row 4 asks for image 5"),
        ("1@ctf", "0@ctf", "row 1 asks for image 0"),
        ("2@ctf", "2@lost", "lost.mrcs, which is not at"),
        ("22000", "nan", "rlnDefocusU is 'nan' in row 2"),
        ("_rlnDefocusV", "_other", "no rlnDefocusV column"),
        ("_rlnImageName", "_other", "no rlnImageName"),
        (" 0.8\n", "\n", "not a valid STAR file"),
        ("3@ctf.mrcs 2", "3@ctf.mrcs 7", "row 3 is in optics group 7"),
        (" 48 ", " 96 ", "rlnImageSize other than the 48"),
        (" 2.7 ", " 2700 ", "must be in mm"),
        ("0.2 4.0", "20 4.0", "must be a fraction"),
        (STAR[STAR.index("1@ctf") :], "", "lists no particles"),
    ],
)
def test_bad_star_is_refused_with_its_cause(save, old, new, message):
    with pytest.raises((ValueError, FileNotFoundError), match=f"particles.star.*{message}"):
        io.read_particles(save(STAR.replace(old, new)))


def test_a_stack_name_that_fits_two_projects_is_refused(save, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path_factory.mktemp("other"))
    shutil.copy(DATA / "ctf.mrcs", ".")
    assert io.read_particles(save(STAR)).paths[1].parent != Path.cwd()
    with pytest.raises(ValueError, match="could be"):
        io.read_particles(save(STAR, "Select/particles.star"))


def test_truncated_stack_is_refused(save, tmp_path):
    (tmp_path / "ctf.mrcs").write_bytes((DATA / "ctf.mrcs").read_bytes()[:-1])
    with pytest.raises(ValueError, match="ctf.mrcs is truncated"):
        io.read_particles(save(STAR))


@pytest.mark.parametrize("dtype", ["f2", ">f4", "i1", "u2"])
def test_bare_stack_needs_a_pixel_size_and_has_no_ctf(tmp_path, dtype):
    images = (np.arange(3 * 16 * 16) % 100).reshape(3, 16, 16).astype(dtype)
    mrcfile.write(tmp_path / "bare.mrcs", images)
    with pytest.raises(ValueError, match="--pixel-size"):
        io.read_particles(tmp_path / "bare.mrcs")
    particles = io.read_particles(tmp_path / "bare.mrcs", 2.0).particles
    np.testing.assert_array_equal(particles.images[:], images)
    np.testing.assert_array_equal(particles.ctf.amplitude_contrast, 1)


def named(save, names, file="particles.star"):
    head, row = OLD_STAR.split("3@ctf.mrcs")[0], OLD_STAR.split("1@ctf.mrcs")[1]
    return io.read_particles(save(head + "".join(name + row for name in names), file))


def test_images_come_in_the_order_asked_from_stacks_of_mixed_types(save, tmp_path, rng):
    stacks = {dtype: rng.integers(100, size=(70, 16, 16)) for dtype in ("f2", ">f4", "i1")}
    for dtype, images in stacks.items():
        mrcfile.write(tmp_path / f"{dtype[-2:]}.mrcs", images.astype(dtype))
    names = [f"{n + 1}@{dtype[-2:]}.mrcs:mrcs" for dtype in stacks for n in range(70)]
    images, expected = named(save, names).particles.images, np.concatenate([*stacks.values()])
    for indices in (slice(None), slice(0), -3, rng.integers(210, size=(2, 90))):
        np.testing.assert_array_equal(images[indices], np.float32(expected[indices]), strict=True)


def test_a_stack_that_is_cut_or_deleted_later_is_named(save, tmp_path):
    images = io.read_particles(save(STAR)).particles.images
    (tmp_path / "ctf.mrcs").write_bytes((DATA / "ctf.mrcs").read_bytes()[:-1])
    with pytest.raises(OSError, match="ctf.mrcs can no longer be read .it ends before image 4"):
        images[:]
    (tmp_path / "ctf.mrcs").unlink()
    with pytest.raises(OSError, match="ctf.mrcs can no longer be read"):
        images[0]


@pytest.mark.parametrize(
    "text",
    [
        "",
        "1 2",
        'a" b',
        'x""',
        "_a",
        "#",
        "Data_x",
        "it's",
        r"C:\new\x41\u",
        "a b\\",
        "5%25",
        "é\xa0中😀",
    ],
)
def test_any_text_survives_a_star_file(tmp_path, text):
    column = np.array(["1.50", text], np.dtypes.StringDType())
    io.write_star(
        tmp_path / "text.star", {"é": {"a": column, "Å": column}, "b": {"c": column[1, ...]}}
    )
    blocks = io.read_star(tmp_path / "text.star")
    assert list(blocks["é"]["a"]) == list(blocks["é"]["Å"]) == ["1.50", text]
    assert blocks["b"]["c"] == text


@pytest.mark.parametrize(
    ("encoding", "message"), [("latin-1", "line 19.*UTF-8"), ("utf-16", "not UTF-8")]
)
def test_text_in_another_encoding_is_refused_and_not_mangled(save, encoding, message):
    (path := save("")).write_text(OLD_STAR, encoding)
    with pytest.raises(ValueError, match=message):
        io.read_particles(path)


@pytest.mark.parametrize(
    ("grown", "rows"), [([2, 1, 3, 1, 1], [1, 0, 3]), ([1, 2, 3, 3], None), ([1, 1, 1, 1], None)]
)
def test_repeated_images_of_a_grown_file_each_keep_their_own_row(save, tmp_path, grown, rows):
    old, new = (named(save, [f"{n}@ctf.mrcs" for n in ns], "in.star") for ns in ([1, 2, 1], grown))
    io.write_particles(
        tmp_path / "particles.star", old, old.poses(), rlnClassNumber=1, jaxemState=1
    )
    summary = {"command": "abinitio", "options": {}, "image_digest": growth.image_digest(old)}
    save(json.dumps(summary), "summary.json")
    earlier = growth.earlier_run(tmp_path, new, {})
    assert (earlier and list(earlier.rows)) == rows


def test_map_axes_follow_the_header(tmp_path, rng):
    volume = rng.random((4, 6, 8), np.float32)
    with mrcfile.new(tmp_path / "map.mrc", volume.transpose(1, 2, 0).copy()) as mrc:
        mrc.header.maps, mrc.header.mapr, mrc.header.mapc = 2, 1, 3
    np.testing.assert_array_equal(io.read_map(tmp_path / "map.mrc")[0], volume)


def test_info_needs_no_images(save, tmp_path):
    path = save(STAR)
    (tmp_path / "ctf.mrcs").unlink()
    info = io.describe_file(path)
    assert (info["count"], info["shape"], info["pixel_size"]) == (4, [48, 48], 4)
    assert [(group["voltage_kV"], group["count"]) for group in info["optics"]] == [
        (300, 2),
        (100, 2),
    ]


def test_damaged_files_give_a_valid_result_or_a_clear_error(tmp_path):
    command = [sys.executable, Path(__file__).with_name("mutations.py"), tmp_path, "0", "1100"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert min(map(int, done.stdout.split())) > 300


@pytest.mark.parametrize("seed", range(6))
def test_long_files_are_read_as_short_ones_and_their_lines_counted(save, seed):
    rng = np.random.default_rng(seed)
    plain = {"7": "7", "'a b'": "a b", "''": "", "_x": "_x"}
    odd = {"it's": "it's", '"c d"': "c d", "é": "é", "e#f": "e#f"}
    rows = [["1.5" * 9, *rng.choice(list(plain), 2), "'z'"] for _ in range(8000)]
    for row in rng.integers(8000, size=3):
        rows[row][-1] = rng.choice([*odd, "''"])
    lines = [
        "data_",
        "loop_",
        "_a",
        "_b",
        "_c",
        "_d",
        *(" ".join(row) + " " * seed for row in rows),
    ]
    table, meanings = io.read_star(save("\n".join(lines)))[""], plain | odd | {"'z'": "z"}
    found = np.stack(list(table.values()), axis=1).tolist()
    assert found == [[meanings.get(value, value) for value in row] for row in rows]
    number = rng.integers(7, 8000)
    lines[number - 1] += rng.choice([" 0", " 'open"])
    with pytest.raises(ValueError, match=f"at line {number}, "):
        io.read_star(save("\n".join(lines)))
