"""Sets."""

import re

from differential import Draw, Family, Together, rules
from support.wire import Command, Reply

family = Family("set")

WHOLE_SCAN = ("COUNT", 100_000)
"""Makes one call scan any collection here, as the servers' cursors mean different things."""


def is_partial_scan(command: Command) -> bool:
    return b"100000" not in command or re.fullmatch(rb"-?[1-9]\d*", command[2]) is not None


def is_huge_draw(command: Command) -> bool:
    return any(re.fullmatch(rb"-\d{5,}", count) for count in command[2:3])


def scanned(reply: Reply) -> object:
    return reply.value[0], rules.sort_items(reply.value[1])


def pop_the_same(command: Command, ours: Reply, theirs: Reply) -> list[object]:
    def members(reply: Reply) -> list[bytes]:
        return [item.value for item in reply.value] if reply.is_aggregate else [reply.value]

    key = command[1]
    return [["SADD", key, members(ours)], ["SREM", key, members(theirs)]]


family.rules |= dict.fromkeys(("SMEMBERS", "SINTER", "SUNION", "SDIFF"), rules.unordered)
family.rules |= dict.fromkeys(("SPOP", "SRANDMEMBER"), rules.random_choice)
family.rules["SSCAN"] = rules.equal_after(scanned)
family.avoid |= {"SRANDMEMBER": is_huge_draw, "SSCAN": is_partial_scan}
family.realign["SPOP"] = pop_the_same


def members(d: Draw) -> object:
    """Often integers only, which have an encoding of their own."""
    reach = 1000 if d.large else 8
    return d.batch(d.one_of(d.member, d.member, d.integer, lambda: d.randrange(reach)))


def store(d: Draw) -> str:
    return d.one_of("SINTERSTORE", "SUNIONSTORE", "SDIFFSTORE")


@family.command(weight=8)
def sadd(d: Draw) -> object:
    return ["SADD", d.key(), members(d)]


@family.command(mutate=False)
def encoding(d: Draw) -> object:
    key = d.key()
    writes = d.several(lambda: [d.one_of("SADD", "SADD", "SREM"), key, members(d)])
    return Together(["DEL", key], *writes, ["OBJECT", "ENCODING", key])


family.add(
    lambda d: [d.one_of("SREM", "SMISMEMBER"), d.key(), members(d)],
    lambda d: ["SISMEMBER", d.key(), d.member()],
    lambda d: [d.one_of("SCARD", "SMEMBERS"), d.key()],
    lambda d: ["SMOVE", d.key(), d.key(), d.member()],
    lambda d: [d.one_of("SINTER", "SUNION", "SDIFF"), d.keys(4)],
    lambda d: [store(d), d.key(), d.keys()],
    weight=2,
)
family.add(
    lambda d: ["SINTERCARD", d.counted_keys(), d.maybe("LIMIT", d.count())],
    lambda d: ["SPOP", d.key(), d.maybe(d.count(), p=0.6)],
    lambda d: ["SRANDMEMBER", d.key(), d.maybe(d.index(), p=0.8)],
    lambda d: ["SSCAN", d.key(), 0, WHOLE_SCAN, d.maybe("MATCH", d.pattern())],
)
