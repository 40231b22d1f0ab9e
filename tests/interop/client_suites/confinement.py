"""A pytest plugin that keeps a downloaded suite to our servers, and records each test's outcome.

The suites name fixed ports, such as 6379. Connections to those go to our servers instead. A test
may also reach a listener that it has opened itself, on a port that the system chose. A test that
would use any other address, or look up any host but localhost, is skipped before it does.
"""

import json
import os
import socket
import sys
from pathlib import Path
from typing import Any, NoReturn

import pytest

LOOPBACK = ("127.0.0.1", "localhost")
REDIRECTS = {int(named): ours for named, ours in json.loads(os.environ["SUITE_REDIRECTS"]).items()}

# Ports, and the paths of Unix sockets.
_listeners: set[object] = set(REDIRECTS.values())
_outcomes: dict[str, str] = {}


def _refuse(target: object) -> NoReturn:
    pytest.skip(f"it would use {target}")


def _destination(address: Any) -> Any:
    if not isinstance(address, tuple):
        return address if address in _listeners else _refuse(address)
    host, port = address[:2]
    port = REDIRECTS.get(port, port)
    if host == "::1":
        # Our servers listen on IPv4 only, so the client must go on to localhost's next address.
        raise ConnectionRefusedError
    return (host, port) if host in LOOPBACK and port in _listeners else _refuse(address)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    is_lookup = event in ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr")
    if is_lookup and arguments[0] not in LOOPBACK:
        _refuse(arguments[0])
    if event == "socket.sendto":
        _refuse(arguments[1])


def pytest_configure() -> None:
    sockets: Any = socket.socket
    bind, connect, connect_ex = sockets.bind, sockets.connect, sockets.connect_ex

    def bind_and_remember(self: socket.socket, address: Any) -> None:
        if isinstance(address, tuple) and address[1] not in (0, *_listeners):
            _refuse(address)
        bind(self, address)
        name = self.getsockname()
        _listeners.add(name[1] if isinstance(name, tuple) else name)

    sockets.bind = bind_and_remember
    sockets.connect = lambda self, address: connect(self, _destination(address))
    sockets.connect_ex = lambda self, address: connect_ex(self, _destination(address))
    sys.addaudithook(_audit)


def pytest_runtest_logreport(report: pytest.TestReport) -> None:
    # Setup, call and teardown each report, and the first that does not pass decides.
    if _outcomes.get(report.nodeid, "passed") == "passed":
        _outcomes[report.nodeid] = report.outcome


def pytest_sessionfinish() -> None:
    Path(os.environ["SUITE_OUTCOMES"]).write_text(json.dumps(_outcomes, indent=0))
