"""Commands for keys of any type, and for whole databases."""

from differential import Draw, Family, Together, rules
from differential.draw import SHARED_KEYS
from support.wire import Command, Reply

family = Family("any")
family.rules["KEYS"] = rules.unordered
family.rules["RANDOMKEY"] = rules.random_choice
family.rules["TTL"] = family.rules["EXPIRETIME"] = rules.clock_seconds
family.rules["PTTL"] = family.rules["PEXPIRETIME"] = rules.clock_milliseconds


def same_scan(command: Command, ours: Reply, theirs: Reply) -> bool:
    """Cursors differ, so pages can be compared only where each is the whole answer."""
    whole = command[1] == b"0" and ours.value[0].value == theirs.value[0].value == b"0"
    return not whole or rules.sort_items(ours.value[1]) == rules.sort_items(theirs.value[1])


family.rules["SCAN"] = same_scan


def key(d: Draw) -> str:
    """In a mixed run, this takes other families' values to one another's names."""
    if d.chance(0.7):
        return d.key()
    return d.choice([*SHARED_KEYS, d.key(d.one_of("string", "list", "set", "zset"))])


def database(d: Draw) -> object:
    return d.one_of(0, 0, 0, 1, 1, 15, 16, -1, 2**31, 2**32)


def conditions(d: Draw) -> object:
    return d.options("NX", "XX", "GT", "LT", p=0.2)


@family.command(weight=6, mutate=False)
def create(d: Draw) -> object:
    return d.one_of(
        ["SET", d.key(), d.value(), d.maybe("EXAT", d.unix_seconds())],
        ["RPUSH", d.key(), d.batch(d.member)],
        ["SADD", d.key(), d.member()],
        ["HSET", d.key(), d.member(), d.value()],
        ["ZADD", d.key(), 1, d.member()],
        ["XADD", d.key(), "1-*", "field", d.value()],
    )


@family.command(weight=2)
def expire_at(d: Draw) -> object:
    deadline = d.one_of(["EXPIREAT", d.unix_seconds()], ["PEXPIREAT", d.unix_milliseconds()])
    return [deadline[0], key(d), deadline[1], conditions(d)]


@family.command(weight=2, mutate=False)
def expire(d: Draw) -> object:
    """With GT or LT, two equal times to live would compare by when each was sent."""
    life = d.one_of(["EXPIRE", d.seconds()], ["PEXPIRE", d.milliseconds()])
    return [life[0], key(d), life[1], d.options("NX", "XX", "junk", p=0.15)]


@family.command()
def scan(d: Draw) -> object:
    kind = d.one_of("string", "LIST", "zset", "hash", "stream", "none", "junk")
    options = d.options(["MATCH", d.pattern()], ["TYPE", kind], p=0.4)
    return ["SCAN", d.one_of(0, 0, 0, d.integer()), "COUNT", 100_000, options]


@family.command(mutate=False)
def in_another_database(d: Draw) -> object:
    visit = d.one_of(["MOVE", key(d), 0], ["COPY", key(d), key(d), "DB", 0], ["DBSIZE"])
    return Together(["SELECT", database(d)], visit, ["SELECT", 0])


family.add(
    lambda d: [d.one_of("RENAME", "RENAMENX"), key(d), key(d)],
    lambda d: ["COPY", key(d), key(d), d.options(["DB", database(d)], "REPLACE", p=0.4)],
    lambda d: [d.one_of("TTL", "PTTL", "EXPIRETIME", "PEXPIRETIME"), key(d)],
    weight=2,
)
family.add(
    lambda d: [d.one_of("DEL", "UNLINK"), d.several(lambda: key(d))],
    lambda d: [d.one_of("EXISTS", "TOUCH"), d.several(lambda: key(d))],
    lambda d: [d.one_of("TYPE", "PERSIST"), key(d)],
    lambda d: ["MOVE", key(d), database(d)],
    lambda d: ["KEYS", d.pattern()],
    lambda d: [d.one_of("RANDOMKEY", "DBSIZE")],
)
family.add(lambda d: ["SWAPDB", database(d), database(d)], weight=0.3)
family.add(
    lambda d: [d.one_of("FLUSHDB", "FLUSHALL"), d.maybe(d.one_of("SYNC", "ASYNC"))], weight=0.1
)
