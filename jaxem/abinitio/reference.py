"""The regularised map that particles are matched against."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Complex, Float, Int

from jaxem.abinitio.stage import Stage
from jaxem.abinitio.state import State
from jaxem.imaging import OVERSAMPLING, frequency_radius, oversampled_spectrum
from jaxem.maps import (
    Sums,
    automatic_cutoff,
    flatten_solvent,
    fourier_correlation,
    half_maps,
    icm,
    in_pairs,
    ml_map,
    particle_mask,
)
from jaxem.parallel import along_stage, nearest_limit_shell


class Reference(NamedTuple):
    """What one iteration matches particles against."""

    volumes: Float[Array, "states box box box"]
    spectra: Complex[Array, "states grid grid half"]
    """Each volume's `oversampled_spectrum`."""
    fsc: Float[Array, "states shells"]
    limit_shell: Float[Array, ""]
    """The low-pass limit of this iteration."""


def _ml_map_of_half(
    sums: Sums, fsc: Float[Array, " shells"], half: Array, shared_shell: Array, group: Array
) -> Float[Array, "box box box"]:
    """Equation 5 for one half set, joined by the other out to the shared shell."""
    shared = frequency_radius(sums.numerator.shape[1], 3) < OVERSAMPLING * (shared_shell + 0.5)
    joined = Sums(*((part[half] + shared * part[1 - half])[None] for part in sums))
    # Half of the particles have half of the signal-to-noise ratio.
    fsc = jnp.where(jnp.arange(len(fsc)) <= shared_shell, fsc, fsc / (2 - fsc))
    return ml_map(joined, fsc, group)


def make_reference(state: State, stage: Stage, half: Int[ArrayLike, ""] | None = None) -> Reference:
    """Solve the running sums, regularise as the stage says, and choose the low-pass limit.

    The reference for one half set leaves out the other's detail beyond the stage's `shared_A`.
    """
    box, field_A = state.sums.box, state.objective.field_A
    mask = particle_mask(box, state.objective.diameter_A / field_A)
    shared_shell = box if half is None else field_A / jnp.maximum(stage.shared_A, 1e-3)

    def regularise(sums: Sums) -> tuple[Array, Array, Array, Array]:
        even, odd = jax.vmap(flatten_solvent, (0, None))(half_maps(sums, state.group), mask)
        fsc = fourier_correlation(even, odd)
        match stage.regulariser:
            case "none":
                volume = (even + odd) / 2
            case "ml":
                own = 0 if half is None else half
                volume = _ml_map_of_half(
                    sums, fsc, jnp.asarray(own), jnp.rint(shared_shell), state.group
                )
                volume = flatten_solvent(volume, mask)
            case "icm":
                volume = icm(even, odd)
            case own_rule if callable(own_rule):
                if (volume := own_rule(even, odd, fsc)).shape != even.shape:
                    raise ValueError(
                        f"A regulariser must return a map {even.shape}, not {volume.shape}."
                    )
            case unknown:
                raise ValueError(f"Unknown regulariser {unknown!r}.")
        volume = jnp.where(stage.positive, jnp.maximum(volume, 0), volume)
        return volume, oversampled_spectrum(volume), fsc, automatic_cutoff(even, odd)

    volumes, spectra, fsc, cutoffs = jax.lax.map(regularise, in_pairs(state.sums))
    shells = (field_A / stage.lowpass_A[0], field_A / stage.lowpass_A[1])
    if stage.automatic_lowpass:
        limit_shell = jnp.clip(cutoffs.max(), *shells)
    else:
        limit_shell = along_stage(shells, state.iteration, stage.iterations)
    return Reference(volumes, spectra, fsc, nearest_limit_shell(limit_shell, box))
