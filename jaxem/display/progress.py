"""How drivers say how far they have come."""

from collections.abc import Callable

Progress = Callable[[str, float], None]
"""Called with what is being done, and the fraction of the whole job that is finished."""


def silent(task: str, fraction: float) -> None:
    """The `Progress` that reports nothing."""


def progress_between(progress: Progress, start: float, end: float) -> Progress:
    """The callback for a part of the job that spans these two fractions of the whole."""
    return lambda task, fraction: progress(task, start + fraction * (end - start))
