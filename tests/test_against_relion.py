"""Projection, shifts and CTF against the stored output of relion_project, with no fitted scale."""

from pathlib import Path

import jax
import mrcfile
import numpy as np
import pytest
from blobs import relative_error

from jaxem.imaging import NO_CTF, Particles, disc_samples, disc_transform, oversampled_spectrum
from jaxem.io import read_particles
from jaxem.simulate import phantom, render_images

DATA = Path(__file__).parent / "data" / "relion"


@pytest.mark.parametrize("stack", ["plain", "ctf"])
def test_images_match_relion_project(stack):
    source, theirs = read_particles(DATA / "poses.star"), mrcfile.read(DATA / f"{stack}.mrcs")
    ctf = source.particles.ctf if stack == "ctf" else Particles.from_arrays(theirs, 4.0, NO_CTF).ctf
    ours = render_images(oversampled_spectrum(phantom(48, 4.0)), source.poses(), ctf, 4.0)
    below_nyquist = disc_samples(48).shell < 23
    for mine, relion in zip(*map(jax.vmap(disc_transform), (ours, theirs)), strict=True):
        assert relative_error(mine[below_nyquist], np.asarray(relion[below_nyquist])) < 0.002
