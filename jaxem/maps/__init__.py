"""Operations on maps: masks, FSC, reconstruction sums, regularisers, docking, shape and atoms."""

from jaxem.maps.docking import dock, docked_correlation, find_symmetry_axes
from jaxem.maps.filters import automatic_cutoff, dose_filter, lowpass
from jaxem.maps.fsc import cross_power, fourier_correlation, resolution_A
from jaxem.maps.masks import flatten_solvent, particle_mask, position_axes, soft_sphere
from jaxem.maps.nonuniform import icm
from jaxem.maps.potential import Atoms, atoms_to_potential
from jaxem.maps.solve import half_maps, ml_map
from jaxem.maps.sums import (
    Sums,
    add_particles,
    centre_sums,
    empty_sums,
    in_pairs,
    move_sums,
    resize_sums,
)
from jaxem.maps.transform import Frame, centre_of_mass_px, move_to_frame, symmetrise
from jaxem.maps.zernike import Asphericity, asphericity, zernike_moments

__all__ = [
    "Asphericity",
    "Atoms",
    "Frame",
    "Sums",
    "add_particles",
    "asphericity",
    "atoms_to_potential",
    "automatic_cutoff",
    "centre_of_mass_px",
    "centre_sums",
    "cross_power",
    "dock",
    "docked_correlation",
    "dose_filter",
    "empty_sums",
    "find_symmetry_axes",
    "flatten_solvent",
    "fourier_correlation",
    "half_maps",
    "icm",
    "in_pairs",
    "lowpass",
    "ml_map",
    "move_sums",
    "move_to_frame",
    "particle_mask",
    "position_axes",
    "resize_sums",
    "resolution_A",
    "soft_sphere",
    "symmetrise",
    "zernike_moments",
]
