"""The `jaxem` command."""

import sys

from jaxem.cli.app import app


def main() -> None:
    """Run a command. The layers below refuse bad input with errors that need no traceback."""
    try:
        app(prog_name="jaxem")
    except (ValueError, OSError) as error:
        sys.exit(f"jaxem: {error}")
