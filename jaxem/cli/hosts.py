"""A command that runs on several hosts."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from io import StringIO

import jax
import numpy as np
import typer

from jaxem.cli.exits import farewells, stop
from jaxem.io import Request, describe_changes
from jaxem.parallel import (
    Hosts,
    Lifeline,
    from_first_host,
    join_hosts,
    least_on_any_host,
    slurm_hosts,
)

ARRIVAL_S, SILENCE_S = 300, 120


def _find_hosts(coordinator: str | None, count: int | None, index: int | None) -> Hosts | None:
    if count is None and index is None:
        if hosts := slurm_hosts(os.environ):
            if not hosts.rank:
                print(
                    f"Joining the {hosts.size} tasks of this SLURM step. --hosts 1 runs alone.",
                    flush=True,
                )
            return hosts._replace(coordinator=coordinator or hosts.coordinator)
        if coordinator is None:
            return None
    if count == 1 and not index:
        return None
    if coordinator is None or count is None or index is None:
        raise ValueError("Give --coordinator, --hosts and --host-index together.")
    if index >= count:
        raise ValueError(f"--host-index counts from 0, so give one below {count}, not {index}.")
    return Hosts(coordinator, count, index)


@contextmanager
def on_hosts(coordinator: str | None, count: int | None, index: int | None) -> Iterator[None]:
    """Join the hosts that the options or SLURM name, if any. All leave together."""
    if (hosts := _find_hosts(coordinator, count, index)) is None:
        yield
        return
    lifeline = Lifeline(hosts.rank, hosts.size, stop, SILENCE_S)
    farewells.append(lifeline.abandon)
    join_hosts(hosts, lifeline, ARRIVAL_S)
    with suppress(typer.Exit):  # The results were there already.
        if hosts.rank:
            with redirect_stdout(StringIO()):
                yield
        else:
            yield
    lifeline.finish()


def check_same_request(request: Request) -> None:
    """Refuse to go on unless every host was asked the same as the first."""
    if jax.process_count() == 1:
        return
    first = json.loads(from_first_host(np.array(json.dumps(request).encode())).item())
    if changes := describe_changes(first, request):
        raise ValueError(
            f"Host {jax.process_index()} has other input or options than host 0 ({changes}). "
            "Give all the same command and files. Copies must keep their times, as with cp -p."
        )
    least_on_any_host(0)  # Nobody passes this while a host objects.
