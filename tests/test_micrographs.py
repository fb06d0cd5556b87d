import json
from dataclasses import replace

import jax
import mrcfile
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from jaxem import io
from jaxem.cli.extraction import run_extract
from jaxem.imaging import CTF
from jaxem.match import Candidates, Matches, NoisePeaks, Preview, ScoreMaps
from jaxem.match.extraction import extract_boxes
from jaxem.report import Report, matching_sections

STAR = """data_optics
loop_
_rlnOpticsGroup
_rlnVoltage
_rlnSphericalAberration
_rlnAmplitudeContrast
_rlnMicrographPixelSize
7 200 1.4 0.1 2.0
3 300 2.7 0.07 2.0

data_micrographs
loop_
_rlnMicrographName
_rlnOpticsGroup
_rlnDefocusU
_rlnDefocusV
_rlnDefocusAngle
_rlnPhaseShift
a/sum.mrc 3 9000 8000 5 0
"b c/sum.mrc" 7 12000 11000 -40 60
"""
OLD_STAR = """data_
loop_
_rlnMicrographName
_rlnDefocusU
_rlnDefocusV
_rlnDefocusAngle
_rlnPhaseShift
_rlnVoltage
_rlnSphericalAberration
_rlnAmplitudeContrast
_rlnMagnification
_rlnDetectorPixelSize
a/sum.mrc 9000 8000 5 0 300 2.7 0.07 25000 5
"b c/sum.mrc" 12000 11000 -40 60 200 1.4 0.1 25000 5
"""
CTFFIND = """# Output from CTFFind version 4.1.14, run on 2024-01-01 12:00:00
# Input file: job/sum_PS.mrc ; Number of micrographs: 1
# Pixel size: 1.400 Angstroms ; acceleration voltage: 200.0 keV ; spherical aberration: 1.40 mm ; \
amplitude contrast: 0.10
# Columns: #1 - micrograph number; #2 - defocus 1 [Angstroms]; #3 - defocus 2
1.000000 12000.0 11000.0 -40.0 1.047198 0.02 9.5
"""
SECOND_CTF = CTF(12000, 11000, -40, 200, 1.4, 0.1, 60)
SHAPES = {"a/sum.mrc": (80, 120), "b c/sum.mrc": (101, 70)}
both_layouts = pytest.mark.parametrize("text", [STAR, OLD_STAR], ids=["optics", "single table"])


def write_image(path, image, pixel_size_A=2.0):
    mrcfile.write(path, np.float32(image), overwrite=True, voxel_size=pixel_size_A)


@pytest.fixture
def save(tmp_path, rng):
    for name, shape in SHAPES.items():
        (tmp_path / name).parent.mkdir()
        write_image(tmp_path / name, rng.normal(100, 10, shape))

    def save(text, name="micrographs.star"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return save


def candidates(rng, count):
    snr = rng.uniform(5, 9, count)
    rotations = Rotation.from_quat(rng.normal(size=(count + 1, 4))).as_matrix()[1:]
    places = rng.uniform(0, 69, (count, 2)), rotations, rng.normal(0, 200, count)
    scores = snr, 2 * snr, np.ones(count), -snr, snr**2
    return Candidates(*map(np.float32, places + scores), snr > 7)


def assert_same_ctf(found, expected):
    np.testing.assert_allclose(jax.tree.leaves(found), jax.tree.leaves(expected), rtol=1e-6)


@both_layouts
def test_star_gives_each_micrograph_its_image_and_optics(save, tmp_path, text):
    path = save(text, "CtfFind/job003/micrographs.star")
    source = io.read_micrographs(path)
    assert source.paths == [path, *(tmp_path / name for name in SHAPES)]
    assert (len(source), source.shapes) == (2, list(SHAPES.values()))
    second = source.load(1)
    np.testing.assert_array_equal(second.image, mrcfile.read(tmp_path / "b c/sum.mrc"))
    assert_same_ctf(second.ctf, SECOND_CTF)
    assert second.pixel_size_A == 2
    assert io.read_micrographs(path, pixel_size_A=2.1).load(0).pixel_size_A == 2.1
    info = io.describe_file(path)
    assert (info["count"], info["shape"], info["pixel_size"]) == (2, None, 2)
    assert sorted(group["voltage_kV"] for group in info["optics"]) == [200, 300]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("a/sum", "a/lost", "lost.mrc, which is not at"),
        ("b c/sum", "b c/../a/sum", "twice, in rows 1 and 2"),
        ("_rlnDefocusU", "_other", "has no CTF"),
        ("_rlnMicrographName", "_other", "no rlnMicrographName column"),
        ("0.07 2.0", "0.07 2.2", "mixes pixel sizes"),
        (" 300 ", " 300000 ", "must be in kV"),
        (STAR[STAR.index("a/sum") :], "", "lists no micrographs"),
    ],
)
def test_bad_star_is_refused_with_its_cause(save, old, new, message):
    with pytest.raises((ValueError, FileNotFoundError), match=f"micrographs.star.*{message}"):
        io.read_micrographs(save(STAR.replace(old, new)))


@pytest.mark.parametrize(
    ("shape", "pixel_size_A", "message"),
    [
        ((3, 8, 8), 2, "sum.mrc holds 3 images"),
        ((1, 16385), 2, "sum.mrc is 16385 × 1 pixels"),
        ((8, 8), 0, "sum.mrc gives no pixel size"),
        ((8, 8), 1, "sum.mrc gives no pixel size"),
        ((8, 8), 3, "mixes pixel sizes from 2 to 3"),
    ],
)
def test_every_header_is_checked_before_any_work(save, tmp_path, shape, pixel_size_A, message):
    path = save(STAR.replace("_rlnMicrographPixelSize", "_rlnMicrographOriginalPixelSize"))
    assert io.read_micrographs(path).pixel_size_A == 2
    write_image(tmp_path / "b c/sum.mrc", np.zeros(shape), pixel_size_A)
    with pytest.raises(ValueError, match=message):
        io.read_micrographs(path)


def test_one_mrc_takes_exactly_one_ctf(save, tmp_path):
    image = tmp_path / "a/sum.mrc"
    save(CTFFIND.replace("sum_PS", "sum2"), "a/sum2.txt")
    save(CTFFIND.replace("Columns:", "6 lines per micrograph:"), "a/sum_PS_avrot.txt")
    with pytest.raises(ValueError, match="sum.mrc comes with no CTF"):
        io.read_micrographs(image)
    fit = save(CTFFIND, "a/sum_PS.txt")
    for given in ({}, {"ctffind": fit}, {"optics": SECOND_CTF}):
        source = io.read_micrographs(image, **given)
        assert_same_ctf(source.load(0).ctf, SECOND_CTF)
        assert source.pixel_size_A == 2
        assert source.paths == ([image] if "optics" in given else [fit, image])
    save(CTFFIND, "a/sum_ctf.txt")
    with pytest.raises(ValueError, match="several CTFFIND fits"):
        io.read_micrographs(image)
    for path, given in ((image, {"optics": SECOND_CTF}), (save(STAR), {})):
        with pytest.raises(ValueError, match="given twice"):
            io.read_micrographs(path, ctffind=fit, **given)
    with pytest.raises(ValueError, match="µm"):
        io.read_micrographs(image, optics=CTF(1.2, 1.1))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("9.5\n", "9.5\n2 1 1 1 1 1 1\n", "holds 2 fits"),
        ("12000.0", "nan", "in place of the numbers"),
        ("1.40 mm", "1,40 mm", "lacks the header"),
    ],
)
def test_bad_ctffind_output_is_refused(save, old, new, message):
    with pytest.raises(ValueError, match=f"fit.txt.*{message}"):
        io.read_ctffind(save(CTFFIND.replace(old, new), "fit.txt"))


def test_pixels_that_are_not_finite_become_the_mean(save, tmp_path):
    with mrcfile.mmap(tmp_path / "a/sum.mrc", "r+") as mrc:
        mrc.data[:] = 5
        mrc.data[3, :2] = np.nan, np.inf
    np.testing.assert_array_equal(io.read_micrographs(save(STAR)).load(0).image, 5)


@both_layouts
def test_matches_come_best_first_with_their_micrographs_optics(save, tmp_path, rng, text):
    source, found = io.read_micrographs(save(text)), {1: candidates(rng, 9), 0: candidates(rng, 5)}
    io.write_matches(tmp_path / "all.star", source, found, only_detected=False)
    tables = io.read_picks(tmp_path / "all.star").tables
    order = [(snr, i, n) for i, part in found.items() for n, snr in enumerate(part.snr)]
    assert tables.count == len(order)
    for row, (snr, index, n) in enumerate(sorted(order, reverse=True)):
        assert tables.rows["rlnMicrographName"][row] == str(tmp_path / list(SHAPES)[index])
        (x, y), rotation, offset_A, *_ = vars(found[index][n]).values()
        expected = {
            "rlnCoordinateX": x,
            "rlnCoordinateY": y,
            "rlnDefocusU": [9000, 12000][index] + offset_A,
            "rlnDefocusV": [8000, 11000][index] + offset_A,
            "rlnPhaseShift": [0, 60][index],
            "rlnVoltage": [300, 200][index],
            "rlnMicrographPixelSize": 2,
            "jaxemSNR": snr,
            "jaxemZScore": -snr,
            "jaxemNegLogP": snr**2,
            "jaxemDetected": snr > 7,
        }
        assert {label: tables.numbers(label)[row] for label in expected} == pytest.approx(
            {label: float(value) for label, value in expected.items()}, abs=1e-3
        )
        angles = [tables.numbers(f"rlnAngle{name}")[row] for name in ("Rot", "Tilt", "Psi")]
        matrix = Rotation.from_euler("ZYZ", angles, degrees=True).as_matrix()
        np.testing.assert_allclose(matrix.T, rotation, atol=1e-5)
    io.write_matches(tmp_path / "best.star", source, found, only_detected=True)
    best = io.read_star(tmp_path / "best.star")["particles"]
    assert list(best["jaxemSNR"]) == [snr for snr in tables.rows["jaxemSNR"] if float(snr) > 7]
    assert "jaxemDetected" not in best


def test_no_matches_make_a_valid_file(save, tmp_path):
    io.write_matches(tmp_path / "none.star", io.read_micrographs(save(STAR)), {}, True)
    assert len(io.read_star(tmp_path / "none.star")["particles"]["jaxemSNR"]) == 0
    assert io.describe_file(tmp_path / "none.star")["count"] == 0
    with pytest.raises(ValueError, match="lists no particles"):
        io.read_picks(tmp_path / "none.star")


def test_saved_candidates_come_back_or_are_refused(tmp_path, rng):
    path, found = tmp_path / "0.npz", candidates(rng, 4)
    matches = Matches(found, None, 7.25, NoisePeaks(1e5, 2e3, 0.5))
    io.save_matches(path, matches, {"unit": "Å"}, 2.0)
    np.testing.assert_equal(io.load_matches(path), (matches, {"unit": "Å"}))
    assert list(tmp_path.iterdir()) == [path]
    with np.load(path) as saved:
        arrays = dict(saved)
    snr = "result.candidates.snr"
    np.testing.assert_array_equal(arrays[snr], io.load_result(path).candidates.snr)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(ValueError, match="0.npz.*Delete it"):
        io.load_matches(path)
    for change in ({"version": 0}, {snr: found.snr[:2]}, {snr: found.snr.astype(object)}):
        np.savez(path, **arrays | change)
        with pytest.raises(ValueError, match="0.npz.*Delete it"):
            io.load_matches(path)


def test_a_full_disk_leaves_no_partial_maps_and_the_old_search_whole(tmp_path, rng, monkeypatch):
    path, maps = tmp_path / "a/matches.npz", ScoreMaps._make(np.ones((8, 5, 6), np.float32))
    matches = Matches(candidates(rng, 4), maps, 7.25, NoisePeaks(1e5, 2e3, 0.5))
    io.save_matches(path, matches, {"run": 1}, 2.0)
    before = {file: file.read_bytes() for file in path.parent.iterdir()}
    assert len(before) == 9

    def fill_disk(file, *_):
        file.write_bytes(b"half a map")
        raise OSError("No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("jaxem.io.matches.write_mrc", fill_disk)
        with pytest.raises(OSError, match="No space"):
            io.save_matches(path, matches, {"run": 2}, 2.0)
    assert {file: file.read_bytes() for file in path.parent.iterdir()} == before
    io.save_matches(path, matches._replace(maps=None), {"run": 3}, 2.0)
    assert list(path.parent.iterdir()) == [path]


def test_boxes_are_normalised_despite_slopes_hot_pixels_edges_and_blanks(rng):
    noise = rng.normal(size=(100, 200))
    image = 1000 + 10 * noise + 0.5 * np.arange(200)
    image[50, 45], image[52, 28] = 1e7, 3e3
    image[:, 150:] = 1000.1
    centres = np.array([[100, 50], [40, 50], [0, 99], [180, 50]])
    plain, hot, corner, blank = np.asarray(
        jax.jit(extract_boxes, static_argnums=2)(image, centres, 32)
    )
    background = np.hypot(*np.indices((32, 32)) - 16) > 12
    for box in (plain, hot, corner):
        np.testing.assert_allclose(
            [box[background].mean(), box[background].std()], [0, 1], atol=0.05
        )
    assert np.corrcoef(plain.ravel(), -noise[34:66, 84:116].ravel())[0, 1] > 0.99
    assert np.corrcoef(hot.ravel(), -noise[34:66, 24:56].ravel())[0, 1] > 0.9
    assert np.corrcoef(corner[:17, 16:].ravel(), -noise[83:, :16].ravel())[0, 1] > 0.95
    assert not blank.any()


PICKS = """_rlnCoordinateX
_rlnCoordinateY
_myNote
{labels}
"b c/sum.mrc" {second} 30.3 60.6 "two words" {values}
a/sum.mrc {first} 99.75 40 007 {values}
"b c/sum.mrc" {second} 40 10.4 last {values}
"""


@pytest.mark.parametrize(
    ("text", "labels", "values", "origin_px"),
    [
        (STAR, "", "", (0, 0)),
        (STAR, "_rlnOriginXAngst\n_rlnOriginYAngst", "3 -5", (1.5, -2.5)),
        # Particles that were binned twofold, whose origins count in their own pixels.
        (OLD_STAR, "_rlnOriginX\n_rlnOriginY\n_rlnImageName", "1 -0.7 1@old.mrcs", (2, -1.4)),
    ],
    ids=["coordinates", "origins", "binned particles"],
)
def test_extracted_particles_sit_at_minus_their_origins(
    save, tmp_path, rng, text, labels, values, origin_px
):
    head, rows = text.replace("25000", "12500").split("a/sum.mrc ")
    first, second = rows.strip().split('\n"b c/sum.mrc" ')
    path = save(head + PICKS.format(first=first, second=second, labels=labels, values=values))
    true_px = np.array([(30.3, 60.6), (99.75, 40), (40, 10.4)]) - origin_px
    for (name, shape), spots in zip(SHAPES.items(), (true_px[[1]], true_px[[0, 2]]), strict=True):
        y, x = np.indices(shape)
        dark = sum(np.exp(-((x - at_x) ** 2 + (y - at_y) ** 2) / 12) for at_x, at_y in spots)
        write_image(tmp_path / name, rng.normal(50, 0.002, shape) - dark)
    run_extract(path, tmp_path / "out", False, box=24, pixel_size=None)

    assert mrcfile.validate(tmp_path / "out/particles.mrcs")
    particles, tables, *_ = io.read_particles(tmp_path / "out/particles.star")
    assert list(tables.rows["myNote"]) == ["two words", "007", "last"]
    assert {"rlnImagePixelSize", "rlnImageSize", "rlnImageDimensionality"} < tables.optics.keys()
    assert particles.pixel_size_A == 2
    np.testing.assert_array_equal(particles.ctf.voltage_kV, [200, 300, 200])
    images, offsets = particles.images[:], np.arange(24) - 12
    assert images.max() > -images.min()
    found_px = np.stack([images.sum(axis) @ offsets / images.sum((1, 2)) for axis in (1, 2)], 1)
    origins_px = np.stack([tables.numbers(f"rlnOrigin{axis}Angst") / 2 for axis in "XY"], 1)
    np.testing.assert_allclose(found_px, -origins_px, atol=0.05)
    centres_px = np.stack([tables.numbers(f"rlnCoordinate{axis}") for axis in "XY"], 1)
    np.testing.assert_array_equal(centres_px, np.rint(true_px))
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert summary["at_edge"] == (true_px[2, 1] < 11.5)


def test_extraction_refuses_odd_boxes_and_stray_coordinates(save, tmp_path):
    with pytest.raises(ValueError, match="must be even"):
        run_extract(save(STAR), tmp_path / "out", False, box=25, pixel_size=None)
    with pytest.raises(ValueError, match="no rlnCoordinateX"):
        io.read_picks(save(STAR))
    text = STAR.replace("_rlnPhaseShift", "_rlnCoordinateX\n_rlnCoordinateY")
    with pytest.raises(ValueError, match=r"row 2 is at \(90, 60\), outside the 70 × 101"):
        io.read_picks(save(text.replace(" 5 0", " 5 110 70").replace("-40 60", "-40 90 60")))


@pytest.mark.parametrize("count", [0, 50_000])
def test_report_draws_any_number_of_candidates_and_keeps_names_as_text(rng, count):
    found, name = candidates(rng, count), r"<b>$\oops$ 显微.mrc"
    found = replace(found, detected=found.snr > 8.99)
    example = name, Preview.of(rng.normal(size=(70, 1901)), 20.0), found
    sections = matching_sections([example], found, lambda snr: np.exp(40 - snr**2), 7.0)
    assert r"&lt;b&gt;$\oops$ 显微.mrc" in Report("", {}, sections).html()
    circles = sections[0].figure.axes[0].collections[0]
    np.testing.assert_array_equal(circles.get_offsets(), found.positions_px[found.detected])
    levels, above = sections[1].figure.axes[0].lines[0].get_data()
    assert above[500] == np.sum(found.snr >= levels[500])
