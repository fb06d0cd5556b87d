"""The values that sizes and optics can have in jaxem's units. Others are in some other unit."""

from dataclasses import fields

import numpy as np
from jaxtyping import ArrayLike, Bool, Real

from jaxem.imaging.ctf import CTF

PIXEL_SIZES_A = (0.05, 200.0)
_CTF_RANGES = {
    "defocus_u_A": (-1e6, 1e6, "in Å"),
    "defocus_v_A": (-1e6, 1e6, "in Å"),
    "voltage_kV": (10, 5000, "in kV"),
    "spherical_aberration_mm": (-50, 50, "in mm"),
    "amplitude_contrast": (0, 1, "a fraction"),
    "b_factor_A2": (-500, 1e5, "in Å²"),
    "scale": (-1e3, 1e3, "a factor near 1"),
}
_MOST_DEFOCUS_UM = 20


def check_pixel_size(pixel_size_A: ArrayLike | None) -> None:
    """None passes, since it leaves the choice to a file."""
    least_A, most_A = PIXEL_SIZES_A
    if pixel_size_A is not None and not (
        np.ndim(pixel_size_A) == 0 and least_A <= np.asarray(pixel_size_A) <= most_A
    ):
        raise ValueError(
            f"The pixel size must be in Å, from {least_A:g} to {most_A:g}, not {pixel_size_A}."
        )


def out_of_range(
    field: str, values: Real[np.ndarray, " count"]
) -> tuple[Bool[np.ndarray, " count"], str]:
    """Which values of a CTF's field are impossible, and what they must be."""
    least, most, unit = _CTF_RANGES.get(field, (-1e30, 1e30, "finite"))
    return ~((values >= least) & (values <= most)), unit


def looks_like_um(defocus_u: ArrayLike, defocus_v: ArrayLike) -> Bool[np.ndarray, " count"]:
    """Which pairs of defoci are too small to be in Å."""
    u, v = np.abs(np.ravel(defocus_u)), np.abs(np.ravel(defocus_v))
    # One of the two may pass through zero, in a set that is in focus for a phase plate.
    small = (np.maximum(u, v) < _MOST_DEFOCUS_UM) | (min(u.max(), v.max()) < _MOST_DEFOCUS_UM)
    return small & (u * v > 0)


def check_ctf(ctf: CTF, shape: tuple[int, ...] = ()) -> None:
    """Refuse fields in another unit, or that are neither one number nor of this shape."""
    if not isinstance(ctf, CTF):
        raise TypeError(f"Expected ctf=jaxem.imaging.CTF(u_A, v_A, …), not {type(ctf).__name__}.")
    for field in fields(ctf):
        values = np.asarray(getattr(ctf, field.name), np.float32)
        if values.shape not in ((), shape):
            each = f", or one for each of the {shape[0]} images" if shape else ""
            raise ValueError(
                f"The CTF's {field.name} must be one number{each}, not {values.shape}."
            )
        wrong, unit = out_of_range(field.name, values := values.ravel())
        if wrong.any():
            raise ValueError(f"The CTF's {field.name} must be {unit}, not {values[wrong][0]:g}.")
    if looks_like_um(ctf.defocus_u_A, ctf.defocus_v_A).any():
        raise ValueError("The CTF's defocus looks like µm, and must be in Å: 1.5 µm is 15000 Å.")
