"""Files that have tripped other programs. Numbers 18 to 20 need maps, and are in test_formats."""

import foreign
import mrcfile
import numpy as np
import pytest
from foreign import BOX, PIXEL_A, cryosparc_fields, render, save_cs, save_relion, save_stack

from jaxem import io
from jaxem.imaging import NO_CTF, Particles, evaluate_ctf, oversampled_spectrum
from jaxem.parallel import contrast_sign
from jaxem.simulate import render_images

FEW = foreign.scene(6)
IMAGES = render(FEW)
ROTATIONS = FEW.turns.inv().as_matrix()


@pytest.fixture(autouse=True)
def _stacks(tmp_path):
    save_stack(tmp_path / "stack.mrcs", IMAGES), save_stack(tmp_path / "stack.mrc", IMAGES)


@pytest.fixture
def star(tmp_path):
    return save_relion(tmp_path / "a.star", FEW)


def images_of(path, *pixel_size_A, **options):
    return io.read_particles(path, *pixel_size_A, **options).particles.images[:]


def assert_true_poses(path, **options):
    poses = io.read_particles(path, **options).poses()
    np.testing.assert_allclose(poses.rotations, ROTATIONS, atol=1e-5)
    np.testing.assert_allclose(poses.origins_A, -FEW.places_A, atol=1e-4)


def test_01_rows_out_of_stack_order(star):
    order = [4, 0, 5, 5, 2, 1]
    save_relion(star, FEW, rlnImageName=[f"{n + 1}@stack.mrcs" for n in order])
    np.testing.assert_array_equal(images_of(star), IMAGES[order])


def test_02_stacks_that_are_not_beside_the_file(tmp_path):
    name = "Extract/job7/Movies/a.mrcs"
    star = save_relion(tmp_path / "project/Select/job9/a.star", FEW, stack=name)
    with pytest.raises(FileNotFoundError, match="--data-dir") as refusal:
        images_of(star, data_dir=tmp_path / "none")
    for place in (star.parent / name, tmp_path / "project" / name, tmp_path / "none/a.mrcs"):
        assert str(place) in str(refusal.value)
    save_stack(tmp_path / "project" / name, IMAGES), save_stack(tmp_path / "flat/a.mrcs", -IMAGES)
    np.testing.assert_array_equal(images_of(star), IMAGES)
    np.testing.assert_array_equal(images_of(star, data_dir=tmp_path / "flat"), -IMAGES)
    save_relion(star, FEW, rlnImageName=["1@/gone/one/a.mrcs", "1@/gone/two/a.mrcs"] * 3)
    with pytest.raises(ValueError, match="both lead to"):
        images_of(star, data_dir=tmp_path / "flat")


def test_03_optics_groups_after_the_particles_and_in_any_order(star):
    optics = {"rlnOpticsGroup": [5, 2], "rlnVoltage": [100, 300]}
    first, second = (
        save_relion(star, FEW, optics, rlnOpticsGroup=[2, 5, 5] * 2).read_text().split("\n\ndata_")
    )
    foreign.save_text(star, "data_" + second, first)
    assert list(io.read_particles(star).particles.ctf.voltage_kV) == [300, 100, 100] * 2


@pytest.mark.parametrize("row", [1, 4, 6])
def test_04_a_stray_token_is_reported_by_its_line(star, row):
    lines = star.read_text().splitlines()
    number = len(lines) - 6 + row
    lines[number - 1] += " 0"
    lines[-1] = lines[-1][:-2] if row < 6 else lines[-1]  # The values would add up again.
    with pytest.raises(ValueError, match=f"a.star.*line {number}, a row has 12 values for 11"):
        images_of(foreign.save_text(star, *lines))


def test_05_a_blank_line_after_the_labels_and_no_rows(star):
    labels, rows = star.read_text().split("000001@")
    assert len(images_of(foreign.save_text(star, labels, "", "000001@" + rows))) == 6
    with pytest.raises(ValueError, match="a.star lists no particles"):
        images_of(foreign.save_text(star, labels, ""))


@pytest.mark.parametrize("quote", "'\"")
def test_06_either_quote_around_a_path_with_spaces(star, tmp_path, quote):
    save_stack(tmp_path / "my stack.mrcs", -IMAGES)
    names = [quote + name + quote for name in foreign.image_names(6, "my stack.mrcs")]
    source = io.read_particles(save_relion(star, FEW, rlnImageName=names))
    np.testing.assert_array_equal(source.particles.images[:], -IMAGES)
    io.write_particles(tmp_path / "back.star", source)
    assert f'"000006@{tmp_path}/my stack.mrcs" ' in (tmp_path / "back.star").read_text()


def test_07_float16(star, tmp_path):
    save_stack(tmp_path / "stack.mrcs", np.float16(IMAGES))
    np.testing.assert_array_equal(images_of(star), np.float32(np.float16(IMAGES)), strict=True)


def test_08_a_sloppy_header_passes_unless_data_is_missing(star, tmp_path):
    sloppy = {"map": b"", "machst": 0, "mapc": 0, "mx": 0, "nlabl": 99, "ispg": -7, "dmax": -9}
    path = save_stack(tmp_path / "stack.mrcs", IMAGES, **sloppy)
    data = path.read_bytes()
    path.write_bytes(data + bytes(500))
    np.testing.assert_array_equal(images_of(star), IMAGES)
    path.write_bytes(data[:-1])
    with pytest.raises(ValueError, match="stack.mrcs is truncated"):
        images_of(star)


def test_09_stacks_of_one_image(star, tmp_path):
    for number, image in enumerate(IMAGES):
        save_stack(tmp_path / f"{number}.mrc", image)
    save_relion(star, FEW, rlnImageName=["1@" * (n % 2) + f"{n}.mrc" for n in range(6)])
    np.testing.assert_array_equal(images_of(star), IMAGES)
    assert images_of(tmp_path / "0.mrc", 2.0).shape == (1, BOX, BOX)


@pytest.mark.parametrize("name", ["stack.mrc", "stack.mrcs.gz"])
def test_10_a_stack_that_relion_would_refuse_goes_back_as_mrcs(star, tmp_path, name):
    stack = save_stack(tmp_path / name, -IMAGES)
    for folder in ("first", "second"):  # The second result must not rest on the first one's link.
        (tmp_path / folder).mkdir()
        source = io.read_particles(
            save_relion(star, FEW, stack=name) if folder == "first" else star
        )
        io.write_particles(star := tmp_path / folder / "back.star", source)
    number, written = io.read_star(star)["particles"]["rlnImageName"][2].split("@")
    assert written.endswith(".mrcs")
    np.testing.assert_array_equal(mrcfile.read(written)[int(number) - 1], -IMAGES[2])
    if name == "stack.mrc":
        assert [link.readlink() for link in (tmp_path / "second/stacks").iterdir()] == [stack]


@pytest.mark.parametrize("order", [(1, 2, 3), (1, 3, 2), (2, 1, 3), (2, 3, 1), (3, 1, 2)])
def test_11_the_headers_axis_order(star, tmp_path, rng, order):
    header, axes = dict(zip(["maps", "mapr", "mapc"], order, strict=True)), 3 - np.array(order)
    save_stack(tmp_path / "stack.mrcs", IMAGES.transpose(axes), **header)
    np.testing.assert_array_equal(images_of(star), IMAGES)
    volume = rng.random((4, 6, 8), np.float32)
    path = save_stack(tmp_path / "map.mrc", volume.transpose(axes), **header)
    np.testing.assert_array_equal(io.read_map(path)[0], volume)


def test_12_pixel_sizes_that_differ_by_rounding(star, tmp_path):
    (
        save_stack(tmp_path / "stack.mrcs", IMAGES, 4.9),
        save_stack(tmp_path / "b.mrcs", IMAGES, 4.9003),
    )
    names = [f"{n + 1}@{'b' if n % 2 else 'stack'}.mrcs" for n in range(6)]
    source = io.read_particles(save_relion(star, FEW, rlnImageName=names))
    assert source.particles.pixel_size_A == PIXEL_A
    source = io.read_particles(save_relion(star, FEW, {"rlnImagePixelSize": 0}, rlnImageName=names))
    assert source.particles.pixel_size_A == pytest.approx(4.9)
    np.testing.assert_array_equal(source.particles.images[:], IMAGES)


def test_13_cs_shifts_are_in_the_alignments_pixels(tmp_path):
    assert_true_poses(save_cs(tmp_path / "a.cs", cryosparc_fields(FEW, alignment_A=1.7)))


@pytest.mark.parametrize("one_slot", [False, True])
def test_14_a_cs_file_of_100_classes(tmp_path, one_slot):
    best, fields = np.array([99, 0, 10, 2, 99, 41]), {}
    for number in range(100):
        slot, is_best = f"alignments_class_{number}", best == number
        own = cryosparc_fields(FEW, slot=slot)
        own[f"{slot}/pose"] *= is_best[:, None]
        fields |= own | {f"{slot}/class_posterior": np.float32(0.004 + 0.6 * is_best)}
    for name in ("pose", "shift", "class_posterior", "psize_A", "split") * one_slot:
        columns = [fields.pop(f"alignments_class_{number}/{name}") for number in range(100)]
        fields[f"alignments3D_multi/{name}"] = (
            columns[0] if name == "split" else np.stack(columns, 1)
        )
    assert_true_poses(path := save_cs(tmp_path / "a.cs", fields))
    assert list(io.read_particles(path).tables.states()) == list(best + 1)


def test_15_poses_in_the_passthrough_file(tmp_path):
    fields, order = cryosparc_fields(FEW, ">stack.mrc"), [3, 1, 5, 0, 2, 4]
    main = save_cs(tmp_path / "J7/J7_particles.cs", fields, ["blob"])
    with pytest.raises(ValueError, match="J7_particles.cs has no ctf/df1_A.*--passthrough"):
        images_of(main)
    stale = fields | {"blob/idx": fields["blob/idx"] * 0}
    right = save_cs(tmp_path / "J7/J7_passthrough_particles.cs", stale, rows=order)
    part = save_cs(tmp_path / "J7/J7_passthrough_particles_excluded.cs", fields, rows=order[1:])
    assert_true_poses(main)
    np.testing.assert_array_equal(images_of(main), IMAGES)
    with pytest.raises(ValueError, match=f"excluded.cs lacks uid {fields['uid'][3]}, of row 4"):
        images_of(main, passthroughs=[part])
    save_cs(part, fields | {"ctf/df1_A": fields["ctf/df2_A"]})
    with pytest.raises(ValueError, match="differ in ctf/df1_A"):
        images_of(main)
    assert_true_poses(main, passthroughs=[right])


def test_16_a_particle_lies_at_minus_its_origin(star):
    source = io.read_particles(star)
    spectrum = oversampled_spectrum(np.float32(foreign.true_map()))
    ours = render_images(spectrum, source.poses(), source.particles.ctf, PIXEL_A)
    assert np.corrcoef(np.ravel(ours), IMAGES.ravel())[0, 1] > 0.999


@pytest.mark.parametrize("sign", [1, -1])
def test_17_contrast_is_found_with_or_without_a_ctf_and_relion_is_told(star, tmp_path, sign):
    save_stack(tmp_path / "stack.mrcs", sign * IMAGES)
    for _ in range(2):  # Reading our own file must not turn it round again.
        source = io.read_particles(star)
        for particles in (source.particles, Particles.from_arrays(sign * IMAGES, PIXEL_A, NO_CTF)):
            assert contrast_sign(particles, 70) == sign
        assert evaluate_ctf(source.particles.take(0).ctf, np.zeros((2, 1))) > 0
        io.write_particles(star := tmp_path / "back.star", source, contrast_sign=sign)
        assert list(io.ParticleTables.read(star).numbers("rlnCtfScalefactor", 1)) == [sign] * 6
    assert contrast_sign(source.particles, 70, "dark") == -1


def test_a_half_set_column_of_one_value_is_not_passed_on(tmp_path):
    fields = cryosparc_fields(FEW) | {"alignments3D/split": np.zeros(6, "<u4")}
    io.write_particles(
        tmp_path / "back.star", io.read_particles(save_cs(tmp_path / "a.cs", fields))
    )
    assert "rlnRandomSubset" not in (tmp_path / "back.star").read_text()
    source = io.read_particles(foreign.save_cistem(tmp_path / "a.star", FEW, AssignedSubset=1))
    assert not source.tables.has("rlnRandomSubset")
