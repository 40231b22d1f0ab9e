"""Records what a server writes, as a fixture: `record_rdb_fixture.py NAME SERVER [ARGUMENT ...]`.

NAME.rdb is its snapshot. NAME.txt has its DUMP payloads, and the contents as Redis 8.8 (named by
REDIS_SERVER) reports them after loading that snapshot, or as Valkey does for Valkey's.
"""

import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from support import dataset
from support.servers import running
from support.wire import Connection, Reply, flatten, quote, show

FIXTURES = Path(__file__).parents[1] / "fixtures/rdb"
DATABASES = (9, 0)


def keys(connection: Connection) -> list[bytes]:
    return sorted(key.value for key in connection.call("KEYS", "*").value)


def payloads(source: Connection) -> Iterator[str]:
    for database in DATABASES:
        yield exchange(source, "SELECT", database)
        for key in keys(source):
            expiry, payload = dataset.EXPIRIES.get(key, 0), source.call("DUMP", key).value
            yield f"> RESTORE {quote(key)} {expiry} {quote(payload)} ABSTTL\n+OK"
    if not (libraries := source.call("FUNCTION", "DUMP")).is_error:
        yield f"> FUNCTION RESTORE {quote(libraries.value)}\n+OK"


def contents(witness: Connection) -> Iterator[str]:
    for database in DATABASES:
        yield exchange(witness, "SELECT", database)
        yield exchange(witness, "DBSIZE")
        for key in keys(witness):
            if witness.call("PTTL", key).value > 0:
                yield exchange(witness, "PEXPIRETIME", key)
            yield from value(witness, key)
    yield exchange(witness, "FCALL", "greet", 0)


def value(witness: Connection, key: bytes) -> Iterator[str]:
    match witness.call("TYPE", key).value:
        case b"string":
            yield exchange(witness, "GET", key)
        case b"list":
            yield exchange(witness, "LRANGE", key, 0, -1)
        case b"set":
            yield exchange(witness, "SORT_RO", key, "ALPHA")
        case b"zset":
            yield exchange(witness, "ZRANGE", key, 0, -1, "WITHSCORES")
        case b"hash":
            names = sorted(name.value for name in witness.call("HKEYS", key).value)
            yield exchange(witness, "HLEN", key)
            yield exchange(witness, "HMGET", key, names)
            yield exchange(witness, "HPEXPIRETIME", key, "FIELDS", len(names), names)
        case b"stream":
            command = flatten("XINFO", "STREAM", key, "FULL")
            yield f"> {show(command)}\n{stream_pattern(witness.call(command))}"
        case b"array":
            yield exchange(witness, "ARSCAN", key, 0, 2**64 - 2)
            yield exchange(witness, "ARNEXT", key)
        case other:
            raise ValueError(f"cannot read a {other!r}")


def stream_pattern(info: Reply) -> str:
    """Leaves out how the entries are stored, and allows for fields that Valkey lacks."""
    fields = []
    for name, content in info.pairs():
        if name.value == b"groups":
            fields.append(f"{name}: [{', '.join(map(stream_pattern, content.value))}]")
        elif name.value == b"recorded-first-entry-id" and info.value[1].value == 0:
            # Redis shows the greatest ID instead, but only if the stream came from Redis 6.
            fields.append(f'{name}: "0-0"')
        elif not name.value.startswith(b"radix-tree"):
            fields.append(f"{name}: {content}")
    return "fields{" + ", ".join(fields) + "}"


def exchange(connection: Connection, *parts: object) -> str:
    return f"> {show(flatten(*parts))}\n{connection.call(*parts)}"


def record(name: str, *program: str) -> None:
    witness_program = program[0] if name.startswith("valkey") else os.environ["REDIS_SERVER"]
    with running(program) as source:
        connection = source.connect()
        dataset.fill(connection)
        connection.expect_success("SAVE")
        shutil.copy(source.folder / "dump.rdb", FIXTURES / f"{name}.rdb")
        with running([witness_program], data=source.folder) as witness:
            lines = ["== payloads", *payloads(connection), ""]
            lines += ["== contents", *contents(witness.connect()), ""]
    (FIXTURES / f"{name}.txt").write_text("\n".join(lines))


if __name__ == "__main__":
    record(*sys.argv[1:])
