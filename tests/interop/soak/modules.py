"""Random writes to the built-in modules, which the differential test's Redis lacks."""

import json

from differential import Draw, Family

documents, filters, sketches, series, vectors = FAMILIES = [
    Family(kind) for kind in ("json", "filter", "sketch", "series", "vectors")
]

PATHS = ("$", "$.a", "$.b", "$.*", "$..a", "$..*", "$.a[0]", "$.a[-1]", "$[*]", "$..[?(@>1)]", ".a")
AGGREGATORS = ("avg", "sum", "min", "max", "range", "count", "first", "last", "std.p", "twa")
POLICIES = ("BLOCK", "FIRST", "LAST", "MIN", "MAX", "SUM")


def document(d: Draw, depth: int = 2) -> object:
    if depth == 0 or d.chance(0.3):
        return d.one_of(None, True, d.randint(-5, 5), d.uniform(-9, 9), 2**63, "text", "é")
    children = d.several(lambda: document(d, depth - 1))
    return d.one_of(children, dict(zip("abcd", children, strict=False)))


def text(d: Draw) -> str:
    return json.dumps(document(d))


def place(d: Draw) -> list[str]:
    return [d.key(), d.choice(PATHS)]


documents.add(
    lambda d: ["JSON.SET", d.key(), "$", text(d), d.maybe("FPHA", "FP16", p=0.1)],
    lambda d: ["JSON.SET", place(d), text(d), d.options("NX", "XX")],
    lambda d: ["JSON.MSET", d.several(lambda: [place(d), text(d)], 2)],
    lambda d: ["JSON.MERGE", place(d), text(d)],
    lambda d: ["JSON.ARRAPPEND", place(d), d.several(lambda: text(d))],
    lambda d: ["JSON.ARRINSERT", place(d), d.index(), text(d)],
    lambda d: ["JSON.ARRPOP", place(d), d.maybe(d.index())],
    lambda d: ["JSON.ARRTRIM", place(d), d.index(), d.index()],
    lambda d: [d.one_of("JSON.NUMINCRBY", "JSON.NUMMULTBY"), place(d), d.float()],
    lambda d: ["JSON.STRAPPEND", place(d), '"more"'],
    lambda d: [d.one_of("JSON.TOGGLE", "JSON.CLEAR", "JSON.DEL"), place(d)],
)


def growth(d: Draw) -> object:
    return d.maybe("EXPANSION", d.randint(0, 3))


def insertion(d: Draw) -> list[object]:
    return [d.key(), "CAPACITY", d.randint(4, 50), "ITEMS", d.batch(d.member)]


# A mangled size could ask for gigabytes.
filters.add(
    lambda d: ["BF.RESERVE", d.key(), 0.01, d.randint(1, 50), growth(d), d.maybe("NONSCALING")],
    lambda d: ["CF.RESERVE", d.key(), d.randint(8, 50), growth(d), d.maybe("MAXITERATIONS", 2)],
    lambda d: [d.one_of("BF.INSERT", "CF.INSERT", "CF.INSERTNX"), insertion(d)],
    lambda d: ["BF.MADD", d.key(), d.batch(d.member)],
    lambda d: [d.one_of("BF.ADD", "CF.ADD", "CF.ADDNX", "CF.DEL"), d.key(), d.member()],
    mutate=False,
)


def increments(d: Draw) -> list[list[object]]:
    return d.several(lambda: [d.member(), d.one_of(1, 7, 1000, 2**32 - 1, -1)])


sketches.add(
    lambda d: ["CMS.INITBYDIM", d.key(), d.one_of(8, 8, 9), 3],
    lambda d: ["TOPK.RESERVE", d.key(), 3, 4, 2, 0.9],
    lambda d: [d.one_of("CMS.INCRBY", "TOPK.INCRBY"), d.key(), increments(d)],
    lambda d: ["CMS.MERGE", d.key(), d.counted_keys(2)],
    lambda d: ["TOPK.ADD", d.key(), d.batch(d.member)],
    mutate=False,
)


def observations(d: Draw) -> list[int]:
    return d.several(lambda: d.randrange(50), 30)


# Queries merge a t-digest's buffer, which shapes its later centroids.
sketches.add(
    lambda d: ["TDIGEST.CREATE", d.key("digest"), "COMPRESSION", 10],
    lambda d: ["TDIGEST.MERGE", d.key("digest"), 1, d.key("digest"), "OVERRIDE"],
    lambda d: ["TDIGEST.QUANTILE", d.key("digest"), 0.5],
    mutate=False,
)
sketches.add(lambda d: ["TDIGEST.ADD", d.key("digest"), observations(d)], weight=4)


def time(d: Draw) -> object:
    return "*" if d.chance(0.02) else d.randrange(300)


def series_options(d: Draw) -> list[object]:
    options = d.options(
        ["RETENTION", d.one_of(0, 100)],
        ["CHUNK_SIZE", 48],
        ["DUPLICATE_POLICY", d.choice(POLICIES)],
        ["IGNORE", 5, 2],
    )
    return [options, d.maybe("LABELS", "room", d.member())]


def rule(d: Draw) -> list[str]:
    """A source and a destination, mostly from so few pairs that they come again."""
    usual = d.one_of(["series:a", "series:b"], ["{tag}series:d", "{tag}series:e"])
    return usual if d.chance(0.6) else [d.key(), d.key()]


def aggregation(d: Draw) -> list[object]:
    return ["AGGREGATION", d.choice(AGGREGATORS), d.one_of(10, 50), d.maybe(3)]


series.add(
    lambda d: ["TS.ADD", d.key(), time(d), d.float(), series_options(d)],
    lambda d: ["TS.MADD", d.several(lambda: [d.key(), time(d), d.float()], 8)],
    lambda d: ["TS.CREATERULE", rule(d), aggregation(d)],
    weight=3,
)
series.add(
    lambda d: [d.one_of("TS.CREATE", "TS.ALTER"), d.key(), series_options(d)],
    lambda d: [d.one_of("TS.INCRBY", "TS.DECRBY"), d.key(), d.float(), "TIMESTAMP", time(d)],
    lambda d: ["TS.DEL", d.key(), sorted(d.sample(range(300), 2))],
    lambda d: ["TS.DELETERULE", rule(d)],
)


def vector(d: Draw) -> list[object]:
    return ["VALUES", 3, [d.gauss(0, 1) for _ in range(3)]]


vectors.add(
    lambda d: ["VADD", d.key(), vector(d), d.member(), "M", 4, d.maybe("SETATTR", text(d))],
    weight=4,
)
vectors.add(
    lambda d: ["VREM", d.key(), d.member()],
    lambda d: ["VSETATTR", d.key(), d.member(), text(d)],
    lambda d: ["VSIM", d.key(), vector(d), d.maybe("FILTER", ".a")],
)
