"""Cuckoo filters, small enough to fill, grow and be compacted, under changing settings."""

from differential import Draw, Family
from differential.module_families.bloom import same_items

family = Family("cuckoo", module="REDISBLOOM", adds_events=True)
family.readers["MBbloomCF"] = lambda key: [(["DUMP", key], same_items)]


def item(d: Draw) -> object:
    return d.member() if d.chance(0.3) else d.randrange(12)


def items(d: Draw) -> object:
    """Seldom the same one often, since a few copies are enough to make a filter grow."""
    return d.several(lambda: item(d), 6) if d.chance(0.7) else d.batch(lambda: d.randrange(5000))


def capacity(d: Draw) -> int:
    return d.one_of(2, 4, 8, 9, d.randint(0, 100))


@family.command(weight=3)
def reserve(d: Draw) -> object:
    options = d.options(
        ["BUCKETSIZE", d.one_of(0, 1, 2, 3, 4, 256)],
        ["MAXITERATIONS", d.one_of(0, 1, 3, 50, 65536)],
        ["EXPANSION", d.one_of(0, 1, 2, 3, 32769)],
        p=0.4,
    )
    return ["CF.RESERVE", d.key(), capacity(d), options]


@family.command(weight=4)
def insert(d: Draw) -> object:
    options = d.options(["CAPACITY", capacity(d)], "NOCREATE")
    return [d.one_of("CF.INSERT", "CF.INSERTNX"), d.key(), options, "ITEMS", items(d)]


@family.command(mutate=False)
def loadchunk(d: Draw) -> object:
    """Only at the start: past the end, Redis overwrites the last sub-filter again."""
    chunk = d.randbytes(d.randrange(9))
    return ["CF.LOADCHUNK", d.key(), len(chunk) + d.randint(0, 1), chunk]


@family.command(mutate=False)
def configure(d: Draw) -> object:
    setting = d.one_of(
        ["cf-initial-size", d.randint(4, 40)],
        ["cf-bucket-size", d.randint(1, 4)],
        ["cf-max-iterations", d.randint(1, 30)],
        ["cf-expansion-factor", d.randint(0, 2)],
        ["cf-max-expansions", d.randint(2, 8)],
    )
    return ["CONFIG", "SET", setting]


family.add(
    lambda d: [d.one_of("CF.ADD", "CF.ADDNX"), d.key(), item(d)],
    lambda d: ["CF.DEL", d.key(), item(d)],
    weight=5,
)
family.add(
    lambda d: [d.one_of("CF.EXISTS", "CF.COUNT"), d.key(), item(d)],
    lambda d: ["CF.MEXISTS", d.key(), items(d)],
    lambda d: [d.one_of("CF.INFO", "CF.DEBUG"), d.key()],
    lambda d: ["CF.COMPACT", d.key()],
    lambda d: ["CF.SCANDUMP", d.key(), d.randint(-1, 1)],
    lambda d: ["DEL", d.key()],
)
