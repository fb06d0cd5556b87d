"""Progress with time left: a bar in a terminal, and plain lines in a log."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import rich.progress
from rich.console import Console

from jaxem.parallel import Progress

_LOG_INTERVAL_S = 10
_LEAP = 0.15


def _time_left(elapsed_s: float, gained: float, fraction: float) -> str:
    if gained < 0.02:
        return "estimating the time left"
    minutes, seconds = divmod(round(elapsed_s * (1 - fraction) / gained), 60)
    return f"about {minutes}:{seconds:02d} left"


@contextmanager
def show_progress() -> Iterator[Progress]:
    """A callback for a driver's `progress`."""
    console, start = Console(), time.monotonic()
    columns = ("{task.description}", rich.progress.BarColumn(), "{task.fields[status]}")
    last_task, last_time, last_fraction, first_fraction = "", start, 0.0, 0.0

    with rich.progress.Progress(
        *columns,
        console=console,
        transient=True,
        refresh_per_second=4,
        disable=not console.is_terminal,
    ) as bar:
        row = bar.add_task("Starting", total=1, status="")

        def update(task: str, fraction: float) -> None:
            nonlocal start, last_task, last_time, last_fraction, first_fraction
            now = time.monotonic()
            # The driver has begun anew, or has skipped what its checkpoint holds.
            if abs(fraction - last_fraction) > _LEAP:
                start, first_fraction = now, fraction
            last_fraction = fraction
            status = (
                f"{fraction:.0%}, {_time_left(now - start, fraction - first_fraction, fraction)}"
            )
            bar.update(row, description=task, completed=fraction, status=status)
            if bar.disable and (task != last_task or now - last_time > _LOG_INTERVAL_S):
                print(f"{task}: {status}", flush=True)
                last_task, last_time = task, now

        yield update
