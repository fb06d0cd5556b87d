"""The figure and the report of any driver's result."""

from matplotlib.figure import Figure

from jaxem.abinitio import AbInitioResult, Reconstruction
from jaxem.classify import Classification
from jaxem.ensemble import Ensemble
from jaxem.match import Matches
from jaxem.report.advice import next_steps
from jaxem.report.classes import classes_figure, classification_sections
from jaxem.report.ensemble import docked_figure, ensemble_sections
from jaxem.report.figures import gallery_figure, map_figure
from jaxem.report.maps import convergence_section, reconstruction_sections, state_sections
from jaxem.report.matches import detections_figure, matching_sections, scores_figure
from jaxem.report.page import Report

Result = AbInitioResult | Classification | Ensemble | Matches | Reconstruction


def _no_result(given: object) -> TypeError:
    return TypeError(
        "Expected the result of abinitio, reconstruct, classify, match or compare_maps, not "
        f"{type(given).__name__}. For images, use gallery_figure."
    )


def plot(result: Result) -> Figure:
    """A result's main picture, as a Matplotlib figure."""
    match result:
        case Reconstruction():
            return map_figure(result)
        case AbInitioResult(reconstructions=[only]):
            return map_figure(only)
        case AbInitioResult():
            titles, images, _ = zip(*result.tiles(), strict=True)
            return gallery_figure(images, titles, columns=3)
        case Classification():
            return classes_figure(result, 0, len(result.averages))
        case Matches(preview=preview) if preview:
            return detections_figure(preview, result.candidates)
        case Matches():
            return scores_figure(result.candidates, result.threshold)
        case Ensemble():
            return docked_figure(result, list(map(result.docked_copy, range(len(result.outliers)))))
    raise _no_result(result)


def describe(result: Result) -> Report:
    """A result's facts and all its figures, as in its command's report."""
    match result:
        case Reconstruction():
            return Report("Reconstruction", result.facts(), reconstruction_sections(result))
        case AbInitioResult(reconstructions=maps, poses=poses):
            verdicts = dict(enumerate(result.verdicts, 1))
            states = state_sections(maps, verdicts, poses.rotations, result.labels, result.weights)
            facts = result.facts() | next_steps(verdicts)
            return Report("Ab initio reconstruction", facts, [*states, convergence_section(result)])
        case Classification():
            return Report("2D classification", result.facts(), classification_sections(result))
        case Matches(candidates=found, preview=preview, noise=noise):
            examples = [("the micrograph", preview, found)] if preview else []
            sections = matching_sections(examples, found, noise.expected_above, result.threshold)
            return Report("Template matching", result.facts(), sections)
        case Ensemble():
            return Report("Ensemble", result.facts(), ensemble_sections(result))
    raise _no_result(result)
