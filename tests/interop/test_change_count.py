"""Save points fire when Redis's would, because each command counts as many changes as there."""

import re

import pytest

from differential.sequence import generate
from differential.trial import Setup, Side, Trial
from support.servers import running
from support.wire import Command, Reply, show

FAMILIES = [
    *("arrays", "bitmaps", "geo", "hashes", "hyperloglog", "keys", "lists"),
    *("sets", "sort", "sorted_sets", "streams", "strings"),
]
STEPS = 600
SETUP = Setup((), (), protocol=2, events=None)


class CountingSide(Side):
    changes = 0
    """What the last command added to the count."""

    def call(self, command: Command) -> Reply:
        before = self._total()
        reply = super().call(command)
        self.changes = self._total() - before
        return reply

    def _total(self) -> int:
        info = self.admin.call("INFO", "persistence").value
        return int(re.findall(rb"rdb_changes_since_last_save:(\d+)", info)[0])


def uncounted(command: Command, counted: int) -> int:
    """How many writes Redis may have left out of its count, though they belong in the log."""
    match [word.upper() for word in command]:
        case [b"XREADGROUP", *rest] if b"STREAMS" in rest:
            # Reading a consumer's history raises the delivery counts.
            streams = rest[rest.index(b"STREAMS") + 1 :]
            return sum(start != b">" for start in streams[len(streams) // 2 :])
        case [b"BITFIELD" | b"FLUSHDB" | b"FLUSHALL", *_] if counted == 0:
            # Padding for a write that overflowed, and a flush of nothing.
            return 1
        case _:
            return 0


@pytest.mark.parametrize("name", FAMILIES)
def test_random_commands(name, slotwise_program, redis_program):
    with running(slotwise_program) as slotwise, running(redis_program) as redis:
        ours, theirs = CountingSide(slotwise, SETUP), CountingSide(redis, SETUP)
        trial = Trial(ours, theirs, compares_effects=False)
        differences = []
        for step in generate([name], 0, STEPS):
            for command in step:
                trial.play(command)
                if not 0 <= ours.changes - theirs.changes <= uncounted(command, theirs.changes):
                    differences.append(f"{ours.changes} for {theirs.changes}: {show(command)}")
        assert not differences, "\n".join(differences)


def test_persisting_several_fields(server, oracle):
    sides = [CountingSide(each, SETUP) for each in (server, oracle)]
    for command in (b"HPERSIST h", b"HGETEX h PERSIST"):
        for side in sides:
            side.call(tuple(b"HSETEX h EX 100 FIELDS 2 a 1 b 2".split()))
            side.call((*command.split(), b"FIELDS", b"2", b"a", b"b"))
        assert sides[0].changes == sides[1].changes > 0
