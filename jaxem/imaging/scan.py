"""Particles against many references, over every in-plane angle and a few trial origins."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Complex, Float, Int, PRNGKeyArray

from jaxem.geometry import Scalar
from jaxem.imaging.ctf import CTF, evaluate_ctf
from jaxem.imaging.likelihood import direction_log_likelihood
from jaxem.imaging.noise import noise_weights
from jaxem.imaging.objective import Objective
from jaxem.imaging.polar import angular_correlation, angular_harmonics, polar_nudft
from jaxem.imaging.projection import extract_slice
from jaxem.imaging.samples import Samples, polar_samples
from jaxem.imaging.shifts import centring_phase

# In wavelengths of the finest ring. A match survives an origin that is wrong by half of this.
_TRIAL_ORIGIN_SPACING = 0.3


def _trial_offsets(key: PRNGKeyArray, count: int, spacing: Array) -> Float[Array, "count 2"]:
    """A sunflower pattern of even density, starting at zero and turned at random."""
    azimuth = np.pi * (3 - 5**0.5) * jnp.arange(count) + 2 * np.pi * jax.random.uniform(key)
    radius = spacing * jnp.sqrt(jnp.arange(count) / np.pi)
    return jnp.stack([radius * jnp.cos(azimuth), radius * jnp.sin(azimuth)], axis=1)


class Scan(eqx.Module):
    """The polar grid and trial origins of one iteration, and the scores on them."""

    objective: Objective
    limit_shell: Scalar
    offsets_A: Float[Array, "trials 2"]
    rings: int = eqx.field(static=True)
    harmonics: int = eqx.field(static=True)

    @classmethod
    def plan(
        cls,
        key: PRNGKeyArray,
        objective: Objective,
        limit_shell: Scalar,
        rings: int,
        harmonics: int,
        trial_origins: int,
    ) -> "Scan":
        spacing_A = _TRIAL_ORIGIN_SPACING * objective.field_A / jnp.minimum(rings, limit_shell)
        # Trials must also reach as far as the picks stray, or a wrong origin is never escaped.
        spacing_A = jnp.maximum(spacing_A, objective.origin_spread_A)
        offsets_A = _trial_offsets(key, trial_origins, spacing_A)
        return cls(objective, limit_shell, offsets_A, rings, harmonics)

    @property
    def samples(self) -> Samples:
        return polar_samples(self.rings, self.harmonics + 2 + self.harmonics % 2)

    @property
    def angles(self) -> int:
        return 2 * self.samples.area.shape[1] + 4

    def score_bytes(self, references: int) -> int:
        """The scratch memory that `score` needs per particle."""
        per_trial = references * (self.harmonics + self.angles // 2) + 2 * self.samples.area.size
        return 16 * len(self.offsets_A) * per_trial

    def expand_reference(
        self,
        spectrum: Complex[Array, "*grid half"],
        rotation: Float[ArrayLike, "3 3"],
        label: Int[ArrayLike, ""] | None = None,
    ) -> Complex[Array, "harmonics rings"]:
        """One slice of an `oversampled_spectrum`, ready to be scored."""
        polar = extract_slice(spectrum, rotation, self.samples.frequencies, label)
        return angular_harmonics(polar, self.harmonics)

    def match_filter(
        self, image: Float[Array, "box box"], ctf: CTF, origin_A: Float[Array, "2"]
    ) -> tuple[Complex[Array, "rings samples"], Float[Array, " rings"]]:
        """weight · CTF · centred image, and each ring's weight times its mean CTF²."""
        frequencies = self.samples.frequencies / self.objective.field_A
        weights = noise_weights(self.objective.noise, self.samples, self.limit_shell).sum(axis=1)
        transfer = evaluate_ctf(ctf, frequencies)
        polar = polar_nudft(image, *self.samples.area.shape)
        matched = weights[:, None] * transfer * polar * centring_phase(origin_A, frequencies)
        return matched, weights * jnp.mean(transfer**2, axis=1)

    def _expand_particle(self, matched: Array, offset_A: Array) -> Array:
        phase = centring_phase(offset_A, self.samples.frequencies / self.objective.field_A)
        return angular_harmonics(matched * phase, self.harmonics)

    def score(
        self,
        references: Complex[Array, "references harmonics rings"],
        matched: Complex[Array, "images rings samples"],
        ring_gain: Float[Array, "images rings"],
        origins_A: Float[Array, "images 2"],
    ) -> tuple[Float[Array, "images 2 references"], Int[Array, "images 2 references"]]:
        """The best log posterior of each reference and its mirror, and the trial that gave it."""
        expand = jax.vmap(jax.vmap(self._expand_particle, (None, 0)), (0, None))
        trials = expand(matched, self.offsets_A).reshape(-1, self.harmonics, self.rings)
        gains = jnp.repeat(ring_gain, len(self.offsets_A), axis=0)
        scores = direction_log_likelihood(trials, gains, references, self.angles)
        prior = self.objective.origin_log_prior(origins_A[:, None] + self.offsets_A[None])
        scores = scores.reshape(*prior.shape, 2, -1) + prior[..., None, None]
        return scores.max(axis=1), scores.argmax(axis=1)

    def angle_scores(
        self,
        reference: Complex[Array, "harmonics rings"],
        matched: Complex[Array, "rings samples"],
        offset_A: Float[Array, "2"],
    ) -> Float[Array, " angles"]:
        """The log-likelihood around the circle for one pair, since `score` keeps only maxima."""
        image = self._expand_particle(matched, offset_A)
        return 2 * angular_correlation(image[None], reference[None], 2 * self.angles)[0, 0]
