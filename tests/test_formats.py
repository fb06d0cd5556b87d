"""Each program's files give one set, and the results go back to it."""

import json
import re
from dataclasses import replace

import foreign
import jax
import mrcfile
import numpy as np
import pytest
from foreign import BOX, PIXEL_A, WRITERS, render, save_relion, save_stack, scene, true_map
from mutations import FIT
from scipy.spatial.transform import Rotation
from typer.testing import CliRunner

from jaxem import io
from jaxem.abinitio import reconstruct
from jaxem.cli.app import app
from jaxem.imaging import Poses

FEW = scene(6)
pytestmark = pytest.mark.xdist_group("formats")


@pytest.fixture
def files(tmp_path):
    return foreign.save_project(tmp_path, FEW)


def map_of(path, symmetry="C1"):
    source = io.read_particles(path)
    return reconstruct(source.particles, source.poses(symmetry), symmetry=symmetry).volume


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).output


def agreement(volume, truth=None):
    return np.corrcoef(volume.ravel(), (true_map() if truth is None else truth).ravel())[0, 1]


def assert_same_set(source, expected, poses=None):
    np.testing.assert_array_equal(
        abs(source.particles.images[:]), abs(expected.particles.images[:])
    )
    found = jax.tree.leaves((source.particles.ctf, source.poses()))
    wanted = jax.tree.leaves((expected.particles.ctf, poses or expected.poses()))
    for mine, theirs in zip(found, wanted, strict=True):
        np.testing.assert_allclose(mine, theirs, rtol=1e-5, atol=2e-4)
    assert source.particles.pixel_size_A == pytest.approx(expected.particles.pixel_size_A)


def test_every_format_reconstructs_to_the_same_map(tmp_path):
    maps = [map_of(path) for path in foreign.save_project(tmp_path, scene()).values()]
    assert agreement(maps[0]) > 0.98
    for volume in maps[1:]:
        np.testing.assert_allclose(volume, maps[0], atol=1e-3 * maps[0].max())


@pytest.mark.parametrize(
    ("flag", "filtered"),
    [("rlnCtfDataArePhaseFlipped", np.abs), ("rlnCtfDataAreCtfPremultiplied", np.square)],
)
def test_pitfall_18_flags_scale_and_b_factor_are_honoured(tmp_path, flag, filtered):
    s = scene()
    s = replace(s, defoci_A=2 * s.defoci_A)
    k2 = np.add.outer(*[np.fft.fftfreq(BOX, PIXEL_A) ** 2] * 2)
    save_stack(tmp_path / "stack.mrcs", render(s))
    plain = map_of(save_relion(tmp_path / "a.star", s))
    save_stack(
        tmp_path / "stack.mrcs", render(s, filtered=lambda c: filtered(c * 2 * np.exp(-100 * k2)))
    )
    more = {"rlnCtfScalefactor": 2, "rlnCtfBfactor": 400}
    errors = [
        np.std(map_of(save_relion(tmp_path / "a.star", s, {flag: on}, **more)) - plain)
        / plain.std()
        for on in (1, 0)
    ]
    assert errors[0] < 0.1
    assert errors[1] > 2 * errors[0]


def test_groups_of_other_pixel_sizes_and_boxes_join_the_first(tmp_path):
    s, sizes = scene(), [(BOX, PIXEL_A), (33, 3.9), (20, 6.2), (BOX, 4.5)]
    for box, pixel_A in sizes:
        save_stack(tmp_path / f"{pixel_A}.mrcs", render(s, box, pixel_A))
    group = 3 - np.arange(len(s)) % 4
    boxes, pixels_A = zip(*sizes, strict=True)
    optics = {"rlnOpticsGroup": [9, 2, 3, 4], "rlnImageSize": boxes, "rlnImagePixelSize": pixels_A}
    names = [f"{n + 1}@{pixels_A[g]}.mrcs" for n, g in enumerate(group)]
    path = save_relion(
        tmp_path / "a.star",
        s,
        optics,
        rlnImageName=names,
        rlnOpticsGroup=np.take([9, 2, 3, 4], group),
    )
    source, expected = io.read_particles(path), render(s)
    assert source.particles.pixel_size_A == PIXEL_A
    # The CTF spreads signal beyond the edges, which wraps round in a different way in each box.
    assert np.std((source.particles.images[:] - expected)[:, 4:-4, 4:-4]) < 0.03 * expected.std()
    assert agreement(map_of(path)) > 0.98
    assert "150 images were brought to" in source.notes[0]
    with pytest.raises(ValueError, match="--pixel-size cannot stand for all"):
        io.read_particles(path, 5.0)
    io.write_particles(tmp_path / "back.star", source, source.poses())
    back = io.read_particles(tmp_path / "back.star")
    assert_same_set(back, source)
    for label, column in source.tables.optics.items():
        assert list(back.tables.optics[label]) == list(column)


@pytest.mark.parametrize("name", ["new.star", "old.star"])
def test_the_first_group_that_goes_back_has_the_size_of_the_maps(files, tmp_path, name):
    save_stack(tmp_path / "big.mrcs", render(FEW, 32, 4.0))
    if name == "new.star":
        optics = {"rlnOpticsGroup": [1, 2], "rlnImageSize": [32, BOX], "rlnImagePixelSize": [4, 5]}
        save_relion(files[name], FEW, optics, rlnOpticsGroup=2)
    else:
        names, powers = ["1@stack.mrcs", "1@big.mrcs"] * 3, [28000, 35000] * 3
        WRITERS[name](files[name], FEW, rlnImageName=names, rlnMagnification=powers)
    source = io.read_particles(files[name])
    io.write_particles(tmp_path / "back.star", source)
    optics = io.read_star(tmp_path / "back.star")["optics"]
    assert (int(optics["rlnImageSize"][0]), float(optics["rlnImagePixelSize"][0])) == (BOX, PIXEL_A)
    assert_same_set(io.read_particles(tmp_path / "back.star"), source)


def test_pitfall_19_an_odd_dihedral_group_has_its_two_fold_on_y_in_cryosparc(tmp_path):
    def in_d3(axis):
        turns = Rotation.from_euler("z", [[0], [120], [240]], degrees=True)
        half = np.concatenate([turn.apply(foreign.CENTRES_A[:1] + [6, 9, 8]) for turn in turns])
        return np.concatenate([half, Rotation.from_euler(axis, np.pi).apply(half)])

    s = replace(scene(), centres_A=in_d3("y"))
    save_stack(tmp_path / "stack.mrc", render(s))
    path = WRITERS["job.cs"](tmp_path / "job.cs", s)
    on_x = true_map(Rotation.from_euler("z", -90, degrees=True).apply(s.centres_A))
    assert agreement(map_of(path, "D3"), on_x) > 0.97
    source = io.read_particles(path)
    io.write_particles(tmp_path / "back.star", source, source.poses("D3"), symmetry="D3")
    back = Rotation.from_rotvec(np.load(tmp_path / "back.cs")["alignments3D/pose"])
    assert (back * s.turns.inv()).magnitude().max() < 1e-4
    io.write_particles(tmp_path / "chosen.star", source)  # Without a word of the symmetry.
    for name in ("back.star", "chosen.star"):
        found = io.read_particles(tmp_path / name).poses("D3").rotations
        np.testing.assert_allclose(found, source.poses("D3").rotations, atol=1e-4)
    refined = io.ParticleTables.read(tmp_path / "chosen.star").with_columns(
        rlnLogLikeliContribution=1
    )
    np.testing.assert_allclose(refined.poses(PIXEL_A, "D3")[0], source.poses()[0], atol=1e-4)
    with pytest.raises(ValueError, match="I1 or I2"):
        source.poses("I")


def test_pitfall_20_an_odd_box_gives_a_map_in_that_box_and_bad_images_are_left_out(tmp_path):
    s = scene()
    images = render(s, BOX + 1)
    images[3], images[8] = 7, np.nan
    with pytest.warns(RuntimeWarning, match="NaN"):
        save_stack(tmp_path / "data" / "stack.mrc", images)
    fields = foreign.cryosparc_fields(s, "J2/extract/stack.mrc")
    path = foreign.save_cs(tmp_path / "job.cs", fields | {"blob/shape": fields["blob/shape"] + 1})
    printed = run("reconstruct", path, "--data-dir", tmp_path / "data", "--out", tmp_path / "out")
    assert "Left out: 2" in printed
    assert json.loads((tmp_path / "out/summary.json").read_text())["left_out"] == 2
    with mrcfile.open(tmp_path / "out/map_1.mrc") as mrc:
        assert agreement(mrc.data, true_map(box=BOX + 1)) > 0.98
        assert mrc.voxel_size.item() == (PIXEL_A,) * 3
        assert (mrc.header.ispg, mrc.header.origin.item()) == (1, (0, 0, 0))


def _on_lines(change):
    return lambda text: "".join(map(change, text.splitlines(keepends=True)))


def _reversed_columns(text):
    def reverse(table):
        labels, rows = table[1].splitlines()[::-1], table[2].splitlines()
        return "\n".join([*labels, *(" ".join(row.split()[::-1]) for row in rows), ""])

    return re.sub(r"((?:^_.*\n)+)((?:^\S.*\n)+)", reverse, text, flags=re.MULTILINE)


HABITS = {
    "CRLF and a byte-order mark": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "tabs": lambda text: re.sub(r"(?<=\d) +", "\t", text),
    "blank lines and comments": _on_lines(lambda line: f"{line}\n  \n# it's é\n"),
    "comments after values": _on_lines(lambda line: re.sub(r"^([ \d].*)", r"\1 # 'x", line)),
    "no last line end": str.rstrip,
    "reversed columns": _reversed_columns,
    "reversed blocks": lambda text: "\n".join(re.split(r"(?=data_)", text)[::-1]),
}


@pytest.mark.parametrize("habit", HABITS)
@pytest.mark.parametrize("name", ["new.star", "old.star", "cistem.star", "frealign.par"])
def test_a_file_as_people_save_it_gives_the_clean_result(files, name, habit):
    expected = io.read_particles(files["new.star"])
    foreign.save_text(files[name], HABITS[habit](files[name].read_text()))
    assert_same_set(io.read_particles(files[name]), expected)


@pytest.mark.parametrize(
    "stack", ["Bob's grid #2/données 1.mrcs", "中\u3000文\xa0é.mrcs", "a@b.mrc"]
)
@pytest.mark.parametrize("name", ["new.star", "job.cs", "cistem.star"])
def test_any_name_of_a_stack_is_read_and_handed_back(files, tmp_path, name, stack):
    save_stack(tmp_path / stack, render(FEW))
    quote = '"' * (" " in stack)
    names = [quote + image + quote for image in foreign.image_names(len(FEW), stack)]
    more = {"rlnImageName": names} if name == "new.star" else {"stack": stack}
    source = io.read_particles(WRITERS[name](tmp_path / f"é {name}", FEW, **more))
    assert source.paths[-1] == tmp_path / stack
    io.write_particles(tmp_path / "back.star", source)
    assert_same_set(io.read_particles(tmp_path / "back.star"), io.read_particles(files["old.star"]))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", WRITERS)
def test_any_poses_come_back_from_every_file_that_is_written(files, tmp_path_factory, name, seed):
    other, pixel_A = scene(len(FEW), seed + 1), [None, 4.4, 0.7][seed]
    poles = Rotation.from_euler("ZYZ", [[30, 0, 40], [10, 180, -70]], degrees=True)
    turns = Rotation.concatenate([poles, other.turns[2:]])
    poses = Poses(np.float32(turns.as_matrix()), np.float32(other.places_A))
    source, folder = io.read_particles(files[name], pixel_A), tmp_path_factory.mktemp("elsewhere")
    numbers = np.array([1, 2, 0, 2, 1, 1])
    io.write_particles(
        folder / "particles.star", source, poses, rlnClassNumber=numbers, jaxemState=numbers
    )
    for written in io.particle_files(source)[:2]:
        back = io.read_particles(folder / written)
        assert_same_set(back, source, poses)
        assert list(back.tables.states()) == list(numbers)


@pytest.mark.parametrize("name", WRITERS)
def test_a_selection_keeps_its_poses_in_pixels_of_a_corrected_size(files, tmp_path, name):
    source = io.read_particles(files[name], 2 * PIXEL_A)
    io.write_particles(tmp_path / "back.star", source, rows=np.array([4, 1]))
    for written in io.particle_files(source, "back.star")[:2]:
        back = io.read_particles(tmp_path / written)
        np.testing.assert_allclose(back.poses().origins_A, -2 * FEW.places_A[[4, 1]], atol=1e-3)
        np.testing.assert_array_equal(back.particles.images[:], source.particles.images[:][[4, 1]])


def test_a_cs_file_goes_back_with_its_uids_and_fields(files, tmp_path):
    source, before = io.read_particles(files["job.cs"]), np.load(files["job.cs"])
    turned = Poses(Rotation.from_euler("z", -FEW.phases_rad[:, None]).as_matrix(), FEW.places_A)
    columns = {"rlnClassNumber": 3, "jaxemClassNumber": 3, "jaxemClassScore": 0.5}
    io.write_particles(tmp_path / "back.star", source, turned, **columns)
    after = np.load(tmp_path / "back.cs")
    for name in set(before.dtype.names) - {"blob/path"}:
        np.testing.assert_array_equal(after[name], before[name], strict=True)
    np.testing.assert_allclose(after["alignments2D/pose"], FEW.phases_rad, atol=1e-5)
    np.testing.assert_allclose(after["alignments2D/shift"], FEW.places_A / PIXEL_A, atol=1e-5)
    assert list(after["alignments2D/class"]) == [2] * 6
    assert list(io.read_particles(tmp_path / "back.cs").tables.class_scores()) == [0.5] * 6
    star = io.read_star(tmp_path / "back.star")
    assert list(star["particles"]["ucsfUid"]) == list(map(str, before["uid"]))
    assert list(star["optics"]["rlnOpticsGroup"]) == ["1", "2"]
    slots = re.findall(r"type: particle\.(\w+)", (tmp_path / "back.csg").read_text())
    assert sorted(slots) == ["alignments2D", "alignments3D", "blob", "ctf"]


def test_select_takes_a_2d_jobs_own_classes_and_leaves_no_older_results(files, tmp_path):
    fields = foreign.cryosparc_fields(FEW, slot="alignments2D") | foreign.cryosparc_fields(FEW)
    fields["alignments2D/pose"] = np.float32(FEW.phases_rad)
    fields["alignments2D/class"], fields["alignments3D/class"] = np.uint32(
        [[4, 0] * 3, [1] * 3 + [0] * 3]
    )
    foreign.save_cs(tmp_path / "J9/passthrough.cs", fields, ["ctf", "alignments3D"])
    path = foreign.save_cs(tmp_path / "J9/particles.cs", fields, ["blob", "alignments2D"])
    printed = run("select", path, "--classes", 5, "--voltage", 100, "--out", tmp_path / "out")
    assert "Classes are from alignments2D" in printed
    assert list(np.load(tmp_path / "out/particles.cs")["uid"]) == list(fields["uid"][::2])
    for name in ("particles.cs", "particles.star"):
        back = io.read_particles(tmp_path / "out" / name)
        assert list(back.particles.ctf.voltage_kV) == [100] * 3
        np.testing.assert_allclose(
            back.poses().rotations, FEW.turns[::2].inv().as_matrix(), atol=1e-4
        )
    assert list(back.tables.numbers("rlnCtfScalefactor")) == [-1] * 3
    save_relion(files["new.star"], FEW, rlnClassNumber=1)
    run("select", files["new.star"], "--classes", 1, "--out", tmp_path / "out", "--overwrite")
    assert not list((tmp_path / "out").glob("*.cs*"))


def test_unsound_origins_do_not_stop_new_poses_from_being_written(files, tmp_path):
    source = io.read_particles(save_relion(files["new.star"], FEW, rlnOriginXAngst="nan"), 4.0)
    poses = io.read_particles(files["old.star"]).poses()
    io.write_particles(tmp_path / "back.star", source, poses)
    assert_same_set(io.read_particles(tmp_path / "back.star"), source, poses)


def test_ctffinds_summaries_make_a_list_of_micrographs(tmp_path):
    (
        save_stack(tmp_path / "my data/sum.mrc.gz", render(FEW)[0]),
        save_stack(tmp_path / "my data/b é.mrc", render(FEW)[1]),
    )
    second = (
        FIT.replace("sum.mrc", "b é.mrc").replace("200.0", "300.0").replace(" 0.000000", " 1.5")
    )
    path = foreign.save_text(tmp_path / "fits.txt", "\ufeff" + FIT, second.replace("\n", "\r\n"))
    found = io.read_micrographs(path, data_dir=tmp_path / "my data")
    assert (found.pixel_size_A, list(found.ctf.voltage_kV)) == (5, [200, 300])
    assert found.load(1).ctf.phase_shift_deg == pytest.approx(85.944, abs=1e-3)
    np.testing.assert_array_equal(found.load(0).image, render(FEW)[0])
    with pytest.raises(ValueError, match="fit to the power spectrum"):
        io.read_micrographs(foreign.save_text(path, FIT.replace("sum", "sum_PS")))


def test_higher_order_aberrations_and_other_blocks_stay_as_they_are(files, tmp_path):
    optics = {"rlnOddZernike": "[1.70554063513,0,-2e-07]", "rlnMagMat00": "1.0114720"}
    text = save_relion(tmp_path / "a.star", FEW, optics).read_text()
    path = foreign.save_text(
        tmp_path / "a.star", "data_general", "_rlnTomoSubTomosAre2DStacks 0", text
    )
    io.write_particles(tmp_path / "back.star", io.read_particles(path))
    back = io.read_star(tmp_path / "back.star")
    assert {label: back["optics"][label][0] for label in optics} == optics
    assert back["general"]["rlnTomoSubTomosAre2DStacks"] == "0"


@pytest.mark.parametrize("width", [12, 13, 16])
def test_older_par_files_need_their_stack_and_optics(files, tmp_path, width):
    s = replace(FEW, phases_rad=np.zeros(len(FEW)))
    path, given = foreign.save_par(tmp_path / "bare.par", s, width, comments=False), {}
    for option, name, value in [
        ("--voltage", "voltage_kV", foreign.VOLTAGE_KV),
        ("--cs", "spherical_aberration_mm", foreign.CS_MM),
        ("--amplitude-contrast", "amplitude_contrast", foreign.CONTRAST),
        ("--stack", "stack", tmp_path / "stack.mrc"),
        ("--pixel-size", "pixel_size_A", PIXEL_A),
    ]:
        with pytest.raises(ValueError, match=f"bare.par.*{option}"):
            io.read_particles(path, **given)
        given[name] = value
    expected = io.read_particles(save_relion(tmp_path / "a.star", s))
    assert_same_set(io.read_particles(path, **given), expected)


def test_frealigns_own_comments_give_the_optics(files, tmp_path):
    s = replace(FEW, phases_rad=np.zeros(len(FEW)))
    path = foreign.save_par(tmp_path / "nine.par", s, 16, comments=False)
    head = [
        "C Pixel size [Angstroms] . . . . . . .     5.00000",
        "C % Amplitude contrast . . . . . . . .     0.20",
        "C Cs [mm]. . . . . . . . . . . . . . .     2.00",
        "C Voltage [kV] . . . . . . . . . . . .   200.00",
        "C Input image stack           ./stack.mrc",
    ]
    source = io.read_particles(foreign.save_text(path, *head, path.read_text()))
    assert_same_set(source, io.read_particles(save_relion(tmp_path / "a.star", s)))


def test_cistem_has_phases_in_either_unit_and_leaves_particles_out(files, tmp_path):
    more = {"Occupancy": [100, 50, 0, 100, 100, 100], "ImageActivity": [1, 1, 1, -1, 0, 1]}
    path = foreign.save_cistem(
        tmp_path / "a.star", FEW, PhaseShift=np.degrees(FEW.phases_rad), **more
    )
    source = io.read_particles(path)
    assert_same_set(source, io.read_particles(files["cistem.star"]))
    assert "in degrees" in source.notes[0]
    assert list(source.tables.weights()) == [1, 0.5, 0, 0, 1, 1]
    with pytest.raises(ValueError, match="T1 if it was refined as T"):
        source.poses("T")


TILTS = {"rlnCtfBfactor": [-4, -8, -12] * 2, "rlnCtfScalefactor": [1, 0.9, 0.8] * 2}


@pytest.mark.parametrize(
    ("name", "columns", "message"),
    [
        ("new.star", {"rlnHelicalTubeID": 1}, "helical"),
        ("new.star", {"rlnTomoName": "TS_01"}, "tilt-series"),
        ("old.star", TILTS | {"rlnGroupName": list("aaabbb")}, "tilt-series"),
        ("cistem.star", {"ParticleGroup": list("111222"), "TotalExposure": list("369369")}, "tilt"),
        ("new.star", {"rlnImageDimensionality": 3}, "subtomograms"),
        ("new.star", {"rlnDefocusV": 1.2}, "row 1, rlnDefocusU or its mate looks like µm"),
        ("new.star", dict.fromkeys(["rlnDefocusU", "rlnDefocusV"], [9e3] * 5 + [0.9]), "row 6.*µm"),
        ("cistem.star", {"Defocus1": 1.2, "Defocus2": 1.1}, "cisTEMDefocus1 or its mate"),
        ("cistem.star", {"PositionInStack": np.arange(6) + 2}, "row 6 asks for image 7"),
        ("cistem.star", {"MicroscopeVoltagekV": 3e5}, "300000 for row 1, and must be in kV"),
        ("old.star", {"rlnCtfScalefactor": [2, 1, -1, 1, 1, 1]}, "row 3.*differs in sign"),
        ("old.star", {"rlnMagnification": 0}, "--pixel-size"),
        ("old.star", {"rlnMagnification": [28e3, 0] * 3}, "row 2 has no believable pixel size"),
        ("old.star", {"rlnImageName": "stack.mrcs"}, "row 1 asks for no image"),
    ],
)
def test_what_cannot_be_used_is_refused_by_name(files, name, columns, message):
    with pytest.raises(ValueError, match=f"{name}.*{message}"):
        io.read_particles(WRITERS[name](files[name], FEW, **columns))


def test_groups_of_plain_particles_are_no_tilt_series(files):
    path = save_relion(
        files["new.star"], FEW, rlnGroupName=list("aabbcc"), rlnCtfBfactor=np.arange(6)
    )
    assert io.read_particles(path).particles.count == 6


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda fields: fields | {"filament/filament_uid": fields["uid"]}, "helical"),
        (lambda fields: fields | {"note": np.array([print] * 6)}, "pickle"),
        (
            lambda fields: fields | {"ctf/df1_A": fields["blob/path"]},
            "ctf/df1_A field of the usual",
        ),
        (lambda fields: fields | {"ctf/df2_A": np.full(6, np.nan)}, "ctf/df2_A is 'nan' in row 1"),
        (lambda fields: {n: c[:0] for n, c in fields.items()}, "lists no particles"),
        (lambda fields: {n: c for n, c in fields.items() if "blob" not in n}, "no blob/path"),
    ],
)
def test_a_bad_cs_file_is_refused_with_its_cause(files, change, message):
    with pytest.raises(ValueError, match=f"job.cs.*{message}"):
        io.read_particles(foreign.save_cs(files["job.cs"], change(foreign.cryosparc_fields(FEW))))


def test_limits_are_checked_before_anything_is_read(files, tmp_path):
    data = files["job.cs"].read_bytes()
    files["job.cs"].write_bytes(data.replace(b"(6,), }" + b" " * 9, b"(6000000000,), }", 1))
    with pytest.raises(ValueError, match="job.cs.*describes more rows than it holds"):
        io.read_particles(files["job.cs"])
    with pytest.raises(ValueError, match="over 20,000,000 rows"):
        io.read_particles(foreign.save_text(tmp_path / "long.star", "1\n" * 21_000_000))
    with pytest.raises(ValueError, match="1026 × 1026 pixels"):
        io.read_particles(save_stack(tmp_path / "wide.mrcs", np.ones((1, 1026, 1026), "i1"), 1.5))


@pytest.mark.parametrize("name", WRITERS)
def test_info_describes_every_format_without_its_images(files, tmp_path, name):
    assert io.describe_file(files[name])["shape"] == [BOX, BOX]
    (tmp_path / "stack.mrc").unlink(), (tmp_path / "stack.mrcs").unlink()
    info = json.loads(json.dumps(io.describe_file(files[name])))
    assert (info["count"], info["pixel_size"]) == (6, PIXEL_A)
    assert {group["amplitude_contrast"] for group in info["optics"]} == {foreign.CONTRAST}
