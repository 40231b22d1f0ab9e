"""Arrays. ARINFO's fields about the layout are left out of the comparison."""

from differential import Draw, Family, rules
from support.wire import Reply

family = Family("array")

MAX_INDEX = 2**64 - 2
LAYOUT_FREE = (b"count", b"len", b"next-insert-index", b"slices", b"slice-size")
REGEX_PARTS = (
    *("a", "b", "m", "l", "o", "A", "1", " ", ".", "^.", "^m", "|", "*", "+", "?", "(", ")"),
    *("(a|m)", "(l+)", "(?:el)", "(?i)", "(?-i:a)", "{2}", "{1,2}", "{,1}", "{2,1}", "}", "]"),
    *("[a-m]", "[^a-m]", "[]1-]", "[[:digit:]]", "[[:upper:]]", "[\\d]", "[z-a]"),
    *("\\d", "\\w", "\\S", "\\.", "\\<w", "\\x31", "\\r", "\\Q.5\\E"),
)
"""No anchor stands alone, to be repeated: Redis takes the likes of `^?` for `^`."""


def without_layout(reply: Reply) -> object:
    return [(name, v if name.value in LAYOUT_FREE else v.kind) for name, v in reply.pairs()]


family.rules["ARINFO"] = rules.equal_after(without_layout)
family.readers["array"] = lambda key: [
    (["ARSCAN", key, 0, MAX_INDEX], None),
    (["ARNEXT", key], None),
]


def index(d: Draw) -> object:
    """Mostly low; sometimes where slices meet, at the top, or not quite an index."""
    if d.chance(0.03):
        return d.one_of(-1, "x", "", "+1", "01", " 1", "1 ", "-0", "1.0", 2**64)
    if d.chance(0.1):
        return d.one_of(4096, 2**32, 2**63, MAX_INDEX) + d.randint(-3, 1)
    return d.randrange(600 if d.large and d.chance(0.6) else 10)


def span(d: Draw) -> list[object]:
    return [0, MAX_INDEX] if d.chance(0.15) else [index(d), index(d)]


def value(d: Draw) -> object:
    return d.one_of(d.value, d.value, d.member, d.float)()


def values(d: Draw) -> object:
    return d.batch(lambda: value(d))


def predicate(d: Draw) -> list[object]:
    regex = "".join(d.several(lambda: d.choice(REGEX_PARTS), 5))
    regex += d.one_of("", "", "$", "\\>")
    return d.one_of(
        ["EXACT", value(d)],
        ["MATCH", d.one_of("", "1", "L", "lo w", "M", ".")],
        ["GLOB", d.one_of(d.pattern(), "H*O", "[A-M]*")],
        ["RE", regex],
        ["RE", regex],
    )


@family.command(weight=4)
def argrep(d: Draw) -> object:
    bounds = [d.one_of("-", "-", "+", index(d)), d.one_of("+", "+", "-", index(d))]
    options = d.options("AND", "OR", "NOCASE", "WITHVALUES", ["LIMIT", d.count()])
    return ["ARGREP", d.key(), bounds, d.several(lambda: predicate(d), 2), options]


@family.command(weight=4)
def arop(d: Draw) -> object:
    operation = d.one_of("SUM", "SUM", "MIN", "MAX", "AND", "OR", "XOR", "USED", ["MATCH", "a"])
    return ["AROP", d.key(), span(d), operation]


family.add(
    lambda d: ["ARSET", d.key(), index(d), values(d)],
    lambda d: ["ARMSET", d.key(), d.batch(lambda: [index(d), value(d)])],
    lambda d: ["ARINSERT", d.key(), values(d)],
    lambda d: ["ARRING", d.key(), d.one_of(d.count(), d.integer(), 8), values(d)],
    lambda d: ["ARLASTITEMS", d.key(), d.count(), d.maybe("REV")],
    weight=2,
)
family.add(
    lambda d: ["ARDEL", d.key(), d.batch(lambda: index(d))],
    lambda d: ["ARDELRANGE", d.key(), d.several(lambda: span(d), 2)],
    lambda d: ["ARSEEK", d.key(), index(d)],
    lambda d: ["ARGET", d.key(), index(d)],
    lambda d: ["ARMGET", d.key(), d.several(lambda: index(d))],
    lambda d: ["ARGETRANGE", d.key(), span(d)],
    lambda d: ["ARSCAN", d.key(), span(d), d.maybe("LIMIT", d.count())],
    lambda d: [d.one_of("ARLEN", "ARCOUNT", "ARNEXT"), d.key()],
    lambda d: ["ARINFO", d.key(), d.maybe("FULL")],
)
