"""T-digests. Their estimates and centroids must equal Redis's bit for bit."""

from differential import Draw, Family
from support.wire import Command

family = Family("tdigest", module="REDISBLOOM")
family.readers["TDIS-TYPE"] = lambda key: [(["TDIGEST.INFO", key], None), (["DUMP", key], None)]


def observation(d: Draw) -> object:
    """Often a repeat, since the order of equal means decides which centroids are joined."""
    return d.one_of(d.randint(-3, 9), d.randint(0, 99), d.gauss(0, 5), d.expovariate(0.01))


def fraction(d: Draw) -> object:
    return d.one_of(0, 1, 0.5, d.random(), d.random(), d.random() ** 8, 1 - d.random() ** 8)


def compression(d: Draw) -> object:
    return d.maybe("COMPRESSION", d.one_of(1, 2, 5, 10, 30, 100), p=0.7)


def rank(d: Draw) -> int:
    return d.randrange(d.one_of(4, 40, 400))


def is_huge(command: Command) -> bool:
    """Whether Redis can reserve a digest of this compression depends on the machine."""
    return any(arg.isdigit() and 10**5 < int(arg) < 10**18 for arg in command[2:])


family.avoid |= {"TDIGEST.CREATE": is_huge, "TDIGEST.MERGE": is_huge}

family.add(
    lambda d: ["TDIGEST.CREATE", d.key(), compression(d)],
    lambda d: ["TDIGEST.ADD", d.key(), d.several(lambda: observation(d), d.one_of(1, 4, 90))],
    weight=5,
)
family.add(
    lambda d: ["TDIGEST.RESET", d.key()],
    lambda d: ["TDIGEST.ADD", d.key(), d.several(d.float)],
    weight=0.3,
)
family.add(
    lambda d: ["TDIGEST.MERGE", d.key(), d.counted_keys(), compression(d), d.maybe("OVERRIDE")],
    lambda d: [d.one_of("TDIGEST.INFO", "TDIGEST.MIN", "TDIGEST.MAX"), d.key()],
    lambda d: ["TDIGEST.QUANTILE", d.key(), d.several(lambda: fraction(d), 20)],
    lambda d: ["TDIGEST.CDF", d.key(), d.several(lambda: observation(d), 20)],
    lambda d: [
        d.one_of("TDIGEST.RANK", "TDIGEST.REVRANK"),
        d.key(),
        d.several(lambda: observation(d), 20),
    ],
    lambda d: [
        d.one_of("TDIGEST.BYRANK", "TDIGEST.BYREVRANK"),
        d.key(),
        d.several(lambda: rank(d), 20),
    ],
    lambda d: ["TDIGEST.TRIMMED_MEAN", d.key(), fraction(d), fraction(d)],
)
