"""What 2D classes add to the default schedule's search for the shape.

That stage is cut short, since at full length it hides the differences. Each row gives the mean FSC
with the truth out to a ninth of the diameter, for every seed.
"""

import argparse
from dataclasses import replace
from pathlib import Path

from jaxem import abinitio as a
from jaxem.classify import classify
from jaxem.io import read_map, read_particles
from jaxem.maps import docked_correlation


def variants(particles, diameter_A, classes, iterations):
    """Name: the schedule, and the classes that it gets."""
    plain = replace(a.default_schedule(particles, diameter_A)[0], iterations=iterations)
    averages, limited, *_ = a.default_schedule(particles, diameter_A, classes=classes)
    limited = replace(limited, iterations=iterations)
    return {
        "No classes": ((plain,), None),
        "Origins": ((plain,), classes),
        "Balanced samples": ((replace(plain, balanced=True, top_share=0.85),), classes),
        "Limits from FRCs": ((limited,), classes),
        "Start from averages": ((averages, plain), classes),
        "Limits and start": ((averages, limited), classes),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="folder with particles.star")
    parser.add_argument("--truth", default="truth.mrc", help="the true map in that folder")
    parser.add_argument("--diameter", type=float, required=True)
    parser.add_argument("--iterations", type=int, default=40)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()

    particles, diameter_A = (
        read_particles(options.data / "particles.star").particles,
        options.diameter,
    )
    truth, _ = read_map(options.data / options.truth)
    classes = classify(particles, diameter_A, 30).classes
    last_shell = round(9 * particles.field_A / diameter_A)
    for name, (schedule, given) in variants(
        particles, diameter_A, classes, options.iterations
    ).items():
        runs = (
            a.abinitio(particles, diameter_A, schedule=schedule, classes=given, seed=seed)
            for seed in range(options.seeds)
        )
        curves = (docked_correlation(run.reconstruction.volume, truth, 0.85) for run in runs)
        print(
            f"{name:20}", *(f"{fsc[2 : last_shell + 1].mean():.2f}" for fsc in curves), flush=True
        )


if __name__ == "__main__":
    main()
