"""Servers of several kinds that replicate each other."""

from __future__ import annotations

import os
import signal
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import pytest

from support.contents import contents
from support.servers import Server, running, wait_until
from support.wire import Connection, Reply

DEFAULTS = {"bind": "127.0.0.1", "repl_diskless_sync_delay": 0, "repl_backlog_size": "32mb"}
PEERS = {"valkey": "VALKEY_SERVER", "redis-7": "REDIS_7_SERVER"}


def plain(reply: Reply) -> Any:
    """A reply as lists, text, numbers and None. An error's text starts with `-`."""
    if reply.is_aggregate:
        return [plain(item) for item in reply.value]
    if isinstance(reply.value, bytes):
        return ("-" if reply.is_error else "") + reply.value.decode(errors="replace")
    return reply.value


def configuration(settings: Mapping[str, object]) -> str:
    """A configuration file with these settings, whose names have `_` for `-`."""
    return "".join(
        f"{name.replace('_', '-')} {v}\n" for name, v in {**DEFAULTS, **settings}.items()
    )


class Node:
    """A server, with one connection that is opened again when a change of role has closed it."""

    def __init__(self, server: Server) -> None:
        self.server, self.port = server, server.port
        self.connection = server.connect()

    def call(self, *parts: object) -> Any:
        return plain(self.connection.call(*parts))

    def run(self, *parts: object) -> Any:
        """As `call`, for a command that must succeed."""
        return plain(self.connection.expect_success(*parts))

    def configure(self, **settings: object) -> None:
        self.run("CONFIG", "SET", [[name.replace("_", "-"), v] for name, v in settings.items()])

    def info(self) -> dict[str, str]:
        try:
            text = self.run("INFO")
        except ConnectionError:
            self.connection = self.server.connect()
            text = self.run("INFO")
        return dict(line.split(":", 1) for line in text.splitlines() if ":" in line)

    def wait_for(self, **fields: object) -> None:
        """Waits until INFO has these values."""
        wanted = {name: str(value) for name, value in fields.items()}
        wait_until(f"{self.port} has {wanted}", lambda: wanted.items() <= self.info().items())

    def syncs(self) -> tuple[int, int]:
        """How many full and partial synchronisations it has served."""
        info = self.info()
        return int(info["sync_full"]), int(info["sync_partial_ok"])

    def follow(self, port: int) -> None:
        self.run("REPLICAOF", "127.0.0.1", port)
        self.wait_for(master_link_status="up")

    def catch_up_with(self, primary: Node) -> None:
        """Waits until it has applied all that `primary` has written so far."""
        goal = int(primary.info()["master_repl_offset"])

        def has_caught_up() -> bool:
            info = self.info()
            return (
                info.get("master_link_status") == "up"
                and info["master_replid"] == primary.info()["master_replid"]
                and int(info["slave_repl_offset"]) >= goal
            )

        def applied() -> int:
            return int(self.info().get("slave_repl_offset", 0))

        def is_past(offset: int) -> bool:
            return applied() > offset or has_caught_up()

        # A debug build can be far behind a release of Redis, so only standing still is a failure.
        while not has_caught_up():
            what = f"{self.port} catches up with {primary.port}"
            wait_until(what, partial(is_past, applied()) if applied() < goal else has_caught_up)

    def contents(self) -> dict[object, object]:
        with closing(Connection(self.port, host=self.server.host)) as connection:
            return contents(connection)

    def assert_copies(self, primary: Node) -> None:
        self.catch_up_with(primary)
        assert self.contents() == primary.contents()

    def shut_down(self) -> None:
        with pytest.raises(ConnectionError):
            self.run("SHUTDOWN", "SAVE")

    def crash(self) -> None:
        self.server.process.kill()
        self.server.process.wait()

    def start_again(self) -> None:
        self.server.start_again()
        self.connection = self.server.connect()

    @contextmanager
    def frozen(self) -> Iterator[None]:
        """Its process stands still, with its connections open."""
        self.server.process.send_signal(signal.SIGSTOP)
        os.waitpid(self.server.process.pid, os.WUNTRACED)
        try:
            yield
        finally:
            self.server.process.send_signal(signal.SIGCONT)


class Fleet(ExitStack):
    """Starts servers, each with a configuration file, and stops them all at its end."""

    def __init__(self, programs: Mapping[str, Sequence[str]]) -> None:
        super().__init__()
        self._programs = programs

    def program(self, kind: str) -> Sequence[str]:
        if kind in self._programs:
            return self._programs[kind]
        if PEERS[kind] not in os.environ:
            pytest.skip(f"set {PEERS[kind]}")
        return [os.environ[PEERS[kind]]]

    def launch(
        self, kind: str, file: str, *options: str, data: Path | None = None, host: str = "127.0.0.1"
    ) -> Node:
        path = Path(self.enter_context(tempfile.TemporaryDirectory()), "server.conf")
        path.write_text(file)
        binary, *usual = self.program(kind)
        server = self.enter_context(running([binary, str(path), *usual, *options], data, host))
        self.callback(_report, kind, server)
        return Node(server)

    def start(self, kind: str, data: Path | None = None, **settings: object) -> Node:
        return self.launch(kind, configuration(settings), data=data)

    def replica_of(self, primary: Node, kind: str, **settings: Any) -> Node:
        replica = self.start(kind, **settings)
        replica.follow(primary.port)
        return replica

    def pair(self, kinds: tuple[str, str], **settings: Any) -> tuple[Node, Node]:
        """A primary and its replica, with the same settings."""
        primary = self.start(kinds[0], **settings)
        replica = self.replica_of(primary, kinds[1], **settings)
        wait_until("the replica is online", lambda: "state=online" in primary.info()["slave0"])
        return primary, replica


def _report(kind: str, server: Server) -> None:
    """pytest shows this if the test has failed."""
    print(f"--- {kind} on {server.port}", *server.output().splitlines()[-25:], sep="\n")
    with suppress(OSError), closing(Connection(server.port, host=server.host)) as connection:
        print(plain(connection.call("INFO", "replication")))
