"""Top-k lists whose counts always wear down or never do, which leaves nothing to chance."""

import re

from differential import Draw, Family
from support.wire import Command

family = Family("topk", module="REDISBLOOM", adds_events=True)
ITEMS = ["", *(f"item{number}" for number in range(30))]
family.readers["TopK-TYPE"] = lambda key: [
    (["TOPK.LIST", key, "WITHCOUNT"], None),
    (["TOPK.COUNT", key, ITEMS], None),
]


def is_cut_short(command: Command) -> bool:
    """Redis ends its reply at a bad increment, short of the length that it has announced."""
    return not all(re.fullmatch(rb"0|[1-9]\d{0,4}", arg) for arg in command[3:-1:2])


family.avoid |= {"TOPK.RESERVE": lambda command: len(command) == 3, "TOPK.INCRBY": is_cut_short}


def item(d: Draw) -> str:
    return ITEMS[int(len(ITEMS) * d.random() ** 2)]


def increment(d: Draw) -> object:
    return d.integer() if d.chance(0.1) else d.randrange(d.one_of(3, 30))


@family.command()
def reserve(d: Draw) -> object:
    dimensions = [d.randint(0, 12), d.randint(0, 20), d.randint(0, 4)]
    return ["TOPK.RESERVE", d.key(), dimensions, d.one_of(1, 1, 1e-300, 0)]


family.add(
    lambda d: ["TOPK.ADD", d.key(), d.batch(lambda: item(d))],
    lambda d: ["TOPK.INCRBY", d.key(), d.several(lambda: [item(d), increment(d)])],
    weight=3,
)
family.add(
    lambda d: [d.one_of("TOPK.QUERY", "TOPK.COUNT"), d.key(), d.batch(lambda: item(d))],
    lambda d: ["TOPK.LIST", d.key(), d.maybe("WITHCOUNT", p=0.6)],
    lambda d: ["TOPK.INFO", d.key()],
)
