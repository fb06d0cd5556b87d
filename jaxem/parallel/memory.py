"""How much memory there is, and the sizes of batches that follow from it."""

from functools import cache
from math import floor, log2
from pathlib import Path

import jax
import psutil

# Scratch space for one batch: a CPU wants it in cache, an accelerator wants it large.
_CPU_SCRATCH_BYTES, _SCRATCH_SHARE = 4 << 20, 1 / 64
_CPU_TRANSFER_BYTES, _TRANSFER_SHARE = 8 << 20, 1 / 1024
# Short lists are filled up to a whole transfer, so small images must not make it long.
_LEAST_IMAGE_BYTES = 32 << 10


def _coarse(size_bytes: float) -> int:
    """Rounded down to a power of √2, so that runs on one machine make the same choices."""
    return int(2 ** (floor(2 * log2(max(size_bytes, 1))) / 2))


def _job_limits_bytes() -> list[int]:
    """What SLURM or a container allows this process, through its control groups."""
    own, root = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
    lines = own.read_text().splitlines() if own.exists() else []
    groups = [Path(line.partition("/")[2]) for line in lines]
    files = [
        file
        for group in groups
        for level in (group, *group.parents)
        for file in (root / level / "memory.max", root / "memory" / level / "memory.limit_in_bytes")
    ]
    texts = [file.read_text().strip() for file in files if file.exists()]
    return [int(text) for text in texts if text.isdigit()]


@cache
def host_memory_bytes() -> int:
    """What was free for this process when it first asked."""
    free = psutil.virtual_memory().available + psutil.Process().memory_info().rss
    return _coarse(min([free, *_job_limits_bytes()]))


@cache
def device_memory_bytes() -> int:
    """What was free on each of this host's devices at the first call. CPU devices share theirs."""
    reports = [device.memory_stats() for device in jax.local_devices()]
    if not all(reports):
        return host_memory_bytes() // len(reports)
    return _coarse(min(report["bytes_limit"] - report["bytes_in_use"] for report in reports))


def _budget_bytes(on_cpu_bytes: int, share: float) -> int:
    return on_cpu_bytes if jax.default_backend() == "cpu" else int(share * device_memory_bytes())


def scratch_bytes() -> int:
    """The working space of one batch inside compiled code."""
    return _budget_bytes(_CPU_SCRATCH_BYTES, _SCRATCH_SHARE)


def images_per_transfer(box: int) -> int:
    """How many images of this box the host hands to a device at once."""
    budget_bytes = _budget_bytes(_CPU_TRANSFER_BYTES, _TRANSFER_SHARE)
    return max(1, budget_bytes // max(4 * box**2, _LEAST_IMAGE_BYTES))


def batch_size(count: int, item_bytes: int, budget_bytes: int | None = None) -> int:
    """The size of the fewest equal batches that fit the budget, by default the scratch space."""
    batches = -(-count // max(1, (budget_bytes or scratch_bytes()) // item_bytes))
    return -(-count // batches)
