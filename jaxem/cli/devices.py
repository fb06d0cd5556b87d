"""The devices that a command runs on, in words."""

import os
import re
import socket
import subprocess
from collections import Counter
from typing import NamedTuple

import jax

from jaxem.parallel import from_every_host

_HIDING_ALL_CARDS = ("", "-1", "NoDevFiles")


class Machines(NamedTuple):
    hosts: list[str]
    devices: list[str]
    """The kind of each, host by host."""
    warnings: list[str]

    def __str__(self) -> str:
        kinds = Counter(self.devices).items()
        text = ", ".join(f"{count} × {kind}" if count > 1 else kind for kind, count in kinds)
        if len(self.hosts) > 1:
            text += f" on {len(self.hosts)} hosts ({', '.join(self.hosts)})"
        return text


def _idle_card() -> str:
    """The name of an NVIDIA card that JAX leaves unused, though the user did not ask for that."""
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in _HIDING_ALL_CARDS
    if hidden or os.environ.get("JAX_PLATFORMS") or jax.default_backend() != "cpu":
        return ""
    try:
        listed = subprocess.check_output(
            ["nvidia-smi", "-L"], text=True, stderr=subprocess.DEVNULL, timeout=10
        )
    except (OSError, subprocess.SubprocessError):
        return ""
    card = re.search(r"^GPU \d+: (.+?)(?: \(UUID.*)?$", listed, re.MULTILINE)
    return card[1] if card else ""


def survey_machines() -> Machines:
    """Every host must call this."""
    hosts = from_every_host((socket.gethostname(), _idle_card()))
    return Machines(
        [str(name) for name, _ in hosts],
        [" ".join(dict.fromkeys([each.platform, each.device_kind])) for each in jax.devices()],
        [
            f"JAX cannot use the {card} of {name}, so this run is on the CPU. In jaxem's clone, "
            'run: pip install ".[cuda]". Set JAX_PLATFORMS=cpu if the CPU is what you want.'
            for name, card in hosts
            if str(card)
        ],
    )
