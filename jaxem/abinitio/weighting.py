"""How much each particle of a batch counts toward its state's map."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxem.abinitio.stage import Stage
from jaxem.abinitio.state import State
from jaxem.imaging import Fit, Objective, particle_weights
from jaxem.parallel import along_stage

_OUTLINE_DIAMETERS = 1 / 4
_RANK_SOFTNESS = 0.07


def _in_better_half(
    fit: Fit, objective: Objective, peers: Bool[Array, " particles"]
) -> Float[Array, " particles"]:
    """Near 1 where the map's outline leaves a smaller residual than in most of the peers."""
    shell = jnp.arange(len(objective.noise))
    counts = shell * (shell * _OUTLINE_DIAMETERS * objective.diameter_A <= objective.field_A)
    misfit = jnp.sum(fit.noise * (counts / (objective.noise + 1e-30))[None], axis=1) + 1e-30
    usual = jnp.nanmedian(jnp.where(peers, misfit, jnp.nan))
    return jax.nn.sigmoid(jnp.log(usual / misfit) / _RANK_SOFTNESS)


def state_weights(
    fit: Fit, labels: Int[Array, " particles"], state: State, stage: Stage
) -> Float[Array, " particles"]:
    """Each particle's weight, judged among the others in its state."""
    selective = jnp.clip(along_stage(stage.selective, state.iteration, stage.iterations), 0, 1)

    def among(peers: Array) -> Array:
        weights = jnp.where(
            stage.reject_junk, particle_weights(fit, state.objective.noise, peers), 1
        )
        return weights * (1 - selective * (1 - _in_better_half(fit, state.objective, peers)))

    members = labels[None] == jnp.arange(state.states)[:, None]
    return jax.vmap(among)(members)[labels, jnp.arange(len(labels))]
