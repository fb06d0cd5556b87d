"""A task's place in a SLURM step. JAX's own detection would give each task a single GPU."""

import re
from collections.abc import Mapping

from jaxem.parallel.cluster import Hosts

# Above the ports that Linux hands out by itself. A step takes two.
_FIRST_PORT, _PORT_PAIRS = 61440, 2048


def _first_node(nodes: str) -> str:
    """From a list like `rack[2-3]node[007,010-012],other`."""
    return re.sub(r"\[(\d+)[^\]]*\]", r"\1", nodes).partition(",")[0]


def slurm_hosts(environment: Mapping[str, str]) -> Hosts | None:
    """One host for each task, if this process is one of several that `srun` started."""
    count = int(environment.get("SLURM_STEP_NUM_TASKS") or environment.get("SLURM_NTASKS", "1"))
    if "SLURM_STEP_NODELIST" not in environment or count == 1:
        return None
    job, step = int(environment["SLURM_JOB_ID"]), int(environment.get("SLURM_STEP_ID", 0))
    port = _FIRST_PORT + 2 * ((job + 67 * step) % _PORT_PAIRS)
    gpu = None
    if count > int(environment.get("SLURM_STEP_NUM_NODES", 1)):
        gpu = int(environment["SLURM_LOCALID"])
        if visible := environment.get("CUDA_VISIBLE_DEVICES"):  # SLURM may have bound fewer.
            gpu %= len(visible.split(","))
    node = _first_node(environment["SLURM_STEP_NODELIST"])
    return Hosts(f"{node}:{port}", count, int(environment["SLURM_PROCID"]), gpu)
