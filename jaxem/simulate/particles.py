"""Simulated particle images."""

import jax
import numpy as np
from jaxtyping import Array, ArrayLike, Complex, Float

from jaxem.geometry import Scalar, random_rotations
from jaxem.imaging import (
    CTF,
    Particles,
    Poses,
    apply_ctf,
    fourier_shift,
    oversampled_spectrum,
    project_spectrum,
)
from jaxem.parallel import images_per_transfer, map_rows
from jaxem.simulate.volumes import check_volume


@jax.jit
def render_images(
    spectrum: Complex[Array, "grid grid half"], poses: Poses, ctf: CTF, pixel_size_A: Scalar
) -> Float[Array, "count box box"]:
    """Noise-free images from a map's `oversampled_spectrum`, one for each pose and CTF."""

    def render(pose: Poses, ctf: CTF) -> Array:
        placed = fourier_shift(
            project_spectrum(spectrum, pose.rotations), -pose.origins_A / pixel_size_A
        )
        return apply_ctf(placed, ctf, pixel_size_A)

    return jax.vmap(render)(poses, ctf)


def _render_rows(rows: tuple[Poses, CTF], spectrum: Array, pixel_size_A: Scalar) -> Array:
    return render_images(spectrum, *rows, pixel_size_A)


def simulate_particles(
    volume: Float[ArrayLike, "box box box"],
    pixel_size_A: float,
    count: int,
    *,
    snr: float = 0.05,
    shift_A: float = 4.0,
    defocus_A: tuple[float, float] = (8000.0, 22000.0),
    seed: int = 0,
) -> tuple[Particles, Poses]:
    """Images of a map from uniformly random views, in white noise, and their true poses.

    `snr` is the variance of the signal over that of the noise, across the whole box. `shift_A` is
    the standard deviation of the picking error on each axis.
    """
    box = check_volume(volume)
    if count < 1 or not snr > 0:
        raise ValueError(f"The count and the SNR must be positive, not {count} and {snr}.")
    generator = np.random.default_rng(seed)
    # The seed's own key would give the very poses that a run with that seed starts from.
    key = jax.random.key(generator.integers(2**31))
    rotations = np.asarray(jax.jit(random_rotations, static_argnums=1)(key, count))
    poses = Poses(rotations, generator.normal(0, shift_A, (count, 2)).astype(np.float32))
    defocus, astigmatism = generator.uniform(*defocus_A, count), generator.uniform(0, 300, count)
    ctf = CTF(defocus + astigmatism, defocus - astigmatism, generator.uniform(0, 180, count))
    ctf = jax.tree.map(lambda field: np.full(count, field, np.float32), ctf)
    spectrum = jax.jit(oversampled_spectrum)(volume)

    def read(rows: np.ndarray) -> tuple[Poses, CTF]:
        return jax.tree.map(lambda field: field[rows], (poses, ctf))

    size = min(count, images_per_transfer(box))
    images = map_rows(_render_rows, read, count, size, spectrum, pixel_size_A)
    images *= np.sqrt(snr / (1 + snr)) / np.sqrt(np.mean([image.var() for image in images]))
    for image in images:
        image += generator.standard_normal(image.shape, np.float32) / np.sqrt(1 + snr)
    return Particles.from_arrays(images, pixel_size_A, ctf), poses
