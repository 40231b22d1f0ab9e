"""Loopback listeners that stand where a replica expects its primary."""

import select
import socket
import threading
from contextlib import AbstractContextManager, suppress

from support.wire import Command, encode

POLL = 0.02


class Listener(AbstractContextManager["Listener"]):
    """Serves each connection on a thread, and drops them all at its end."""

    def __init__(self) -> None:
        self._socket = socket.create_server(("127.0.0.1", 0))
        self.port: int = self._socket.getsockname()[1]
        self._is_over = threading.Event()
        threading.Thread(target=self._accept, daemon=True).start()

    def __exit__(self, *_: object) -> None:
        self._is_over.set()

    def serve(self, replica: socket.socket) -> None:
        raise NotImplementedError

    def _accept(self) -> None:
        with self._socket:
            while not self._is_over.is_set():
                if select.select([self._socket], [], [], POLL)[0]:
                    replica, _ = self._socket.accept()
                    threading.Thread(target=self._serve, args=[replica], daemon=True).start()

    def _serve(self, replica: socket.socket) -> None:
        with replica, suppress(OSError):
            replica.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self.serve(replica)


class Proxy(Listener):
    """A link to a real primary, which can be cut."""

    def __init__(self, primary_port: int) -> None:
        self._primary_port = primary_port
        self.budget: int | None = None
        """After this many more bytes from the primary, their connection is cut and this is None."""
        self.is_down = False
        """While set, every connection is dropped."""
        super().__init__()

    def serve(self, replica: socket.socket) -> None:
        with socket.create_connection(("127.0.0.1", self._primary_port)) as primary:
            primary.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while not (self.is_down or self._is_over.is_set()):
                for source in select.select([replica, primary], [], [], POLL)[0]:
                    data = source.recv(1 << 16)
                    if not data or self.is_down:
                        return
                    if source is replica:
                        primary.sendall(data)
                    elif not self._pass_on(data, replica):
                        return

    def _pass_on(self, data: bytes, replica: socket.socket) -> bool:
        budget = self.budget
        replica.sendall(data[:budget])
        if budget is not None:
            self.budget = budget - len(data) if budget > len(data) else None
        return budget is None or budget > len(data)


class MockPrimary(Listener):
    """A primary without data, whose stream of writes the test dictates."""

    ID = b"f" * 40
    EMPTY_SNAPSHOT = b"REDIS0009\xff" + bytes(8)

    def __init__(self) -> None:
        self.stream = b""
        self.acknowledged = 0
        self.full_syncs = 0
        """How many have been asked for."""
        self.allowed_full_syncs = 1
        """A replica that asks for a further one waits until this is raised."""
        super().__init__()

    def write(self, *commands: Command) -> int:
        """Returns the offset after them."""
        self.stream += b"".join(map(encode, commands))
        return len(self.stream)

    def serve(self, replica: socket.socket) -> None:
        # Unbuffered, so that `select` knows whether more has arrived.
        requests = replica.makefile("rb", buffering=0)

        def read() -> list[bytes]:
            """A request, or nothing for the bare line end that keeps a link alive."""
            header = requests.readline()
            if not header:
                raise ConnectionError
            lines = [requests.readline().strip() for _ in range(2 * int(header[1:] or 0))]
            return lines[1::2]

        while (request := read())[0].upper() != b"PSYNC":
            replica.sendall(b"+PONG\r\n" if request[0].upper() == b"PING" else b"+OK\r\n")
        if request[1] == self.ID:
            sent = int(request[2]) - 1
            replica.sendall(b"+CONTINUE\r\n")
        else:
            self.full_syncs += 1
            while self.full_syncs > self.allowed_full_syncs and not self._is_over.wait(POLL):
                pass
            sent, snapshot = 0, self.EMPTY_SNAPSHOT
            replica.sendall(b"+FULLRESYNC %b 0\r\n$%d\r\n%b" % (self.ID, len(snapshot), snapshot))
        while not self._is_over.is_set():
            sent += replica.send(self.stream[sent:])
            if select.select([replica], [], [], POLL)[0] and (request := read()):
                self.acknowledged = int(request[2])
