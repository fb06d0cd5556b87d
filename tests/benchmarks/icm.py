"""Print how far ICM and the best uniform filter end up from a partly disordered molecule."""

import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))
from blobs import relative_error
from disorder import best_uniform_filter, disordered_half_maps

from jaxem.maps import icm

print("noise  region    unfiltered  best uniform  ICM")
for noise in (0.5, 1.0, 2.0):
    truth, even, odd, regions = disordered_half_maps(seed=10, noise=noise)
    observed, local = (even + odd) / 2, np.asarray(icm(even, odd))
    for name in ("box", "molecule"):
        region = regions[name]
        uniform = best_uniform_filter(observed, truth, region)
        errors = (relative_error(v[region], truth[region]) for v in (observed, uniform, local))
        print(f"{noise:<6} {name:<9}", *(f"{error:<12.3f}" for error in errors))
