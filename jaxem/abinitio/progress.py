"""How far a run has come."""

import numpy as np

from jaxem.abinitio.stage import Schedule, Stage

# Work is counted in pixels aligned and inserted, with weights timed on a CPU.
_COMPILATION = 6e7


def _iteration_work(stage: Stage) -> float:
    scores = stage.states * stage.trial_origins * stage.directions * stage.harmonics
    per_particle = scores * (stage.rings + stage.harmonics) / 1500 + stage.box**2
    return stage.sample * per_particle + 6 * stage.states * stage.box**3


def progress_marks(schedule: Schedule, count: int) -> list[list[float]]:
    """The work done before each iteration, by stage, and lastly before the final reconstruction."""
    work = [np.full(stage.iterations, _iteration_work(stage)) for stage in schedule]
    work.append(np.array([0.5 * count * schedule[-1].box ** 2]))
    for stage_work in work:
        stage_work[0] += _COMPILATION
    done = np.cumsum([_COMPILATION / 2, *np.concatenate(work)])
    stage_ends = np.cumsum([stage.iterations for stage in schedule])
    return [marks.tolist() for marks in np.split(done[:-1] / done[-1], stage_ends)]
