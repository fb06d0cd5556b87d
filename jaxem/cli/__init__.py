"""The `jaxem` command."""

from jaxem.cli.app import app
from jaxem.cli.compilation import keep_compiled_code, set_xla_flags
from jaxem.cli.exits import one_line_exits

__all__ = ["main", "set_xla_flags"]


def main() -> None:
    """Run a command. The layers below refuse bad input with errors that need no traceback."""
    with one_line_exits():
        set_xla_flags()
        keep_compiled_code()
        app(prog_name="jaxem")
