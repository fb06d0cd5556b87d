import csv
from pathlib import Path

import mrcfile
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from jaxem import io
from jaxem.match import Candidates

STAR = """data_micrographs
loop_
_rlnMicrographName
_rlnDefocusU
_rlnDefocusV
_rlnDefocusAngle
_rlnVoltage
_rlnSphericalAberration
_rlnAmplitudeContrast
_rlnCtfBfactor
_rlnPhaseShift
a.mrc 9000 8000 20 300 2.7 0.07 0 0
b.mrc 7000 7500 -30 200 1.4 0.1 40 {phase_deg}
"""
CISTEM_LABELS = (
    "AnglePsi AngleTheta AnglePhi Defocus1 Defocus2 DefocusAngle Score PixelSize "
    "MicroscopeVoltagekV MicroscopeCsMM AmplitudeContrast BeamTiltX BeamTiltY ImageShiftX "
    "ImageShiftY OriginalImageFilename OriginalXPosition OriginalYPosition"
)
LEOPARD_HEADER = (
    "particle_index,mip,scaled_mip,correlation_mean,correlation_variance,total_correlations,"
    "pos_x,pos_y,pos_x_img,pos_y_img,pos_x_img_angstrom,pos_y_img_angstrom,phi,theta,psi,"
    "relative_defocus,defocus_u,defocus_v,astigmatism_angle,pixel_size,refined_pixel_size,voltage,"
    "spherical_aberration,amplitude_contrast_ratio,phase_shift,ctf_B_factor,even_zernikes,"
    "odd_zernikes,mag_matrix,micrograph_path,template_path,mip_path,scaled_mip_path,psi_path,"
    "theta_path,phi_path,defocus_path,correlation_average_path,correlation_variance_path"
)


def candidates(*rows):
    """Rows of x, y, phi, theta, psi, defocus offset, SNR, mean and deviation."""
    rows = np.float32(rows)
    # Both programs turn the slice by intrinsic ZYZ angles, and ours is the inverse matrix.
    rotations = np.float32(Rotation.from_euler("ZYZ", rows[:, 2:5], True).inv().as_matrix())
    offset_A, snr, mean, deviation = rows[:, 5:].T
    scores = snr, mean, deviation, (snr - mean) / deviation, snr**2
    return Candidates(rows[:, :2], rotations, offset_A, *scores, snr > 7)


FOUND = {
    1: candidates((60.6, 30.2, 200, 50, 310, -150, 11, 1, 1.25), (30, 30, 0, 9, 0, 0, 6, 0, 1)),
    0: candidates(
        (40, 22, 10, 120, 70, 0, 12, 3, 1.5),
        (52, 22, 30, 40, 50, 80, 10, -2, 2),
        (9, 60, 30, 40, 50, 0, 8, 4, 0.5),
    ),
}


def micrographs(folder, phase_deg=0):
    folder.mkdir(exist_ok=True)
    io.write_mrc(folder / "a.mrc", np.zeros((80, 100)), 1.5)
    io.write_mrc(folder / "b.mrc", np.zeros((70, 90)), 1.5)
    (folder / "all.star").write_text(STAR.format(phase_deg=phase_deg))
    return io.read_micrographs(folder / "all.star")


def leopard_rows(folder, found=FOUND, phase_deg=0):
    io.write_leopard_matches(
        folder / "table.csv",
        micrographs(folder, phase_deg),
        found,
        template_path=folder / "template.mrc",
        template_box=32,
        poses=5000,
        map_folders=[folder / "a", folder / "b"],
    )
    with (folder / "table.csv").open(encoding="utf-8", newline="") as file:
        assert file.readline() == LEOPARD_HEADER + "\n"
        return list(csv.DictReader(file, LEOPARD_HEADER.split(",")))


@pytest.mark.parametrize("phase_deg", [0, 75])
def test_cistem_table_is_read_by_splitting_at_spaces_as_cistem_does(tmp_path, phase_deg):
    io.write_cistem_matches(tmp_path / "out.star", micrographs(tmp_path, phase_deg), FOUND)
    header, body = (tmp_path / "out.star").read_text().split("loop_\n")[1].split("#\tPSI")
    labels = CISTEM_LABELS.split() + ["PhaseShift"] * bool(phase_deg)
    assert header.splitlines() == [f"_cisTEM{label} #{n}" for n, label in enumerate(labels, 1)]
    rows = [line.split() for line in body.splitlines()[1:]]
    assert [row.pop(15) for row in rows] == [f"'{tmp_path / name}.mrc'" for name in "abaa"]
    expected = [310, 50, 200, 6850, 7350, -30, 8, 1.5, 200, 1.4, 0.1, 0, 0, 0, 0, 90.9, 45.3]
    assert list(map(float, rows[1])) == pytest.approx(expected + [75] * bool(phase_deg), abs=1e-4)


def test_leopard_table_has_corners_relative_defocus_and_the_major_axis_first(tmp_path):
    rows = leopard_rows(tmp_path, phase_deg=75)
    assert [float(row["mip"]) for row in rows] == [12, 11, 10, 8]
    assert [row["pos_x"] for row in rows] == ["24", "45", "36", "-7"]
    assert [float(row["astigmatism_angle"]) for row in rows] == [20, 60, 20, 20]
    cells = list(rows[1].values())
    scores, places = [1, 11, 8, 1, 1.25, 5000], [45, 14, 61, 30, 91.5, 45, 200, 50, 310, -150]
    optics = [7500, 7000, 60, 1.5, 1.5, 200, 1.4, 0.1, 75, 40]
    assert list(map(float, cells[:26])) == pytest.approx(scores + places + optics, abs=1e-4)
    assert cells[26:29] + cells[31:37] == [""] * 9


def test_leopard_maps_give_each_detection_its_own_z_around_its_corner(tmp_path):
    first, other, *_ = leopard_rows(tmp_path)
    mean, variance = (mrcfile.read(first[f"correlation_{s}_path"]) for s in ("average", "variance"))
    assert mean.shape == variance.shape == (80, 100)
    # The corners are at x = 24 and 36 in row 6. The third lies left of the map, in row 44.
    assert mean[0, [7, 8, 29, 31, 52, 53]].tolist() == [0, 3, 3, -2, -2, 0]
    assert variance[6, [7, 8, 29, 31, 52, 53]].tolist() == [1e10, 2.25, 2.25, 4, 4, 1e10]
    assert variance[22, 12] == 2.25
    assert (variance[23:] == 1e10).all()
    assert mrcfile.read(other["correlation_variance_path"])[14, 45] == 1.25**2
    assert len(list((tmp_path / "a").iterdir())) == 2


@pytest.mark.parametrize("name", ['5 Å, "thin" ice', "users' grid", "Zoë's"])
def test_paths_come_back_as_they_are(tmp_path, name):
    row = leopard_rows(folder := tmp_path / name)[0]
    assert Path(row["micrograph_path"]) == folder / "a.mrc"
    assert Path(row["template_path"]) == folder / "template.mrc"
    assert Path(row["correlation_average_path"]).is_file()
    io.write_cistem_matches(tmp_path / "out.star", micrographs(folder), FOUND)
    names = io.read_star(tmp_path / "out.star")[""]["cisTEMOriginalImageFilename"]
    assert Path(names[0]) == folder / "a.mrc"


def test_no_detections_give_headers_alone(tmp_path):
    found = {0: candidates((30, 30, 0, 9, 0, 0, 6, 0, 1))}
    assert leopard_rows(tmp_path, found) == []
    assert not (tmp_path / "a").exists()
    io.write_cistem_matches(tmp_path / "out.star", micrographs(tmp_path), found)
    assert (tmp_path / "out.star").read_text().endswith("\tORIGX\tORIGY\n")
