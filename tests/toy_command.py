"""A command with the real folder, hosts and exits around trivial work, for tests to start.

Each argument is NAME=VALUE. At `hold` it prints "holding" and waits for a line on its input.
"""

import errno
import os
import sys
from contextlib import suppress
from pathlib import Path

from jaxem.cli.compilation import keep_compiled_code
from jaxem.cli.exits import one_line_exits


def work(given):
    import jax.numpy as jnp
    import typer

    from jaxem.cli import hosts
    from jaxem.cli.run import start_run
    from jaxem.parallel import arrays_from_host, from_first_host

    def reach(place):
        if given.get("hold") == place:
            os.write(1, b"holding\n")
            sys.stdin.readline()
        if given.get("fail") == place:
            raise OSError(errno.ENOSPC, "No space left on device")

    hosts.SILENCE_S = float(given.get("silence", hosts.SILENCE_S))
    count, index = (int(given[name]) if name in given else None for name in ("hosts", "index"))
    options = {"seed": int(given.get("seed", 0))}
    with (
        suppress(typer.Exit),
        hosts.on_hosts(given.get("coordinator"), count, index),
        start_run("toy", options, [], Path("out"), ["total"], False) as run,
    ):
        total = from_first_host(run.checkpoint.restore(0)) + jnp.ones((), int)
        run.checkpoint.save(total)
        reach("work")
        arrays_from_host([total], (count or 1) - 1)
        if run.writes:
            reach("writing")
            (run.folder / "total").write_text(str(total))


if __name__ == "__main__":
    with one_line_exits():
        keep_compiled_code()
        work(dict(argument.split("=") for argument in sys.argv[1:]))
