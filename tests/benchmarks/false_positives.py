"""Count the default's detections in images that hold no target, in white and coloured noise."""

import argparse
from pathlib import Path

import numpy as np
from scipy import fft

from jaxem.imaging import CTF, Micrograph, evaluate_ctf
from jaxem.io import read_map
from jaxem.match import prepare_search, search_micrograph

LEVEL = 7.0


def noise(generator, size, pixel_size_A, coloured):
    """Coloured noise falls steeply at low frequency, and has Thon rings and a slope."""
    defocus_A = generator.uniform(5000, 20000)
    ctf, image = CTF(defocus_A + 200, defocus_A - 200, 35.0), generator.normal(size=(size, size))
    if coloured:
        k = np.array(np.meshgrid(fft.rfftfreq(size, pixel_size_A), fft.fftfreq(size, pixel_size_A)))
        radius = np.hypot(*k)
        ice = np.array(evaluate_ctf(ctf, k)) ** 2 * np.exp(-50 * radius**2)
        power = np.exp(-4 * radius) + ice + 30 / (1 + (radius / 0.005) ** 2)
        image = fft.irfft2(fft.rfft2(image) * np.sqrt(power)) + np.linspace(0, 3, size)
    return Micrograph(image, pixel_size_A, ctf)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="folder with template.mrc")
    parser.add_argument("--images", type=int, default=20, help="of each colour")
    parser.add_argument("--size", type=int, default=512, help="even")
    options = parser.parse_args()
    volume, pixel_size_A = read_map(options.data / "template.mrc")

    for name, coloured in (("White", False), ("Coloured", True)):
        generator = np.random.default_rng(int(coloured))
        images = [
            noise(generator, options.size, pixel_size_A, coloured) for _ in range(options.images)
        ]
        search = prepare_search(volume, images[0])
        results = [search_micrograph(search, image, maps=False) for image in images]
        counts = [result.candidates.detected.sum() for result in results]
        above = sum(np.sum(result.candidates.snr > LEVEL) for result in results)
        expected = sum(result.noise.expected_above(LEVEL) for result in results)
        print(
            f"{name}: {sum(counts)} detections in {len(counts)} images, at most {max(counts)} in "
            f"one. Above SNR {LEVEL:g}: {above} candidates, where theory expects {expected:.0f}."
        )


if __name__ == "__main__":
    main()
