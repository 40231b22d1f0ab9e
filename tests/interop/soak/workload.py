"""The differential test's random commands, and those that it must leave out.

No reply is compared here, so commands may race with the clock and with each other.
"""

from collections.abc import Iterator

from differential import Draw, Family, Together
from differential.draw import keys_of
from differential.family import family_names, load
from differential.sequence import Step, generate, step_of
from soak import modules
from support.wire import flatten

DATABASES = (0, 0, 0, 0, 0, 0, 1, 15)
LONGEST_LIFE = 40
"""Milliseconds, for the keys and fields that expire during the run."""
BIG = 3000
"""The elements of a big key."""

CORE = sorted(set(family_names()) - {"access", "lua_libraries"})
KINDS = sorted({family.kind for family in [*map(load, CORE), *modules.FAMILIES]})

RUN_ALL = """
local first = 1
while first <= #ARGV do
  redis.pcall(unpack(ARGV, first + 1, first + ARGV[first]))
  first = first + ARGV[first] + 1
end"""
"""Runs the commands in ARGV, each of which follows its number of words."""

extras = Family("any")


def any_key(d: Draw) -> str:
    return d.key(d.choice(KINDS))


def life(d: Draw) -> int:
    return d.randint(1, LONGEST_LIFE)


def blocking(d: Draw) -> object:
    lists, boards = (d.sample(keys_of(kind), 2) for kind in ("list", "zset"))
    group = ["GROUP", "g", d.one_of("ann", "bob"), "BLOCK", 20, d.maybe("NOACK")]
    return d.one_of(
        [d.one_of("BLPOP", "BRPOP"), lists, 0.02],
        ["BLMOVE", lists, "LEFT", "RIGHT", 0.02],
        ["BLMPOP", 0.02, 2, lists, "LEFT", "COUNT", 500],
        ["BZPOPMIN", boards, 0.02],
        ["BZMPOP", 0.02, 2, boards, "MAX", "COUNT", 500],
        ["XREADGROUP", group, "STREAMS", d.sample(keys_of("stream"), 2), ">", ">"],
    )


extras.add(
    lambda d: ["PEXPIRE", any_key(d), life(d)],
    lambda d: ["SET", d.key("string"), d.value(), "PX", life(d)],
    lambda d: ["HPEXPIRE", d.key("hash"), life(d), "FIELDS", 2, d.member(), d.member()],
    lambda d: ["HSETEX", d.key("hash"), "PX", life(d), "FIELDS", 1, d.member(), d.value()],
    lambda d: ["XADD", d.key("stream"), d.maybe("MAXLEN", "~", 100), "*", "field", d.value()],
    lambda d: [d.one_of("RENAME", "RENAMENX", "COPY"), d.sample(keys_of(d.choice(KINDS)), 2)],
    lambda d: ["MOVE", any_key(d), d.choice(DATABASES)],
    mutate=False,
)


@extras.command(mutate=False)
def dump_and_restore(d: Draw) -> object:
    script = "redis.call('RESTORE', KEYS[2], ARGV[1], redis.call('DUMP', KEYS[1]), 'REPLACE')"
    return ["EVAL", script, 2, d.sample(keys_of(d.choice(KINDS)), 2), d.one_of(0, 0, life(d))]


@extras.command(weight=4, mutate=False)
def cache_entry(d: Draw) -> object:
    """These fill the memory, so that keys are evicted."""
    key = f"cache:{d.randrange(10_000)}"
    return Together(["SETRANGE", key, 40_000, key], ["EXPIRE", key, 100_000])


@extras.command(weight=0.15, mutate=False)
def big_key(d: Draw) -> object:
    numbers = range(BIG)
    pairs = [[number, f"m{number}"] for number in numbers]
    entries = f"for n = 1, {BIG // 4} do redis.call('XADD', KEYS[1], '*', 'n', n) end"
    return d.one_of(
        ["RPUSH", d.key("list"), list(numbers)],
        ["SADD", d.key("set"), [member for _, member in pairs]],
        ["ZADD", d.key("zset"), pairs],
        ["HSET", d.key("hash"), pairs],
        ["ARMSET", d.key("array"), pairs],
        ["EVAL", entries, 1, d.key("stream")],
        ["APPEND", d.key("string"), "big" * 100 * BIG],
    )


def _plain_steps(d: Draw, core: list[str], seed: int, length: int) -> Iterator[Step]:
    for step in generate(core, seed, length):
        yield tuple(command for command in step if command[0].upper() not in (b"ACL", b"AUTH"))
        for family in (extras, d.choice(modules.FAMILIES)):
            if d.chance(0.35):
                d.kind = family.kind
                yield step_of(d, family)


def _grouped(d: Draw, steps: list[Step]) -> Step:
    """The steps' commands, sometimes as one transaction, script or function."""
    commands = [command for step in steps for command in step]
    if any(len(step) > 1 for step in steps) or d.chance(0.6):
        return tuple(commands)
    words = [[len(command), command] for command in commands]
    library = f"#!lua name=soak\nredis.register_function('all', function(_, ARGV) {RUN_ALL} end)"
    forms: list[list[object]] = [
        [["MULTI"], *commands, ["EXEC"]],
        [["EVAL", RUN_ALL, 0, words]],
        [["FUNCTION", "LOAD", "REPLACE", library], ["FCALL", "all", 0, words]],
    ]
    return tuple(map(flatten, d.choice(forms)))


def pipelines(core: list[str], seed: int, length: int) -> list[Step]:
    """What one client sends: `length` steps of the `core` families, and others among them."""
    d = Draw(seed)
    d.large = seed % 4 >= 2
    steps, result = list(_plain_steps(d, core, seed, length)), []
    while steps:
        size = d.randint(1, 6)
        result.append((flatten("SELECT", d.choice(DATABASES)), *_grouped(d, steps[:size])))
        del steps[:size]
    return result
