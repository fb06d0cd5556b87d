"""Every public array function gives its plain result under `jit` and `vmap`."""

import inspect

import blobs
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxem import abinitio, classify, geometry, imaging, maps, simulate

rng = np.random.default_rng(0)
BOX = 12
DISC, POLAR, GROUP = (
    imaging.disc_samples(BOX),
    imaging.polar_samples(4, 8),
    geometry.point_group("C3"),
)
POINTS = len(DISC.shell)


def real(*shape):
    return jnp.array(rng.uniform(0.2, 1, (2, *shape)), jnp.float32)


def complex_(*shape):
    return real(*shape) - 1j * real(*shape)


KEY, ROTATION = jax.random.split(jax.random.key(0)), jnp.array(blobs.rotations(2))
ROTATIONS = jnp.array(blobs.rotations(6).reshape(2, 3, 3, 3))
IMAGE, VOLUME, OTHER = real(BOX, BOX), real(BOX, BOX, BOX), real(BOX, BOX, BOX)
SPECTRUM, GRID = complex_(2 * BOX, 2 * BOX, BOX + 1), (2, 2 * BOX, 2 * BOX, BOX + 1)
SUMS, FRAME = maps.Sums(complex_(*GRID), real(*GRID)), maps.Frame(ROTATION, real(3))
CTF = jax.tree.map(lambda field: field * real(), imaging.CTF(9e3, 8e3, phase_shift_deg=20.0))
HARMONICS = (complex_(2, 5, 4), complex_(3, 5, 4))
MATCH = (complex_(POINTS), complex_(POINTS), real(POINTS), DISC.frequencies / BOX)
BLOBS = jnp.array([blobs.density(24, blobs.CENTRES_PX @ turn) for turn in blobs.rotations(2)])
TRIMER = jnp.array(
    [blobs.density(24, blobs.symmetric_centres(GROUP) @ turn) for turn in blobs.rotations(2)]
)
HALVES = np.array([0, 1, 0])
POSES = imaging.Poses(ROTATIONS, real(3, 2))
PARTICLES = imaging.Particles.from_arrays(rng.random((3, BOX, BOX), np.float32), 5.0)
OBJECTIVE = imaging.Objective(real(BOX // 2) / 99, 3 + real(), 40 + real(), 60 + real())

# JAX arrays hold two examples along their first axis. Everything else is shared.
ARGUMENTS = {
    geometry.angle_between_deg: (ROTATION, ROTATION[::-1]),
    maps.cross_power: (VOLUME, OTHER),
    maps.in_pairs: (SUMS,),
    geometry.compose: (ROTATION, ROTATIONS),
    geometry.euler_to_matrix: (90 * real(3),),
    geometry.inplane_rotation: (90 * real(),),
    geometry.matrix_to_euler: (ROTATION,),
    geometry.nearest_direction: (ROTATION[:, 2], ROTATIONS[:, :, 0], GROUP),
    geometry.opposite_view: (ROTATION,),
    geometry.pose_change_deg: (ROTATION, ROTATION[::-1], GROUP),
    geometry.random_rotations: (KEY, 3),
    geometry.unique_directions: (real(24, 3), GROUP),
    geometry.vector_to_matrix: (real(3),),
    geometry.view_along: (ROTATION[:, 2],),
    imaging.align_particle: (
        KEY,
        IMAGE,
        CTF,
        imaging.Candidates(POSES, HALVES),
        complex_(*GRID),
        OBJECTIVE,
        4,
        3,
        "pose",
    ),
    imaging.angular_correlation: (*HARMONICS, 12),
    imaging.angular_harmonics: (complex_(4, 8), 5),
    imaging.apply_ctf: (IMAGE, CTF, 5 + real()),
    imaging.backproject: (real(3, BOX, BOX), ROTATIONS),
    imaging.centring_phase: (real(2), real(2, 5)),
    imaging.complete_friedel_plane: (SPECTRUM,),
    imaging.direction_log_likelihood: (HARMONICS[0], real(2, 4), HARMONICS[1], 12),
    imaging.disc_transform: (IMAGE,),
    imaging.particle_keys: (KEY, np.arange(3)),
    imaging.draw: (KEY, real(9)),
    imaging.draw_several: (KEY, real(2, 9), 3),
    imaging.electron_wavelength_A: (300 * real(),),
    imaging.evaluate_ctf: (CTF, real(2, 5) / 10),
    imaging.extract_slice: (SPECTRUM, ROTATION, POLAR.frequencies),
    imaging.fourier_crop: (VOLUME, 8),
    imaging.fourier_shift: (IMAGE, real(2)),
    imaging.insert_slices: (
        SUMS.numerator,
        complex_(3, POINTS),
        ROTATIONS,
        DISC.frequencies,
        HALVES,
    ),
    imaging.interpolate_spectrum: (SPECTRUM, real(3, 5)),
    imaging.log_likelihood: MATCH[:3],
    imaging.noise_spectrum: (MATCH[0], DISC),
    imaging.noise_weights: (real(BOX // 2), DISC, 5 * real()),
    imaging.orientation_log_likelihood: (
        complex_(2, 4, 8),
        real(2, 4, 8),
        complex_(3, 4, 8),
        real(4, 8),
    ),
    imaging.oversampled_spectrum: (VOLUME,),
    imaging.particle_weights: (imaging.Fit(real(9), real(9), real(9, 6)), real(6)),
    imaging.peak_correlation: (*HARMONICS, 12),
    imaging.disc_image: (complex_(POINTS), BOX),
    imaging.phasor: (real(5),),
    imaging.polar_nudft: (IMAGE, 4, 8),
    imaging.project: (VOLUME, ROTATION),
    imaging.project_spectrum: (SPECTRUM, ROTATION),
    imaging.refine_pose: (
        ROTATION,
        real(2),
        MATCH[0],
        real(POINTS),
        MATCH[2],
        SPECTRUM,
        DISC.frequencies,
    ),
    imaging.resize_spectrum: (SPECTRUM, 8),
    imaging.rewindow: (IMAGE, 16),
    imaging.ring_power: (complex_(5, 4),),
    imaging.spectrum_and_transfer: (IMAGE, CTF, 60 * real()),
    imaging.search_shift: (real(2), real(), *MATCH),
    imaging.shell_mean: (SPECTRUM.real,),
    imaging.shift_gradient: (real(2), *MATCH),
    imaging.shift_log_likelihood: (real(4, 2), *MATCH),
    imaging.sin_turns: (real(5),),
    imaging.slice_points: (ROTATION, real(2, 5)),
    imaging.to_fourier: (VOLUME,),
    imaging.to_real: (SPECTRUM,),
    imaging.volume_from_slices: (SPECTRUM,),
    maps.add_particles: (SUMS, real(3), PARTICLES, POSES, HALVES),
    maps.centre_sums: (SUMS, real(3)),
    maps.asphericity: (VOLUME, 4),
    maps.atoms_to_potential: (real(5, 3), real(2, 5), real(2, 9), BOX, real(), 2),
    maps.automatic_cutoff: (VOLUME, VOLUME + OTHER),
    maps.centre_of_mass_px: (BLOBS,),
    maps.dock: (BLOBS, BLOBS[::-1], 10.0),
    maps.docked_correlation: (BLOBS, BLOBS[::-1], 0.9),
    maps.dose_filter: (real(5), 40 * real(), 300 * real()),
    maps.find_symmetry_axes: (TRIMER, GROUP, 11.0),
    maps.flatten_solvent: (VOLUME, OTHER),
    maps.fourier_correlation: (VOLUME, OTHER),
    maps.half_maps: (SUMS,),
    maps.icm: (VOLUME, VOLUME + OTHER, real()),
    maps.lowpass: (VOLUME, 5 * real()),
    maps.ml_map: (SUMS, real(BOX // 2)),
    maps.move_sums: (SUMS, FRAME),
    maps.move_to_frame: (VOLUME, FRAME),
    maps.particle_mask: (BOX, real()),
    maps.resize_sums: (SUMS, 8),
    maps.resolution_A: (real(9), 100 * real(), real()),
    maps.soft_sphere: (BOX, 2, 5 * real(), real()),
    maps.symmetrise: (VOLUME, GROUP),
    maps.zernike_moments: (VOLUME, 4),
    abinitio.coupled_assignment: (KEY, real(7, 60), 10 * real()),
    abinitio.draw_in_neighbourhood: (KEY, real(90), 10 * real()),
    abinitio.hill_climb: (KEY, real(9), jnp.array([1, 2])),
    abinitio.neighbourhood_size: (500, 10 * real()),
    abinitio.probability_table: (real(3, 4),),
    classify.amplitude_features: (complex_(4, 8),),
    classify.best_lag: (complex_(5, 4), complex_(5, 4)),
    classify.elbow: (real(9).sort()[:, ::-1],),
    classify.elbow_sharpness: (real(9).sort()[:, ::-1],),
    classify.harmonic_features: (complex_(4, 8),),
    classify.image_components: (real(9, 4),),
    classify.inplane_angle_deg: (complex_(4, 8), complex_(4, 8)),
    classify.kmeans: (KEY, real(20, 3), 3),
    classify.masked_nudft: (IMAGE, 9 + real(), 4, 8),
    classify.principal_components: (real(20, 5), 2),
    classify.solve_class: (jax.tree.map(lambda part: part[:, :, 0], SUMS), real()),
    classify.squared_distances: (real(5, 3), real(2, 3)),
    classify.whitened_components: (real(20, 5), 2),
    simulate.render_images: (
        SPECTRUM,
        imaging.Poses(ROTATION[:, None], real(1, 2)),
        jax.tree.map(lambda f: f[:, None], CTF),
        5.0,
    ),
}
# These take sizes or names alone, so there is nothing to trace: they are constants in traced code.
CONSTANTS = {
    geometry.point_group: ("D2",),
    geometry.so3_grid: (5, 4),
    geometry.sphere_grid: (5,),
    imaging.disc_samples: (8,),
    imaging.fast_box: (13,),
    imaging.frequency_axes: (8, 3),
    imaging.frequency_radius: (8, 2),
    imaging.polar_samples: (3, 4),
    imaging.shell_index: (8, 3),
    maps.empty_sums: (4,),
    maps.position_axes: (8, 2),
}


def test_no_public_array_function_is_left_out():
    public = [getattr(layer, name) for layer in (geometry, imaging, maps) for name in layer.__all__]
    functions = {item for item in public if inspect.isfunction(inspect.unwrap(item))}
    assert not functions - ARGUMENTS.keys() - CONSTANTS.keys()


@pytest.mark.parametrize(
    "function", [*ARGUMENTS, *CONSTANTS], ids=lambda function: function.__name__
)
def test_jit_and_vmap(function):
    leaves, structure = jax.tree.flatten((ARGUMENTS | CONSTANTS)[function])
    arrays = {place: leaf for place, leaf in enumerate(leaves) if isinstance(leaf, jax.Array)}

    def call(arrays):
        result = function(*structure.unflatten(arrays.get(*item) for item in enumerate(leaves)))
        if function is imaging.particle_keys:
            return jax.random.key_data(result)
        # Equivalent frames tie, so only the score is well defined.
        return result[1] if function is maps.find_symmetry_axes else result

    second = {place: array[1] for place, array in arrays.items()}
    mapped = jax.tree.map(lambda leaf: leaf[1], jax.jit(jax.vmap(call, axis_size=2))(arrays))
    results = map(jax.tree.leaves, (call(second), jax.jit(call)(second), mapped))
    for plain, *transformed in zip(*results, strict=True):
        assert np.isfinite(plain).all()
        for other in transformed:
            np.testing.assert_allclose(other, plain, atol=2e-3 * np.abs(plain).max())
