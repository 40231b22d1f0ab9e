"""Plays one sequence on a fresh Slotwise and a fresh Redis, and finds their first difference."""

from collections.abc import Sequence
from dataclasses import dataclass

from differential import rules
from differential.family import Reader, catalogue, names_of
from differential.rules import Rule
from differential.sequence import Step
from support.servers import Server, running, wait_until
from support.wire import Command, Connection, Reply, flatten, show

BLOCKED_AFTER = 0.05
"""Seconds of silence after which a command is taken to be blocked, and made to time out."""

DATABASES = 16
MARKER = b"__keyspace-marker"
QUEUED = Reply("+", b"QUEUED")

READERS: dict[str, Reader] = {
    "string": lambda key: [(["GET", key], None)],
    "list": lambda key: [(["LRANGE", key, 0, -1], None)],
    "set": lambda key: [(["SMEMBERS", key], rules.unordered)],
    "hash": lambda key: [(["HGETALL", key], rules.unordered_pairs)],
    "zset": lambda key: [(["ZRANGE", key, 0, -1, "WITHSCORES"], None)],
    "stream": lambda key: [(["XRANGE", key, "-", "+"], None), (["XINFO", "GROUPS", key], None)],
}


@dataclass(frozen=True)
class Setup:
    slotwise: Sequence[str]
    redis: Sequence[str]
    protocol: int
    events: str | None
    """If set, notifications of these classes and broken WATCHes are compared as well."""


@dataclass
class Difference(Exception):
    subject: str
    command: Command
    ours: object
    theirs: object
    steps_played: int = 0

    def __str__(self) -> str:
        return (
            f"{self.subject} {show(self.command)}\n   redis: {self.theirs}\nslotwise: {self.ours}"
        )


class Side:
    """One server, with the connection under test and those that observe it."""

    def __init__(self, server: Server, setup: Setup) -> None:
        self.client = server.connect(setup.protocol)
        self.client_id = self.client.call("CLIENT", "ID").value
        self.admin = server.connect()
        self.watcher = server.connect()
        self.listener = server.connect()
        if setup.events:
            self.admin.expect_success("CONFIG", "SET", "notify-keyspace-events", setup.events)
            self.listener.expect_success("PSUBSCRIBE", "__*")

    def call(self, command: Command) -> Reply:
        self.client.send(command)
        wait_until(f"{show(command)} is answered", self._answered)
        return self.client.read()

    def _answered(self) -> bool:
        if self.client.has_reply_within(BLOCKED_AFTER):
            return True
        self.admin.call("CLIENT", "UNBLOCK", self.client_id)
        return False

    def watch(self, keys: Command) -> None:
        self.watcher.expect_success("WATCH", keys)

    def watch_is_broken(self) -> bool:
        return self.watcher.pipeline([(b"MULTI",), (b"EXEC",)])[1].value is None

    def notifications(self) -> list[tuple[Reply, ...]]:
        """The messages since the last call. Messages keep their order, so a marker ends them."""
        self.admin.expect_success("PUBLISH", MARKER, "")
        messages = []
        while (message := self.listener.read().value[2:])[0].value != MARKER:
            messages.append(message)
        return messages


class Trial:
    def __init__(self, ours: Side, theirs: Side, compares_effects: bool) -> None:
        self.ours, self.theirs = ours, theirs
        self.compares_effects = compares_effects
        self.queued: list[Command] = []
        self.command: Command = ()

    def play(self, command: Command) -> None:
        self.command = command
        if self.compares_effects:
            # Any argument may be a key. EXEC's are those of the commands that it runs.
            keys = flatten("", [sent[1:20] for sent in (*self.queued, command)])
            self.theirs.watch(keys)
            self.ours.watch(keys)
        theirs, ours = self.theirs.call(command), self.ours.call(command)

        exchanges = self._exchanges(command, ours, theirs)
        for exchange in exchanges:
            if not _agree(_rule_for(exchange[0]), *exchange):
                raise Difference("reply to", *exchange)
        if self.compares_effects:
            is_broken = self.ours.watch_is_broken()
            is_broken_in_redis = self.theirs.watch_is_broken()
            notifications = self.theirs.notifications()
            if is_broken or notifications or names_of(command)[1] not in catalogue().idle_signals:
                self._compare("WATCH broken by", is_broken, is_broken_in_redis)
            self._compare("notifications of", self.ours.notifications(), notifications)
        for exchange in exchanges:
            self._realign(*exchange)

    def _compare(self, subject: str, ours: object, theirs: object) -> None:
        if ours != theirs:
            raise Difference(subject, self.command, ours, theirs)

    def _exchanges(
        self, command: Command, ours: Reply, theirs: Reply
    ) -> list[tuple[Command, Reply, Reply]]:
        """Pairs commands with their replies: for EXEC, the queued commands with its items."""
        name = command[0].upper()
        if theirs == QUEUED:
            self.queued.append(command)
        elif name in (b"EXEC", b"DISCARD", b"RESET") and (name == b"EXEC" or not theirs.is_error):
            queued, self.queued = self.queued, []
            if all(
                r.kind == "*" and r.value and len(r.value) == len(queued) for r in (ours, theirs)
            ):
                return list(zip(queued, ours.value, theirs.value, strict=True))
        return [(command, ours, theirs)]

    def _realign(self, command: Command, ours: Reply, theirs: Reply) -> None:
        realign = catalogue().realign.get(command[0].decode("latin-1").upper())
        if realign is None or ours == theirs:
            return
        for side in (self.ours, self.theirs):
            for repair in realign(command, ours, theirs):
                side.client.expect_success(repair)
            if self.compares_effects:
                side.notifications()

    def compare_data(self) -> None:
        readers = READERS | catalogue().readers
        for database in range(DATABASES):
            self._read(["SELECT", database])
            for key in self._read(["KEYS", "*"], rules.unordered).value:
                kind = self._read(["TYPE", key.value]).value.decode()
                self._read(["PEXPIRETIME", key.value], rules.clock_milliseconds)
                for command, rule in readers[kind](key.value):
                    self._read(command, rule)

    def _read(self, parts: object, rule: Rule | None = None) -> Reply:
        self.command = command = flatten(parts)
        admins: tuple[Connection, Connection] = (self.ours.admin, self.theirs.admin)
        ours, theirs = (admin.call(command) for admin in admins)
        if not _agree(rule, command, ours, theirs):
            raise Difference("final data, read by", command, ours, theirs)
        return theirs


def _rule_for(command: Command) -> Rule | None:
    declared = catalogue().rules
    return next((declared[name] for name in names_of(command) if name in declared), None)


def _agree(rule: Rule | None, command: Command, ours: Reply, theirs: Reply) -> bool:
    if ours == theirs:
        return True
    if rule is None or ours.is_error or theirs.is_error or QUEUED in (ours, theirs):
        return False
    return rule(command, ours, theirs)


def first_difference(setup: Setup, steps: Sequence[Step]) -> Difference | None:
    with running(setup.slotwise) as slotwise, running(setup.redis) as redis:
        trial = Trial(Side(slotwise, setup), Side(redis, setup), setup.events is not None)
        played = 0
        try:
            for step in steps:
                played += 1
                for command in step:
                    trial.play(command)
            trial.compare_data()
        except Difference as difference:
            difference.steps_played = played
            return difference
        except OSError as error:
            return Difference(
                f"{error}, in", trial.command, slotwise.output(), redis.output(), played
            )
    return None
