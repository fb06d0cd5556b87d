"""The template-matching paper's experiments: how SNR, z and the p-value rank simulated targets.

Prints the targets that each metric finds before 0, 5 and 25 false ones, and draws the ROC curves.
The default rule's detections are judged by their place alone.
"""

import argparse
from pathlib import Path

import jax
import numpy as np
from matplotlib.figure import Figure

from jaxem.geometry import point_group
from jaxem.imaging import CTF
from jaxem.io import read_atoms
from jaxem.match import prepare_search, roc_curve, search_micrograph
from jaxem.simulate import simulate_montage, template_from_atoms

PIXEL_SIZE_A, SOLVENT, LOW_A, HIGH_A = 2.5, 0.4, 1500.0, 20000.0
# The paper's limits for a true match: 7 Å, and a mean distance of 0.4 between turned unit vectors.
TOLERANCE_A, TOLERANCE_RAD = 7, 0.5
METRICS = {"SNR": "snr", "z": "z_score", "p-value": "neg_log_p"}
# Target, defocus, the mean SNR that noise leaves a target, and decoy.
CONDITIONS = [
    ("round", LOW_A, 7.5, None),
    ("round", HIGH_A, 7.5, None),
    ("long", LOW_A, 7.5, None),
    ("long", HIGH_A, 7.5, None),
    ("small", LOW_A, 7.5, None),
    ("small", HIGH_A, 9.0, None),
    ("small", HIGH_A, 7.5, None),
    ("small", HIGH_A, 6.0, None),
    ("small", HIGH_A, 7.5, "large"),
]


def tubulin_patch(dimer):
    """Two protofilaments of three dimers, 82 Å apart along the dimer and 52 Å across."""
    along, across, _ = np.linalg.svd(dimer.positions_A, full_matrices=False)[2]
    shifts = [(82 * i + 9 * j) * along + 52 * j * across for i in (-1, 0, 1) for j in (-0.5, 0.5)]
    patch = jax.tree.map(lambda field: np.concatenate([field] * len(shifts)), dimer)
    return patch._replace(positions_A=np.vstack([dimer.positions_A + shift for shift in shifts]))


def is_target(candidates, truth, group, tolerance_rad=TOLERANCE_RAD):
    """Each target counts once, for its highest candidate with the right place and orientation."""
    labels = np.zeros(len(candidates.snr), bool)
    for position, rotation in zip(*(field[truth.is_target] for field in truth[:2]), strict=True):
        distance_A = PIXEL_SIZE_A * np.linalg.norm(candidates.positions_px - position, axis=1)
        traces = np.einsum("cij,gij->cg", candidates.rotations, rotation @ group).max(axis=1)
        right = (distance_A < TOLERANCE_A) & (traces >= 1 + 2 * np.cos(tolerance_rad))
        labels[np.flatnonzero(right)[:1]] = True
    return labels


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="folder of PDB entries, by code")
    parser.add_argument("--cells", type=int, default=7, help="particles along a montage's side")
    parser.add_argument("--figure", type=Path, default="roc.png")
    options = parser.parse_args()

    codes = {"round": "4v1w", "small": "1tub", "large": "5vi8"}
    atoms = {name: read_atoms(next(options.data.glob(f"{code}*"))) for name, code in codes.items()}
    atoms["long"] = tubulin_patch(atoms["small"])
    maps = {
        name: template_from_atoms(one, PIXEL_SIZE_A, solvent=SOLVENT) for name, one in atoms.items()
    }

    figure = Figure((10, 8), layout="constrained")
    print("| Target | Defocus, µm | SNR | Targets |", " | ".join(METRICS), "| Default (false) |")
    for seed, panel in enumerate(figure.subplots(3, 3, sharex=True).ravel()):
        name, defocus_A, snr, decoy = CONDITIONS[seed]
        symmetry = "O" if name == "round" else "C1"
        micrograph, truth = simulate_montage(
            maps[name],
            PIXEL_SIZE_A,
            cells=options.cells,
            ctf=CTF(defocus_A, defocus_A),
            snr=snr,
            decoy=maps.get(decoy),
            seed=seed,
        )
        search = prepare_search(maps[name], micrograph, symmetry=symmetry)
        candidates = search_micrograph(search, micrograph, maps=False).candidates
        labels = is_target(candidates, truth, point_group(symmetry))
        title, cells = name + " with decoys" * bool(decoy), []
        for metric, field in METRICS.items():
            false, true, _ = roc_curve(getattr(candidates, field), labels)
            panel.plot(false, true, label=metric)
            cells.append(", ".join(str(true[false <= most].max()) for most in (0, 5, 25)))
        labels = is_target(candidates, truth, point_group(symmetry), np.pi)
        cells.append(
            f"{np.sum(labels & candidates.detected)} ({np.sum(~labels & candidates.detected)})"
        )
        print(
            f"| {title} | {defocus_A / 1e4:g} | {snr:g} | {truth.is_target.sum()} |",
            " | ".join(cells),
            "|",
        )
        panel.set(title=f"{title}, {defocus_A / 1e4:g} µm, SNR {snr:g}", xlim=(-0.5, 25))
        panel.set_ylim(0, truth.is_target.sum() + 1)
    figure.supxlabel("False positives")
    figure.supylabel("Targets found")
    figure.axes[0].legend()
    figure.savefig(options.figure, dpi=80)


if __name__ == "__main__":
    main()
