"""Strings and counters."""

from itertools import pairwise

from differential import Draw, Family, rules
from support.wire import Command

family = Family("string")

family.rules["TTL"] = rules.clock_seconds

DIGESTS = ("e6c632b61e964e1f", "9555E8555C62DCFD", "0" * 16, "not sixteen")
"""Those of "a" and "hello", one of nothing in use, and a malformed one."""

FARTHEST_WRITE = 1 << 16
MAX_STRING_LEN = 1 << 29


def integer(arg: bytes) -> int:
    return int(arg) if arg.removeprefix(b"-").isdigit() else 0


def has_time_below(command: Command, least: dict[bytes, int]) -> bool:
    return any(0 < integer(time) < least.get(unit.upper(), 0) for unit, time in pairwise(command))


def expires_soon(command: Command) -> bool:
    """Whether a time to live could run out during the test."""
    return has_time_below(command, {b"EX": 1000, b"PX": 1_000_000})


def expires_unseen(command: Command) -> bool:
    """MSETEX stores keys whose time is past, and each server removes them when it gets to it."""
    return has_time_below(command, {b"EXAT": 1 << 31, b"PXAT": 1 << 41})


def replies_twice(command: Command) -> bool:
    """Redis answers SET with GET and a malformed digest with both the value and an error."""
    words = [arg.upper() for arg in command]
    digests = [digest for word, digest in pairwise(words) if word in (b"IFDEQ", b"IFDNE")]
    return b"GET" in words and any(len(digest) != 16 for digest in digests)


family.avoid |= {
    "SET": lambda c: expires_soon(c) or replies_twice(c),
    "GETEX": expires_soon,
    "INCREX": expires_soon,
    "MSETEX": lambda c: expires_soon(c) or expires_unseen(c),
    "SETEX": lambda c: expires_soon((b"EX", *c[2:3])),
    "PSETEX": lambda c: expires_soon((b"PX", *c[2:3])),
    "SETRANGE": lambda c: any(FARTHEST_WRITE < integer(at) < MAX_STRING_LEN for at in c[2:3]),
}


def condition(d: Draw) -> object:
    if d.chance(0.5):
        return [d.one_of("IFEQ", "IFNE"), d.one_of("a", "b", "hello", d.value())]
    return [d.one_of("IFDEQ", "IFDNE"), d.choice(DIGESTS)]


def counter(d: Draw, kind: str) -> str:
    """Mostly a key that holds a number of this kind."""
    return d.key(kind) if d.chance(0.8) else d.key()


def pairs(d: Draw) -> list[object]:
    return d.several(lambda: [d.key(), d.value()])


@family.command(weight=6)
def set_(d: Draw) -> object:
    options = d.options("NX", "XX", "GET", "KEEPTTL", d.expiry(), condition(d), p=0.2)
    return ["SET", d.key(), d.value(), options]


@family.command()
def msetex(d: Draw) -> object:
    entries = pairs(d)
    return ["MSETEX", len(entries), entries, d.options("NX", "XX", "KEEPTTL", d.expiry())]


@family.command(weight=3)
def increx(d: Draw) -> object:
    by, kind, number = d.one_of(("BYINT", "integer", d.integer), ("BYFLOAT", "float", d.float))
    bounds = d.options(["LBOUND", number()], ["UBOUND", number()], p=0.4)
    timing = d.one_of(None, None, "PERSIST", d.expiry(), [d.expiry(), "ENX"])
    options = [d.maybe(by, number(), p=0.9), *bounds, timing, d.maybe("SATURATE", p=0.5)]
    d.shuffle(options)
    return ["INCREX", counter(d, kind), options]


@family.command()
def lcs(d: Draw) -> object:
    options = d.options("LEN", "IDX", "WITHMATCHLEN", ["MINMATCHLEN", d.count()], p=0.4)
    return ["LCS", d.key(), d.key(), options]


family.add(
    lambda d: [d.one_of("GET", "STRLEN", "DIGEST", "TTL"), d.key()],
    lambda d: [d.one_of("INCR", "DECR"), counter(d, "integer")],
    lambda d: [d.one_of("INCRBY", "DECRBY"), counter(d, "integer"), d.integer()],
    weight=2,
)
family.add(
    lambda d: ["MGET", d.keys()],
    lambda d: [d.one_of("MSET", "MSETNX"), pairs(d)],
    lambda d: [d.one_of("SETNX", "GETSET"), d.key(), d.value()],
    lambda d: ["SETEX", d.key(), d.seconds(), d.value()],
    lambda d: ["PSETEX", d.key(), d.milliseconds(), d.value()],
    lambda d: ["GETEX", d.key(), d.options("PERSIST", d.expiry(), p=0.4)],
    lambda d: ["GETDEL", d.key()],
    lambda d: ["DELEX", d.key(), d.maybe(condition(d), p=0.7)],
    lambda d: ["APPEND", d.key(), d.value()],
    lambda d: ["SETRANGE", d.key(), d.index(), d.value()],
    lambda d: [d.one_of("GETRANGE", "SUBSTR"), d.key(), d.index(), d.index()],
    lambda d: ["INCRBYFLOAT", counter(d, "float"), d.float()],
)
