"""One simulated set, written in each program's format from that format's definition alone."""

from dataclasses import dataclass, field

import mrcfile
import numpy as np
from scipy.spatial.transform import Rotation

BOX, PIXEL_A, SIGMA_A = 24, 5.0, 7.0
CENTRES_A = np.array([[22, 0, 5], [-8, 20, -12], [-10, -14, 18], [0, -6, -22], [12, 12, 14.0]])
VOLTAGE_KV, CS_MM, CONTRAST = 200.0, 2.0, 0.2


@dataclass
class Scene:
    turns: Rotation
    """From the image's frame to the map's."""
    places_A: np.ndarray
    """Where each particle lies in its image."""
    defoci_A: np.ndarray
    azimuths_rad: np.ndarray
    phases_rad: np.ndarray
    centres_A: np.ndarray = field(default_factory=CENTRES_A.copy)

    def __len__(self):
        return len(self.places_A)


def scene(count=200, seed=0):
    rng = np.random.default_rng(seed)
    return Scene(
        Rotation.from_quat(rng.normal(size=(count, 4))),
        rng.uniform(-9, 9, (count, 2)),
        rng.uniform(4e3, 2e4, (count, 2)),
        rng.uniform(-1.5, 1.5, count),
        rng.uniform(0, 0.9, count),
    )


def true_map(centres_A=CENTRES_A, box=BOX):
    grid_A = PIXEL_A * (np.indices((box,) * 3)[::-1].reshape(3, -1).T - box // 2)
    squares = ((grid_A[:, None] - centres_A) ** 2).sum(axis=2)
    return np.exp(-squares / (2 * SIGMA_A**2)).sum(axis=1).reshape(box, box, box)


def render(s, box=BOX, pixel_A=PIXEL_A, filtered=lambda ctf: ctf):
    """Projections of Gaussians in closed form, with protein white."""
    ky, kx = np.meshgrid(*[np.fft.fftfreq(box, pixel_A)] * 2, indexing="ij")
    k2, volts = kx**2 + ky**2, 1e3 * VOLTAGE_KV
    wavelength = 12.2643247 / np.sqrt(volts * (1 + 0.978466e-6 * volts))
    images = []
    particles = zip(s.turns, s.places_A, s.defoci_A, s.azimuths_rad, s.phases_rad, strict=True)
    for turn, place, (u, v), azimuth, phase in particles:
        spots = turn.inv().apply(s.centres_A)[:, :2] + place
        waves = sum(np.exp(-2j * np.pi * (kx * x + ky * y)) for x, y in spots)
        defocus = (u + v + (u - v) * np.cos(2 * (np.arctan2(ky, kx) - azimuth))) / 2
        chi = np.pi * wavelength * k2 * (defocus - 0.5e7 * CS_MM * wavelength**2 * k2) + phase
        ctf = np.sqrt(1 - CONTRAST**2) * np.sin(chi) + CONTRAST * np.cos(chi)
        spectrum = waves * np.exp(-2 * np.pi**2 * SIGMA_A**2 * k2) * filtered(ctf)
        images.append(np.fft.fftshift(np.fft.ifft2(spectrum).real) / pixel_A**2)
    return np.float32(images) * 100


def save_stack(path, images, pixel_A=0.0, **header):
    path.parent.mkdir(parents=True, exist_ok=True)
    compression = {".gz": "gzip", ".bz2": "bzip2"}.get(path.suffix)
    with mrcfile.new(path, np.ascontiguousarray(images), compression, overwrite=True) as mrc:
        mrc.voxel_size = pixel_A
        for name, value in header.items():
            mrc.header[name] = value
    return path


def loop(name, columns):
    rows = zip(*np.broadcast_arrays(*map(np.atleast_1d, columns.values())), strict=True)
    labels = "".join(f"_{label} #{n}\n" for n, label in enumerate(columns, 1))
    return f"data_{name}\n\nloop_\n{labels}" + "".join(" ".join(map(str, r)) + "\n" for r in rows)


def save_text(path, *parts):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes("\n".join(parts).encode())
    return path


def image_names(count, stack):
    return [f"{n + 1:06d}@{stack}" for n in range(count)]


MICROSCOPE = {
    "rlnVoltage": VOLTAGE_KV,
    "rlnSphericalAberration": CS_MM,
    "rlnAmplitudeContrast": CONTRAST,
}


def relion_optics(**more):
    sizes = {"rlnImagePixelSize": PIXEL_A, "rlnImageSize": BOX, "rlnImageDimensionality": 2}
    return {"rlnOpticsGroup": 1} | MICROSCOPE | sizes | more


def relion_rows(s, stack="stack.mrcs"):
    rot, tilt, psi = s.turns.as_euler("ZYZ", degrees=True).T
    return {
        "rlnImageName": image_names(len(s), stack),
        "rlnDefocusU": s.defoci_A[:, 0],
        "rlnDefocusV": s.defoci_A[:, 1],
        "rlnDefocusAngle": np.degrees(s.azimuths_rad),
        "rlnPhaseShift": np.degrees(s.phases_rad),
        "rlnAngleRot": rot,
        "rlnAngleTilt": tilt,
        "rlnAnglePsi": psi,
    }


def save_relion(path, s, optics=(), stack="stack.mrcs", **more):
    origins = {"rlnOriginXAngst": -s.places_A[:, 0], "rlnOriginYAngst": -s.places_A[:, 1]}
    rows = relion_rows(s, stack) | origins | {"rlnOpticsGroup": 1} | more
    return save_text(path, loop("optics", relion_optics(**dict(optics))), loop("particles", rows))


def save_old_relion(path, s, stack="stack.mrcs", **more):
    x, y = -s.places_A.T / PIXEL_A
    old = {"rlnOriginX": x, "rlnOriginY": y, "rlnDetectorPixelSize": 14, "rlnMagnification": 28000}
    return save_text(path, loop("", relion_rows(s, stack) | MICROSCOPE | old | more))


def cryosparc_fields(s, stack="stack.mrc", slot="alignments3D", alignment_A=PIXEL_A):
    count = len(s)
    numbers = {
        "blob/psize_A": PIXEL_A,
        "blob/sign": -1,
        "ctf/accel_kv": VOLTAGE_KV,
        "ctf/cs_mm": CS_MM,
        "ctf/amp_contrast": CONTRAST,
        "ctf/df1_A": s.defoci_A[:, 0],
        "ctf/df2_A": s.defoci_A[:, 1],
        "ctf/df_angle_rad": s.azimuths_rad,
        "ctf/phase_shift_rad": s.phases_rad,
        f"{slot}/psize_A": alignment_A,
    }
    return {
        "uid": np.random.default_rng(1).integers(2**64, size=count, dtype="<u8"),
        "blob/path": np.full(count, stack.encode()),
        "blob/idx": np.arange(count, dtype="<u4"),
        "blob/shape": np.full((count, 2), BOX, "<u4"),
        "ctf/exp_group_id": np.arange(count, dtype="<u4") % 2 * 7,
        "ctf/tilt_A": np.float32(s.places_A * 300),
        f"{slot}/pose": np.float32(s.turns.as_rotvec()),
        f"{slot}/shift": np.float32(-s.places_A / alignment_A),
        f"{slot}/split": np.arange(count, dtype="<u4") % 2,
    } | {name: np.full(count, value, "<f4") for name, value in numbers.items()}


def save_cs(path, fields, slots=None, rows=slice(None)):
    kept = {n: c for n, c in fields.items() if not slots or n.split("/")[0] in ("uid", *slots)}
    records = np.zeros(len(fields["uid"]), [(n, c.dtype, c.shape[1:]) for n, c in kept.items()])
    for name, column in kept.items():
        records[name] = column
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        np.save(file, records[rows])
    return path


def _cistem_numbers(s):
    phi, theta, psi = s.turns.as_euler("ZYZ", degrees=True).T
    return {
        "PositionInStack": np.arange(len(s)) + 1,
        "AnglePsi": psi,
        "AngleTheta": theta,
        "AnglePhi": phi,
        "XShift": s.places_A[:, 0],
        "YShift": s.places_A[:, 1],
        "Defocus1": s.defoci_A[:, 0],
        "Defocus2": s.defoci_A[:, 1],
        "DefocusAngle": np.degrees(s.azimuths_rad),
        "PhaseShift": s.phases_rad,
    }


def save_cistem(path, s, stack="stack.mrc", **more):
    optics = {"MicroscopeVoltagekV": VOLTAGE_KV, "MicroscopeCsMM": CS_MM, "PixelSize": PIXEL_A}
    rest = {"AmplitudeContrast": CONTRAST, "Score": 11.5, "StackFilename": f"'{stack}'"}
    columns = _cistem_numbers(s) | optics | rest | more
    return save_text(path, loop("", {f"cisTEM{label}": c for label, c in columns.items()}))


def save_par(path, s, width=17, comments=True):
    position, *numbers, phase = _cistem_numbers(s).values()
    pose, ctf = np.array(numbers[:5]), numbers[5:]
    if width < 16:
        pose[3:] /= PIXEL_A
    end = [phase, 100, -5000, 0.5, 12.5, 0][17 - width :] if width >= 16 else [70] * (width - 11)
    columns = np.broadcast_arrays(*pose, 28000, 1, *ctf, *end)
    rows = [f"{n:7d}" + "".join(f" {c[n - 1]:10.6f}" for c in columns) for n in position]
    head = [
        "C Input particle images:                   stack.mrc",
        f"C Pixel size of images (A):                {PIXEL_A}",
        f"C Beam energy (keV):                       {VOLTAGE_KV}",
        f"C Spherical aberration (mm):               {CS_MM}",
        f"C Amplitude contrast:                      {CONTRAST}",
    ]
    return save_text(path, *head * comments, "C   PSI   THETA   PHI", *rows, "C  Average score\n")


WRITERS = {
    "new.star": save_relion,
    "old.star": save_old_relion,
    "job.cs": lambda path, s, **more: save_cs(path, cryosparc_fields(s, **more)),
    "cistem.star": save_cistem,
    "frealign.par": save_par,
}


def save_project(folder, s):
    """Every format, with its stack. cisTEM's protein is dark."""
    images = render(s)
    save_stack(folder / "stack.mrcs", images), save_stack(folder / "stack.mrc", -images)
    return {name: write(folder / name, s) for name, write in WRITERS.items()}
