"""SORT, over collections of a few elements that also name strings and hashes."""

from itertools import pairwise

from differential import Draw, Family
from support.wire import Command

family = Family("sort")

NUMBERS = ("1", "2", "3", "10", "-1.5", "1e1", "0", "-0", "inf", "02")


def element(d: Draw) -> object:
    if d.large and d.chance(0.8):
        return d.randrange(1000)
    return d.one_of("a", "B", "") if d.chance(0.03) else d.choice(NUMBERS)


def weight(d: Draw) -> object:
    return "text" if d.chance(0.03) else d.choice(NUMBERS)


def pattern(d: Draw) -> str:
    return d.one_of("w:*", "w:*", "h:*->f", "h:*->g", "h:*", "w:*->f", "h:*->", "#", "fixed")


def leaves_order_open(command: Command) -> bool:
    """Redis promises no order among equal text weights, nor for an unsorted set."""
    words = [arg.upper() for arg in command[2:]]
    patterns = [after for word, after in pairwise(words) if word == b"BY"]
    if all(b"*" in pattern for pattern in patterns):
        return (
            bool(patterns)
            and b"ALPHA" in words
            and (b"LIMIT" in words or command[1] != b"sort:list")
        )
    return command[1] not in (b"sort:list", b"sort:zset") and b"STORE" not in words


family.avoid["SORT"] = family.avoid["SORT_RO"] = lambda c: len(c) > 1 and leaves_order_open(c)


@family.command(weight=8)
def sort(d: Draw) -> object:
    source = d.one_of("sort:list", "sort:list", "sort:set", "sort:zset", d.key())
    options = d.options(
        ["BY", pattern(d)],
        ["BY", pattern(d)] if d.chance(0.2) else None,
        ["LIMIT", d.index(), d.index()],
        ["GET", pattern(d)],
        ["GET", pattern(d)],
        "ASC",
        "DESC",
        "ALPHA",
        ["STORE", d.key()],
        p=0.35,
    )
    return ["SORT_RO" if d.chance(0.15) else "SORT", source, options]


family.add(
    lambda d: ["RPUSH", "sort:list", d.batch(lambda: element(d))],
    lambda d: ["SADD", "sort:set", d.batch(lambda: element(d))],
    lambda d: ["ZADD", "sort:zset", d.batch(lambda: [d.randrange(5), element(d)])],
    lambda d: ["SET", f"w:{element(d)}", weight(d)],
    lambda d: ["HSET", f"h:{element(d)}", d.one_of("f", "g"), weight(d)],
    lambda d: ["LRANGE", d.key(), 0, -1],
    mutate=False,
)
family.add(lambda d: ["DEL", d.one_of("sort:list", "sort:set", "sort:zset")], weight=0.3)
