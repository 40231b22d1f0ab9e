"""Clusters of any mix of Slotwise and Redis nodes."""

from __future__ import annotations

import binascii
import itertools
import os
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from support.contents import contents
from support.fleet import Fleet, Node, configuration
from support.servers import Server, claimed_port, running, wait_until
from support.wire import PATIENCE, Connection

SLOTS = 16384

NODE_TIMEOUT = 4000
"""Milliseconds. A busy machine gets no node suspected, and news spreads within half of it."""

SHORT_NODE_TIMEOUT = 1500
"""For the time in which a test waits for a failure to be noticed."""


def slot_of(key: str | bytes) -> int:
    name = key.encode() if isinstance(key, str) else key
    tag, is_closed, _ = name.partition(b"{")[2].partition(b"}")
    return binascii.crc_hqx(tag if tag and is_closed else name, 0) % SLOTS


def tag_in(slots: range) -> str:
    """A hash tag, with its braces, for one of these slots."""
    return next(tag for n in itertools.count() if slot_of(tag := f"{{{n}}}") in slots)


@dataclass(frozen=True)
class Peer:
    """A line of CLUSTER NODES."""

    flags: frozenset[str]
    primary: str | None
    epoch: int
    slots: tuple[range, ...]

    @staticmethod
    def parse(line: str) -> Peer:
        _, _, flags, primary, _, _, epoch, _, *slots = line.split()
        ends = (text.split("-") for text in slots if not text.startswith("["))
        ranges = tuple(range(int(end[0]), int(end[-1]) + 1) for end in ends)
        follows = None if primary == "-" else primary
        return Peer(frozenset(flags.split(",")), follows, int(epoch), ranges)


class Member(Node):
    def __init__(self, server: Server, kind: str, bus_port: int, tls_port: int | None) -> None:
        super().__init__(server)
        self.peer_port = tls_port or self.port
        """The clients' port that other nodes use."""
        self.kind, self.host, self.bus_port = kind, server.host, bus_port
        self.address = f"{self.host}:{self.port}"
        self.id: str = self.run("CLUSTER", "MYID")

    def __repr__(self) -> str:
        return f"<{self.kind} on {self.port}, {self.id:.8}>"

    @property
    def is_running(self) -> bool:
        return self.server.process.poll() is None

    def cluster_info(self) -> dict[str, str]:
        return dict(line.split(":", 1) for line in self.run("CLUSTER", "INFO").splitlines())

    def is_up(self) -> bool:
        return self.cluster_info()["cluster_state"] == "ok"

    def view(self) -> dict[str, Peer]:
        """The nodes that it knows, by their IDs."""
        return {line[:40]: Peer.parse(line) for line in self.run("CLUSTER", "NODES").splitlines()}

    def myself(self) -> Peer:
        return self.view()[self.id]

    def is_primary(self) -> bool:
        return self.info()["role"] == "master" and "master" in self.myself().flags

    def slot_count(self) -> int:
        return sum(map(len, self.myself().slots))

    def tag(self) -> str:
        """A hash tag for a slot that it owns."""
        return tag_in(max(self.myself().slots, key=len))

    def meet(self, other: Member) -> None:
        self.run("CLUSTER", "MEET", other.host, other.peer_port, other.bus_port)

    def replicate(self, primary: Member) -> None:
        wait_until(f"{self} knows {primary}", lambda: primary.id in self.view())
        self.run("CLUSTER", "REPLICATE", primary.id)

    def contents(self) -> dict[object, object]:
        with closing(Connection(self.port, host=self.host)) as connection:
            connection.expect_success("READONLY")
            return contents(connection, databases=1)


class Cluster:
    """Primaries with equal ranges of slots, in order, and replicas that are dealt out to them.

    The settings go to every node. Without `primaries`, it is only a list of nodes to `start`.
    """

    def __init__(
        self,
        fleet: Fleet,
        primaries: Sequence[str] = (),
        replicas: Sequence[str] = (),
        **settings: object,
    ) -> None:
        self.fleet, self.settings = fleet, settings
        self.nodes: list[Member] = []
        if primaries:
            self.form(list(map(self.start, primaries)), list(map(self.start, replicas)))

    def start(
        self, kind: str, data: Path | None = None, host: str = "127.0.0.1", **settings: object
    ) -> Member:
        """Starts a node that has met no other. `settle` expects it to have joined."""
        bus_port = self.fleet.enter_context(claimed_port())
        usual = {"cluster_enabled": "yes", "cluster_port": bus_port, "bind": host}
        usual |= {"cluster_node_timeout": NODE_TIMEOUT}
        settings, tls_port = usual | self.settings | settings, None
        if settings.get("tls_cluster") == "yes":
            settings["tls_port"] = tls_port = self.fleet.enter_context(claimed_port())
        file = configuration(settings)
        server = self.fleet.launch(kind, file, data=data, host=host).server
        self.nodes.append(Member(server, kind, bus_port, tls_port))
        return self.nodes[-1]

    def form(self, primaries: Sequence[Member], replicas: Sequence[Member] = ()) -> None:
        for index, node in enumerate(primaries):
            first, end = (SLOTS * n // len(primaries) for n in (index, index + 1))
            node.run("CLUSTER", "ADDSLOTSRANGE", first, end - 1)
        for epoch, node in enumerate([*replicas, *primaries], 1):
            node.run("CLUSTER", "SET-CONFIG-EPOCH", epoch)
        # Gossip would take seconds to introduce them.
        for node, other in itertools.combinations([*primaries, *replicas], 2):
            node.meet(other)
        for replica, primary in zip(replicas, itertools.cycle(primaries)):
            replica.replicate(primary)
        self.settle()

    def add(self, kind: str, replica_of: Member | None = None, **settings: Any) -> Member:
        """Starts a node and has it join, as a replica or as a primary without slots."""
        others, node = self.running(), self.start(kind, **settings)
        for other in others:
            node.meet(other)
        if replica_of:
            node.replicate(replica_of)
        self.settle()
        return node

    def running(self) -> list[Member]:
        return [node for node in self.nodes if node.is_running]

    def primaries(self) -> list[Member]:
        """The running nodes that own slots, in the order of their first slots."""
        owners = [(slots[0].start, n) for n in self.running() if (slots := n.myself().slots)]
        return [node for _, node in sorted(owners, key=lambda owner: owner[0])]

    def replicas_of(self, primary: Member) -> list[Member]:
        return [node for node in self.running() if node.myself().primary == primary.id]

    def owner(self, key: str | bytes | int) -> Member:
        """The one running node that claims a slot, or a key's slot."""
        slot = key if isinstance(key, int) else slot_of(key)
        [node] = (n for n in self.running() if any(slot in slots for slots in n.myself().slots))
        return node

    def configure(self, **settings: object) -> None:
        for node in self.running():
            node.configure(**settings)

    def settle(self) -> None:
        """Waits until the running nodes agree, are up, and have their replicas attached."""
        try:
            wait_until("the cluster settles", lambda: not self._unsettled(), 2 * PATIENCE)
        except TimeoutError as error:
            error.add_note(f"because {self._unsettled()}")
            for node in self.running():
                error.add_note(f"{node}\n{node.run('CLUSTER', 'NODES')}")
            raise

    def _unsettled(self) -> str | None:
        views = {node: node.view() for node in self.running()}
        for node, view in views.items():
            if not node.is_up():
                return f"{node} is down"
            if any("handshake" in peer.flags for peer in view.values()):
                return f"{node} is in a handshake"
            for other, own in views.items():
                seen, truth = view.get(other.id), own[other.id]
                if not seen or seen.flags & {"fail", "fail?", "noaddr"}:
                    return f"{node} does not reach {other}"
                if (seen.primary, seen.slots) != (truth.primary, truth.slots):
                    return f"{node} has old news of {other}"
                if truth.slots and seen.epoch != truth.epoch:
                    return f"{node} has an old epoch of {other}"
                if truth.primary == node.id and not _is_attached(other, node):
                    return f"{other} is not attached to {node}"
        return None

    @contextmanager
    def impatient(self) -> Iterator[None]:
        """Within the block, a silent node is soon taken for failed."""
        self.configure(cluster_node_timeout=SHORT_NODE_TIMEOUT)
        yield
        self.configure(cluster_node_timeout=NODE_TIMEOUT)

    def fail_over(self, replica: Member, *options: str) -> None:
        """CLUSTER FAILOVER, repeated as an operator would if an attempt runs out of time."""
        for attempts_left in reversed(range(3)):
            replica.run("CLUSTER", "FAILOVER", options)
            try:
                wait_until(f"{replica} takes over", replica.is_primary, patience=8)
                break
            except TimeoutError:
                if not attempts_left:
                    raise
        self.settle()

    def open_slot(self, slot: int, source: Member, target: Member) -> None:
        target.run("CLUSTER", "SETSLOT", slot, "IMPORTING", source.id)
        source.run("CLUSTER", "SETSLOT", slot, "MIGRATING", target.id)

    def move_keys(self, keys: Iterable[str | bytes], source: Member, target: Member) -> None:
        timeout = int(PATIENCE * 1000)
        source.run("MIGRATE", target.host, target.peer_port, "", 0, timeout, "KEYS", list(keys))

    def close_slot(self, slot: int, source: Member, target: Member) -> None:
        """Moves what is left in an open slot, and gives the slot to `target`."""
        while keys := source.connection.expect_success("CLUSTER", "GETKEYSINSLOT", slot, 100).value:
            self.move_keys((key.value for key in keys), source, target)
        for node in dict.fromkeys([target, source, *self.primaries()]):
            # A source that has lost its last slot may be a replica by now.
            reply = node.call("CLUSTER", "SETSLOT", slot, "NODE", target.id)
            assert reply == "OK" or not node.is_primary(), reply

    def move_slot(self, slot: int, target: Member) -> None:
        """Moves a slot key by key."""
        source = self.owner(slot)
        self.open_slot(slot, source, target)
        self.close_slot(slot, source, target)

    def contents(self) -> dict[object, object]:
        """All primaries' keys. Their replicas must hold the same."""
        found: dict[object, object] = {}
        for primary in self.primaries():
            held = primary.contents()
            for replica in self.replicas_of(primary):
                replica.catch_up_with(primary)
                assert replica.contents() == held, f"{replica} differs from {primary}"
            del held["functions"]
            found |= held
        return found


def _is_attached(replica: Member, primary: Member) -> bool:
    info = replica.info()
    link = info.get("master_port"), info.get("master_link_status")
    return link == (str(primary.peer_port), "up")


def redis_cli(*arguments: object, succeeds: bool = True) -> str:
    """Runs `redis-cli --cluster`, says yes to its questions, and returns its output."""
    program = Path(os.environ["REDIS_SERVER"]).with_name("redis-cli")
    command = [str(program), "--cluster", *map(str, arguments), "--cluster-yes"]
    result = subprocess.run(
        command,
        input="yes\n" * 4,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=6 * PATIENCE,
    )
    assert (result.returncode == 0) == succeeds, result.stdout[-4000:]
    return result.stdout


@contextmanager
def lone_node(program: Sequence[str], data: Path | None = None) -> Iterator[Server]:
    """A server that owns every slot: Slotwise in emulated mode, or Redis as a cluster of one."""
    is_redis = program[0] == os.environ.get("REDIS_SERVER")
    with claimed_port() as bus_port:
        options = ["--cluster-enabled", "yes" if is_redis else "emulated"]
        options += ["--cluster-port", str(bus_port), "--bind", "127.0.0.1"]
        with running([*program, *options], data) as server:
            connection = server.connect()
            if is_redis:
                connection.call("CLUSTER", "ADDSLOTSRANGE", 0, SLOTS - 1)
            wait_until(
                "the cluster is up",
                lambda: b"cluster_state:ok" in connection.call("CLUSTER", "INFO").value,
            )
            yield server
