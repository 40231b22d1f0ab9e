"""A small data set that has every type, in every encoding that a server has for it."""

from collections.abc import Iterator

from support.wire import Connection

FUTURE = 32_503_680_000_000
"""The year 3000, in milliseconds."""

EXPIRIES = {b"string:0": FUTURE, b"list:large": FUTURE + 1}

LIBRARY = "#!lua name=greeter\nredis.register_function('greet', function() return 'hello' end)"

NUMBERS = [0, 12, 13, -1, 127, 128, -4096, 4096, 2**15, -(2**23), 2**23, 2**31, -(2**63)]
"""Around the limits of each width of integer."""

TEXTS = ["", "007", b"\x00\xff\r\n", "x" * 63]
LONG_TEXTS = ["y" * 64, "ab" * 150, "z" * 4096]
SCORES = [0, -3, 2**40, 1.5, -0.25, "inf", "-inf"]


def fill(connection: Connection) -> None:
    """Leaves out what the server lacks."""
    connection.expect_success("CONFIG", "SET", "list-max-ziplist-size", 6)
    connection.call("CONFIG", "SET", "list-compress-depth", 1)
    connection.expect_success("CONFIG", "SET", "stream-node-max-entries", 3)
    for command in (*_strings(), *_collections(), *_streams()):
        connection.expect_success(command)
    for key, expiry in EXPIRIES.items():
        connection.expect_success("PEXPIREAT", key, expiry)
    for command in _novelties():
        connection.call(command)
    for command in (["SELECT", 9], ["SET", "elsewhere", 9], ["SELECT", 0]):
        connection.expect_success(command)


def _strings() -> Iterator[list[object]]:
    for index, value in enumerate([-128, 128, -(2**31), 2**31, *TEXTS, "ab" * 150]):
        yield ["SET", f"string:{index}", value]
    yield ["MSET", 12345, "a number as its key", "k" * 80, "a compressed key", "", "no key"]
    yield ["PFADD", "hyperloglog", "a", "b", "c"]


def _collections() -> Iterator[list[object]]:
    yield ["RPUSH", "list:small", "a", 1, "b"]
    yield ["RPUSH", "list:large", NUMBERS, LONG_TEXTS, TEXTS]
    for bits in (15, 31, 63):
        yield ["SADD", f"set:{bits}-bit", -(2**bits), 0, 2**bits - 1]
    for size, members in (("small", [1, -5000, *TEXTS]), ("large", [1, "a", "y" * 65])):
        yield ["SADD", f"set:{size}", members]
        yield ["HSET", f"hash:{size}", [[member, member] for member in members]]
        yield ["HSET", f"hash:{size}:expiring", [[name, members[-1]] for name in "abc"]]
        yield ["ZADD", f"zset:{size}", list(zip(SCORES, members, strict=False))]
        yield ["ZADD", f"zset:{size}", [[score, f"at {score}"] for score in SCORES]]


def _streams() -> Iterator[list[object]]:
    yield ["XGROUP", "CREATE", "stream:empty", "group", "$", "MKSTREAM"]
    for entry in (
        ["1-5", "a", 1, "b", "two"],
        ["2-0", "a", -70000, "b", ""],
        ["2-1", "other", "names"],
        ["300-0", "a", "deleted"],
        [f"{2**40}-{2**64 - 1}", "a", "y" * 200, "a", "again"],
        [f"{2**64 - 1}-0", 7, 8],
    ):
        yield ["XADD", "stream", entry]
    yield ["XGROUP", "CREATE", "stream", "caught-up", "$"]
    yield ["XGROUP", "CREATE", "stream", "workers", 0]
    yield ["XGROUP", "CREATECONSUMER", "stream", "workers", "idle"]
    yield ["XREADGROUP", "GROUP", "workers", "first", "COUNT", 4, "STREAMS", "stream", ">"]
    yield ["XREADGROUP", "GROUP", "workers", "second", "COUNT", 1, "STREAMS", "stream", ">"]
    yield ["XCLAIM", "stream", "workers", "second", 0, "2-0", "TIME", 1000, "RETRYCOUNT", 70000]
    yield ["XDEL", "stream", "300-0"]
    # Tokens expire with their entries' IDs, so these lie far ahead.
    yield ["XADD", "stream:labelled", f"{FUTURE}-0", "a", 0]


def _novelties() -> Iterator[list[object]]:
    yield ["FUNCTION", "LOAD", LIBRARY]
    for size in ("small", "large"):
        yield ["HPEXPIREAT", f"hash:{size}:expiring", FUTURE + 500, "FIELDS", 1, "a"]
        yield ["HPEXPIREAT", f"hash:{size}:expiring", FUTURE, "FIELDS", 1, "c"]
    yield ["XCFGSET", "stream:labelled", "IDMP-DURATION", 500, "IDMP-MAXSIZE", 2]
    for producer, token in (("p", 1), ("p", 2), ("p", 3), ("p", 3), ("q", "token")):
        yield ["XADD", "stream:labelled", "IDMP", producer, token, "*", "a", token]
    yield ["XNACK", "stream", "workers", "FAIL", "IDS", 2, "2-1", "1-5"]
    yield ["ARINSERT", "array", "first", -7, 2**63 - 1, 0.5, "3.0", "-0.0", 0.1, "", "y" * 64]
    yield ["ARMSET", "array:sparse", 5000, "a", 2**64 - 2, "last"]
