"""Compare the three ways to score a micrograph with known targets.

The exhaustive maps are compared with the reference form's on a coarse grid. With --recall, the
default's search of the whole image is compared with the exhaustive search on the full grid. To fit
two cores, that covers only the 8 × 8 pixels around each target, and follows up every peak there.
"""

import argparse
from pathlib import Path

import numpy as np
from matching import pair_up, read_places

from jaxem.io import read_map, read_micrographs
from jaxem.match import (
    LatticeScores,
    filter_micrograph,
    judge_scores,
    match,
    prepare_search,
    score_lattice,
    survey_landscape,
)

WINDOW_PX = 8


def exhaustive_near(micrograph, volume, positions_px):
    search = prepare_search(volume, micrograph, method="exhaustive")
    box, shape = search.template.box, micrograph.image.shape
    filtered, scores = filter_micrograph(micrograph, box), None
    for x, y in np.rint(positions_px).astype(int) - WINDOW_PX // 2:
        part = np.s_[..., y : y + box + WINDOW_PX, x : x + box + WINDOW_PX]
        images = (np.asarray(image)[part] for image in filtered[:3])
        local = score_lattice(
            search, filtered._make([*images, filtered.transfer]), (WINDOW_PX,) * 2
        )
        if scores is None:
            scores = LatticeScores.empty(shape, local.snr.shape[2], search.grid, 1.0)
        scores.record((y, x), 0, local.snr, local.orientation, local.moments)
    return judge_scores(search, survey_landscape(search, filtered, shape), scores)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data", type=Path, required=True, help="has micrographs.star, template.mrc and truth.star"
    )
    parser.add_argument("--step", type=float, default=15, help="of the coarse grid, in degrees")
    parser.add_argument("--recall", action="store_true")
    options = parser.parse_args()
    micrograph = read_micrographs(options.data / "micrographs.star").load(0)
    volume, _ = read_map(options.data / "template.mrc")

    if not options.recall:
        steps = {"view_step_deg": options.step, "inplane_step_deg": options.step}
        maps = [
            match(micrograph, volume, method=m, **steps).maps for m in ("exhaustive", "reference")
        ]
        for name in ("snr", "z_score", "mean", "deviation"):
            print(f"{name}: {np.corrcoef([getattr(one, name).ravel() for one in maps])[0, 1]:.4f}")
        return

    truth, hits = read_places(options.data / "truth.star"), []
    screened, _, threshold, _ = match(micrograph, volume)
    exhaustive = exhaustive_near(micrograph, volume, truth[1])
    for method, candidates in (("screen", screened), ("exhaustive", exhaustive)):
        positions = candidates.positions_px[candidates.detected]
        partner = pair_up((truth[0][:1], positions), truth, 5)
        hits.append(partner >= 0)
        print(
            f"{method}: {hits[-1].sum()} of {len(partner)} targets, and "
            f"{len(positions) - hits[-1].sum()} false. Their median SNR is "
            f"{np.median(candidates.snr[partner[hits[-1]]]):.2f}; threshold {threshold:.2f}."
        )
    print(
        f"The screen finds {np.sum(hits[0] & hits[1])} of the exhaustive search's {hits[1].sum()}."
    )


if __name__ == "__main__":
    main()
