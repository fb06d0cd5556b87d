"""Origin shifts: the gradient of equation 4, and the searches of equation 3.

Origins and frequencies are in reciprocal units, such as Å and 1/Å. The model is CTF · reference.
"""

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, ArrayLike, Complex, Float

from jaxem.geometry import Scalar
from jaxem.imaging.fourier import phasor
from jaxem.imaging.likelihood import log_likelihood


def centring_phase(
    origin: Float[ArrayLike, "2"], frequencies: Float[ArrayLike, "2 *points"]
) -> Complex[Array, "*points"]:
    """exp(−2πi k·s): the factor that brings a particle with origin s to the centre."""
    (x, y), (kx, ky) = jnp.asarray(origin), jnp.asarray(frequencies)
    return phasor(-(kx * x + ky * y))


def shift_gradient(
    origin: Float[ArrayLike, "2"],
    observed: Complex[Array, " points"],
    model: Complex[Array, " points"],
    weights: Float[Array, " points"],
    frequencies: Float[ArrayLike, "2 points"],
) -> Float[Array, "2"]:
    """Equation 4 divided by f: the gradient of `log_likelihood` with respect to the origin."""
    centred = observed * centring_phase(origin, frequencies)
    slope = 4 * jnp.pi * weights * (centred * model.conj()).imag
    return jnp.sum(frequencies * slope[None], axis=1)


def shift_log_likelihood(
    origins: Float[ArrayLike, "origins 2"],
    observed: Complex[Array, " points"],
    model: Complex[Array, " points"],
    weights: Float[Array, " points"],
    frequencies: Float[ArrayLike, "2 points"],
) -> Float[Array, " origins"]:
    """`log_likelihood` at many origins, as real matrix products, less the image's own power."""
    product = weights * observed * model.conj()
    phases = jax.vmap(centring_phase, (0, None), 1)(origins, frequencies)
    with jax.default_matmul_precision("highest"):
        cross = product.real @ phases.real - product.imag @ phases.imag
    return 2 * cross - jnp.sum(weights * (model.real**2 + model.imag**2))


def search_shift(
    start: Float[ArrayLike, "2"],
    bound: Scalar,
    observed: Complex[Array, " points"],
    model: Complex[Array, " points"],
    weights: Float[Array, " points"],
    frequencies: Float[ArrayLike, "2 points"],
    steps: int = 8,
) -> Float[Array, "2"]:
    """Equation 3: the most likely origin within ±bound of the start on each axis.

    L-BFGS steps are projected onto that square. One that does not improve is retried shorter.
    """
    start = jnp.asarray(start)
    # In units where a perfect match has unit curvature, the first step is a Newton step.
    curvature = (
        4
        * jnp.pi**2
        * jnp.sum(weights * jnp.abs(model) ** 2 * jnp.sum(jnp.square(frequencies), axis=0))
    )
    unit = jax.lax.rsqrt(curvature + 1e-20)
    lbfgs = optax.scale_by_lbfgs(memory_size=2, scale_init_precond=False)

    def score(origin: Array) -> Array:
        return log_likelihood(observed * centring_phase(origin, frequencies), model, weights)

    def improve(_: Array, carry: tuple) -> tuple:
        origin, best, length, state = carry
        descent = -unit * shift_gradient(origin, observed, model, weights, frequencies)
        direction, new_state = lbfgs.update(descent, state, origin / unit)
        # Off the peak the curvature estimate can have the wrong sign.
        direction = jnp.where(jnp.sum(direction * descent) > 0, direction, descent)
        trial = optax.projections.projection_box(
            origin - length * unit * direction, start - bound, start + bound
        )
        accepted = (trial, score(trial), 1.0, new_state)
        retry = (origin, best, length / 3, state)
        return jax.tree.map(lambda a, b: jnp.where(accepted[1] > best, a, b), accepted, retry)

    return jax.lax.fori_loop(0, steps, improve, (start, score(start), 1.0, lbfgs.init(start)))[0]
