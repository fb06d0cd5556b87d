"""The default rule for which candidates are the target."""

import numpy as np
from jaxtyping import Bool, Float

from jaxem.match.clutter import clutter_discount, particle_window
from jaxem.match.exact import Placement, flipped_particle
from jaxem.match.filtering import whiten_background
from jaxem.match.landscape import Landscape, survey_landscape
from jaxem.match.search import Search

# A square root would suit Gaussian clutter. Real molecules resemble each other more than that.
_DISCOUNT_POWER = 0.7
_PLAIN_CLUTTER, _BESIDE_RADII = 0.8, 1.3
# In SNR. Each further test lets more noise through, so it must earn its place.
_LEAST_GAIN, _LEAST_GAIN_BY_BLUR = 0.7, 0.3
_B_FACTORS_A2 = (0, 100, 300, 800)
_BACKGROUND_SHARES = 0.2, 0.95
_SAMPLE, _REACH, _AMPLE_MARGIN = 64, 1.5, 4


def explain_away(
    landscape: Landscape,
    placements: Placement,
    snr: Float[np.ndarray, " count"],
    threshold: float,
    sharp: Bool[np.ndarray, " count"],
    known: Bool[np.ndarray, " count"],
) -> Bool[np.ndarray, " count"]:
    """Which candidates pass once stronger neighbours and clutter are allowed for.

    The `known` targets go first, and then the rest from the strongest down. Each that passes is
    subtracted from the image. On or beside plain clutter, only the `sharp` can pass.
    """
    filtered, template, detected = landscape.filtered, landscape.template, known.copy()
    image, box = np.asarray(filtered.flipped), template.box
    explained, cluttered = np.zeros_like(image), np.zeros_like(known)
    for index in np.lexsort([-snr, ~known])[: np.sum(known | (snr > threshold))]:
        if cluttered[index] and not sharp[index]:
            continue
        placement = placements.take(index)
        particle = np.asarray(flipped_particle(template, filtered.transfer, placement))
        x, y = np.rint(placement.position_px).astype(int)
        patch = np.s_[y : y + box, x : x + box]
        own_snr = snr[index] - np.sum(explained[patch] * particle)
        if not known[index] and own_snr > threshold:
            discount = clutter_discount(
                image[patch] - explained[patch], particle, template.radius_px
            )
            if discount < _PLAIN_CLUTTER and not sharp[index]:
                distance_px = np.linalg.norm(
                    placements.position_px - placement.position_px[None], axis=1
                )
                cluttered |= distance_px < _BESIDE_RADII * template.radius_px
            else:
                detected[index] = own_snr * discount**_DISCOUNT_POWER > threshold
        if detected[index]:
            explained[patch] += own_snr * particle
    return detected


def _background(landscape: Landscape, positions_px: Float[np.ndarray, "count 2"]) -> np.ndarray:
    """1 on the micrograph, and 0 on the particles, in the layout of the filtered images."""
    box, background = landscape.template.box, np.array(landscape.filtered.measured, np.float32)
    hole = 1 - particle_window(box, landscape.template.radius_px)
    for x, y in np.rint(positions_px).astype(int):
        background[y : y + box, x : x + box] *= hole
    return background


def _better_landscape(
    search: Search, landscape: Landscape, found: Placement, false_positives: float
) -> Landscape | None:
    """The filter that lifts these particles furthest over its threshold, if by a clear gain."""
    background = _background(landscape, found.position_px)
    share = background.sum() / np.count_nonzero(np.asarray(landscape.filtered.measured))
    if not _BACKGROUND_SHARES[0] < share < _BACKGROUND_SHARES[1]:
        return None
    sample = found.take(np.unique(np.arange(_SAMPLE) * len(found.position_px) // _SAMPLE))

    def margin(trial: Landscape) -> float:
        return float(np.median(trial.refine(sample)[1])) - trial.noise.threshold(false_positives)

    if (first_margin := margin(landscape)) > _AMPLE_MARGIN:
        return None

    def trial(b_factor_A2: float) -> tuple[float, Landscape]:
        filtered = whiten_background(landscape.filtered, background, np.float32(b_factor_A2))
        blurred = survey_landscape(search, filtered, landscape.shape)
        return margin(blurred) - _LEAST_GAIN_BY_BLUR * (b_factor_A2 > 0), blurred

    best_margin, best = max(map(trial, _B_FACTORS_A2), key=lambda pair: pair[0])
    return best if best_margin > first_margin + _LEAST_GAIN else None


def detect(
    search: Search,
    landscape: Landscape,
    placements: Placement,
    snr: Float[np.ndarray, " count"],
    z_score: Float[np.ndarray, " count"],
    false_positives: float,
) -> Bool[np.ndarray, " count"]:
    """Which candidates are taken for the target.

    Where targets are crowded, much of what whitening took for noise is their signal, and they may
    show less detail than the template. The first detections reveal both, and the rest are then
    judged again: against the noise between the detections, and with a template blurred to suit.
    """
    threshold = landscape.noise.threshold(false_positives)
    sharp = z_score > threshold
    detected = explain_away(landscape, placements, snr, threshold, sharp, np.zeros_like(sharp))
    if better := _better_landscape(search, landscape, placements.take(detected), false_positives):
        near, threshold = snr > threshold - _REACH, better.noise.threshold(false_positives)
        refined = better.refine(placements.take(near))
        detected[near] = explain_away(better, *refined, threshold, sharp[near], detected[near])
    return detected
