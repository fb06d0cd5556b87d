"""The exact score of one pose at one place."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Complex, Float

from jaxem.geometry import Scalar, compose, vector_to_matrix
from jaxem.imaging import disc_image, disc_samples, disc_transform, extract_slice, phasor
from jaxem.match.filtering import FilteredMicrograph
from jaxem.match.template import Template
from jaxem.match.whitening import Transfer

DEFOCUS_UNIT_A = 100.0


class Placement(NamedTuple):
    """A particle's place and pose in a micrograph, or those of many."""

    position_px: Any
    """The centre, as (x, y)."""
    rotation: Any
    defocus_offset_A: Any

    def take(self, indices: ArrayLike) -> "Placement":
        """Some of many."""
        return Placement._make(field[indices] for field in self)

    def moved(self, step: Float[Array, "6"]) -> "Placement":
        """After a shift in x and y, turns about the molecule's own axes, and a change of focus."""
        return Placement(
            self.position_px + step[:2],
            compose(self.rotation, vector_to_matrix(step[2:5])),
            self.defocus_offset_A + DEFOCUS_UNIT_A * step[5],
        )


def disc_frequencies_per_px(box: int) -> Float[np.ndarray, "2 points"]:
    """The `disc_samples` of a patch, in cycles per pixel."""
    return disc_samples(box).frequencies / np.float32(box)


def cut_patch(images: Float[Array, "... rows columns"], centre_px: Array, box: int) -> Array:
    """The box around a pixel (x, y), from images laid out as in a `FilteredMicrograph`."""
    start = (0,) * (images.ndim - 2) + tuple(centre_px[::-1].astype(int))
    return jax.lax.dynamic_slice(images, start, (*images.shape[:-2], box, box))


class Patch(NamedTuple):
    """What the scores near one pixel depend on, at `disc_samples`."""

    centre_px: Float[Array, "2"]
    matched: Complex[Array, "2 points"]
    quadrature: Float[Array, "2 points"]
    transfer: Transfer

    @classmethod
    def at(cls, filtered: FilteredMicrograph, position_px: Float[Array, "2"], box: int) -> "Patch":
        centre_px, transfer = jnp.rint(position_px), filtered.transfer
        matched = jax.vmap(disc_transform)(cut_patch(filtered.matched, centre_px, box))
        return cls(centre_px, matched, transfer.quadrature(disc_frequencies_per_px(box)), transfer)

    def focused(
        self, offset_A: Scalar, box: int
    ) -> tuple[Complex[Array, " points"], Float[Array, " points"]]:
        """The matched image and the template's filter, with an offset added to the defocus."""
        at = partial(
            self.transfer.refocus,
            frequencies_per_px=disc_frequencies_per_px(box),
            offset_A=offset_A,
        )
        return at(self.matched), at(self.quadrature)


def _projection(
    template: Template, placement: Placement, centre_px: Float[Array, "2"]
) -> Complex[Array, " points"]:
    (x, y), (kx, ky) = placement.position_px - centre_px, disc_frequencies_per_px(template.box)
    samples = disc_samples(template.box).frequencies
    return extract_slice(template.spectrum, placement.rotation, samples) * phasor(-x * kx - y * ky)


def exact_score(patch: Patch, template: Template, placement: Placement) -> Float[Array, ""]:
    """c = Σ Y · conj t / ‖t‖ for the filtered projection t: `correlation_map` at one position."""
    image, gain = patch.focused(placement.defocus_offset_A, template.box)
    projection = _projection(template, placement, patch.centre_px)
    product = image.real * projection.real + image.imag * projection.imag
    power = (projection.real**2 + projection.imag**2) * gain**2
    area = 2 * disc_samples(template.box).area  # Each sample stands for its Friedel mate too.
    return template.box * jnp.sum(area * product) / jnp.sqrt(jnp.sum(area * power))


def unit_spectrum(
    template: Template, transfer: Transfer, placement: Placement, centre_px: Float[Array, "2"]
) -> Complex[Array, " points"]:
    """The filtered projection t / ‖t‖ in the patch around a pixel, at `disc_samples`."""
    gain = transfer.at(disc_frequencies_per_px(template.box), placement.defocus_offset_A)
    spectrum = gain * _projection(template, placement, centre_px)
    return spectrum / jnp.sqrt(jnp.sum(spectrum.real**2 + spectrum.imag**2))


@jax.jit
def flipped_particle(
    template: Template, transfer: Transfer, placement: Placement
) -> Float[Array, "box box"]:
    """A particle of unit SNR, as its patch of `FilteredMicrograph.flipped` would show it."""
    box = template.box
    spectrum = unit_spectrum(template, transfer, placement, jnp.rint(placement.position_px))
    sign = jnp.sign(transfer.at(disc_frequencies_per_px(box), 0))
    return disc_image(sign * spectrum, box) / (box * jnp.sqrt(2))
