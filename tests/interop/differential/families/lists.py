"""Lists. OBJECT ENCODING is left to the transcripts: near a block's limit it depends on how
elements are packed."""

from differential import Draw, Family
from support.wire import Command

family = Family("list")


def has_wide_index(command: Command) -> bool:
    """Redis cuts LSET's index to 32 bits, and so overwrites an element where Slotwise refuses."""
    try:
        return not -(2**31) <= int(command[2]) < 2**31
    except (IndexError, ValueError):
        return False


family.avoid["LSET"] = has_wide_index


def element(d: Draw) -> object:
    """Often one that the list already holds; in a large sequence, long enough to fill blocks."""
    if d.large and d.chance(0.3):
        return d.choice("xyz") * d.one_of(127, 128, 500)
    return d.member() if d.chance(0.85) else d.value()


def end(d: Draw) -> str:
    return d.one_of("LEFT", "RIGHT")


def timeout(d: Draw) -> object:
    return d.one_of(0, 0, 0.001, 10, -1, "x") if d.chance(0.2) else 0.001


@family.command(weight=6)
def push(d: Draw) -> object:
    name = d.one_of("LPUSH", "RPUSH", "LPUSH", "RPUSH", "LPUSHX", "RPUSHX")
    return [name, d.key(), d.batch(lambda: element(d))]


@family.command(weight=2)
def lpos(d: Draw) -> object:
    options = d.options(["RANK", d.index()], ["COUNT", d.count()], ["MAXLEN", d.count()], p=0.4)
    return ["LPOS", d.key(), element(d), options]


family.add(
    lambda d: ["LINSERT", d.key(), d.one_of("BEFORE", "AFTER"), element(d), element(d)],
    lambda d: ["LRANGE", d.key(), d.index(), d.index()],
    weight=2,
)
family.add(
    lambda d: [d.one_of("LPOP", "RPOP"), d.key(), d.maybe(d.count())],
    lambda d: ["LLEN", d.key()],
    lambda d: ["LINDEX", d.key(), d.index()],
    lambda d: ["LSET", d.key(), d.index(), element(d)],
    lambda d: ["LREM", d.key(), d.index(), element(d)],
    lambda d: ["LMOVE", d.key(), d.key(), end(d), end(d)],
)
family.add(
    lambda d: ["LTRIM", d.key(), d.index(), d.index()],
    lambda d: ["LMPOP", d.counted_keys(), end(d), d.maybe("COUNT", d.count())],
    lambda d: ["RPOPLPUSH", d.key(), d.key()],
    lambda d: [d.one_of("BLPOP", "BRPOP"), d.keys(), timeout(d)],
    lambda d: ["BLMOVE", d.key(), d.key(), end(d), end(d), timeout(d)],
    lambda d: ["BRPOPLPUSH", d.key(), d.key(), timeout(d)],
    lambda d: ["BLMPOP", timeout(d), d.counted_keys(), end(d), d.maybe("COUNT", d.count())],
    weight=0.5,
)
