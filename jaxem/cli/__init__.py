"""The `jaxem` command."""

import os
import sys
from importlib.metadata import version

from jaxem.cli.app import app

# Compilation is much of a run. XLA aborts on a flag that it lacks, so these go by jaxlib's release.
# On a GPU, timing variants of each kernel takes far longer than the best of them would save.
_UNTUNED = "--xla_gpu_autotune_level=0 --xla_gpu_enable_triton_gemm=false"
_XLA_FLAGS = {
    # The older CPU code generator compiles in half the time.
    "0.10": f"{_UNTUNED} --xla_cpu_use_fusion_emitters=false",
    "0.11": _UNTUNED,
}


def set_xla_flags() -> None:
    """Make compilation faster, unless the user has flags. Call it before JAX computes anything."""
    if flags := _XLA_FLAGS.get(".".join(version("jaxlib").split(".")[:2])):
        os.environ.setdefault("XLA_FLAGS", flags)


def main() -> None:
    """Run a command. The layers below refuse bad input with errors that need no traceback."""
    set_xla_flags()
    try:
        app(prog_name="jaxem")
    except (ValueError, OSError) as error:
        sys.exit(f"jaxem: {error}")
