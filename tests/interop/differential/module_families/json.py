"""JSON documents. DUMP shows how arrays are packed, which decides how later writes round."""

import json

from differential import Draw, Family, Together, rules
from support.module_values import items_of
from support.wire import Command, Reply

family = Family("json", module="REJSON")
same_items = rules.equal_after(lambda dump: dump.value and items_of(dump.value))
family.readers["ReJSON-RL"] = lambda key: [(["JSON.GET", key], None), (["DUMP", key], same_items)]

COMMANDS = """ARRAPPEND ARRINDEX ARRINSERT ARRLEN ARRPOP ARRTRIM CLEAR DEBUG DEL FORGET GET MERGE
    MGET MSET NUMINCRBY NUMMULTBY NUMPOWBY OBJKEYS OBJLEN RESP SET STRAPPEND STRLEN TOGGLE TYPE"""
ARITHMETIC = ("JSON.NUMINCRBY", "JSON.NUMMULTBY", "JSON.NUMPOWBY")
NAMES = ("a", "b", "c", "a", "b", "c", "0", "1", "a,b", "x y", "é")
INTEGERS = (127, 128, 255, 256, -129, 65535, 2**31, 2**32, 2**53 + 1, 2**63 - 1, -(2**63), 2**63)
FLOATS = (0.5, -0.0, 1.0, 0.1, 2.5, 1e-7, 65504.0, 1e5, 2.0**40, 100000.5, 1e16, 1e21, 3e38, 1e300)
STRINGS = ("", "a", "b", "ab", "^a", "é", 'a"\\\n\x7f', "x" * 30)
NOT_JSON = ("", "{", "[1,]", "1 2", "'a'", "1e999", '"\\ud800"', "nul", b'"\xff"')
NOT_PATHS = ("", "$.", "$..", "$[", "$[1", "$[::0]", "$[?(@.a==)]", "$[?(!@.a)]", "a b", b"$.\xff")

# Runs a write around Redis's faults. The first argument is a Lua pattern for the documents on which
# the write is left out. Redis also keeps, and does not propagate, the changes that it made before a
# later match failed, so those are taken back.
GUARDED = """
redis.setresp(3)
local text = redis.pcall('JSON.GET', KEYS[1])
if type(text) ~= 'string' or text:find(ARGV[1]) then return 'left out' end
redis.call('COPY', KEYS[1], KEYS[2])
local reply = redis.pcall(ARGV[2], KEYS[1], unpack(ARGV, 3))
if type(reply) == 'table' and reply.err then redis.call('COPY', KEYS[2], KEYS[1], 'REPLACE') end
redis.call('DEL', KEYS[2])
return reply"""

# Redis aborts if anything but a number replaces a packed array's only element, or goes into an
# emptied packed array. It refuses to merge into a packed element.
LONE_NUMBER, EMPTY_ARRAY, ANY_NUMBERS, NOTHING = "%[[-%d][^,%]]*%]", "%[%]", "%[[-%d]", "^$"


def integer(d: Draw) -> int:
    return d.choice(INTEGERS) if d.chance(0.15) else d.randint(-2, 4)


def real(d: Draw) -> float:
    return d.one_of(
        d.choice(FLOATS), d.randint(-9, 9) / 4, d.randrange(2048) / 2 ** d.randrange(30)
    )


def number(d: Draw) -> float:
    return d.one_of(integer(d), real(d))


def scalar(d: Draw) -> object:
    return d.one_of(integer(d), integer(d), real(d), d.choice(STRINGS), d.one_of(True, False, None))


def document(d: Draw, depth: int = 3) -> object:
    size = d.randrange(40 if d.large and depth == 1 else 5)
    match d.randrange(8) if depth else 0:
        case 0 | 1:
            return scalar(d)
        case 2:
            element = d.one_of(integer, real)
            return [element(d) for _ in range(size)]
        case 3 | 4:
            return [document(d, depth - 1) for _ in range(size)]
        case _:
            names = (d.choice(NAMES) if index < 5 else f"k{index}" for index in range(size))
            return {name: document(d, depth - 1) for name in names}


def value(d: Draw) -> str | bytes:
    return d.choice(NOT_JSON) if d.chance(0.03) else json.dumps(document(d, d.randrange(3)))


def operand(d: Draw) -> str:
    start = d.one_of("@", "@", "@", "$")
    return start + d.one_of("", "", ".a", ".b", "[0]", "[-1]", ".*", "..a", "[?(@>$[0])]")


def condition(d: Draw, depth: int = 1) -> str:
    if depth and d.chance(0.25):
        return f"({condition(d, 0)}{d.one_of('&&', ' || ')}{condition(d, depth - 1)})"
    if d.chance(0.15):
        return operand(d)
    literal = d.one_of(str(integer(d)), "0.5", "1.0", '"a"', "'^a'", "true", "false", "null")
    sign = d.one_of("==", "==", "!=", "<", "<=", " > ", ">=", "=~")
    return f"{operand(d)}{sign}{d.one_of(literal, literal, operand(d))}"


def single_step(d: Draw) -> str:
    name = json.dumps(d.choice(NAMES), ensure_ascii=False)
    return d.one_of(".a", ".b", ".c", f"[{name}]", "[0]", f"[{d.index()}]")


def step(d: Draw) -> str:
    def bound() -> str:
        return d.one_of("", str(d.randint(-4, 4)))

    return d.one_of(
        single_step(d),
        d.one_of(".*", "[*]", "..*", "..*", "..a", "..[0]", "..[-3]"),
        d.one_of(".*", "..*", "[0,0]", "[1,0,-1]", '["b","a"]', "['a','a']", '..["a","c"]'),
        f"{d.one_of('', '..')}[{bound()}:{bound()}{d.one_of('', ':', ':2')}]",
        f"{d.one_of('', '..')}[?({condition(d)})]",
    )


def path(d: Draw, most: int = 2) -> str | bytes:
    if d.chance(0.03):
        return d.choice(NOT_PATHS)
    draw = single_step if d.chance(0.3) else step
    steps = "".join(draw(d) for _ in range(d.one_of(0, 1, 1, 1, most, most)))
    return "$" + steps if d.chance(0.75) else steps or "."


def place(d: Draw) -> list[object]:
    return [d.key(), path(d)]


def member_path(d: Draw) -> str:
    """A path that matches no element of an array."""
    name = d.one_of(".a", ".b", ".c", "..a", '["b","a","b"]')
    return "$" if d.chance(0.15) else d.one_of("$", "$" + step(d), "") + name


def triplet(d: Draw) -> list[object]:
    return [place(d), number(d)] if d.chance(0.3) else [d.key(), member_path(d), value(d)]


def packing(d: Draw) -> object:
    return d.maybe("FPHA", d.one_of("FP16", "BF16", "FP32", "fp64"), p=0.2)


def reply_format(d: Draw) -> object:
    return d.maybe("FORMAT", d.one_of("STRING", "STRINGS", "EXPAND1", "EXPAND"), p=0.2)


def sort_maps(reply: Reply) -> Reply:
    if not reply.is_aggregate:
        return reply
    reply = reply.holding(map(sort_maps, reply.value))
    return rules.sort_pairs(reply) if reply.kind == "%" else reply


def in_any_order(command: Command, ours: Reply, theirs: Reply) -> bool:
    """Redis lists several paths, and the members under EXPAND, in the order of a hash table."""
    if ours.kind != "$" or theirs.kind != "$" or None in (ours.value, theirs.value):
        return sort_maps(ours) == sort_maps(theirs)
    members = [json.loads(reply.value, object_pairs_hook=list) for reply in (ours, theirs)]
    return len(command) > 3 and sorted(members[0]) == sorted(members[1])


def is_read_differently(command: Command) -> bool:
    """A slip can make a path that only Slotwise's wider dialect takes. Some of Redis's reads also
    ignore a path that is not UTF-8."""
    name = command[0].upper().removeprefix(b"JSON.")
    paths = {b"MSET": command[2::3], b"MGET": command[-1:]}.get(name, command[2:])
    words = [b"{tag}", b"{TAG}", b"TRUE", b"FALSE", b"NULL"]
    if name in (b"GET", b"TYPE", b"STRLEN", b"ARRLEN", b"OBJLEN", b"OBJKEYS"):
        words.append(b"\xff")
    return any(word in path for word in words for path in paths)


family.rules |= dict.fromkeys(["JSON.GET", "JSON.ARRPOP"], in_any_order)
family.rules["JSON.DEBUG"] = rules.random_choice
family.idle_signals |= {f"JSON.{name}" for name in COMMANDS.split()}
family.avoid |= {f"JSON.{name}": is_read_differently for name in COMMANDS.split()}


@family.command(weight=6)
def new_document(d: Draw) -> object:
    root = {name: document(d, 2) for name in "abc"} if d.chance(0.5) else document(d)
    return ["JSON.SET", d.key(), d.one_of("$", "."), json.dumps(root), packing(d)]


@family.command(weight=10, mutate=False)
def guarded_write(d: Draw) -> object:
    key, values = d.key(), d.several(lambda: value(d), 2)
    command = d.one_of(
        [NOTHING, "JSON.NUMINCRBY", path(d), number(d)],
        [NOTHING, d.choice(ARITHMETIC), path(d), d.one_of(number(d), number(d), value(d))],
        [NOTHING, "JSON.ARRINSERT", path(d), d.randint(-2, 2), number(d)],
        [EMPTY_ARRAY, "JSON.ARRINSERT", path(d), d.randint(-2, 2), values],
        [EMPTY_ARRAY, "JSON.ARRAPPEND", path(d), values],
        [LONE_NUMBER, d.one_of("JSON.SET", "JSON.MSET"), path(d), value(d)],
        [ANY_NUMBERS, "JSON.MERGE", path(d), value(d)],
    )
    return Together(["EVAL", GUARDED, 2, key, "before", command], ["JSON.GET", key])


family.add(
    lambda d: ["JSON.SET", triplet(d), d.options("NX", "XX", p=0.15), packing(d)],
    lambda d: ["JSON.MSET", d.several(lambda: triplet(d), 3)],
    lambda d: ["JSON.MERGE", d.key(), member_path(d), value(d), d.maybe("FORMAT", "JSON", p=0.05)],
    lambda d: [d.one_of("JSON.DEL", "JSON.FORGET", "JSON.TOGGLE"), place(d)],
    lambda d: [
        "JSON.CLEAR",
        d.key(),
        d.one_of("$", "$.a", "b", "$.*.a", '$["a","c","a"]', "$[0].b"),
    ],
    lambda d: ["JSON.GET", d.key(), reply_format(d), d.several(lambda: path(d, 3), 2)],
    weight=3,
)
family.add(
    lambda d: [d.choice(ARITHMETIC), d.key(), d.one_of("$", "") + single_step(d), number(d)],
    lambda d: ["JSON.ARRINSERT", d.key(), "$" + single_step(d), d.index(), number(d)],
    lambda d: ["JSON.ARRAPPEND", place(d), d.several(lambda: number(d))],
    lambda d: ["JSON.ARRPOP", d.key(), reply_format(d), d.maybe(path(d), d.index(), p=0.9)],
    lambda d: ["JSON.ARRTRIM", place(d), d.index(), d.index()],
    lambda d: ["JSON.STRAPPEND", place(d), d.one_of('"z"', '"é"', value(d))],
    lambda d: ["JSON.ARRINDEX", place(d), value(d), d.maybe(d.index(), d.maybe(d.index()))],
    lambda d: ["JSON.GET", d.key(), d.options(["INDENT", "\t"], ["NEWLINE", "\n"], ["SPACE", " "])],
    lambda d: ["JSON.MGET", d.keys(), path(d)],
    lambda d: [d.one_of("JSON.TYPE", "JSON.RESP", "JSON.STRLEN"), place(d)],
    lambda d: [d.one_of("JSON.ARRLEN", "JSON.OBJLEN", "JSON.OBJKEYS"), place(d)],
)
family.add(lambda d: ["JSON.DEBUG", "MEMORY", place(d)], weight=0.3)
