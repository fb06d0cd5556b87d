"""Atomic models."""

from pathlib import Path

import gemmi
import numpy as np
from jaxtyping import Float


def read_atoms(
    path: Path | str,
) -> tuple[Float[np.ndarray, "atoms 3"], Float[np.ndarray, " atoms"]]:
    """Positions in Å about the centroid, and forward electron scattering, of a PDB or mmCIF model.

    These are the atoms that the file lists, less water and hydrogen.
    """
    try:
        structure = gemmi.read_structure(str(path))
    except (RuntimeError, ValueError) as error:
        raise ValueError(f"{path} is not a PDB or mmCIF model ({error}).") from None
    structure.remove_waters()
    structure.remove_hydrogens()
    atoms = [site.atom for site in structure[0].all()] if len(structure) else []
    if not atoms:
        raise ValueError(f"{path} holds no atoms. Give a PDB or mmCIF model.")
    positions = np.array([atom.pos.tolist() for atom in atoms], np.float32)
    scattering = [atom.occ * atom.element.c4322.calculate_sf(0) for atom in atoms]
    return positions - positions.mean(axis=0), np.array(scattering, np.float32)
