"""Every hot kernel lowers for CUDA and for TPU, in the shapes that an accelerator would get."""

import re
from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxem import abinitio as a
from jaxem import classify as c
from jaxem import match as m
from jaxem import parallel
from jaxem.abinitio import reconstruction
from jaxem.classify import averages, invariants
from jaxem.imaging import CTF, Batch, Micrograph, Particles, Poses
from jaxem.maps import empty_sums
from jaxem.match import basis, compressed, filtering, landscape, local
from jaxem.parallel import prepare
from jaxem.simulate import phantom

# No other test has these sizes, so none is handed code that was traced for an accelerator.
COUNT, BOX, KEY = 37, 18, jax.random.key(0)
PARTICLES = Particles.from_arrays(np.zeros((COUNT, BOX, BOX), "f"), 10.0)
INDICES, ONES, GROUP = np.arange(COUNT), np.ones(COUNT, "f"), np.ones((4, 3, 3), "f")
BATCH, POSES = (
    Batch(PARTICLES, INDICES),
    Poses(np.ones((COUNT, 3, 3), "f"), np.ones((COUNT, 2), "f")),
)
SIZES = {"directions": 40, "rings": 5, "harmonics": 8, "trial_origins": 2, "shift_grid": 3}
STAGE = a.Stage(2, COUNT, (40.0, 30.0), BOX, "posterior", "none", **SIZES)
FAULTS = {
    "host callback": r"callback|stablehlo\.(send|recv|infeed|outfeed)",
    # JAX counts its own random bits with ui64, and the steps of a cumulative sum with one i64.
    "64-bit type": r"(-> |^ *%\S+ = [^{<]* : )tensor<[\dx]*(f64|xi64|complex<f64>)>$",
    "CPU-only call": r"lapack_|ducc|onednn",
    # The fixture gives a precision to the products that may do without.
    "unstated precision": r"dot_general(?!.*HIGHEST)|convolution(?!.*HIGHEST)",
}


def faults(text):
    text = re.sub(r" loc\(.*\)$|^#loc.*$", "", text, flags=re.MULTILINE)
    return [name for name, pattern in FAULTS.items() if re.search(pattern, text, re.MULTILINE)]


def lowered(function, *arguments, platforms=("cuda", "tpu"), **static):
    """The shapes of the results, once the code for those platforms has been found sound."""
    shapes = []

    def flat(*leaves):  # Exported functions may take and give only JAX's own kinds of tree.
        results = function(*jax.tree.unflatten(structure, leaves), **static)
        shapes.append(jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype), results))
        return jax.tree.leaves(results)

    leaves, structure = jax.tree.flatten(arguments)
    exported = jax.export.export(jax.jit(flat), platforms=platforms)(*leaves)
    assert not faults(exported.mlir_module())
    return shapes[0]


@pytest.fixture
def accelerator(monkeypatch):
    """Returns a function that switches to the block shapes of a backend."""
    einsum = jnp.einsum

    def switch(backend):
        monkeypatch.setattr(jax, "default_backend", lambda: backend)
        monkeypatch.setattr("jaxem.parallel.memory.device_memory_bytes", lambda: 64 << 30)
        monkeypatch.setattr(
            jnp,
            "einsum",
            lambda *given, precision, **rest: einsum(*given, precision="highest", **rest),
        )

    return switch


def lower_step(step, state, stage):
    mapped = jax.pmap(
        partial(step, axis=parallel.AXIS), parallel.AXIS, in_axes=(None, None, Batch(0, None), None)
    )
    share = jax.tree.map(lambda leaf: np.asarray(leaf)[None], PARTICLES)
    lowered(mapped, KEY, state, Batch(share, INDICES), stage)


def test_the_checks_find_what_they_look_for():
    def text(function, value):
        return jax.jit(function).lower(value).as_text()

    eye = np.eye(3, dtype="f")
    assert faults(text(lambda x: jax.pure_callback(np.sin, x, x), eye)) == ["host callback"]
    assert faults(text(jnp.linalg.cholesky, eye)) == ["CPU-only call"]
    assert faults(text(lambda x: x @ x, eye)) == ["unstated precision"]
    with jax.enable_x64():
        assert faults(text(jnp.sin, np.eye(3))) == ["64-bit type"]
        assert faults(text(jnp.negative, np.arange(3))) == ["64-bit type"]


@pytest.mark.parametrize(
    "changes",
    [
        {"polish": "pose", "states": 2, "docked": True},
        {"search": "table", "regulariser": "icm", "polish": "shift", "automatic_lowpass": True},
        {"search": "hill_climbing", "regulariser": "ml"},
    ],
    ids=["default", "table", "hill climbing"],
)
def test_abinitio_steps(accelerator, changes):
    accelerator("gpu")
    stage = replace(STAGE, **changes)
    state = lowered(a.init, KEY, BATCH, INDICES % 2, 120.0, states=stage.states)
    lower_step(a.step, state, stage)


def test_preparation_symmetry_and_reconstruction(accelerator):
    accelerator("gpu")
    lowered(prepare._normalise, PARTICLES.images, 1.0, 0.0, window=BOX, box=BOX - 2)
    lowered(a.impose_symmetry, jax.eval_shape(a.init, KEY, BATCH, INDICES % 2, 120.0), GROUP, STAGE)
    batch = ONES, PARTICLES, POSES, INDICES, INDICES
    sums = lowered(reconstruction._insert_at_mates, empty_sums(BOX, halves=4), *batch, GROUP, 2)
    lowered(reconstruction._finish, sums, GROUP, 0.8, box=BOX + 4, view_box=BOX - 2)


def test_classification(accelerator):
    accelerator("gpu")
    rows = PARTICLES.images, PARTICLES.ctf
    described = lowered(invariants._describe, rows, 10.0, 12.0, c.Invariants(), rings=5, angles=9)
    components = lowered(c.whitened_components, described[0], components=4)
    points = lowered(type(components).coordinates, components, described[0])
    centres, labels, _ = lowered(c.kmeans, KEY, points, clusters=3)
    references = lowered(invariants._aligned_means, points, described[1], centres, labels)
    lowered(invariants._assign, described, invariants._Model(components, centres, references))

    state = lowered(partial(c.init, classes=3, diameter_A=120.0), BATCH, labels, ONES, INDICES % 2)
    lower_step(c.step, state, c.Stage(2, COUNT, (40.0, 30.0), (0.5, 0.5), BOX, 5, 8, 2, 3, "pose"))
    lowered(averages._solve_classes, state.sums, 0.8)


def test_matching(rng, accelerator):
    image, ctf = rng.standard_normal((74, 86), np.float32), CTF(2e4, 2e4)
    steps = {"view_step_deg": 30, "inplane_step_deg": 20, "defocus_range_A": 200}
    search = m.prepare_search(phantom(24, 9.0), Micrograph(image, 9.0, ctf), **steps)
    template, box, tiling = search.template, search.template.box, search.tiling(image.shape)
    sizes = {"box": box, "angles": search.grid.angles}

    accelerator("gpu")
    filtered = lowered(filtering._filter, image, image > 0, 9.0, ctf, box=box)
    lowered(basis.view_harmonics, template, POSES.rotations, rings=5, count=8)
    starts, axes = m.Placement(POSES.origins_A, POSES.rotations, ONES), np.eye(6, dtype="f")
    lowered(landscape._refine_chunk, starts, filtered, template, (axes, 200.0, 2))
    lowered(landscape._hop_chunk, starts, filtered, template, axes)
    operators = lowered(local._operators, search.survey_basis, filtered.transfer, ONES, **sizes)
    lowered(local._moments_at, POSES.origins_A, filtered, *operators, ONES, angles=sizes["angles"])
    focused = lowered(
        compressed._focus, filtered, search.basis, 0.0, tiling=tiling, tiles=(1, 1), **sizes
    )
    for backend, platform in ("gpu", "cuda"), ("tpu", "tpu"):
        accelerator(backend)
        lowered(
            compressed._score_band,
            INDICES[:3],
            *focused,
            platforms=[platform],
            tiling=tiling,
            **sizes,
        )
