"""A cluster of Slotwise and one of Redis in the same shape, which are given the same commands."""

from __future__ import annotations

import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from support.cluster import SLOTS, Cluster, Member, slot_of, tag_in
from support.fleet import Fleet
from support.servers import wait_until
from support.wire import Command, Connection, Reply, flatten, show

Rule = Callable[[Reply], object]
"""Leaves out of a reply what may differ."""

GET = "\"return redis.call('GET', ARGV[1])\""
SET = "\"return redis.call('SET', ARGV[1], 1)\""
BOTH = "return {redis.pcall('INCR', ARGV[1]), redis.pcall('INCR', ARGV[2])}"
READS = "return {redis.pcall('GET', ARGV[1]), redis.pcall('GET', ARGV[2])}"


def script(body: str, flags: str | None = None) -> str:
    """An argument for EVAL, with a shebang line unless `flags` is None."""
    return f'"{body}"' if flags is None else f'"#!lua flags={flags}\\n{body}"'


def form_twins(fleet: Fleet) -> Sequence[Cluster]:
    """Ours, then Redis's. Each has two primaries with a replica, and our second has one shard."""
    clusters = Cluster(fleet), Cluster(fleet)
    for kind in ("slotwise", "slotwise-1", "slotwise-2", "slotwise-1"):
        clusters[0].start(kind)
        clusters[1].start("redis")
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda it: it.form(it.nodes[:2], it.nodes[2:]), clusters))
    return clusters


class Side:
    """One cluster, seen from the primary `home`.

    In commands, `{here}`, `{also}` and `{open}` are hash tags in slots of `home`, and `{away}`
    is one of `other`. `$here` is that slot, `$home` a node's ID, and `$home_port` its port.
    """

    def __init__(self, cluster: Cluster, home: int, protocol: int) -> None:
        self.cluster, self._protocol = cluster, protocol
        self.home, self.other = cluster.nodes[home], cluster.nodes[1 - home]
        self.replica, far = cluster.nodes[2 + home], cluster.nodes[3 - home]
        self.nodes = {"home": self.home, "other": self.other, "replica": self.replica, "far": far}
        self._connections: dict[str, Connection] = {}
        first, away = home * SLOTS // 2, (1 - home) * SLOTS // 2
        starts = {"here": first + 100, "also": first + 300, "open": first + 500, "away": away + 100}
        tags = {name: tag_in(range(start, start + 100)) for name, start in starts.items()}
        self.slots = {name: slot_of(tag) for name, tag in tags.items()}
        self._own: dict[str, str] = {}
        for name, node in self.nodes.items():
            self._own[f"${name}_port"], self._own[f"${name}_bus"] = (
                str(node.port),
                str(node.bus_port),
            )
            self._own[f"${name}"] = node.id
        self._shard_ids = [node.run("CLUSTER", "MYSHARDID") for node in (self.home, self.other)]
        self._words = self._own | {f"{{{name}}}": tag for name, tag in tags.items()}
        self._words |= {f"${name}": str(slot) for name, slot in self.slots.items()}

    def node(self, client: str) -> Member:
        """A client is named after its node, with any digits after that."""
        return self.nodes[client.rstrip("0123456789")]

    def connection(self, client: str) -> Connection:
        if client not in self._connections:
            self._connections[client] = Connection(self.node(client).port, self._protocol)
        return self._connections[client]

    def hang_up(self) -> None:
        while self._connections:
            self._connections.popitem()[1].close()

    def commands(self, text: str) -> list[Command]:
        """Commands end at a semicolon or a line's end, and are split as a shell does it."""
        text = re.sub(r"\$\w+|\{\w+\}", lambda word: self._words.get(word[0], word[0]), text)
        lines = filter(None, map(shlex.split, re.split(r"[;\n]", text)))
        return [flatten([arg.replace("\\n", "\n") for arg in line]) for line in lines]

    def neutral(self, reply: Reply) -> Reply:
        """With names in place of this cluster's IDs and ports."""
        if reply.is_aggregate:
            return reply.holding(map(self.neutral, reply.value))
        if reply.value is None:
            return reply
        text = str(reply.value) if reply.kind == ":" else reply.value.decode("latin-1")
        for name, own in self._own.items():
            text = re.sub(rf"\b{own}\b", name, text)
        for number, own in enumerate(self._shard_ids):
            text = text.replace(own, f"$shard{number}")
        is_number = reply.kind == ":" and not text.startswith("$")
        return reply if is_number else Reply(reply.kind, text.encode("latin-1"))

    def open_slot(self) -> None:
        self.cluster.open_slot(self.slots["open"], self.home, self.other)

    def close_slot(self) -> None:
        self.cluster.close_slot(self.slots["open"], self.home, self.other)
        self.cluster.settle()

    def catch_up(self) -> None:
        self.replica.catch_up_with(self.home)

    def restore(self) -> None:
        self.hang_up()
        for node in (self.home, self.other):
            node.run("FLUSHALL")
            node.run("CLUSTER", "SETSLOT", self.slots["open"], "STABLE")
        self.home.call("CLUSTER", "ADDSLOTS", self.slots["also"])
        if self.cluster.owner(self.slots["open"]) is not self.home:
            self.cluster.move_slot(self.slots["open"], self.home)
        self.cluster.settle()


class Twins:
    def __init__(self, sides: Sequence[Side], is_pipelined: bool) -> None:
        self.sides, self._is_pipelined = sides, is_pipelined
        self.differences: list[str] = []
        self.codes: set[str] = set()
        """The first words of Redis's errors."""

    def each(self, action: Callable[[Side], object]) -> None:
        for side in self.sides:
            action(side)

    def say(self, client: str, text: str, rule: Rule = lambda reply: reply) -> None:
        """Compares the replies to some commands."""
        replies = []
        for side in self.sides:
            connection, commands = side.connection(client), side.commands(text)
            is_pipelined = self._is_pipelined
            replies.append(
                connection.pipeline(commands) if is_pipelined else [*map(connection.call, commands)]
            )
        for index, pair in enumerate(zip(*replies, strict=True)):
            latest = "; ".join(map(show, commands[max(index - 4, 0) : index + 1]))
            self._compare(f"{client}> {latest}", pair, rule)

    def set_up(self, client: str, text: str) -> None:
        """Commands that must succeed, each of which takes effect before the next is sent."""
        for side in self.sides:
            for command in side.commands(text):
                side.node(client).run(command)

    def open_with_keys(self) -> None:
        """Opens the slot, and moves `gone` and `gone2` but not `stay` and `stay2`."""
        self.set_up("home", "MSET {open}stay 1 {open}stay2 2 {open}gone 3 {open}gone2 4")
        self.each(Side.open_slot)
        self.set_up("home", "MIGRATE 127.0.0.1 $other_port '' 0 9000 KEYS {open}gone {open}gone2")

    def block(self, client: str, text: str) -> None:
        for side in self.sides:
            node = side.node(client)
            blocked = int(node.info()["blocked_clients"])
            side.connection(client).send(*side.commands(text))
            node.wait_for(blocked_clients=blocked + 1)

    def read(self, client: str, count: int = 1) -> None:
        """Compares what a client is sent next."""
        for _ in range(count):
            pair = [side.connection(client).read() for side in self.sides]
            self._compare(f"{client} reads", pair, lambda reply: reply)

    def wait_for(self, client: str, command: str, text: str) -> None:
        """Waits until the reply to a command holds the text."""
        for side in self.sides:

            def has_text(side: Side = side) -> bool:
                return text in repr(side.neutral(side.connection(client).call(command.split())))

            wait_until(f"{command} on {client} has {text}", has_text)

    def _compare(self, what: str, pair: Sequence[Reply], rule: Rule) -> None:
        if pair[1].is_error:
            self.codes.add(pair[1].value.decode().split()[0])
        ours, theirs = (rule(side.neutral(it)) for side, it in zip(self.sides, pair, strict=True))
        if ours != theirs:
            self.differences.append(f"{what}\n   ours: {ours}\n  Redis: {theirs}")


@contextmanager
def compared(
    clusters: Sequence[Cluster], home: int, protocol: int, is_pipelined: bool, codes: str = ""
) -> Iterator[Twins]:
    """No reply in the block may differ, and Redis must answer with each of the error `codes`."""
    twins = Twins([Side(cluster, home, protocol) for cluster in clusters], is_pipelined)
    try:
        yield twins
    finally:
        print(*twins.differences[:40], sep="\n")
        twins.each(Side.restore)
    assert not twins.differences, f"{len(twins.differences)} replies differ"
    assert twins.codes >= set(codes.split())
