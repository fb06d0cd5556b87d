"""Half maps of a molecule with one disordered domain, and the uniform filter to beat."""

import numpy as np
from scipy import ndimage

from jaxem.simulate import map_from_atoms, phantom_atoms


def disordered_half_maps(seed, noise=0.5, box=64, pixel_size_A=3.0):
    """The truth, two halves and named regions. Noise is the same everywhere, as in real maps."""
    positions, scattering = phantom_atoms()
    mobile = positions[:, 0] > 15
    ordered, disordered = (
        map_from_atoms(positions, scattering * chosen, box, pixel_size_A, b_factor)
        for chosen, b_factor in ((~mobile, 120.0), (mobile, 3000.0))
    )
    truth = ordered + disordered
    envelope = ndimage.gaussian_filter(truth, 2)
    molecule = envelope > 0.2 * envelope.max()
    x_A = (np.arange(box) - box // 2) * pixel_size_A
    regions = {
        "box": np.ones_like(molecule),
        "molecule": molecule,
        "ordered": molecule & (x_A < 15),
        "disordered": molecule & (x_A > 15),
    }
    halves = np.random.default_rng(seed).standard_normal((2, box, box, box), np.float32)
    return truth, *(truth + noise * truth[molecule].std() * halves), regions


def best_uniform_filter(volume, truth, region):
    """The shell-by-shell gains that come closest in a region, fitted with the truth in hand."""
    k = np.fft.fftfreq(len(volume), 1 / len(volume))
    shell = np.rint(np.sqrt(k[:, None, None] ** 2 + k[:, None] ** 2 + k**2))
    spectrum = np.fft.fftn(volume)
    bands = np.array([np.fft.ifftn(spectrum * (shell == index)).real for index in np.unique(shell)])
    gains = np.linalg.lstsq(bands[:, region].T, truth[region])[0]
    return np.tensordot(gains, bands, 1)
