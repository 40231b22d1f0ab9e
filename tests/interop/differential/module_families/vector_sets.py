"""Vector sets, which are built into Redis. They stay so small that its searches are exact."""

import json
import math
import struct

from differential import Draw, Family, rules
from differential.draw import keys_of
from support.wire import Command, Reply

family = Family("vectorset")

# The dimension and options with which each key is mostly written.
FORMS: list[tuple[int, list[object], list[object]]] = [
    (3, [], []),
    (70, [], ["NOQUANT"]),
    (70, [], ["BIN"]),
    (130, [], ["Q8", "M", 32]),
    (9, ["REDUCE", 4], []),
]
FORM_OF_KEY = dict(zip(keys_of(family.kind), FORMS, strict=True))

OPERATORS = (*"+-*/%<>", "**", "<=", ">=", "==", "!=", "and", "&&", "or", "||", "in")
CONSTANTS = (0, 1, 2, -3, 1.5, "'x'", '"xy"', '"2"', '""', "[1, 'x', 2]", "[]", "null ")
FIELD_VALUES = (0, 1, 2, -3, 1.5, "x", "xy", "2", "", "a\tb", True, False, None, [1, "x"], {"a": 1})


def name(d: Draw) -> str:
    return f"e{d.randrange(24 if d.large else 6)}" if d.chance(0.97) else d.one_of("", "\0", "é")


def key_and_form(d: Draw) -> tuple[str, int, list[object], list[object]]:
    key = d.key()
    return key, *(FORM_OF_KEY.get(key, FORMS[0]) if d.chance(0.9) else d.choice(FORMS))


def vector(d: Draw, dimension: int) -> list[object]:
    scale = d.one_of(1, 1, 1, 1, 1e-3, 1e4) if d.chance(0.98) else 0
    values = [d.gauss(0, scale) for _ in range(dimension)]
    if d.chance(0.5):
        return ["FP32", struct.pack(f"<{dimension}f", *values)]
    return ["VALUES", dimension, values]


def attributes(d: Draw) -> str:
    text = json.dumps({field: d.choice(FIELD_VALUES) for field in "abc" if d.chance(0.9)})
    return text if d.chance(0.85) else text[: d.randrange(len(text))]


def expression(d: Draw, depth: int = 3) -> str:
    if depth == 0 or d.chance(0.25):
        return f".{d.choice('abc')}" if d.chance(0.5) else str(d.choice(CONSTANTS))
    left, right = expression(d, depth - 1), expression(d, depth - 1)
    binary = f"{left} {d.choice(OPERATORS)} {right}"
    return d.one_of(binary, binary, binary, f"({binary})", f"not {left}", f"!({left})")


def filter_text(d: Draw) -> str:
    text = expression(d)
    at = d.randrange(len(text))
    return text if d.chance(0.85) else text[:at] + d.choice("(]'.,e x") + text[at + 1 :]


@family.command(weight=12)
def vadd(d: Draw) -> object:
    key, dimension, reduce, fixed = key_and_form(d)
    # Redis leaves attributes that come with CAS out of VINFO's count, and may then not save them.
    extra = ["SETATTR", attributes(d)] if d.chance(0.8) else d.maybe("CAS", p=0.5)
    ef = d.maybe("EF", d.one_of(50, 500), p=0.1)
    return ["VADD", key, reduce, vector(d, dimension), name(d), ef, fixed, extra]


@family.command(weight=10)
def vsim(d: Draw) -> object:
    key, dimension, _, _ = key_and_form(d)
    options = d.options(
        *("WITHSCORES", "WITHATTRIBS", "TRUTH", "NOTHREAD"),
        ["COUNT", d.one_of(1, 3, 50)],
        ["EPSILON", d.one_of(0.11, 0.47, 1)],
        ["EF", 200],
        ["FILTER-EF", 500],
        p=0.3,
    )
    query = ["ELE", name(d)] if d.chance(0.3) else vector(d, dimension)
    return ["VSIM", key, query, options, d.maybe("FILTER", filter_text(d), p=0.6)]


def bound(d: Draw, endless: str) -> str:
    return d.one_of(endless, f"[{name(d)}", f"({name(d)}")


family.add(
    lambda d: ["VREM", d.key(), name(d)],
    lambda d: ["VSETATTR", d.key(), name(d), attributes(d)],
    lambda d: [d.one_of("VCARD", "VDIM", "VINFO"), d.key()],
    lambda d: [d.one_of("VISMEMBER", "VGETATTR"), d.key(), name(d)],
    lambda d: ["VEMB", d.key(), name(d), d.maybe("RAW")],
    lambda d: ["VLINKS", d.key(), name(d), d.maybe("WITHSCORES")],
    lambda d: ["VRANDMEMBER", d.key(), d.maybe(d.randint(-9, 9), p=0.7)],
    lambda d: ["VRANGE", d.key(), bound(d, "-"), bound(d, "+"), d.maybe(d.count())],
)


def is_huge(command: Command) -> bool:
    """Redis reserves room for as many results as are asked for."""
    return any(len(arg) > 18 and arg.removeprefix(b"-").isdigit() for arg in command[2:])


family.avoid |= {"VRANDMEMBER": is_huge, "VSIM": is_huge}


def leaves(reply: Reply) -> list[Reply]:
    return [it for item in reply.value for it in leaves(item)] if reply.is_aggregate else [reply]


def are_similar(command: Command, ours: Reply, theirs: Reply) -> bool:
    """Redis sums a score in an order that depends on the processor, and ties come in any order."""
    if ours.kind != theirs.kind or len(ours.value) != len(theirs.value):
        return False
    words = [arg.upper() for arg in command]
    has_scores = b"WITHSCORES" in words
    width = 1 + has_scores + (b"WITHATTRIBS" in words)
    a, b = (list(zip(*[iter(leaves(reply))] * width, strict=True)) for reply in (ours, theirs))

    def ties(x: tuple[Reply, ...], y: tuple[Reply, ...]) -> bool:
        return not has_scores or math.isclose(float(x[1].value), float(y[1].value), abs_tol=1e-6)

    def is_same(x: tuple[Reply, ...], y: tuple[Reply, ...]) -> bool:
        return ties(x, y) and (x[0], x[1 + has_scores :]) == (y[0], y[1 + has_scores :])

    # The last result may tie with one that was left out.
    count = int(words[-words[::-1].index(b"COUNT")]) if b"COUNT" in words else 10
    is_cut = len(b) == count
    return all(
        ties(x, y) and (any(is_same(x, other) for other in b) or (is_cut and ties(x, b[-1])))
        for x, y in zip(a, b, strict=True)
    )


def without_graph(info: Reply) -> object:
    by_chance = (b"max-level", b"vset-uid", b"hnsw-max-node-uid")
    return info.kind, [(k, v.kind if k.value in by_chance else v) for k, v in info.pairs()]


family.rules |= {
    "VSIM": are_similar,
    "VINFO": rules.equal_after(without_graph),
    "VLINKS": rules.equal_after(lambda reply: {level.kind for level in reply.value or ()}),
    "VRANDMEMBER": rules.random_choice,
}

NAMES = [*(f"e{number}" for number in range(24)), "", "\0", "é"]

family.readers["vectorset"] = lambda key: [
    (["VINFO", key], family.rules["VINFO"]),
    (["VRANGE", key, "-", "+"], None),
    *((["VEMB", key, element, "RAW"], None) for element in NAMES),
    *((["VGETATTR", key, element], None) for element in NAMES),
]
