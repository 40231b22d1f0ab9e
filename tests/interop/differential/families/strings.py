"""Strings and counters."""

from differential import Draw, Family, rules

family = Family("string")

family.rules["TTL"] = rules.clock_seconds


@family.command(weight=4)
def set_(d: Draw) -> object:
    return ["SET", d.key(), d.value(), d.options("NX", "XX", "GET", "KEEPTTL", d.expiry())]


family.add(
    lambda d: ["GET", d.key()],
    lambda d: ["MGET", d.keys()],
    lambda d: ["MSET", d.several(lambda: [d.key(), d.value()])],
    lambda d: ["APPEND", d.key(), d.value()],
    lambda d: ["STRLEN", d.key()],
    lambda d: ["GETRANGE", d.key(), d.index(), d.index()],
    lambda d: [d.one_of("INCR", "DECR"), d.key()],
    lambda d: [d.one_of("INCRBY", "DECRBY"), d.key(), d.integer()],
    lambda d: ["TTL", d.key()],
)
