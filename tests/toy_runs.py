"""Starting `toy_command.py`, and following it."""

import os
import socket
import sys
from contextlib import suppress
from pathlib import Path
from subprocess import PIPE, Popen

_COMMAND = [sys.executable, Path(__file__).with_name("toy_command.py")]


def free_ports():
    """The first of two free ports in a row on loopback."""
    while True:
        with suppress(OSError, OverflowError), socket.create_server(("127.0.0.1", 0)) as first:
            port = first.getsockname()[1]
            socket.create_server(("127.0.0.1", port + 1)).close()
            return port


class Toy(Popen):
    def __init__(self, folder, arguments="", **environment):
        super().__init__(
            [*_COMMAND, *arguments.split()],
            cwd=folder,
            env=os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "1"} | environment,
            stdin=PIPE,
            stdout=PIPE,
            stderr=PIPE,
            text=True,
        )

    def wait_until_holding(self):
        assert "holding\n" in self.stdout, self.stderr.read()

    def outcome(self):
        """Its status, output and errors. Its input stays open, so one that holds is not let go."""
        return self.wait(120), self.stdout.read(), self.stderr.read()

    def last_words(self):
        status, _, errors = self.outcome()
        assert status > 0
        assert errors.startswith("jaxem: ")
        assert errors.count("\n") == 1, errors
        return errors

    def __exit__(self, *error):
        self.kill()
        super().__exit__(*error)
