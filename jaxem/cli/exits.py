"""Ending with one line, from any thread. The folder bears a kill, so nothing need be tidied."""

import errno
import os
import signal
import socket
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from threading import Lock, Thread
from typing import NoReturn

_SHOW_CURSOR = "\x1b[?25h\n"
_GRACE_S = 1.0
_stopping = Lock()

farewells: list[Callable[[str], None]] = []
"""Each is told the reason before the process ends. There are some only among several hosts."""


def stop(reason: str, status: int = 1, details: str = "") -> NoReturn:
    """End now, even while JAX compiles or waits. Of several reasons, the first is given."""
    _stopping.acquire()
    try:
        with suppress(OSError, RuntimeError):
            sys.stdout.flush()
        text = _SHOW_CURSOR * os.isatty(2) + f"{details}jaxem: {reason}\n"
        with suppress(OSError):  # The log may lie on the disk that is full.
            os.write(2, text.encode(errors="backslashreplace"))
        for farewell in farewells:
            farewell(reason)
    finally:
        os._exit(status)


def _stop_on_signals() -> None:
    """Python's handlers run only when the main thread is free, so another thread listens."""
    reader, writer = socket.socketpair()
    writer.setblocking(False)
    signal.set_wakeup_fd(writer.detach())
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)

    def listen() -> None:
        number = signal.Signals(reader.recv(1)[0])
        stop(f"Stopped by {number.name}. The same command resumes the run.", 128 + number)

    Thread(target=listen, daemon=True).start()


def explain(error: Exception) -> str | None:
    """The cause and remedy, or None for a fault of the program."""
    first_line = str(error).partition("\n")[0]
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return f"The disk is full ({error}). Free some space, and the same command resumes the run."
    if isinstance(error, MemoryError) or "RESOURCE_EXHAUSTED" in first_line:
        return (
            f"Out of memory ({first_line or 'on the host'}). End other jobs on the device or ask "
            "for more memory, and the same command resumes the run. Binned images need less."
        )
    if first_line.startswith("Unable to initialize backend"):
        return f"{first_line} Check the driver, or set JAX_PLATFORMS=cpu to do without the device."
    return str(error) if isinstance(error, ValueError | OSError) else None


@contextmanager
def one_line_exits() -> Iterator[None]:
    """Signals, bad input, a full disk and a lack of memory end the process with no traceback."""
    _stop_on_signals()
    try:
        yield
    except Exception as error:
        if farewells:  # If a lost host broke a collective, its lifeline has the better reason.
            time.sleep(_GRACE_S)
        if reason := explain(error):
            stop(reason)
        stop(f"{type(error).__name__}: {error}".partition("\n")[0], 1, traceback.format_exc())
