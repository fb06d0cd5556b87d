"""The `jaxem` command."""

from jaxem.cli.app import app
from jaxem.cli.compilation import set_xla_flags, speed_up_compilation
from jaxem.cli.exits import one_line_exits

__all__ = ["main", "set_xla_flags", "speed_up_compilation"]


def main() -> None:
    """Run a command. The layers below refuse bad input with errors that need no traceback."""
    with one_line_exits():
        speed_up_compilation()
        app(prog_name="jaxem")
