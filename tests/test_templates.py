"""Templates from models and maps, their shape, and montages of them."""

import blobs
import gemmi
import jax
import numpy as np
import pytest
from blobs import relative_error
from scipy import special
from scipy.spatial.transform import Rotation

from jaxem import maps
from jaxem.cli.app import app
from jaxem.cli.templates import load_template
from jaxem.imaging import CTF, apply_ctf, fourier_shift, project, rewindow
from jaxem.io import read_atoms, read_map, read_micrographs, read_star, write_mrc
from jaxem.simulate import simulate_montage, template_from_atoms, template_from_map

BOX, PIXEL_A = 24, 1.25
IDENTITY, HALF_TURN = np.eye(3, 4), np.array([[-1, 0, 0, 4], [0, -1, 0, 0], [0, 0, 1, 0]])


def write_model(path, assemblies=()):
    """Two chains of 30 assorted atoms, a hydrogen and a water. Assemblies are (chains, motions)."""
    rng, lines = np.random.default_rng(0), []
    for number, (chains, motions) in enumerate(assemblies, 1):
        lines += [f"REMARK 350 BIOMOLECULE: {number}"]
        lines += [f"REMARK 350 APPLY THE FOLLOWING TO CHAINS: {chains}"]
        lines += [
            f"REMARK 350   BIOMT{axis} {n:3}{x:10.6f}{y:10.6f}{z:10.6f}{shift:15.5f}"
            for n, motion in enumerate(motions, 1)
            for axis, (x, y, z, shift) in enumerate(motion, 1)
        ]
    sites = [("ALA", "AB"[n // 30], rng.choice(["C", "N", "O", "P", "ZN"])) for n in range(60)]
    for n, (residue, chain, element) in enumerate([*sites, ("ALA", "B", "H"), ("HOH", "W", "O")]):
        x, y, z = rng.uniform(-5, 5, 3) + [20, 0, -9]
        lines += [
            f"ATOM  {n:5}  X   {residue} {chain}{n:4}    {x:8.3f}{y:8.3f}{z:8.3f}"
            f"{rng.uniform(0.5, 1):6.2f}{rng.uniform(5, 120):6.2f}          {element:>2}"
        ]
    path.write_text("\n".join(lines) + "\n")
    return path


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("model") / "model.pdb")


def spectrum(volume):
    return np.fft.rfftn(np.fft.ifftshift(volume))


def frequency_per_A(box, pixel_size_A):
    k = np.fft.fftfreq(box, pixel_size_A)
    return np.sqrt(k[:, None, None] ** 2 + k[:, None] ** 2 + k[: box // 2 + 1] ** 2)


@pytest.mark.parametrize(("b_scale", "b_factor"), [(1.0, 10.0), (0.0, 40.0)])
def test_template_agrees_with_gemmi_in_every_shell(model, b_scale, b_factor):
    structure = gemmi.read_structure(str(model))
    structure.remove_waters()
    structure.remove_hydrogens()
    atoms = [site.atom for site in structure[0].all()]
    centre = gemmi.Position(*np.mean([atom.pos.tolist() for atom in atoms], axis=0))
    for atom in atoms:
        atom.pos, atom.b_iso = atom.pos - centre, b_scale * atom.b_iso + b_factor
    calculator = gemmi.DensityCalculatorE()
    calculator.cutoff = 1e-7
    calculator.grid.set_unit_cell(gemmi.UnitCell(*[BOX * PIXEL_A] * 3, 90, 90, 90))
    calculator.grid.spacegroup = gemmi.SpaceGroup("P1")
    calculator.grid.set_size(*[4 * BOX] * 3)
    calculator.add_model_density_to_grid(structure[0])
    kept = np.fft.fftfreq(BOX, 1 / BOX).astype(int)
    expected = np.fft.rfftn(calculator.grid.array.T)[np.ix_(kept, kept, range(BOX // 2 + 1))] / 64

    template = template_from_atoms(
        read_atoms(model), PIXEL_A, box=BOX, b_factor_A2=b_factor, b_scale=b_scale
    )
    assert template.dtype == np.float32
    found, shell = spectrum(template), np.rint(frequency_per_A(BOX, 1 / BOX))
    for index in range(BOX // 2):
        assert relative_error(found[shell == index], expected[shell == index]) < 0.01


def test_dose_and_solvent_filter_models_and_maps_alike(model):
    atoms, k = read_atoms(model), frequency_per_A(BOX, PIXEL_A)
    plain = template_from_atoms(atoms, PIXEL_A, box=BOX)
    options = {"box": BOX, "dose_e_per_A2": 40.0, "voltage_kV": 200.0}
    critical = 0.8 * (0.245 * np.maximum(k, 1e-9) ** -1.665 + 2.81)
    damage = np.mean([np.exp(-dose / (2 * critical)) for dose in np.arange(0.25, 40, 0.5)], axis=0)
    of_model = template_from_atoms(atoms, PIXEL_A, solvent=0.7, **options)
    babinet = 1 - 0.7 * np.exp(-50 * k**2)
    assert relative_error(spectrum(of_model), spectrum(plain) * damage * babinet) < 0.005
    of_map = template_from_map(plain, PIXEL_A, PIXEL_A, b_factor_A2=30.0, **options)
    assert relative_error(spectrum(of_map), spectrum(plain) * damage * np.exp(-7.5 * k**2)) < 0.005


def test_the_first_assembly_is_built_and_centred(model, tmp_path):
    deposited = read_atoms(model).positions_A
    assert len(deposited) == 60
    path = write_model(tmp_path / "a.pdb", [("A, Z", [IDENTITY, HALF_TURN]), ("B", [IDENTITY])])
    first, second = np.split(read_atoms(path).positions_A, 2)
    np.testing.assert_allclose(first - first[0], deposited[:30] - deposited[0], atol=1e-4)
    np.testing.assert_allclose(second, first * [-1, -1, 1], atol=1e-4)
    np.testing.assert_array_equal(read_atoms(path, assembly=False).positions_A, deposited)


def test_no_chain_is_lost_from_a_list_in_the_old_style(tmp_path):
    continued = ("A,\nREMARK 350 B", [IDENTITY, HALF_TURN])
    assert len(read_atoms(write_model(tmp_path / "a.pdb", [continued])).positions_A) == 120
    with pytest.raises(ValueError, match="--no-assembly"):
        read_atoms(write_model(tmp_path / "b.pdb", [continued, ("A", [IDENTITY])]))


@pytest.mark.parametrize("step", [0.731, 1.0, 1.137])
def test_an_odd_oblong_map_on_a_plateau_is_resampled_exactly(step):
    volume = blobs.density(37)[3:-3, :, 2:-1] + 0.3
    template = template_from_map(volume, 2.0, 2 * step)
    box = len(template)
    assert box % 2 == 0
    assert 37 <= box * step < 37 + 2 * step
    place = step * np.moveaxis(np.indices(template.shape)[::-1] - box // 2, 0, -1)
    squares = np.sum((place[..., None, :] + [1, 0, 0] - blobs.CENTRES_PX) ** 2, axis=-1)
    expected = np.exp(-squares / (2 * blobs.WIDTH_PX**2)).sum(-1) / (2 * np.pi) ** 1.5
    assert relative_error(template, expected / blobs.WIDTH_PX**3) < 1e-3


def test_detail_beyond_the_new_nyquist_limit_is_removed_not_aliased():
    x = np.arange(48) - 24
    packet = np.exp(-(x[:, None, None] ** 2 + x[:, None] ** 2 + x**2) / 50)
    slow, fast = (template_from_map(packet * np.cos(turn * x), 1.0, 2.1) for turn in (0.5, 2.6))
    assert slow.max() == pytest.approx(1, abs=1e-3)
    assert np.abs(fast).max() < 1e-3


def test_zernike_moments_pick_out_one_basis_function():
    z, y, x = (np.indices((24,) * 3) - 12) / 12
    r2 = x**2 + y**2 + z**2
    # R₄₂ (Y₂₁ + its conjugate). It jumps at the faces of the box, which limits the accuracy.
    wave = np.sqrt(11) * special.eval_jacobi(1, 0, 2.5, 2 * r2 - 1) * x * z * -np.sqrt(7.5 / np.pi)
    expected = np.zeros((7, 7, 7))
    expected[4, 2, 1] = 1
    moments = jax.jit(maps.zernike_moments, static_argnums=1)(np.float32(wave), 6)
    np.testing.assert_allclose(moments, expected, atol=0.05)


def test_only_the_invariant_share_survives_a_turn():
    shares = jax.jit(lambda volume: maps.asphericity(volume, 30))
    ball = shares(blobs.density(24, np.zeros((1, 3))))
    assert ball.invariant > 0.999
    assert ball.axial > 0.97
    rod = np.array([[0, 0, 4.0], [0, 0, -4]])
    upright, turned = (shares(blobs.density(24, c)) for c in (rod, rod @ blobs.rotations(1)[0]))
    assert upright.axial > 0.97
    assert turned.axial < 0.4
    # The spherical average of a Gaussian at distance d has a closed form.
    r, (d, s) = np.linspace(1e-3, 12, 500), (4, blobs.WIDTH_PX)
    average = 2 * np.exp(-(r**2 + d**2) / (2 * s**2)) * np.sinh(r * d / s**2) / (r * d / s**2)
    expected = np.trapezoid(4 * np.pi * (r * average) ** 2, r) / (2 * (np.pi * s**2) ** 1.5)
    assert [upright.invariant, turned.invariant] == pytest.approx([expected] * 2, rel=0.02)


def test_a_montage_is_the_sum_of_its_truth_with_fringes_and_unit_noise():
    ctf, decoy_centres = CTF(21e3, 19e3, 30.0), blobs.CENTRES_PX[:2]
    micrograph, truth = simulate_montage(
        blobs.density(32),
        2.0,
        cells=2,
        ctf=ctf,
        snr=200.0,
        decoy=3 * blobs.density(32, decoy_centres),
        defocus_spread_A=2000.0,
    )
    assert truth.is_target.tolist() == [True, False, False, True]
    assert micrograph.image.shape == (76, 76)
    assert np.all(truth.positions_px % 1 > 0)
    images = []
    for position, rotation, offset_A, is_target in zip(*truth, strict=True):
        centres, density = (blobs.CENTRES_PX, 1) if is_target else (decoy_centres, 3)
        projection = density * blobs.projection(256, rotation, 38 - position, centres)
        images.append(
            -jax.jit(apply_ctf)(projection, CTF(21e3 + offset_A, 19e3 + offset_A, 30.0), 2.0)
        )
    scale = 200 / np.linalg.norm(images, axis=(1, 2))[truth.is_target].mean()
    noise = micrograph.image - scale * np.sum(images, axis=0)[90:166, 90:166]
    assert noise.std() == pytest.approx(1, abs=0.03)


def test_the_commands_write_files_that_read_back(model, tmp_path):
    source = tmp_path / "a/template.mrc"
    montage = "--pixel-size 2 --cells 2 --cell-size 40 --snr 300 --defocus 900 --defocus-spread 50"
    for arguments in (
        [
            model,
            "--make=template",
            f"--pixel-size={PIXEL_A}",
            f"--box={BOX}",
            "--out",
            source.parent,
        ],
        [
            source,
            "--make=montage",
            *montage.split(),
            "--seed=1",
            "--decoy",
            source,
            "--out",
            tmp_path,
        ],
    ):
        app(["simulate", *map(str, arguments)], standalone_mode=False)
    with pytest.raises(ValueError, match="--cells has no effect with --make particles"):
        app(["simulate", "--cells=2", f"--out={tmp_path}"], standalone_mode=False)
    template, pixel_size_A = read_map(tmp_path / "template.mrc")
    micrograph = read_micrographs(tmp_path / "micrographs.star").load(0)
    assert (template.shape, micrograph.image.shape) == ((16, 16, 16), (80, 80))
    assert pixel_size_A == micrograph.pixel_size_A == 2
    truth = read_star(tmp_path / "truth.star")["particles"]
    assert truth["rlnClassNumber"].tolist() == ["1", "2", "2", "1"]
    assert 0 < np.abs(truth["rlnDefocusV"].astype(float) - micrograph.ctf.defocus_v_A).max() < 50
    first = {label: float(column[0]) for label, column in truth.items() if "Name" not in label}
    angles = [first[f"rlnAngle{name}"] for name in ("Rot", "Tilt", "Psi")]
    rotation = Rotation.from_euler("ZYZ", angles, degrees=True).as_matrix().T
    shift_px = np.array([first["rlnCoordinateX"], first["rlnCoordinateY"]]) - 20

    @jax.jit
    def first_cell(template):
        placed = fourier_shift(rewindow(project(template, rotation), 40), shift_px)
        return -apply_ctf(placed, micrograph.ctf, 2.0)

    assert np.corrcoef(first_cell(template).ravel(), micrograph.image[:40, :40].ravel())[0, 1] > 0.9


def test_bad_templates_are_refused_with_advice(model, tmp_path):
    bare, flat, image = (tmp_path / f"{name}.mrc" for name in ("bare", "flat", "image"))
    write_mrc(bare, blobs.density(16), 0.0)
    write_mrc(flat, np.ones((8, 8, 8)), 2.0)
    write_mrc(image, blobs.density(16)[8:9], 2.0)
    assert load_template(bare, 2.0, map_pixel_size=3.0).shape == (24, 24, 24)
    for source, pixel_size_A, options, message in [
        (bare, 2.0, {}, "bare.mrc gives no pixel size"),
        (flat, 2.0, {}, "flat.mrc.* empty"),
        (flat, 0.01, {}, "more than the 512"),
        (flat, 2.0, {"b_scale": 1.0}, "need a PDB or mmCIF model"),
        (image, 2.0, {}, "needs a 3D map"),
        (model, 0.01, {}, "more than the 512"),
        (model, 0.5, {"box": 16}, "to hold the molecule"),
        (model, 2.0, {"dose": -1.0}, "dose not negative"),
        (model, 2.0, {"solvent": 2.0}, "from 0 to 1"),
    ]:
        with pytest.raises(ValueError, match=message):
            load_template(source, pixel_size_A, **options)
