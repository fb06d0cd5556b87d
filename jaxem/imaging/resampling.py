"""Changing the pixel size by any factor, on the host. `fourier_crop` keeps the field of view."""

import numpy as np
from jaxtyping import Float


def resampling_matrix(old: int, new: int, step: float) -> Float[np.ndarray, "old new"]:
    """Sinc interpolation at `step` old pixels apart, cut at the lower of the two Nyquist limits.

    Index n // 2 stays the centre.
    """
    distance = (np.arange(old) - old // 2)[:, None] - step * (np.arange(new) - new // 2)
    band = min(1, 1 / step)
    return (band * np.sinc(band * distance)).astype(np.float32)
