"""Time series. Samples, aggregates and chunks must equal Redis's bit for bit.

The commands keep clear of the differences that docs/compatibility.md lists. No client writes to a
compaction, since Redis sends a second reply if one turns a sample away.
"""

from differential import Draw, Family, rules
from differential.draw import SHARED_KEYS
from support.module_values import series_items_of
from support.wire import Command, Reply

family = Family("ts", module="REDISTIMESERIES")

TIMELESS = (
    *("avg", "sum", "min", "max", "range", "count", "countNaN", "countAll"),
    *("std.p", "std.s", "var.p", "var.s"),
)
AGGREGATORS = (*TIMELESS, "first", "last", "twa", "twa")
POLICIES = ("LAST", "LAST", "FIRST", "MIN", "MAX", "SUM")
COMPACTIONS = ("rollup:a", "rollup:b", "rollup:c", "rollup:d")


def steady_info(info: Reply) -> object:
    """Redis's last timestamp in a compaction can be out of date."""
    fields = {name.value: value for name, value in info.pairs()}
    return fields | {b"memoryUsage": None, b"lastTimestamp": None}


def stored_form(dump: Reply) -> object:
    """Without the last sample, for the same reason."""
    items = series_items_of(dump.value)
    return items[:5] + items[7:]


family.rules["TS.INFO"] = rules.equal_after(steady_info)
family.readers["TSDB-TYPE"] = lambda key: [
    (["TS.RANGE", key, "-", "+"], None),
    (["TS.INFO", key, "DEBUG"], family.rules["TS.INFO"]),
    (["DUMP", key], rules.equal_after(stored_form)),
]


def time(d: Draw) -> int:
    """Mostly near a moment that moves on."""
    now = vars(d)["moment"] = vars(d).get("moment", 0) + d.randint(0, 2)
    return max(0, int(now) - d.one_of(0, 0, 0, 0, d.randrange(10), d.randrange(100)))


def span(d: Draw) -> list[object]:
    start = time(d) - d.randrange(150)
    return [d.one_of("-", max(start, 0), max(start, 0)), d.one_of("+", max(start, 0) + 70)]


def value(d: Draw) -> object:
    if d.large and d.chance(0.1):
        return "nan"
    return d.one_of(1, d.randint(-9, 9), d.randint(0, 999) / 8, d.gauss(0, 50), d.gauss(0, 1e-3))


def policy(d: Draw) -> str:
    """None that can refuse a sample, as `may_split_in_vain` explains."""
    return d.choice(POLICIES[:3] if d.large else POLICIES)


def label(d: Draw) -> list[str]:
    return [d.one_of("x", "y", "Y"), d.one_of("1", "2", "a b")]


def options(d: Draw) -> list[object]:
    chosen = d.options(
        ["RETENTION", d.one_of(0, 60, 200)],
        ["CHUNK_SIZE", d.one_of(48, 64, 128)],
        d.one_of(["ENCODING", "COMPRESSED"], ["ENCODING", "UNCOMPRESSED"], ["UNCOMPRESSED"]),
        ["IGNORE", d.randint(0, 5), d.randint(0, 4) / 2],
        p=0.4,
    )
    labels = d.maybe("LABELS", d.several(lambda: label(d), 3), p=0.7)
    return [chosen, "DUPLICATE_POLICY", policy(d), labels]


def any_key(d: Draw) -> str:
    return d.choice(COMPACTIONS) if d.chance(0.4) else d.key()


def aggregation(d: Draw, aggregators: tuple[str, ...], most: int = 3) -> list[object]:
    return [
        d.maybe("ALIGN", d.one_of("-", "+", d.randrange(40))),
        ["AGGREGATION", ",".join(d.several(lambda: d.choice(aggregators), most)), d.randint(1, 40)],
        d.maybe("BUCKETTIMESTAMP", d.one_of("-", "~", "+", "mid")),
    ]


def filters(d: Draw) -> list[object]:
    return d.options(
        ["FILTER_BY_TS", d.several(lambda: time(d), 30)],
        ["FILTER_BY_VALUE", d.randint(-20, 1), d.randint(0, 50)],
    )


def selection(d: Draw, aggregators: tuple[str, ...]) -> list[object]:
    unweighted = tuple(name for name in aggregators if name != "twa")
    chosen = d.one_of(
        filters(d), [filters(d), aggregation(d, unweighted)], aggregation(d, aggregators)
    )
    return [span(d), d.maybe("COUNT", d.randint(1, 9)), chosen]


def matchers(d: Draw) -> list[str]:
    others = ("y=", "y!=", "Y!=2", "y!=(1,2)", "x=()", "y=(a b,1)", "x==1", "x=(1,)", "x", "=1")
    return [d.one_of("x=1", "x=(1,2)", "y=a b"), *d.sample(others, d.one_of(0, 0, 1))]


def shown(d: Draw) -> object:
    return d.one_of(None, "WITHLABELS", ["SELECTED_LABELS", "y", "z", "__reducer__"])


def is_unsafe_increment(command: Command) -> bool:
    """Without a time it races with the clock, and Redis takes a negative one."""
    words = [word.upper() for word in command]
    at = words.index(b"TIMESTAMP") + 1 if b"TIMESTAMP" in words else len(words)
    return at == len(words) or words[at].startswith(b"-") or has_extreme_number(command)


def has_extreme_number(command: Command) -> bool:
    """Redis's arithmetic on times overflows."""
    return any(word.isdigit() and int(word) > 2**62 for word in command)


def may_split_in_vain(command: Command) -> bool:
    """Redis halves an overgrown chunk even for a refused sample, though its replicas do not."""
    words = [word.upper() for word in command]
    return (b"CHUNK_SIZE" in words and b"DUPLICATE_POLICY" not in words) or (
        b"nan" in command and not {b"MIN", b"MAX", b"SUM"}.isdisjoint(words)
    )


def is_answered_otherwise(command: Command) -> bool:
    """In a bucket of only NaN, Redis's `last` overlooks the numbers before the range, and its `twa`
    extrapolates. A second REDUCE is refused with another text."""
    lists = [word.lower() for word in command if b"count" in word.lower()]
    return any(b"last" in word or b"twa" in word for word in lists) or command.count(b"REDUCE") > 1


family.avoid |= dict.fromkeys(["TS.INCRBY", "TS.DECRBY"], is_unsafe_increment)
family.avoid |= dict.fromkeys(
    ["TS.CREATE", "TS.ALTER", "TS.ADD", "TS.MADD"],
    lambda command: has_extreme_number(command) or may_split_in_vain(command),
)
family.avoid |= dict.fromkeys(
    ["TS.RANGE", "TS.REVRANGE", "TS.MRANGE", "TS.MREVRANGE"],
    lambda command: has_extreme_number(command) or is_answered_otherwise(command),
)
family.idle_signals |= {
    *("TS.CREATE", "TS.ALTER", "TS.INCRBY", "TS.DECRBY", "TS.DEL"),
    *("TS.CREATERULE", "TS.DELETERULE", "TS.INFO"),
}

family.add(
    lambda d: ["TS.ADD", d.key(), time(d), value(d), options(d)],
    lambda d: ["TS.ADD", d.key(), time(d), value(d), "ON_DUPLICATE", policy(d)],
    lambda d: ["TS.MADD", d.several(lambda: [d.key(), time(d), value(d)], 30)],
    weight=4,
)
family.add(
    lambda d: [d.one_of("TS.CREATE", "TS.ALTER"), d.key(), options(d)],
    lambda d: ["TS.ADD", d.choice(SHARED_KEYS), time(d), d.float()],
    lambda d: [d.one_of("TS.INCRBY", "TS.DECRBY"), d.key(), value(d), "TIMESTAMP", time(d)],
    lambda d: ["TS.DEL", d.key(), start := time(d), d.one_of("+", start + d.randint(-2, 30))],
    lambda d: ["TS.GET", d.key()],
    lambda d: ["TS.INFO", any_key(d), d.maybe("DEBUG")],
    lambda d: ["TS.RANGE", any_key(d), selection(d, AGGREGATORS)],
    lambda d: ["TS.RANGE", any_key(d), selection(d, AGGREGATORS)],
    lambda d: ["TS.REVRANGE", any_key(d), selection(d, (*TIMELESS, "twa"))],
    lambda d: ["TS.RANGE", d.key(), "-", "+", "AGGREGATION", d.choice(TIMELESS), 9, "EMPTY"],
    lambda d: ["TS.QUERYINDEX", matchers(d)],
    lambda d: ["TS.MGET", shown(d), "FILTER", matchers(d)],
    lambda d: ["TS.MRANGE", selection(d, AGGREGATORS), shown(d), "FILTER", matchers(d)],
    lambda d: [
        [d.one_of("TS.MRANGE", "TS.MREVRANGE"), span(d), shown(d), d.maybe("COUNT", 3)],
        [d.maybe(aggregation(d, AGGREGATORS, 1)), "FILTER", matchers(d)],
        ["GROUPBY", d.one_of("x", "y"), "REDUCE", d.one_of("min", "range", "count", "countNaN")],
    ],
)
family.add(
    lambda d: [
        "TS.CREATE",
        d.choice(COMPACTIONS),
        d.maybe("CHUNK_SIZE", 48, "DUPLICATE_POLICY", "MAX"),
    ],
    lambda d: [
        ["TS.CREATERULE", d.key(), d.choice(COMPACTIONS)],
        ["AGGREGATION", d.choice(AGGREGATORS), d.randint(1, 40), d.maybe(d.randrange(50))],
    ],
    lambda d: ["TS.RANGE", d.choice(COMPACTIONS), "-", "+", None if d.large else "LATEST"],
    mutate=False,
)
family.add(
    lambda d: ["TS.DELETERULE", d.key(), d.choice(COMPACTIONS)],
    lambda d: ["DEL", d.choice(COMPACTIONS)],
    lambda d: ["RENAMENX", d.sample(COMPACTIONS, 2)],
    lambda d: [d.one_of("RENAMENX", "COPY"), d.key(), d.key()],
    weight=0.3,
)
