"""A private network: a router, where the tests and the control plane run, and a host for each pod.

Each is a network namespace that only a descriptor of this process keeps, so nothing is left behind.
A namespace belongs to a thread, and passes to the threads, sockets and processes that it makes.
"""

import ctypes
import itertools
import os
import shutil
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

SERVICE_RANGE = "192.0.2.0/24"
API_ADDRESS = "192.0.2.1"

_CLONE_NEWNET = 0x40000000
_OWN = "/proc/thread-self/ns/net"
_libc = ctypes.CDLL(None, use_errno=True)


def _check(result: int) -> None:
    if result:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


@contextmanager
def _returning() -> Iterator[None]:
    with open(_OWN) as before:
        # This fails before the thread has left, if it could not come back.
        _check(_libc.setns(before.fileno(), _CLONE_NEWNET))
        try:
            yield
        finally:
            _check(_libc.setns(before.fileno(), _CLONE_NEWNET))


class Host:
    def __init__(self) -> None:
        with _returning():
            _check(_libc.unshare(_CLONE_NEWNET))
            self._descriptor = os.open(_OWN, os.O_RDONLY)
        self.path = f"/proc/{os.getpid()}/fd/{self._descriptor}"

    @contextmanager
    def entered(self) -> Iterator[None]:
        with _returning():
            _check(_libc.setns(self._descriptor, _CLONE_NEWNET))
            yield

    def ip(self, *commands: str) -> None:
        program = shutil.which("ip", path=f"{os.environ['PATH']}:/usr/sbin:/sbin") or "ip"
        with self.entered():
            subprocess.run(
                [program, "-batch", "-"], input="\n".join(commands), text=True, check=True
            )

    def close(self) -> None:
        os.close(self._descriptor)


class Network:
    gateway = "10.0.0.1"

    def __init__(self) -> None:
        self.router = Host()
        self.router.ip(
            "link set lo up",
            f"address add {self.gateway}/32 dev lo",
            f"route add local {SERVICE_RANGE} dev lo",
            # Connections to a pod that is gone are reset at once.
            "route add local 10.1.0.0/16 dev lo table main",
        )
        with self.router.entered():
            Path("/proc/sys/net/ipv4/ip_forward").write_text("1")
        self.cuts: set[tuple[str, str]] = set()
        self._numbers = itertools.count(1)

    def new_address(self) -> str:
        high, low = divmod(next(self._numbers), 250)
        return f"10.1.{high}.{low + 1}"

    @contextmanager
    def attached(self, address: str) -> Iterator[Host]:
        host = Host()
        self.router.ip(
            f"link add name {address} up type veth peer name eth0 netns {host.path}",
            f"route add {address}/32 dev {address} src {self.gateway}",
        )
        try:
            host.ip(
                "link set lo up",
                "link set eth0 up",
                f"address add {address}/32 dev eth0",
                f"route add default via {self.gateway} dev eth0 onlink",
            )
            yield host
        finally:
            self.router.ip(f"link delete dev {address}")
            host.close()

    def cut(self, some: Iterable[str], others: Iterable[str]) -> None:
        """Has the router drop, without a word, what these addresses send to each other."""
        pairs = set(itertools.product(some, others))
        pairs = (pairs | {(second, first) for first, second in pairs}) - self.cuts
        self.router.ip(*(f"rule add from {a} to {b} blackhole" for a, b in pairs))
        self.cuts |= pairs

    def heal(self) -> None:
        self.router.ip(*(f"rule delete from {a} to {b} blackhole" for a, b in self.cuts))
        self.cuts = set()

    def close(self) -> None:
        self.router.close()
