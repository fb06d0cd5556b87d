"""A connection from each host to the first, by which all learn at once that one is lost.

JAX itself aborts with a stack dump, or waits in a collective. Messages are lines of JSON.
"""

import json
import socket
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from threading import Event, Lock, Semaphore, Thread
from typing import Any

_BEAT_S, _HELLO_S = 0.5, 3.0
_LONGEST_LINE_BYTES = 1 << 16
_RESUME = "The same command resumes the run."


def listen(address: tuple[str, int]) -> socket.socket:
    """A server on this address alone."""
    try:
        family, *_ = socket.getaddrinfo(*address, type=socket.SOCK_STREAM)[0]
        return socket.create_server(address, family=family, backlog=socket.SOMAXCONN)
    except OSError as error:
        raise OSError(
            f"Host 0 cannot listen on {address[0]}, port {address[1]} ({error.strerror}). "
            "Give --coordinator an address of host 0, with a port that is free, as is the next."
        ) from None


class _Peer:
    def __init__(self, connection: socket.socket, name: str) -> None:
        connection.settimeout(None)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Last words go at once.
        self.connection, self.name = connection, name
        self.missed_beats, self.sending = 0, Lock()

    def send(self, **message: Any) -> None:
        with self.sending, suppress(OSError):  # The reader reports a broken connection.
            self.connection.sendall(json.dumps(message).encode() + b"\n")


class Lifeline:
    """Calls `on_lost` with the reason, from another thread, when the job cannot go on."""

    def __init__(
        self, index: int, count: int, on_lost: Callable[[str], object], silence_s: float
    ) -> None:
        self.index, self.count, self._on_lost, self._silence_s = index, count, on_lost, silence_s
        self._name = f"Host {index} ({socket.gethostname()})"
        self._peers: dict[int, _Peer] = {}
        self._open = ExitStack()
        self._ready, self._over, self._lost = Semaphore(0), Event(), ""
        Thread(target=self._beat, daemon=True).start()

    def connect(self, address: tuple[str, int], arrival_s: float) -> None:
        """Return once all hosts have come to the first one's address."""
        deadline = time.monotonic() + arrival_s
        if not (self._visit if self.index else self._receive)(address, deadline):
            absent = [0] if self.index else sorted(set(range(1, self.count)) - self._peers.keys())
            raise TimeoutError(
                f"Host {', '.join(map(str, absent))} did not arrive within {arrival_s:g} s. Check "
                f"that all {self.count} were started, and can reach {address[0]} on port "
                f"{address[1]}. --coordinator sets another address."
            )
        self._meet(last=False)

    def finish(self) -> None:
        """Return once every host has done its work, however long that takes."""
        self._meet(last=True)
        self._open.close()

    def abandon(self, reason: str) -> None:
        """Tell the others why this host is about to end."""
        self._over.set()
        self._tell(ended=self._lost or f"{self._name} ended: {reason}")
        self._open.close()

    def _receive(self, address: tuple[str, int], deadline: float) -> bool:
        server = self._open.enter_context(listen(address))  # So that no other job takes the port.
        server.settimeout(_BEAT_S)
        while len(self._peers) < self.count - 1 and time.monotonic() < deadline:
            try:
                connection, _ = server.accept()
                connection.settimeout(_HELLO_S)
                with connection.makefile("rb", buffering=0) as stream:
                    hello = json.loads(stream.readline(_LONGEST_LINE_BYTES))
                index, count, name = int(hello["index"]), hello["count"], hello["name"]
            except (OSError, ValueError, TypeError, KeyError):  # Nobody, or no host of ours.
                continue
            fits = count == self.count and index not in self._peers
            self._watch(index if fits else -1, _Peer(connection, name))
            if not fits:
                raise ValueError(
                    "The hosts disagree on their numbers. "
                    "Give all the same --hosts, and each its own --host-index."
                )
        return len(self._peers) == self.count - 1

    def _visit(self, address: tuple[str, int], deadline: float) -> bool:
        while time.monotonic() < deadline:
            try:
                first = _Peer(socket.create_connection(address, 10), f"Host 0 ({address[0]})")
            except OSError:
                time.sleep(_BEAT_S / 2)
                continue
            first.send(index=self.index, count=self.count, name=self._name)
            self._watch(0, first)
            return True
        return False

    def _meet(self, last: bool) -> None:
        if self.index:
            self._peers[0].send(ready=True)
        for _ in self._peers:
            self._ready.acquire()
        if not self.index:
            if last:
                self._over.set()
            self._tell(ready=True, last=last)

    def _tell(self, **message: Any) -> None:
        for peer in list(self._peers.values()):
            peer.send(**message)

    def _watch(self, index: int, peer: _Peer) -> None:
        self._peers[index] = peer
        Thread(target=self._read, args=[peer], daemon=True).start()

    def _read(self, peer: _Peer) -> None:
        reason = f"{peer.name} was lost. {_RESUME}"
        with suppress(OSError, ValueError), peer.connection.makefile("rb") as stream:
            for message in map(json.loads, stream):
                peer.missed_beats = 0
                if "ended" in message:
                    reason = message["ended"]
                    break
                if message.get("last"):
                    self._over.set()
                if message.get("ready"):
                    self._ready.release()
        self._lose(reason)
        peer.connection.close()

    def _beat(self) -> None:
        # Beats are counted, not seconds, so that a job can be suspended as a whole.
        while not self._over.wait(_BEAT_S):
            self._tell()
            for peer in list(self._peers.values()):
                peer.missed_beats += 1
                if peer.missed_beats * _BEAT_S > self._silence_s:
                    self._lose(f"{peer.name} gave no sign for {self._silence_s:g} s. {_RESUME}")

    def _lose(self, reason: str) -> None:
        if not self._over.is_set():
            self._lost = self._lost or reason
            self._on_lost(reason)
