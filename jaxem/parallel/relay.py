"""A relay that hides the coordinator's death from JAX.

JAX aborts the process the moment that connection closes, before the lifeline can say why.
"""

import socket
import time
from contextlib import suppress
from threading import Thread

_RETRY_S, _PIECE_BYTES = 0.05, 1 << 16


def _connect(address: tuple[str, int]) -> socket.socket:
    while True:  # The coordinator is still starting, or else the lifeline ends the process.
        with suppress(OSError):
            return socket.create_connection(address)
        time.sleep(_RETRY_S)


def _copy(source: socket.socket, target: socket.socket) -> None:
    with suppress(OSError):
        target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while piece := source.recv(_PIECE_BYTES):
            target.sendall(piece)


def relay_to(address: tuple[str, int]) -> str:
    """A HOST:PORT on loopback that leads to the address, and never hangs up."""
    server = socket.create_server(("127.0.0.1", 0))

    def serve() -> None:
        held = []  # A socket that nothing refers to would be closed.
        while True:
            held.append(pair := (server.accept()[0], _connect(address)))
            for ends in (pair, pair[::-1]):
                Thread(target=_copy, args=ends, daemon=True).start()

    Thread(target=serve, daemon=True).start()
    return f"127.0.0.1:{server.getsockname()[1]}"
