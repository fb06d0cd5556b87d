"""Draw the README's figure: each method in turn, on the built-in phantom."""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.colors import LightSource
from scipy import ndimage

import jaxem

BOX, PIXEL_SIZE_A, DIAMETER_A = 56, 3.75, 160


def mosaic(images):
    framed = np.pad(images[:9], [(0, 0), (0, 2), (0, 2)], constant_values=np.nan)
    return np.block([list(row) for row in framed.reshape(3, 3, BOX + 2, BOX + 2)])[:-2, :-2]


def surface(volume):
    """The contour at an eighth of the peak, lit from one side and seen along z."""
    inside = ndimage.zoom(volume[:, 4:-4, 4:-4], 6) > volume.max() / 8
    height = -ndimage.gaussian_filter(
        np.where(inside.any(axis=0), inside.argmax(axis=0), len(inside) / 2), 1.5
    )
    light = 0.35 + 0.65 * LightSource(225, 55).hillshade(height)
    return np.where(inside.any(axis=0)[..., None], light[..., None] * [0.45, 0.72, 0.95], 1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True, help="a PNG file")
    out = parser.parse_args().out

    jaxem.cli.speed_up_compilation()
    truth = jaxem.simulate.phantom(BOX, PIXEL_SIZE_A)
    particles, _ = jaxem.simulate.simulate_particles(truth, PIXEL_SIZE_A, 3000, snr=0.08)
    classes = jaxem.classify.classify(particles, DIAMETER_A)
    result = jaxem.abinitio.abinitio(particles, DIAMETER_A)
    # The micrograph has the truth's hand, which the map may lack.
    volume = result.reconstruction.volume
    volume = jaxem.ensemble.compare_maps([truth, volume], PIXEL_SIZE_A).place(1, volume)
    ctf = jaxem.imaging.CTF(15000.0, 15000.0)
    micrograph, _ = jaxem.simulate.simulate_montage(truth, PIXEL_SIZE_A, cells=4, ctf=ctf, snr=14)
    found = jaxem.match.match(micrograph, volume)

    pictures = {
        f"{particles.count:,} simulated particles": mosaic(particles.images),
        "Their 2D classes": mosaic(classes.averages),
        f"The map from nothing, {result.resolution_A:.1f} Å": surface(volume),
        f"Its {len(found.detections)} matches in a micrograph": found.tiles()[0].image,
    }
    figure = jaxem.report.new_figure(2.65)
    for panel, (title, image) in zip(figure.subplots(1, 4), pictures.items(), strict=True):
        panel.imshow(image, cmap="gray", origin="lower")
        panel.set_title(title, fontsize=10)
        panel.set_axis_off()
    figure.savefig(out, dpi=130, metadata={"Software": None})


if __name__ == "__main__":
    main()
