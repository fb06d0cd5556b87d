"""The `jaxem` command."""

import os
import sys
from importlib.metadata import version

from jaxem.cli.app import app


def main() -> None:
    """Run a command. The layers below refuse bad input with errors that need no traceback."""
    if version("jaxlib").startswith("0.10."):
        # Its older CPU code generator compiles in half the time. Later releases lack the switch.
        os.environ.setdefault("XLA_FLAGS", "--xla_cpu_use_fusion_emitters=false")
    try:
        app(prog_name="jaxem")
    except (ValueError, OSError) as error:
        sys.exit(f"jaxem: {error}")
