import json
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from queue import Queue

import pytest
from toy_runs import Toy, free_ports

from jaxem.cli.hosts import on_hosts
from jaxem.parallel import Hosts, Lifeline, slurm_hosts

STEP = {"SLURM_JOB_ID": "7", "SLURM_STEP_NODELIST": "localhost", "SLURM_STEP_NUM_TASKS": "2"}


@pytest.fixture
def pair(tmp_path):
    def start(first="", second="", **second_environment):
        shared = f"coordinator=127.0.0.1:{free_ports()} hosts=2"
        return [
            stack.enter_context(Toy(tmp_path, f"{shared} index=0 {first}")),
            stack.enter_context(Toy(tmp_path, f"{shared} index=1 {second}", **second_environment)),
        ]

    with ExitStack() as stack:
        yield start


def test_a_killed_first_host_ends_the_other_and_slurm_tasks_resume(pair, tmp_path):
    first, second = pair("hold=work")
    first.wait_until_holding()
    first.kill()
    assert "Host 0 (127.0.0.1) was lost" in second.last_words()

    def task(index):
        place = {"SLURM_PROCID": str(index), "SLURM_LOCALID": str(index)}
        return Toy(tmp_path, arguments, **STEP, **place, JAX_NUM_CPU_DEVICES="2")

    arguments = f"coordinator=127.0.0.1:{free_ports()}"
    with task(0) as first, task(1) as second:
        assert second.outcome() == (0, "", "")
        assert (tmp_path / "out/total").read_text() == "2"
        status, printed, errors = first.outcome()
    assert (status, errors) == (0, "")
    joining, devices, *_ = printed.splitlines()
    assert "--hosts 1" in joining
    assert devices.startswith("Device: 4 × cpu on 2 hosts")
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert (summary["devices"], len(summary["hosts"])) == (["cpu"] * 4, 2)


def test_sigterm_ends_a_host_that_waits_in_a_collective_and_the_other_says_so(pair):
    first, second = pair(second="hold=work")
    second.wait_until_holding()
    first.terminate()
    assert first.last_words().startswith("jaxem: Stopped by SIGTERM")
    assert "ended: Stopped by SIGTERM" in second.last_words()


def test_a_killed_second_host_ends_the_first(pair):
    first, second = pair(second="hold=work")
    second.wait_until_holding()
    second.kill()
    assert "Host 1 (" in first.last_words()


@pytest.mark.parametrize(
    ("first", "second", "devices", "message"),
    [
        ("fail=writing", "", "1", "The disk is full"),
        ("", "seed=3", "1", "other input or options than host 0 (--seed: 0 → 3)"),
        ("", "", "2", "1 on host 0, 2 on host 1"),
    ],
)
def test_every_host_gives_the_reason_of_one(pair, tmp_path, first, second, devices, message):
    for host in pair(first, second, JAX_NUM_CPU_DEVICES=devices):
        assert message in host.last_words()
    assert not (tmp_path / "out/summary.json").exists()


def test_a_silent_host_is_given_up_and_the_third_hears_why():
    address, reasons = ("127.0.0.1", free_ports()), [Queue() for _ in range(3)]
    first, second, frozen = (Lifeline(n, 3, reasons[n].put, silence_s=2) for n in range(3))
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda host: host.connect(address, 60), (first, second, frozen)))
    frozen._over.set()  # It stops beating, and its connection stays open.
    first.abandon(reason := reasons[0].get(timeout=60))
    assert reason.startswith("Host 2 (")
    assert "gave no sign for 2 s" in reason
    assert reasons[1].get(timeout=60) == reason
    second.abandon(reason)


@pytest.mark.parametrize(("index", "absent"), [(0, "Host 1, 2"), (1, "Host 0")])
def test_hosts_that_never_arrive_are_named(index, absent):
    lifeline = Lifeline(index, 3, print, silence_s=60)
    with pytest.raises(TimeoutError, match=f"{absent} did not arrive within 0.1 s"):
        lifeline.connect(("127.0.0.1", free_ports()), 0.1)
    lifeline.abandon("")


def test_a_port_in_use_is_named():
    lifeline = Lifeline(0, 2, print, silence_s=60)
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        pytest.raises(OSError, match="cannot listen on 127.0.0.1, port"),
    ):
        lifeline.connect(taken.getsockname(), 0.1)
    lifeline.abandon("")


@pytest.mark.parametrize(
    ("settings", "gpu"),
    [
        ({"SLURM_STEP_NUM_NODES": "2", "CUDA_VISIBLE_DEVICES": "0,1,2,3"}, None),
        ({"SLURM_STEP_NUM_NODES": "1", "CUDA_VISIBLE_DEVICES": "2,3"}, 1),
        ({"SLURM_STEP_NUM_NODES": "1", "CUDA_VISIBLE_DEVICES": "3"}, 0),
        ({"SLURM_STEP_NUM_NODES": "1"}, 1),
    ],
)
def test_a_task_takes_all_gpus_of_its_node_or_else_one(settings, gpu):
    task = STEP | {"SLURM_PROCID": "1", "SLURM_LOCALID": "1"} | settings
    assert slurm_hosts(task) == Hosts("localhost:61454", 2, 1, gpu)


def test_slurm_is_read_only_in_a_step_of_several_tasks():
    task = STEP | {"SLURM_PROCID": "0", "SLURM_LOCALID": "0", "SLURM_NTASKS": "2"}
    assert slurm_hosts(task | {"SLURM_STEP_NUM_TASKS": "1"}) is None
    assert slurm_hosts({name: task[name] for name in task if "STEP" not in name}) is None
    listed = task | {"SLURM_STEP_NODELIST": "127.0.[0-1].[1,3-4],localhost"}
    assert slurm_hosts(listed).address() == ("127.0.0.1", 61454)


@pytest.mark.parametrize(
    ("options", "message"),
    [((None, 2, 0), "together"), (("127.0.0.1:1", 2, 2), "below 2"), (("7811", 2, 0), "HOST:PORT")],
)
def test_bad_host_options_are_refused(options, message, monkeypatch):
    monkeypatch.setattr("jaxem.cli.hosts.farewells", [])
    with pytest.raises(ValueError, match=message), on_hosts(*options):
        pass
