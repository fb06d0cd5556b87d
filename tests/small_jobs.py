"""A small job for each method, with counts that few numbers of devices divide.

As a program, it runs them on whatever devices and hosts it is given.
"""

import argparse
import pickle
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest.mock import patch

import jax
import jax.numpy as jnp
import numpy as np
from memory_store import Memory

from jaxem import abinitio as a
from jaxem import classify as c
from jaxem import match as m
from jaxem import parallel
from jaxem.cli.hosts import on_hosts
from jaxem.imaging import CTF, Batch, Particles
from jaxem.simulate import PHANTOM_DIAMETER_A as DIAMETER_A
from jaxem.simulate import phantom, simulate_montage, simulate_particles

BOX, PIXEL_A, COUNT, SAMPLE, CLASSES = 24, 9.0, 401, 67, 6


def simulate():
    truth = phantom(BOX, PIXEL_A)
    particles, poses = simulate_particles(truth, PIXEL_A, COUNT, snr=0.5)
    particles.images[5] = np.nan
    montages = [
        simulate_montage(truth, PIXEL_A, cells=2, ctf=CTF(2e4, 2e4), snr=15, seed=seed)
        for seed in range(3)
    ]
    return {"truth": truth, "particles": particles, "poses": poses, "montages": montages}


def shape_stage(particles, iterations):
    return replace(
        a.default_schedule(particles, DIAMETER_A)[0], iterations=iterations, sample=SAMPLE
    )


def class_stage(particles, iterations):
    first = c.default_schedule(particles, DIAMETER_A, CLASSES)[0]
    return replace(first, iterations=iterations, sample=SAMPLE, polish="none")


def class_stages(particles):
    first = class_stage(particles, 60)
    return first, replace(first, iterations=7, exploring=False, sorting=True)


def one_step(data, method):
    """The state after a step from the true poses, or from classes dealt in turn."""
    particles, halves, indices = data["particles"], np.arange(COUNT) % 2, np.arange(SAMPLE) + 9
    stage = (shape_stage if method is a else class_stage)(particles, 1)
    source = parallel.prepared(particles, 1.0, BOX, stage.box)
    batch, key = Batch(source.take(indices), indices), jax.random.key(0)
    if method is a:
        state = a.init(key, batch, halves, DIAMETER_A, data["poses"])
    else:
        state = c.init(batch, indices % CLASSES, np.zeros(SAMPLE), halves, CLASSES, DIAMETER_A)
    batches = parallel.batches(source, np.arange(COUNT), [indices + 100])
    return parallel.iterate(method.step, key, state, stage, lambda done: batches)[0]


def abinitio(data, **options):
    particles = data["particles"]
    schedule = shape_stage(particles, 130), replace(shape_stage(particles, 12), memory=(0.7, 0.7))
    return a.abinitio(particles, DIAMETER_A, schedule=schedule, **options)


def classify(data, **options):
    schedule = class_stages(data["particles"])
    return c.classify(data["particles"], DIAMETER_A, CLASSES, schedule=schedule, **options)


def match(data):
    """The matches by micrograph, and the micrographs that this host read."""
    found, read = {}, []

    def load(index):
        read.append(index)
        return data["montages"][index][0]

    typical, steps = data["montages"][0][0], {"view_step_deg": 20, "inplane_step_deg": 15}
    m.search_micrographs(
        m.prepare_search(data["truth"], typical, **steps), load, range(3), found.__setitem__
    )
    return found, read


class Watched:
    """Images that note which of them are read."""

    def __init__(self, images):
        self.images, self.shape, self.read = images, images.shape, set()

    def __getitem__(self, indices):
        self.read |= set(np.ravel(indices).tolist())
        return self.images[indices]


def reconstruct(data):
    """A map from the true poses, and the images that this host read."""
    images, ctf = Watched(data["particles"].images), data["particles"].ctf
    options = {"contrast": "white", "unit_variance": True, "across_views": True}
    particles = Particles.from_arrays(images, PIXEL_A, ctf)
    usable = parallel.usable_images(particles)
    checked, images.read = images.read, set()
    maps = a.reconstruct(particles, data["poses"], diameter_A=DIAMETER_A, usable=usable, **options)
    return maps.volume, checked, images.read


def whole_and_resumed(data):
    """A run, and the same again from its last save, which only the first host has."""
    checkpoint = parallel.Checkpoint(None if jax.process_index() else Memory())
    return [abinitio(data, checkpoint=checkpoint) for _ in range(2)]


def run_all(data):
    jobs = classify, match, reconstruct
    whole, resumed = whole_and_resumed(data)
    steps = {"step_3d": one_step(data, a), "step_2d": one_step(data, c)}
    steps |= {"abinitio": whole, "resumed": resumed}
    return steps | {job.__name__: job(data) for job in jobs}


def einsum_in_bfloat16(einsum, subscripts, *operands, precision=None, **options):
    """Products that do not state their precision get the operands that a TPU would give them."""
    if precision is None:
        operands = [jax.lax.reduce_precision(jnp.asarray(operand), 8, 7) for operand in operands]
    return einsum(subscripts, *operands, precision=precision, **options)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("--bfloat16", action="store_true")
    parser.add_argument("--coordinator")
    parser.add_argument("--hosts", type=int)
    parser.add_argument("--host-index", type=int)
    options = parser.parse_args()
    rounding = patch("jax.numpy.einsum", partial(einsum_in_bfloat16, jnp.einsum))
    with (
        on_hosts(options.coordinator, options.hosts, options.host_index),
        rounding if options.bfloat16 else nullcontext(),
    ):
        results = run_all(pickle.loads((options.folder / "data").read_bytes()))
        results["devices"] = jax.device_count()
        (options.folder / f"results{jax.process_index()}").write_bytes(pickle.dumps(results))


if __name__ == "__main__":
    main()
