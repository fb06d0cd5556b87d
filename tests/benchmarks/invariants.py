"""The experiment of Bai and Huang: 8 views × 32 rotations of GroEL, at 256 pixels.

Prints the accuracy of k-means on each kind of feature, as the mean over seeds. The paper's two
baselines interpolate an FFT on the polar grid, with and without zero padding.
"""

import argparse
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.ndimage import map_coordinates
from scipy.optimize import linear_sum_assignment
from scipy.signal import lfilter

from jaxem import classify as c
from jaxem.geometry import euler_to_matrix
from jaxem.imaging import Particles, Scale, fourier_crop, polar_samples, project, rewindow
from jaxem.io import read_map
from jaxem.maps import flatten_solvent, particle_mask

VIEWS, TURNS, BOX, DIAMETER_A = 8, 32, 256, 200.0
RINGS, HALF_RING = 80, 128
# SNR: the accuracy of the NUDFT in the paper's Table 1.
TABLE_1 = {10: 1, 5: 1, 2: 0.9688, 1: 0.9688, 0.9: 0.9688, 0.8: 0.9531, 0.7: 0.9375, 0.6: 0.9375}
TABLE_1 |= {0.5: 0.9219, 0.4: 0.9062, 0.3: 0.8906, 0.2: 0.8906, 0.1: 0.875}


def clean_images(volume, rng):
    """Views in even steps from the top to the side, which D7 symmetry leaves distinct."""
    views = zip(rng.uniform(0, 360, VIEWS), np.linspace(0, 90, VIEWS), strict=True)
    angles = np.array([[*view, 360 * turn / TURNS] for view in views for turn in range(TURNS)])
    render = jax.jit(jax.vmap(lambda pose: project(volume, euler_to_matrix(pose))))
    return np.asarray(jax.jit(jax.vmap(partial(fourier_crop, box=BOX)))(render(angles)))


def unit_noise(kind, rng):
    """White, or nᵣ = 0.6 nᵣ₋₁ + 0.2 nᵣ₋₂ + ε outward: one sequence a degree, or one an image."""
    if kind == "white":
        return rng.standard_normal((VIEWS * TURNS, BOX, BOX), np.float32)
    rays, warm_up = {"rays": 360, "rings": 1}[kind], 50
    sequences = lfilter([1], [1, -0.6, -0.2], rng.standard_normal((VIEWS * TURNS, rays, BOX)))
    y, x = np.indices((BOX, BOX)) - BOX // 2
    ray = np.floor(rays * np.arctan2(y, x) / (2 * np.pi)).astype(int) % rays
    noise = sequences[:, ray, warm_up + np.hypot(x, y).round().astype(int)]
    return np.float32(noise / noise.std())


def interpolated_fft(image, padding):
    """The baselines' amplitudes on the paper's polar grid."""
    masked = flatten_solvent(image, particle_mask(BOX, 1.0, ndim=2))
    amplitude = jnp.abs(jnp.fft.fftshift(jnp.fft.fft2(rewindow(masked, padding * BOX))))
    places = padding * (polar_samples(RINGS, HALF_RING).frequencies[::-1] + BOX // 2)
    return map_coordinates(amplitude, list(places), order=1).astype(jnp.complex64)


PAPERS_TRANSFORMS = {
    "NUDFT": lambda image: c.masked_nudft(image, BOX, RINGS, HALF_RING),
    "FFT": partial(interpolated_fft, padding=1),
    "Padded FFT": partial(interpolated_fft, padding=2),
}


@partial(jax.jit, static_argnames="name")
def papers_labels(key, images, name):
    """Section 2.5 as written: amplitudes, two components per image, and k-means."""

    def describe(image):
        return c.image_components(c.amplitude_features(PAPERS_TRANSFORMS[name](image))).ravel()

    return c.kmeans(key, jax.lax.map(describe, images), VIEWS).labels


def accuracy(labels):
    """The share that the best one-to-one naming of the clusters gets right."""
    table = np.zeros((VIEWS, VIEWS))
    np.add.at(table, (np.arange(len(labels)) // TURNS, np.asarray(labels)), 1)
    return table[linear_sum_assignment(table, maximize=True)].sum() / len(labels)


def scores(images, pixel_size_A, seed):
    particles = Particles.from_arrays(images, pixel_size_A)
    everything = particles, np.arange(len(images)), Scale.of(particles, DIAMETER_A)
    found = {
        name.title(): accuracy(
            c.cluster_invariants(*everything, VIEWS, c.Invariants(name), seed).labels
        )
        for name in ("harmonic", "amplitude")
    }
    chosen = c.cluster_invariants(*everything, None, c.Invariants(), seed).labels.max() + 1
    found["Elbow is 8"] = chosen == VIEWS
    key = jax.random.key(seed)
    return found | {name: accuracy(papers_labels(key, images, name)) for name in PAPERS_TRANSFORMS}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--map", type=Path, required=True, help="EMD-1080, as an MRC file")
    parser.add_argument("--noise", choices=["white", "rays", "rings"], default="white")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()

    volume, pixel_size_A = read_map(options.map)
    pixel_size_A *= len(volume) / BOX
    rows = {snr: [] for snr in TABLE_1}
    for seed in range(options.seeds):
        rng = np.random.default_rng(seed)
        clean = clean_images(volume, rng)
        for snr, results in rows.items():
            noise = unit_noise(options.noise, rng) * np.float32(clean.std() / snr**0.5)
            results.append(scores(clean + noise, pixel_size_A, seed))
    print("SNR", "Table 1", *rows[1][0], sep=" | ")
    for snr, results in rows.items():
        means = np.mean([list(result.values()) for result in results], axis=0)
        print(snr, *(f"{value:.3f}" for value in (TABLE_1[snr], *means)), sep=" | ")


if __name__ == "__main__":
    main()
