"""Atomic models."""

from pathlib import Path

import gemmi
import numpy as np

from jaxem.io.hints import python_hints
from jaxem.maps import Atoms


def _first_assembly(structure: gemmi.Structure, path: Path | str) -> gemmi.Model:
    model, assembly = structure[0], structure.assemblies[0]
    rules = [rule for each in structure.assemblies for rule in each.generators]
    # Every chain belongs to some assembly, but old PDB files continue their lists on lines that
    # gemmi skips. A lone rule covers all chains; among several, we can't tell which lost some.
    if len(rules) == 1:
        rules[0].chains = [chain.name for chain in model]
    listed = {name for rule in rules for name in rule.chains}
    lost = listed and any(chain.name not in listed for chain in model if chain.name.strip())
    # Without a log, gemmi raises for chains that are gone: the water, and whatever was cut out.
    built = gemmi.make_assembly(assembly, model, gemmi.HowToNameCopiedChain.Dup, lambda _: None)
    if lost or not built.count_atom_sites():
        raise ValueError(
            f"The chains of {path} are not those that its biological assemblies list. "
            "Take its atoms as they are, with --no-assembly, or give the entry's mmCIF file."
        )
    return built


@python_hints()
def read_atoms(path: Path | str, *, assembly: bool = True) -> Atoms:
    """The atoms of a PDB or mmCIF model, less water and hydrogen, about their centroid.

    They form the file's first biological assembly if it describes one, unless `assembly` is false.
    """
    try:
        structure = gemmi.read_structure(str(path))
    except (RuntimeError, ValueError) as error:
        raise ValueError(f"{path} is not a PDB or mmCIF model ({error}).") from None
    structure.remove_waters()
    structure.remove_hydrogens()
    structure.remove_empty_chains()
    if not len(structure) or not structure[0].count_atom_sites():
        raise ValueError(f"{path} holds no atoms. Give a PDB or mmCIF model.")
    model = _first_assembly(structure, path) if assembly and structure.assemblies else structure[0]
    atoms = [site.atom for site in model.all()]
    numbers, element = np.unique(
        [atom.element.atomic_number for atom in atoms], return_inverse=True
    )
    tables = [gemmi.Element(int(number)).c4322 for number in numbers]
    if any(table is None for table in tables):
        raise ValueError(f"{path} names an element beyond californium. Correct its element column.")
    gaussians = np.array([(table.a, table.b) for table in tables], np.float32)[element]
    rows = np.array([(*atom.pos.tolist(), atom.occ, atom.b_iso) for atom in atoms])
    if not np.isfinite(rows).all():
        raise ValueError(f"{path} has atoms without coordinates. Remove them from the model.")
    rows[:, :3] -= rows[:, :3].mean(axis=0)
    rows = rows.astype(np.float32)
    return Atoms(rows[:, :3], gaussians[:, 0], gaussians[:, 1], rows[:, 3], rows[:, 4])
