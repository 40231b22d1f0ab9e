"""Strings as bits and as bit fields."""

from differential import Draw, Family
from differential.draw import I64_MIN
from differential.families.strings import FARTHEST_WRITE, MAX_STRING_LEN, integer
from support.wire import Command

family = Family("bitmap")


def is_far(offset: bytes) -> bool:
    return 8 * FARTHEST_WRITE < integer(offset.removeprefix(b"#")) < 8 * MAX_STRING_LEN


def unsafe_bitfield(command: Command) -> bool:
    """A write far out, or a SET near the lowest i64, which Redis takes for too high a value."""
    words = [arg.upper() for arg in command]
    return any(
        (name in (b"SET", b"INCRBY") and is_far(at))
        or (name == b"SET" and kind.startswith(b"I") and integer(value) < I64_MIN // 2)
        for name, kind, at, value in zip(words, words[1:], words[2:], words[3:], strict=False)
    )


family.avoid["SETBIT"] = lambda c: any(map(is_far, c[2:3]))
family.avoid["BITFIELD"] = unsafe_bitfield


def offset(d: Draw) -> int:
    return d.one_of(-1, 2**32) if d.chance(0.02) else d.randrange(5000 if d.large else 150)


def position(d: Draw) -> int:
    return d.index() if d.chance(0.6) else d.randint(-170, 170)


def unit(d: Draw) -> object:
    return d.one_of(None, "BYTE", "BIT", "BIT")


def field(d: Draw) -> object:
    width = d.one_of(1, 2, 8, 63, 64, d.randint(0, 65))
    return [f"{d.choice('iu')}{width}", d.one_of(offset(d), f"#{d.randrange(8)}")]


def operation(d: Draw) -> object:
    number = d.integer() if d.chance(0.6) else d.randint(-(2**62), 2**62) >> d.randrange(63)
    return d.one_of(
        ["GET", field(d)],
        ["SET", field(d), number],
        ["INCRBY", field(d), number],
        ["OVERFLOW", d.one_of("WRAP", "SAT", "FAIL")],
    )


@family.command()
def fill(d: Draw) -> object:
    length = d.randrange(400 if d.large else 20)
    value = d.one_of(d.randbytes(length), b"\xff" * length, bytes(length), d.integer())
    return ["SET", d.key(), value]


@family.command(weight=2)
def bitop(d: Draw) -> object:
    operator = d.one_of("AND", "OR", "XOR", "NOT", "DIFF", "DIFF1", "ANDOR", "ONE")
    return ["BITOP", operator, d.key(), d.keys(4)]


@family.command(weight=2)
def bitpos(d: Draw) -> object:
    bounds = [position(d), position(d), unit(d)]
    return ["BITPOS", d.key(), d.randrange(2), bounds[: d.randint(0, 3)]]


family.add(
    lambda d: ["SETBIT", d.key(), offset(d), d.randrange(2)],
    lambda d: ["BITCOUNT", d.key(), d.maybe(position(d), position(d), unit(d), p=0.8)],
    lambda d: ["BITFIELD", d.key(), d.several(lambda: operation(d))],
    weight=2,
)
family.add(
    lambda d: ["GETBIT", d.key(), offset(d)],
    lambda d: ["BITFIELD_RO", d.key(), "GET", field(d), d.maybe(operation(d))],
    lambda d: [d.one_of("GET", "GET", "GETDEL"), d.key()],
)
