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
        setup = Setup((), (), protocol=2, events=None)
        ours, theirs = CountingSide(slotwise, setup), CountingSide(redis, setup)
        trial = Trial(ours, theirs, compares_effects=False)
        differences = []
        for step in generate([name], 0, STEPS):
            for command in step:
                trial.play(command)
                if not 0 <= ours.changes - theirs.changes <= uncounted(command, theirs.changes):
                    differences.append(f"{ours.changes} for {theirs.changes}: {show(command)}")
        assert not differences, "\n".join(differences)
