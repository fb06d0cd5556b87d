"""Progress with time left: a bar in a terminal or a notebook, and plain lines in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from html import escape
from typing import TextIO

import rich.progress
from rich.console import Console

from jaxem.display.progress import Progress

_Draw = Callable[[str, float, str], None]
"""Called with the task, the fraction that is done, and that fraction in words."""

_LOG_INTERVAL_S, _NOTEBOOK_INTERVAL_S = 10, 0.5
_LEAP = 0.15


def _time_left(elapsed_s: float, gained: float, fraction: float) -> str:
    if gained < 0.02:
        return "estimating the time left"
    minutes, seconds = divmod(round(elapsed_s * (1 - fraction) / gained), 60)
    return f"about {minutes}:{seconds:02d} left"


def _timed(draw: _Draw, interval_s: float) -> Progress:
    """Draws every new task, and the same task again after the interval."""
    start = time.monotonic()
    last_task, last_time, last_fraction, first_fraction = "", start, 0.0, 0.0

    def update(task: str, fraction: float) -> None:
        nonlocal start, last_task, last_time, last_fraction, first_fraction
        now = time.monotonic()
        # The driver has begun anew, or has skipped what its checkpoint holds.
        if abs(fraction - last_fraction) > _LEAP:
            start, first_fraction = now, fraction
        last_fraction = fraction
        if task != last_task or now - last_time >= interval_s:
            left = _time_left(now - start, fraction - first_fraction, fraction)
            draw(task, fraction, f"{fraction:.0%}, {left}")
            last_task, last_time = task, now

    return update


@contextmanager
def _terminal_bar(console: Console) -> Iterator[_Draw]:
    columns = ("{task.description}", rich.progress.BarColumn(), "{task.fields[status]}")
    with rich.progress.Progress(
        *columns,
        console=console,
        transient=True,
        refresh_per_second=4,
        redirect_stdout=sys.stdout.isatty(),  # Or piped output would land beside the bar.
    ) as bar:
        row = bar.add_task("Starting", total=1, status="")
        yield lambda task, done, status: bar.update(
            row, description=task, completed=done, status=status
        )


@contextmanager
def _notebook_bar() -> Iterator[_Draw]:
    """Plain HTML, since rich's own bar would need widgets that many notebooks lack."""
    from IPython.display import display

    start, output = time.monotonic(), display({"text/plain": "Starting"}, raw=True, display_id=True)

    def draw(task: str, done: float, status: str) -> None:
        text = f"{task}: {status}"
        html = f'<progress value="{done:.3f}"></progress> {escape(text)}'
        output.update({"text/html": html, "text/plain": text}, raw=True)

    yield draw
    draw("Done", 1, f"{time.monotonic() - start:.0f} s")


@contextmanager
def show_progress(given: Progress | None = None, log: TextIO | None = None) -> Iterator[Progress]:
    """The given callback, or else one that shows the progress, by default on standard error."""
    if given is not None:
        if not callable(given):
            raise TypeError(
                f"Expected progress(task, fraction), not {given!r}. Leave it out for a bar, or "
                "give jaxem.display.silent for none."
            )
        yield given
        return
    console = Console(file=log or sys.stderr)
    if console.is_jupyter and log is None:
        with _notebook_bar() as draw:
            yield _timed(draw, _NOTEBOOK_INTERVAL_S)
    elif console.is_terminal:
        with _terminal_bar(console) as draw:
            yield _timed(draw, 0)
    else:

        def write(task: str, done: float, status: str) -> None:
            print(f"{task}: {status}", file=console.file, flush=True)

        yield _timed(write, _LOG_INTERVAL_S)
