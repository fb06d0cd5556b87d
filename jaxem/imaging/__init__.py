"""Image formation and its inverse: Fourier layout, CTF, NUDFT, projection, likelihood, shifts."""

from jaxem.imaging.align import Candidates, Fit, Polish, align_particle, particle_weights
from jaxem.imaging.classes import LEAST_MEMBERS, Classes
from jaxem.imaging.ctf import (
    CTF,
    NO_CTF,
    apply_ctf,
    electron_wavelength_A,
    evaluate_ctf,
    spectrum_and_transfer,
)
from jaxem.imaging.draws import draw, draw_several, particle_keys
from jaxem.imaging.fourier import (
    fourier_crop,
    fourier_shift,
    frequency_axes,
    frequency_radius,
    phasor,
    resize_spectrum,
    rewindow,
    shell_index,
    shell_mean,
    sin_turns,
    to_fourier,
    to_real,
)
from jaxem.imaging.likelihood import (
    direction_log_likelihood,
    log_likelihood,
    orientation_log_likelihood,
)
from jaxem.imaging.micrograph import Micrograph
from jaxem.imaging.noise import noise_spectrum, noise_weights
from jaxem.imaging.objective import Objective
from jaxem.imaging.particles import MIN_BOX, Batch, Particles, Poses
from jaxem.imaging.polar import (
    angular_correlation,
    angular_harmonics,
    peak_correlation,
    polar_nudft,
    ring_power,
)
from jaxem.imaging.projection import (
    OVERSAMPLING,
    backproject,
    complete_friedel_plane,
    disc_image,
    extract_slice,
    insert_slices,
    interpolate_spectrum,
    oversampled_spectrum,
    project,
    project_spectrum,
    slice_points,
    volume_from_slices,
)
from jaxem.imaging.refine import refine_pose
from jaxem.imaging.samples import Samples, disc_samples, disc_transform, polar_samples
from jaxem.imaging.scale import Scale, fast_box
from jaxem.imaging.scan import Scan
from jaxem.imaging.shifts import centring_phase, search_shift, shift_gradient, shift_log_likelihood

__all__ = [
    "CTF",
    "LEAST_MEMBERS",
    "MIN_BOX",
    "NO_CTF",
    "OVERSAMPLING",
    "Batch",
    "Candidates",
    "Classes",
    "Fit",
    "Micrograph",
    "Objective",
    "Particles",
    "Polish",
    "Poses",
    "Samples",
    "Scale",
    "Scan",
    "align_particle",
    "angular_correlation",
    "angular_harmonics",
    "apply_ctf",
    "backproject",
    "centring_phase",
    "complete_friedel_plane",
    "direction_log_likelihood",
    "disc_image",
    "disc_samples",
    "disc_transform",
    "draw",
    "draw_several",
    "electron_wavelength_A",
    "evaluate_ctf",
    "extract_slice",
    "fast_box",
    "fourier_crop",
    "fourier_shift",
    "frequency_axes",
    "frequency_radius",
    "insert_slices",
    "interpolate_spectrum",
    "log_likelihood",
    "noise_spectrum",
    "noise_weights",
    "orientation_log_likelihood",
    "oversampled_spectrum",
    "particle_keys",
    "particle_weights",
    "peak_correlation",
    "phasor",
    "polar_nudft",
    "polar_samples",
    "project",
    "project_spectrum",
    "refine_pose",
    "resize_spectrum",
    "rewindow",
    "ring_power",
    "search_shift",
    "shell_index",
    "shell_mean",
    "shift_gradient",
    "shift_log_likelihood",
    "sin_turns",
    "slice_points",
    "spectrum_and_transfer",
    "to_fourier",
    "to_real",
    "volume_from_slices",
]
