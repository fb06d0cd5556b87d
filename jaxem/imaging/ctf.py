"""The contrast transfer function, with RELION's sign: protein is white."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Complex, Float

from jaxem.geometry import Scalar
from jaxem.geometry.shapes import checks_shapes
from jaxem.imaging.fourier import frequency_axes, sin_turns, to_fourier, to_real
from jaxem.imaging.samples import disc_samples, disc_transform


class CTF(eqx.Module):
    """The optics of one image, or of many when fields have a leading axis."""

    defocus_u_A: ArrayLike
    """Underfocus is positive."""
    defocus_v_A: ArrayLike
    astigmatism_angle_deg: ArrayLike = 0.0
    voltage_kV: ArrayLike = 300.0
    spherical_aberration_mm: ArrayLike = 2.7
    amplitude_contrast: ArrayLike = 0.1
    phase_shift_deg: ArrayLike = 0.0
    b_factor_A2: ArrayLike = 0.0
    scale: ArrayLike = 1.0
    phase_flipped: ArrayLike = False
    """Whether the image was already multiplied by the sign of its CTF."""
    premultiplied: ArrayLike = False
    """Whether it was already multiplied by its whole CTF."""


NO_CTF = CTF(0.0, 0.0, spherical_aberration_mm=0.0, amplitude_contrast=1.0)
"""Optics that transfer every frequency unchanged."""


def electron_wavelength_A(voltage_kV: Scalar) -> Float[Array, ""]:
    """The relativistic de Broglie wavelength."""
    volts = 1000.0 * jnp.asarray(voltage_kV)
    return 12.2643247 / jnp.sqrt(volts * (1 + 0.978466e-6 * volts))


@checks_shapes
def evaluate_ctf(
    ctf: CTF, frequencies_per_A: Float[ArrayLike, "2 *points"]
) -> Float[Array, "*points"]:
    """sin(π λ d k² − (π/2) Cs λ³ k⁴ + phase + asin w), times the envelope, at (kx, ky)."""
    if many := [jnp.shape(field) for field in jax.tree.leaves(ctf) if jnp.shape(field)]:
        raise ValueError(
            f"Expected one number in each field of the CTF, not {many[0]}. For many, use jax.vmap."
        )
    kx, ky = jnp.asarray(frequencies_per_A)
    k2 = kx**2 + ky**2
    wavelength = electron_wavelength_A(ctf.voltage_kV)
    twice_angle = 2 * jnp.deg2rad(ctf.astigmatism_angle_deg)
    k2_cos_2alpha = (kx**2 - ky**2) * jnp.cos(twice_angle) + 2 * kx * ky * jnp.sin(twice_angle)
    u, v = jnp.asarray(ctf.defocus_u_A), jnp.asarray(ctf.defocus_v_A)
    defocus_k2 = ((u + v) * k2 + (u - v) * k2_cos_2alpha) / 2
    aberration = 1e7 * ctf.spherical_aberration_mm * wavelength**3 * k2**2
    offset = jnp.deg2rad(ctf.phase_shift_deg) + jnp.arcsin(ctf.amplitude_contrast)
    transfer = sin_turns(wavelength * defocus_k2 / 2 - aberration / 4 + offset / (2 * jnp.pi))
    envelope = ctf.scale * jnp.exp(-k2 * ctf.b_factor_A2 / 4)
    transfer = envelope * jnp.where(ctf.phase_flipped, jnp.abs(transfer), transfer)
    return jnp.where(ctf.premultiplied, transfer**2, transfer)


def spectrum_and_transfer(
    image: Float[ArrayLike, "box box"], ctf: CTF, field_A: Scalar
) -> tuple[Complex[Array, " points"], Float[Array, " points"]]:
    """One particle's spectrum and CTF at `disc_samples`."""
    frequencies = disc_samples(jnp.shape(image)[0]).frequencies
    return disc_transform(image), evaluate_ctf(ctf, frequencies / field_A)


@checks_shapes
def apply_ctf(
    image: Float[ArrayLike, "box box"], ctf: CTF, pixel_size_A: Scalar
) -> Float[Array, "box box"]:
    """The image as the microscope would record it."""
    box = jnp.shape(image)[0]
    frequencies = jnp.array(jnp.broadcast_arrays(*frequency_axes(box, 2))) / (box * pixel_size_A)
    return to_real(to_fourier(image) * evaluate_ctf(ctf, frequencies))
