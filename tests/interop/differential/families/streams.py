"""Streams. IDs creep upwards as a sequence goes on, and commands aim at the recent ones."""

from collections import Counter
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from differential import Draw, Family, Together, rules
from differential.draw import FAR_FUTURE
from support.wire import Command, Reply

family = Family("stream")

U64_MAX = 2**64 - 1
NOT_IDS = ("", "x", "1-", "-1", "1-2-3", "1-*", "(1", "+", "-", "$", ">", "1 ", U64_MAX + 1)

# Entries are made idle by whole multiples of this, and thresholds lie half-way between.
IDLE_STEP = 1_000_000

# Generated IDs follow the clock, unless the stream is already ahead of it.
AHEAD = "stream:ahead"
AHEAD_MS = FAR_FUTURE * 1000


@dataclass
class Progress:
    """The milliseconds that each key's IDs have reached, and the key that was drawn last."""

    reached: Counter[str] = field(default_factory=Counter)
    key: str = ""


_progress: WeakKeyDictionary[Draw, Progress] = WeakKeyDictionary()


def progress(d: Draw) -> Progress:
    return _progress.setdefault(d, Progress())


def key(d: Draw) -> str:
    progress(d).key = d.one_of(*["stream:a"] * 6, "stream:b", d.key())
    return progress(d).key


def group(d: Draw) -> str:
    return d.one_of("g", "g", "g", "h")


def consumer(d: Draw) -> str:
    return d.one_of("ann", "ann", "bob", "cy", "")


def next_id(d: Draw) -> str:
    state = progress(d)
    state.reached[state.key] += d.chance(0.8)
    ms = state.reached[state.key]
    return d.one_of(f"{ms}-*", f"{ms}-*", f"{ms}-*", str(ms), f"{ms}-{d.one_of(1, 200, U64_MAX)}")


def entry_id(d: Draw) -> object:
    if d.chance(0.01):
        return d.one_of(*NOT_IDS, 0, " +02")
    state = progress(d)
    ms = max(0, state.reached[state.key] + 1 - int(d.expovariate(1 / d.one_of(4, 10, 40))))
    return d.one_of(ms, ms, ms, f"{ms}-0", f"{ms}-0", f"{ms}-1")


def bound(d: Draw, extreme: str) -> object:
    return d.one_of(extreme, extreme, entry_id(d), f"({entry_id(d)}")


def counted_ids(d: Draw) -> object:
    ids = d.several(lambda: entry_id(d), 6)
    return ["IDS", len(ids), ids]


def fields(d: Draw) -> object:
    choices: list[list[object]] = [["a", "b"], ["a", "b"], ["a"], [*d.several(d.member)]]
    names = d.one_of(*choices)
    return [[name, d.value()] for name in names]


def references(d: Draw) -> object:
    return d.maybe(d.one_of("KEEPREF", "DELREF", "ACKED"), p=0.6)


def trimming(d: Draw) -> object:
    length = d.randint(0, 300 if d.large else 30)
    strategy, threshold = d.one_of(("MAXLEN", length), ("MINID", entry_id(d)))
    mode = d.one_of(None, "=", "~", "~")
    limit = d.maybe("LIMIT", d.one_of(0, 2, 5, 150), p=0.4 if mode == "~" else 0.03)
    return [strategy, mode, threshold, limit]


def min_idle(d: Draw) -> int:
    return d.one_of(0, 0, IDLE_STEP // 2, IDLE_STEP * 3 // 2, -1, 2**62)


def add(d: Draw, name: str) -> object:
    return ["XADD", name, d.options("NOMKSTREAM", trimming(d), references(d), p=0.08)]


@family.command(weight=14)
def xadd(d: Draw) -> object:
    return [add(d, key(d)), next_id(d) if d.chance(0.95) else entry_id(d), fields(d)]


@family.command(weight=0.5, mutate=False)
def fill(d: Draw) -> object:
    name = key(d)
    return Together(*d.batch(lambda: ["XADD", name, next_id(d), fields(d)]))


@family.command(weight=3, mutate=False)
def generated_id(d: Draw) -> object:
    idempotence = d.one_of(None, ["IDMP", consumer(d), d.member()], ["IDMPAUTO", consumer(d)])
    pairs = d.sample([["generated", 1], ["n", d.randint(1, 3)]], 2)
    return Together(
        ["XADD", AHEAD, f"{AHEAD_MS}-*", "a", "b"], [add(d, AHEAD), idempotence, "*", pairs]
    )


@family.command(weight=4)
def xgroup_create(d: Draw) -> object:
    options = d.options("MKSTREAM", ["ENTRIESREAD", d.randint(-2, 30)])
    return ["XGROUP", "CREATE", key(d), group(d), d.one_of(0, 0, "$", entry_id(d)), options]


@family.command(weight=8)
def xreadgroup(d: Draw) -> object:
    keys = d.several(lambda: key(d), 2)
    ids = [d.one_of(">", ">", ">", 0, entry_id(d)) for _ in keys]
    options = d.options(["COUNT", d.count()], ["CLAIM", min_idle(d)], p=0.5)
    options += d.options("NOACK", ["BLOCK", 1], p=0.1)
    return ["XREADGROUP", "GROUP", group(d), consumer(d), options, "STREAMS", keys, ids]


@family.command(weight=2)
def xread(d: Draw) -> object:
    keys = d.keys()
    ids = [d.one_of("$", "+", entry_id(d), entry_id(d)) for _ in keys]
    return ["XREAD", d.options(["COUNT", d.count()], ["BLOCK", 1]), "STREAMS", keys, ids]


@family.command(weight=4)
def xclaim(d: Draw) -> object:
    name = key(d)
    options = d.options(
        d.one_of(["IDLE", d.randint(-1, 2) * IDLE_STEP], ["TIME", d.one_of(-1, 0, 5, 9, 2**62)]),
        ["RETRYCOUNT", d.one_of(-1, 0, 3, 70_000, 2**63 - 1)],
        "FORCE",
        "JUSTID",
        d.maybe("LASTID", entry_id(d)),
    )
    ids = d.several(lambda: entry_id(d), 6)
    return ["XCLAIM", name, group(d), consumer(d), min_idle(d), ids, options]


@family.command(weight=2)
def xautoclaim(d: Draw) -> object:
    options = d.options(["COUNT", d.count()], "JUSTID", p=0.5)
    return ["XAUTOCLAIM", key(d), group(d), consumer(d), min_idle(d), bound(d, "-"), options]


@family.command(weight=3)
def xnack(d: Draw) -> object:
    mode, options = d.one_of("SILENT", "FAIL", "FATAL"), ("FORCE", ["RETRYCOUNT", d.integer()])
    return ["XNACK", key(d), group(d), mode, counted_ids(d), d.options(*options)]


@family.command(weight=3)
def xpending(d: Draw) -> object:
    span = [bound(d, "-"), bound(d, "+"), d.one_of(d.count(), 100)]
    detail = d.maybe(d.maybe("IDLE", min_idle(d)), span, d.maybe(consumer(d)), p=0.7)
    return ["XPENDING", key(d), group(d), detail]


family.add(
    lambda d: ["XLEN", key(d)],
    lambda d: ["XRANGE", key(d), bound(d, "-"), bound(d, "+"), d.maybe("COUNT", d.count())],
    lambda d: ["XREVRANGE", key(d), bound(d, "+"), bound(d, "-"), d.maybe("COUNT", d.count())],
    lambda d: ["XTRIM", key(d), trimming(d), references(d)],
    lambda d: ["XDEL", key(d), d.several(lambda: entry_id(d))],
    lambda d: ["XDELEX", key(d), references(d), counted_ids(d)],
    lambda d: ["XACK", key(d), group(d), d.batch(lambda: entry_id(d))],
    lambda d: ["XACKDEL", key(d), group(d), references(d), counted_ids(d)],
    lambda d: ["XINFO", "GROUPS", key(d)],
    lambda d: ["XINFO", "CONSUMERS", key(d), group(d)],
    lambda d: ["XINFO", "STREAM", d.one_of(key(d), AHEAD)],
    lambda d: ["XINFO", "STREAM", key(d), "FULL", d.maybe("COUNT", d.count())],
    weight=1.5,
)
family.add(
    lambda d: [
        ["XGROUP", "SETID", key(d), group(d), d.one_of("-", "$", entry_id(d), entry_id(d))],
        d.maybe("ENTRIESREAD", d.randint(-2, 30)),
    ],
    lambda d: ["XGROUP", d.one_of("CREATECONSUMER", "DELCONSUMER"), key(d), group(d), consumer(d)],
    lambda d: [
        ["XSETID", key(d), entry_id(d)],
        d.options(["ENTRIESADDED", d.randint(-1, 300)], ["MAXDELETEDID", entry_id(d)]),
    ],
    lambda d: ["XIDMPRECORD", AHEAD, consumer(d), d.member(), f"{AHEAD_MS}-{d.randint(0, 20)}"],
)
family.add(
    lambda d: ["XGROUP", "DESTROY", key(d), group(d)],
    lambda d: [
        ["XCFGSET", d.one_of(key(d), AHEAD)],
        d.options(["IDMP-DURATION", d.integer()], ["IDMP-MAXSIZE", d.count()], p=0.6),
    ],
    weight=0.3,
)
family.add(
    lambda d: ["CONFIG", "SET", "stream-node-max-entries", d.one_of(0, 2, 3, 5, 100, 200)],
    lambda d: ["CONFIG", "SET", "stream-node-max-bytes", d.one_of(0, 100, 300, 4096)],
    weight=0.3,
    mutate=False,
)

family.avoid["XADD"] = lambda command: b"*" in command[2:-2] and b"generated" not in command
# Tokens of entries with small IDs are expired at birth, which Redis notices up to a second later.
family.avoid["XIDMPRECORD"] = lambda command: command[1:2] != (AHEAD.encode(),)


def same_entries(command: Command, ours: Reply, theirs: Reply) -> bool:
    """Equal but for the idle time of a pending or claimed entry, the third of its four items."""
    if not ours.is_aggregate or rules.shape(ours) != rules.shape(theirs):
        return ours == theirs
    idle = 2 if len(ours.value) == 4 else None
    return all(
        (rules.clock_milliseconds if at == idle and a.kind == ":" else same_entries)(command, a, b)
        for at, (a, b) in enumerate(zip(ours.value, theirs.value, strict=True))
    )


def same_info(command: Command, ours: Reply, theirs: Reply) -> bool:
    """Equal but for times, and for the count of index nodes, which is each server's own."""
    if not ours.is_aggregate or rules.shape(ours) != rules.shape(theirs):
        is_time = ours.kind == theirs.kind == ":" and theirs.value > IDLE_STEP
        return rules.clock_milliseconds(command, ours, theirs) if is_time else ours == theirs
    labels = [None, *(item.value for item in theirs.value)]
    return all(
        label == b"radix-tree-nodes"
        or (rules.clock_milliseconds if label in (b"idle", b"inactive") else same_info)(
            command, a, b
        )
        for label, a, b in zip(labels, ours.value, theirs.value, strict=False)
    )


family.rules["XPENDING"] = family.rules["XREADGROUP"] = same_entries
family.rules["XINFO"] = same_info
family.readers["stream"] = lambda name: [(["XINFO", "STREAM", name, "FULL", "COUNT", 0], same_info)]
