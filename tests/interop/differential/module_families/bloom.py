"""Bloom filters, small enough to grow and to let items through, under changing settings."""

from differential import Draw, Family
from differential.rules import equal_after
from support.module_values import items_of

family = Family("bloom", module="REDISBLOOM", adds_events=True)
same_items = equal_after(lambda dump: items_of(dump.value))
family.readers["MBbloom--"] = lambda key: [(["DUMP", key], same_items)]


def item(d: Draw) -> object:
    return d.member() if d.chance(0.2) else "x" * d.randrange(20) + str(d.randrange(100))


def items(d: Draw) -> object:
    return d.batch(lambda: item(d))


def error_rate(d: Draw) -> object:
    return d.one_of(0.01, 0.25, 0.5, 1e-9, d.random(), d.random() ** 9, d.float())


def capacity(d: Draw) -> int:
    return d.one_of(1, 2, 7, d.randint(0, 300))


def expansion(d: Draw) -> int:
    return d.one_of(0, 1, 2, 3, 32769)


def iterator(d: Draw) -> int:
    return d.one_of(0, 1, 9, 17, d.randint(-1, 200))


@family.command(weight=2)
def reserve(d: Draw) -> object:
    options = d.options(["EXPANSION", expansion(d)], "NONSCALING")
    return ["BF.RESERVE", d.key(), error_rate(d), capacity(d), options]


@family.command(weight=3)
def insert(d: Draw) -> object:
    options = d.options(
        ["CAPACITY", capacity(d)],
        ["ERROR", error_rate(d)],
        ["EXPANSION", expansion(d)],
        "NOCREATE",
        "NONSCALING",
    )
    return ["BF.INSERT", d.key(), options, "ITEMS", items(d)]


@family.command(mutate=False)
def configure(d: Draw) -> object:
    setting = d.one_of(
        ["bf-error-rate", d.one_of(0.001, 0.1, 0.5)],
        ["bf-initial-size", d.randint(1, 50)],
        ["bf-expansion-factor", d.randint(0, 4)],
    )
    return ["CONFIG", "SET", setting]


family.add(
    lambda d: ["BF.ADD", d.key(), item(d)],
    lambda d: ["BF.MADD", d.key(), items(d)],
    weight=3,
)
family.add(
    lambda d: ["BF.EXISTS", d.key(), item(d)],
    lambda d: ["BF.MEXISTS", d.key(), items(d)],
    lambda d: [d.one_of("BF.CARD", "BF.DEBUG", "BF.INFO"), d.key()],
    lambda d: ["BF.INFO", d.key(), d.one_of("CAPACITY", "SIZE", "FILTERS", "ITEMS", "EXPANSION")],
    lambda d: ["BF.SCANDUMP", d.key(), iterator(d)],
    lambda d: ["BF.LOADCHUNK", d.key(), iterator(d), d.randbytes(d.randrange(9))],
    lambda d: ["DEL", d.key()],
)
