"""Server processes, each with a port and a folder of its own."""

import fcntl
import random
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from support.wire import PATIENCE, Connection

PORTS = range(21000, 23000)


def wait_until(what: str, condition: Callable[[], object], patience: float = PATIENCE) -> None:
    start = time.monotonic()
    while not condition():
        waited = time.monotonic() - start
        if waited > patience:
            raise TimeoutError(f"gave up waiting until {what}")
        time.sleep(min(max(waited / 8, 0.001), 0.1))


@dataclass
class Server:
    port: int
    process: subprocess.Popen[bytes]
    output_file: Path
    _resources: ExitStack
    host: str = "127.0.0.1"

    @property
    def url(self) -> str:
        return f"redis://{self.host}:{self.port}/0"

    def connect(self, protocol: int = 2) -> Connection:
        """A connection that lasts as long as the server."""
        return self._resources.enter_context(closing(Connection(self.port, protocol, self.host)))

    @property
    def folder(self) -> Path:
        return self.output_file.parent

    def output(self) -> str:
        return self.output_file.read_text(errors="replace")

    def start_again(self) -> None:
        """Starts it as before, once its process has ended."""
        self.process.wait(PATIENCE)
        self.process = _spawn(self.process.args, self.output_file, self._resources)
        wait_until("the server answers", self.answers)

    def answers(self) -> bool:
        if self.process.poll() is not None:
            raise RuntimeError(f"the server stopped: {self.output()}")
        try:
            with closing(Connection(self.port, host=self.host)) as connection:
                return not connection.call("PING").value.startswith(b"LOADING")
        except ConnectionError:
            return False


def _spawn(command: Any, output_file: Path, resources: ExitStack) -> subprocess.Popen[bytes]:
    with output_file.open("ab") as output:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
    resources.callback(process.wait)
    resources.callback(process.kill)
    return process


@contextmanager
def running(
    program: Sequence[str], data: Path | None = None, host: str = "127.0.0.1"
) -> Iterator[Server]:
    """Runs `program`, a command line like redis-server's, for the length of the block.

    Its folder starts as a copy of the folder `data`.
    """
    with ExitStack() as resources:
        port = resources.enter_context(claimed_port())
        # A child that Redis has forked for a snapshot may outlive it, and create a file.
        scratch = tempfile.TemporaryDirectory(prefix="slotwise-test-", ignore_cleanup_errors=True)
        folder = resources.enter_context(scratch)
        if data:
            shutil.copytree(data, folder, dirs_exist_ok=True)
        output_file = Path(folder, "output.log")
        command = [*program, "--port", str(port), "--save", "", "--dir", folder]
        process = _spawn(command, output_file, resources)
        server = Server(port, process, output_file, resources, host)
        wait_until("the server answers", server.answers)
        yield server


@contextmanager
def claimed_port() -> Iterator[int]:
    """A port below the ephemeral range, under the same file locks as the Rust tests take.

    It is drawn at random, so that a client which outlives its server does not reach the next one.
    """
    locks = Path(tempfile.gettempdir(), "slotwise-test-ports")
    locks.mkdir(exist_ok=True)
    for port in random.SystemRandom().sample(PORTS, 100):
        with (locks / str(port)).open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                socket.create_server(("127.0.0.1", port)).close()
            except OSError:
                continue
            yield port
            return
    raise RuntimeError("too many test ports are taken")
