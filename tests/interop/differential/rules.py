"""Ways to compare replies that may rightly differ between two correct servers.

A rule gets the command, Slotwise's reply and Redis's, and says whether they agree. It is asked
only when the replies are not equal and neither is an error.
"""

from collections.abc import Callable

from support.wire import Command, Reply

Rule = Callable[[Command, Reply, Reply], bool]

CLOCK_SLACK = 60
"""Seconds by which the servers' readings of the clock may differ: far below any drawn time."""


def equal_after(normalise: Callable[[Reply], object]) -> Rule:
    return lambda _command, ours, theirs: normalise(ours) == normalise(theirs)


def sort_items(reply: Reply) -> Reply:
    if reply.kind == "%":
        return sort_pairs(reply)
    return reply.holding(sorted(reply.value, key=repr)) if reply.is_aggregate else reply


def sort_pairs(reply: Reply) -> Reply:
    if not reply.is_aggregate or len(reply.value) % 2:
        return reply
    return reply.holding(item for pair in sorted(reply.pairs(), key=repr) for item in pair)


def shape(reply: Reply) -> object:
    """A reply's wire types and lengths, without its content."""
    return reply.kind, [*map(shape, reply.value)] if reply.is_aggregate else reply.value is None


unordered = equal_after(sort_items)
"""The same items in any order."""

unordered_pairs = equal_after(sort_pairs)
"""The same pairs in any order, in a map or a flat array."""

random_choice = equal_after(shape)
"""Any content, in the same wire types and lengths."""


def within(slack: int) -> Rule:
    """Integers at any depth may differ by `slack`, but for negative ones, which are codes."""

    def close(command: Command, ours: Reply, theirs: Reply) -> bool:
        if ours.kind != theirs.kind:
            return False
        if ours.is_aggregate and theirs.is_aggregate and len(ours.value) == len(theirs.value):
            return all(close(command, *p) for p in zip(ours.value, theirs.value, strict=True))
        if ours.kind == ":" and min(ours.value, theirs.value) >= 0:
            return bool(abs(ours.value - theirs.value) <= slack)
        return ours == theirs

    return close


clock_seconds = within(CLOCK_SLACK)
clock_milliseconds = within(CLOCK_SLACK * 1000)
