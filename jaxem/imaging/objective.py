"""What poses are scored by, besides a reference: the noise model and the prior on origins."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxem.geometry import Scalar
from jaxem.imaging.noise import noise_spectrum
from jaxem.imaging.particles import Particles
from jaxem.imaging.samples import disc_samples, disc_transform

_NOISE_MEMORY = 0.7


class Objective(NamedTuple):
    """The noise and the picking error, which a run learns, and the sizes that they refer to."""

    noise: Float[Array, " shells"]
    """σₖ² of equation 1."""
    origin_spread_A: Float[Array, ""]
    """The standard deviation of the picking error."""
    diameter_A: Float[Array, ""]
    field_A: Float[Array, ""]

    @classmethod
    def initial(cls, particles: Particles, diameter_A: Scalar) -> "Objective":
        """Before any reference exists, the images' whole power counts as noise."""
        samples = disc_samples(particles.box)
        spectra = jax.vmap(lambda image: noise_spectrum(disc_transform(image), samples))(
            particles.images
        )
        diameter_A, field_A = jnp.array([diameter_A, particles.field_A], jnp.float32)
        return cls(spectra.mean(axis=0), diameter_A / 16, diameter_A, field_A)

    def for_box(self, box: int) -> "Objective":
        """New shells start with the noise of the last known one."""
        return self._replace(noise=jnp.pad(self.noise, (0, box // 2), mode="edge")[: box // 2])

    def origin_log_prior(self, origins_A: Float[Array, "*batch 2"]) -> Float[Array, "*batch"]:
        """Picking errors are Gaussian about the centre of the box."""
        return -jnp.sum(origins_A**2, axis=-1) / (2 * self.origin_spread_A**2)

    def learn_noise(
        self, spectra: Float[Array, "count shells"], shares: Float[Array, " count"]
    ) -> "Objective":
        """Move toward the residuals' `noise_spectrum`, averaged with shares that sum to 1."""
        mean = jnp.sum(shares[:, None] * spectra, axis=0)
        return self._replace(noise=_NOISE_MEMORY * self.noise + (1 - _NOISE_MEMORY) * mean)

    def learn_origins(
        self, origins_A: Float[Array, "count 2"], shares: Float[Array, " count"]
    ) -> "Objective":
        """Take the spread of the origins that were found, within what pickers achieve."""
        spread_A = jnp.sqrt(jnp.sum(shares[:, None] * origins_A**2) / 2)
        return self._replace(
            origin_spread_A=jnp.clip(spread_A, self.diameter_A / 50, self.diameter_A / 8)
        )
