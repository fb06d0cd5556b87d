"""Joining several hosts into one job, through `jax.distributed`."""

import os
import re
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import jax
import numpy as np

from jaxem.parallel.devices import over_all_devices, total_of_devices
from jaxem.parallel.hosts import arrays_from_host
from jaxem.parallel.lifeline import Lifeline, listen
from jaxem.parallel.relay import relay_to

# The lifeline decides when a host is lost, so JAX's and XLA's own limits are put out of reach.
_PATIENCE_S = 14 * 24 * 3600
_SHUTDOWN_S = 60


class Hosts(NamedTuple):
    """This process's place in a job."""

    coordinator: str
    """HOST:PORT of the first host. The lifeline takes the next port."""
    size: int
    rank: int
    gpu: int | None = None
    """Which of the visible GPUs to use, where processes share a machine. By default, all."""

    def address(self) -> tuple[str, int]:
        parts = re.fullmatch(r"(?:\[(.+)\]|([^:]+)):(\d+)", self.coordinator)
        if not parts or not 0 < int(parts[3]) < 65535:
            raise ValueError(
                f"--coordinator takes HOST:PORT, like node1:7811, not {self.coordinator}."
            )
        return parts[1] or parts[2], int(parts[3])


@contextmanager
def _without_native_output() -> Iterator[None]:
    sys.stdout.flush()
    kept, null = os.dup(1), os.open(os.devnull, os.O_WRONLY)
    os.dup2(null, 1)
    try:
        yield
    finally:
        os.dup2(kept, 1)
        os.close(kept)
        os.close(null)


def _check_device_counts() -> None:
    counts = Counter(device.process_index for device in jax.devices())
    if len({counts[host] for host in range(jax.process_count())}) > 1:
        listed = ", ".join(f"{count} on host {host}" for host, count in sorted(counts.items()))
        raise ValueError(
            f"The hosts have unequal numbers of devices: {listed}. "
            "Ask for as many on each, or hide some with CUDA_VISIBLE_DEVICES."
        )


def join_hosts(hosts: Hosts, lifeline: Lifeline, arrival_s: float) -> None:
    """Wait for the other hosts, and make their devices JAX's. Call it before JAX computes."""
    name, port = hosts.address()
    if hosts.rank == 0:
        listen((name, port)).close()  # JAX crashes on a port that is taken.
    lifeline.connect((name, port + 1), arrival_s)
    flags = os.environ.get("XLA_FLAGS", "")
    os.environ["XLA_FLAGS"] = f"--xla_cpu_collective_timeout_seconds={_PATIENCE_S} {flags}"
    jax.config.update("jax_enable_preemption_service", False)  # It would swallow SIGTERM.
    jax.distributed.initialize(
        relay_to((name, port)) if hosts.rank else hosts.coordinator,
        hosts.size,
        hosts.rank,
        local_device_ids=hosts.gpu,
        cluster_detection_method="deactivate",
        coordinator_bind_address=hosts.coordinator,
        heartbeat_timeout_seconds=_PATIENCE_S,
        shutdown_timeout_seconds=_SHUTDOWN_S,
    )
    _check_device_counts()
    # A group of devices connects at its first collective, with a short time limit and some
    # chatter. So each kind runs once now, while the hosts are in step.
    with _without_native_output():
        arrays_from_host([0])
        over_all_devices(total_of_devices, (0,))(
            np.ones(jax.local_device_count())
        ).block_until_ready()
