"""Count-min sketches, narrow enough for items to collide, and often of one size."""

from differential import Draw, Family
from differential.module_families.bloom import item, items, same_items
from support.wire import Command

family = Family("cms", module="REDISBLOOM", adds_events=True)
family.readers["CMSk-TYPE"] = lambda key: [(["DUMP", key], same_items)]


def is_huge(command: Command) -> bool:
    """Whether Redis can reserve such a sketch depends on the machine."""
    return any(arg.isdigit() and int(arg) > 1000 for arg in command[2:])


family.avoid["CMS.INITBYDIM"] = is_huge


def increment(d: Draw) -> object:
    return d.integer() if d.chance(0.1) else d.randrange(100)


@family.command(weight=0.5)
def initbyprob(d: Draw) -> object:
    probability = d.one_of(0.5 ** d.randint(0, 40), d.random(), d.float())
    return ["CMS.INITBYPROB", d.key(), d.one_of(0, 0.1, 0.25, d.uniform(0.01, 1)), probability]


@family.command(weight=3)
def merge(d: Draw) -> object:
    keys = d.keys()
    weights = d.maybe("WEIGHTS", [d.one_of(0, 1, 2, d.integer()) for _ in keys], p=0.6)
    return ["CMS.MERGE", d.key(), len(keys), keys, weights]


family.add(
    lambda d: ["CMS.INITBYDIM", d.key(), [7, 3] if d.chance(0.9) else [d.count(), d.count()]],
    lambda d: ["CMS.INCRBY", d.key(), d.several(lambda: [item(d), increment(d)])],
    weight=3,
)
family.add(lambda d: ["CMS.QUERY", d.key(), items(d)], lambda d: ["CMS.INFO", d.key()])
