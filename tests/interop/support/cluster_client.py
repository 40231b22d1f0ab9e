"""A cluster client, and a writer that can tell whether a cluster has kept what it acknowledged."""

from __future__ import annotations

import random
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

from support.cluster import Cluster, Member, slot_of
from support.servers import wait_until
from support.wire import PATIENCE, Command, Connection, Reply, flatten

_PASSING = (b"TRYAGAIN", b"CLUSTERDOWN", b"LOADING", b"MASTERDOWN")


class Client:
    """Follows redirections, and repeats a command that is refused for the time being."""

    def __init__(self, cluster: Cluster) -> None:
        self.refusals: Counter[str] = Counter()
        """How often it has had each code, such as `ASK`."""
        self.latest_refusal = ""
        """The last one that was no redirection."""
        self._known = {node.address for node in cluster.nodes}
        self._owners: dict[int, str] = {}
        self._connections: dict[str, Connection] = {}

    def close(self) -> None:
        while self._connections:
            self._connections.popitem()[1].close()

    def call(self, key: str | bytes, *parts: object) -> Reply:
        """Runs a command where `key` is."""
        return self.pipeline(key, [flatten(*parts)])[0]

    def pipeline(self, key: str | bytes, commands: Sequence[Command]) -> list[Reply]:
        """Sends all the commands to where the first is accepted.

        After an `OSError`, nobody knows whether they have run.
        """
        slot, asked, deadline = slot_of(key), None, time.monotonic() + 3 * PATIENCE
        while True:
            address = asked or self._owners.get(slot) or random.choice(list(self._known))
            try:
                asking: list[Command] = [(b"ASKING",)] if asked else []
                replies = self._connect(address).pipeline([*asking, *commands])[len(asking) :]
            except OSError as error:
                self._owners.pop(slot, None)
                if connection := self._connections.pop(address, None):
                    connection.close()
                    raise
                replies = [Reply("-", f"CLUSTERDOWN {error}".encode())]
            refusal, asked = replies[0].value if replies[0].is_error else b"", None
            if not refusal.startswith((b"MOVED ", b"ASK ", *_PASSING)):
                return replies
            if time.monotonic() > deadline:
                raise RuntimeError(f"{address} still refuses {commands[0]}: {refusal!r}")
            code, *_, target = refusal.decode().split()
            self.refusals[code] += 1
            if code == "MOVED":
                self._owners[slot] = target
                self._known.add(target)
            elif code == "ASK":
                asked = target
            else:
                self.latest_refusal = f"{address} on slot {slot}: {refusal!r}"
                self._owners.pop(slot, None)
                time.sleep(0.02)

    def _connect(self, address: str) -> Connection:
        if address not in self._connections:
            host, port = address.rsplit(":", 1)
            self._connections[address] = Connection(int(port), host=host)
        return self._connections[address]


class Writer:
    """Pushes rising numbers onto lists. Some pushes create a key, and fewer as the keys grow."""

    def __init__(self, cluster: Cluster, tags: Sequence[str], replicas: int) -> None:
        self.client = Client(cluster)
        self.replicas = replicas
        """How many replicas must confirm a write for it to count as acknowledged."""
        self.acknowledged: list[tuple[str, int]] = []
        self.in_doubt: set[int] = set()
        """The writes whose connection broke, or that too few replicas confirmed."""
        self.is_over = threading.Event()
        self._cluster, self._tags, self._keys = cluster, tags, list[str]()

    def go_on(self, writes: int = 40) -> None:
        """Waits until that many more writes are acknowledged."""
        goal = len(self.acknowledged) + writes
        wait_until(
            "more is written",
            lambda: len(self.acknowledged) >= goal or self.is_over.is_set(),
            3 * PATIENCE,
        )

    def run(self) -> None:
        rng, number = random.Random(0), 0
        prefix = f"written:{random.getrandbits(32):x}"
        try:
            while not self.is_over.wait(0.004):
                number += 1
                if rng.random() < 30 / (30 + len(self._keys)):
                    self._keys.append(f"{prefix}:{rng.choice(self._tags)}{number}")
                    self._write(self._keys[-1], number)
                else:
                    self._write(rng.choice(self._keys), number)
        finally:
            self.is_over.set()
            self.client.close()

    def _write(self, key: str, number: int) -> None:
        waiting = [flatten("WAIT", self.replicas, 200)] if self.replicas else []
        try:
            pushed, *waited = self.client.pipeline(key, [flatten("RPUSH", key, number), *waiting])
        except OSError:
            self.in_doubt.add(number)
            return
        assert not pushed.is_error, pushed
        if all(not reply.is_error and reply.value >= self.replicas for reply in waited):
            self.acknowledged.append((key, number))
        else:
            self.in_doubt.add(number)

    def verify(self) -> None:
        """Each acknowledged write is there once and in order, and each refused one is not."""
        expected = defaultdict(list)
        for key, number in self.acknowledged:
            expected[key].append(number)
        unseen = set(self._keys)
        for node in self._cluster.primaries():
            slots = node.myself().slots
            keys = [key for key in self._keys if any(slot_of(key) in it for it in slots)]
            unseen -= set(keys)
            for key, found in zip(keys, _lists(node, keys), strict=True):
                certain = [number for number in found if number not in self.in_doubt]
                assert certain == expected[key], f"{node} has {found} in {key}, not {expected[key]}"
                assert found == sorted(set(found)), f"{node} has {found} in {key}"
        assert not unseen, f"no node serves {unseen}"


def _lists(node: Member, keys: Sequence[str]) -> Iterator[list[int]]:
    for start in range(0, len(keys), 500):
        reads = [flatten("LRANGE", key, 0, -1) for key in keys[start : start + 500]]
        for reply in node.connection.pipeline(reads):
            assert not reply.is_error, reply
            yield [int(item.value) for item in reply.value]


@contextmanager
def writing(cluster: Cluster, tags: Sequence[str] = ("",), replicas: int = 0) -> Iterator[Writer]:
    """A client writes from before the block until after it, and then its writes are verified.

    Its keys have the hash `tags`, where an empty one stands for any slot.
    """
    writer = Writer(cluster, tags, replicas)
    with ThreadPoolExecutor() as pool:
        running = pool.submit(writer.run)
        try:
            writer.go_on()
            yield writer
            writer.go_on()
        finally:
            writer.is_over.set()
    running.result()
    writer.verify()


@contextmanager
def connected(cluster: Cluster) -> Iterator[Client]:
    with closing(Client(cluster)) as client:
        yield client
