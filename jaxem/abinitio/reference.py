"""The regularised map that particles are matched against."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Complex, Float

from jaxem.abinitio.stage import Stage
from jaxem.abinitio.state import State
from jaxem.imaging import oversampled_spectrum
from jaxem.maps import (
    automatic_cutoff,
    flatten_solvent,
    fourier_correlation,
    half_maps,
    icm,
    ml_map,
    particle_mask,
)
from jaxem.parallel import along_stage, nearest_limit_shell


class Reference(NamedTuple):
    volume: Float[Array, "box box box"]
    spectrum: Complex[Array, "grid grid half"]
    """The volume's `oversampled_spectrum`."""
    fsc: Float[Array, " shells"]
    limit_shell: Float[Array, ""]
    """The low-pass limit of this iteration."""


def make_reference(state: State, stage: Stage) -> Reference:
    """Solve the running sums, regularise as the stage says, and choose the low-pass limit."""
    sums, field_A = state.sums, state.objective.field_A
    mask = particle_mask(sums.box, state.objective.diameter_A / field_A)
    even, odd = jax.vmap(flatten_solvent, (0, None))(half_maps(sums, state.group), mask)
    fsc = fourier_correlation(even, odd)
    match stage.regulariser:
        case "none":
            volume = (even + odd) / 2
        case "ml":
            volume = flatten_solvent(ml_map(sums, fsc, state.group), mask)
        case "icm":
            volume = icm(even, odd)
        case unknown:
            raise ValueError(f"Unknown regulariser {unknown!r}.")
    volume = jnp.where(stage.positive, jnp.maximum(volume, 0), volume)

    shells = (field_A / stage.lowpass_A[0], field_A / stage.lowpass_A[1])
    if stage.automatic_lowpass:
        limit_shell = jnp.clip(automatic_cutoff(even, odd), *shells)
    else:
        limit_shell = along_stage(shells, state.iteration, stage.iterations)
    limit_shell = nearest_limit_shell(limit_shell, sums.box)
    return Reference(volume, oversampled_spectrum(volume), fsc, limit_shell)
