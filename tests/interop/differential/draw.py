"""Random arguments. Pools are small, so that commands keep meeting each other's data."""

import random
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

I64_MAX = 2**63 - 1
I64_MIN = -(2**63)

SHARED_KEYS = ("shared:a", "shared:b", "{tag}shared")
"""Keys that every family uses now and then, so that types collide."""

EDGE_INTEGERS = (
    0,
    -1,
    127,
    128,
    -129,
    4096,
    32768,
    2**31 - 1,
    2**31,
    -(2**31) - 1,
    2**32,
    2**53 + 1,
)
EDGE_INTEGERS_64 = (I64_MAX, I64_MAX - 1, I64_MIN, I64_MIN + 1)
NOT_INTEGERS = (
    "",
    "x",
    "1.5",
    "1e3",
    " 1",
    "1 ",
    "+1",
    "01",
    "-0",
    "0x10",
    I64_MAX + 1,
    I64_MIN - 1,
)
EDGE_FLOATS = (
    *("inf", "-inf", "+inf", "-0", "0.1", ".5", "5.", "1e3", "1E-7", "1e17", "1e21", "-2.5e-10"),
    *("9007199254740993", "1.7976931348623157e308", "5e-324", "3.0000000000000004"),
)
NOT_FLOATS = ("", "x", "nan", " 1", "1 ", "1e", "1..2", "--1", "1e99999")
ODD_STRINGS = (b"", b" ", b"\x00", b"a\x00b", b"\xff\xfe", b"a\r\nb", "é".encode(), b"*", b"A")

FAR_FUTURE = 4_102_444_800
"""The year 2100, in Unix seconds."""


def keys_of(kind: str) -> tuple[str, ...]:
    """The keys that mostly hold `kind`: some on different shards, two on the same."""
    return (f"{kind}:a", f"{kind}:b", f"{kind}:c", f"{{tag}}{kind}:d", f"{{tag}}{kind}:e")


class Draw(random.Random):
    """A seeded source of arguments, with all of `random.Random`'s methods as well."""

    kind = "string"
    """The kind of key that `key` draws: that of the family being asked."""

    large = False
    """Whether this sequence builds collections and values too big for the packed encodings."""

    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def one_of(self, *choices: T) -> T:
        return self.choice(choices)

    def maybe(self, *args: object, p: float = 0.3) -> object:
        """All of `args`, or nothing."""
        return args if self.chance(p) else None

    def options(self, *options: object, p: float = 0.25) -> list[object]:
        """Some of `options`, in any order. Each is an argument or a list of them."""
        chosen = [option for option in options if self.chance(p)]
        self.shuffle(chosen)
        return chosen

    def several(self, make: Callable[[], T], most: int = 4) -> list[T]:
        return [make() for _ in range(self.randint(1, most))]

    def batch(self, make: Callable[[], T]) -> list[T]:
        """Like `several`, but in a large sequence sometimes hundreds."""
        return self.several(make, 400 if self.large and self.chance(0.25) else 4)

    def key(self, kind: str | None = None) -> str:
        """Mostly a key of `kind`; sometimes one that may hold any type."""
        return self.choice(SHARED_KEYS if self.chance(0.12) else keys_of(kind or self.kind))

    def keys(self, most: int = 3) -> list[str]:
        return self.several(self.key, most)

    def counted_keys(self, most: int = 3) -> list[object]:
        """`numkeys key [key ...]`."""
        keys = self.keys(most)
        return [len(keys), keys]

    def member(self) -> str | bytes:
        """A member or field name, from a pool small enough that it is often present."""
        if self.chance(0.05):
            return self.choice(ODD_STRINGS)
        if self.large and self.chance(0.01):
            return self.choice("abc") * self.one_of(64, 65, 300)
        number = self.randrange(1000 if self.large and self.chance(0.8) else 8)
        return str(number) if number % 4 == 0 else f"m{number}"

    def value(self) -> str | bytes | int:
        roll = self.random()
        if roll < 0.3:
            return self.integer()
        if roll < 0.4:
            return self.float()
        if roll < 0.5:
            return self.choice(ODD_STRINGS)
        if roll < 0.6:
            lengths = (44, 45, 64, 65, 300, 9000) if self.large else (7, 15, 16, 23, 24)
            return self.choice("xyz") * self.choice(lengths)
        return self.one_of("a", "b", "hello", "hello world")

    def integer(self) -> int | str:
        """Mostly small; sometimes at an edge, or not quite an integer."""
        roll = self.random()
        if roll < 0.04:
            return str(self.choice(NOT_INTEGERS))
        if roll < 0.16:
            return self.choice(EDGE_INTEGERS + EDGE_INTEGERS_64)
        return self.randint(-10, 20)

    def index(self) -> int:
        """A position from either end, sometimes far outside."""
        if self.chance(0.05):
            return self.choice(EDGE_INTEGERS + EDGE_INTEGERS_64)
        reach = 500 if self.large and self.chance(0.5) else 6
        return self.randint(-reach, reach)

    def count(self) -> int:
        """A count that is safe to allocate, sometimes zero or negative."""
        return self.randint(0, 300) if self.large and self.chance(0.2) else self.randint(-1, 5)

    def seconds(self) -> int:
        """A time to live that outlasts the test, or one that is over or invalid."""
        if self.chance(0.12):
            return self.one_of(0, -1, I64_MAX, I64_MIN)
        return self.randint(1, 9) * 10_000

    def milliseconds(self) -> int:
        seconds = self.seconds()
        return seconds * 1000 if 0 < seconds < I64_MAX else seconds

    def unix_seconds(self) -> int:
        """A deadline long past or far ahead, or an invalid one."""
        if self.chance(0.15):
            return self.one_of(0, -1, 1000, I64_MAX)
        return FAR_FUTURE + self.randint(0, 5) * 10_000

    def unix_milliseconds(self) -> int:
        seconds = self.unix_seconds()
        return seconds * 1000 if 0 < seconds < I64_MAX else seconds

    def expiry(self) -> list[object]:
        """One of EX, PX, EXAT and PXAT, with its time."""
        return self.one_of(
            ["EX", self.seconds()],
            ["PX", self.milliseconds()],
            ["EXAT", self.unix_seconds()],
            ["PXAT", self.unix_milliseconds()],
        )

    def pattern(self) -> str:
        return self.one_of("*", "m*", "m?", "*1*", "m[0-4]", "[^m]*", "*:a", "{tag}*", "\\*", "")

    def float(self) -> str:
        """Mostly small, with ties; sometimes at an edge, or not quite a float."""
        roll = self.random()
        if roll < 0.04:
            return self.choice(NOT_FLOATS)
        if roll < 0.18:
            return self.choice(EDGE_FLOATS)
        if roll < 0.3:
            return repr(self.uniform(-100, 100))
        return f"{self.randint(-10, 20) / 2:g}"
