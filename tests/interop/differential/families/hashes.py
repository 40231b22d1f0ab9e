"""Hashes, and the expiry of their fields."""

from differential import Draw, Family, Together, rules
from differential.families.sets import WHOLE_SCAN, is_huge_draw, is_partial_scan, scanned

family = Family("hash")

family.rules |= {
    "HGETALL": rules.unordered_pairs,
    "HKEYS": rules.unordered,
    "HVALS": rules.unordered,
    "HRANDFIELD": rules.random_choice,
    "HSCAN": rules.equal_after(scanned),
    "HTTL": rules.clock_seconds,
    "HEXPIRETIME": rules.clock_seconds,
    "HPTTL": rules.clock_milliseconds,
    "HPEXPIRETIME": rules.clock_milliseconds,
}
family.avoid |= {"HRANDFIELD": is_huge_draw, "HSCAN": is_partial_scan}


def fields(d: Draw) -> list[object]:
    names = d.batch(d.member)
    return ["FIELDS", len(names), names]


def pairs(d: Draw) -> list[list[object]]:
    return d.batch(lambda: [d.member(), d.value()])


def shuffled(d: Draw, *clauses: object) -> list[object]:
    return d.sample(clauses, len(clauses))


@family.command(weight=6)
def hset(d: Draw) -> object:
    return [d.one_of("HSET", "HSET", "HMSET"), d.key(), pairs(d)]


@family.command(weight=3)
def hsetex(d: Draw) -> object:
    items = pairs(d)
    options = d.options("FNX", "FXX", "KEEPTTL", p=0.2)
    clauses = shuffled(d, ["FIELDS", len(items), items], d.maybe(d.expiry(), p=0.6), *options)
    return ["HSETEX", d.key(), clauses]


@family.command(weight=2)
def hgetex(d: Draw) -> object:
    return ["HGETEX", d.key(), shuffled(d, fields(d), *d.options(d.expiry(), "PERSIST", p=0.4))]


@family.command(weight=2)
def expire_after(d: Draw) -> object:
    # GT and LT would compare two readings of the clock.
    name, time = d.one_of(("HEXPIRE", d.seconds()), ("HPEXPIRE", d.milliseconds()))
    return [name, d.key(), time, shuffled(d, fields(d), *d.options("NX", "XX"))]


@family.command(weight=3)
def expire_at(d: Draw) -> object:
    name, time = d.one_of(("HEXPIREAT", d.unix_seconds()), ("HPEXPIREAT", d.unix_milliseconds()))
    conditions = d.options("NX", "XX", "GT", "LT", p=0.2)
    return [name, d.key(), time, shuffled(d, fields(d), *conditions)]


@family.command(weight=3)
def read_expiry(d: Draw) -> object:
    return [d.one_of("HTTL", "HPTTL", "HEXPIRETIME", "HPEXPIRETIME"), d.key(), fields(d)]


@family.command(mutate=False)
def encoding(d: Draw) -> object:
    key = d.key()
    writes = d.several(
        lambda: d.one_of(
            ["HSET", key, pairs(d)],
            ["HPEXPIREAT", key, d.unix_milliseconds(), fields(d)],
            ["HPERSIST", key, fields(d)],
            ["HGETEX", key, d.maybe("PERSIST"), fields(d)],
            ["HSETEX", key, d.options("FXX", "KEEPTTL", d.expiry()), "FIELDS", 1, "m1", d.value()],
        )
    )
    return Together(["DEL", key], *writes, ["OBJECT", "ENCODING", key])


family.add(
    lambda d: [d.one_of("HGET", "HEXISTS", "HSTRLEN"), d.key(), d.member()],
    lambda d: [d.one_of("HLEN", "HGETALL", "HKEYS", "HVALS"), d.key()],
    weight=3,
)
family.add(
    lambda d: ["HSETNX", d.key(), d.member(), d.value()],
    lambda d: [d.one_of("HMGET", "HDEL"), d.key(), d.batch(d.member)],
    lambda d: [d.one_of("HGETDEL", "HPERSIST"), d.key(), fields(d)],
    lambda d: ["HINCRBY", d.key(), d.member(), d.integer()],
    lambda d: ["HINCRBYFLOAT", d.key(), d.member(), d.float()],
    lambda d: ["HRANDFIELD", d.key(), d.maybe(d.index(), d.maybe("WITHVALUES"), p=0.8)],
    lambda d: ["HSCAN", d.key(), 0, WHOLE_SCAN, d.options(["MATCH", d.pattern()], "NOVALUES")],
    weight=2,
)
