"""A proxy in front of a server, which can hold back or change what the server sends."""

from __future__ import annotations

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from support.wire import PATIENCE, encode, flatten


@dataclass
class Hold:
    """The wait of the first connection on which the server sends `command`."""

    command: bytes
    inserted: bytes = b""
    """What the client gets ahead of the command, once the hold is over."""
    breaks: bool = False
    """Whether the connection is closed instead."""
    is_reached: threading.Event = field(default_factory=threading.Event)
    is_over: threading.Event = field(default_factory=threading.Event)

    def wait(self) -> None:
        assert self.is_reached.wait(PATIENCE), f"the server has not sent {self.command!r}"


class Gate:
    def __init__(self) -> None:
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port: int = self._listener.getsockname()[1]
        self.greetings: list[bytes] = []
        """The first bytes that each client has sent."""
        self._hold: Hold | None = None

    def lead_to(self, port: int) -> None:
        threading.Thread(target=self._accept, args=[port], daemon=True).start()

    def close(self) -> None:
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    @contextmanager
    def holding(self, *command: object) -> Iterator[Hold]:
        self._hold = hold = Hold(encode(flatten(*command)))
        try:
            yield hold
        finally:
            self._hold = None
            hold.is_over.set()

    def _accept(self, port: int) -> None:
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=[client, port], daemon=True).start()

    def _serve(self, client: socket.socket, port: int) -> None:
        with suppress(OSError), client, socket.create_connection(("127.0.0.1", port)) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            requests = threading.Thread(target=self._send_up, args=[client, server], daemon=True)
            requests.start()
            with suppress(OSError):
                self._send_down(server, client)
            client.shutdown(socket.SHUT_RDWR)
            requests.join()

    def _send_up(self, client: socket.socket, server: socket.socket) -> None:
        with suppress(OSError):
            data = client.recv(1 << 16)
            self.greetings.append(data)
            while data:
                server.sendall(data)
                data = client.recv(1 << 16)
        with suppress(OSError):
            server.shutdown(socket.SHUT_RDWR)

    def _send_down(self, server: socket.socket, client: socket.socket) -> None:
        earlier = b""
        while data := server.recv(1 << 16):
            hold, seen = self._hold, earlier + data
            if hold and not hold.is_reached.is_set() and hold.command in seen:
                # The command may have begun in the previous piece.
                start = max(seen.index(hold.command) - len(earlier), 0)
                client.sendall(data[:start])
                hold.is_reached.set()
                hold.is_over.wait()
                if hold.breaks:
                    return
                data = hold.inserted + data[start:]
            client.sendall(data)
            earlier = seen[-64:]
