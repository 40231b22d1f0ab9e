"""Redis loads the big keys that Slotwise saves in steps while they are written to."""

import subprocess
from pathlib import Path
from random import Random

import pytest

from support.contents import contents
from support.jobs import await_info
from support.servers import running
from support.wire import flatten

ELEMENTS = 6000
YEAR_2100 = 4_102_444_800_000


def text(number):
    """Long enough that each key takes well over a megabyte."""
    return f"{number:06}" * 40


def filling():
    for start in range(0, ELEMENTS, 500):
        numbers = range(start, start + 500)
        yield "RPUSH", "list", [text(n) for n in numbers]
        yield "SADD", "set", [text(n) for n in numbers]
        yield "ZADD", "zset", [[n % 50, text(n)] for n in numbers]
        yield "HSET", "hash", [[n, text(n)] for n in numbers]
        yield "HSET", "expiring", [[n, text(n)] for n in numbers]
        yield "HPEXPIREAT", "expiring", YEAR_2100 + start, "FIELDS", 250, list(numbers[::2])
        yield "ARMSET", "array", [[3 * n, text(n)] for n in numbers]
        yield from (("XADD", "stream", f"1-{n}", "name", text(n)) for n in numbers)
    # The hashes' lower bounds of expiry are then too low.
    yield "HPEXPIREAT", "hash", YEAR_2100, "FIELDS", 1, 0
    yield "HPERSIST", "hash", "FIELDS", 1, 0
    yield "HPERSIST", "expiring", "FIELDS", 500, list(range(500))
    yield "XGROUP", "CREATE", "stream", "group", 0
    for consumer in "abc":
        yield "XREADGROUP", "GROUP", "group", consumer, "COUNT", 1500, "STREAMS", "stream", ">"
    yield "XNACK", "stream", "group", "FAIL", "IDS", 3, "1-9", "1-3000", "1-5"
    yield "XDEL", "stream", "1-7", "1-2000"
    yield "XTRIM", "stream", "MINID", "1-300"
    yield "SET", "noise", Random(0).randbytes(1_500_000)
    yield "SETRANGE", "zeros", 1_500_000, "end"
    yield "PEXPIREAT", "zset", YEAR_2100


def changes():
    random = Random(1)
    for _ in range(300):
        n = random.randrange(ELEMENTS)
        yield "LSET", "list", n, "new"
        yield "SREM", "set", text(n)
        yield "ZINCRBY", "zset", 7, text(n)
        yield "HDEL", "hash", n
        yield "HSET", "expiring", n, "new"
        yield "ARSET", "array", n, "new"
        yield "XACKDEL", "stream", "group", "IDS", 1, f"1-{n}"
        yield "SETRANGE", "noise", n, "new"
    yield "RENAME", "zset", "moved"
    yield "DEL", "set", "zeros"


def play(connection, commands):
    replies = connection.pipeline([flatten(*command) for command in commands])
    assert not any(reply.is_error for reply in replies)


@pytest.mark.parametrize("shards", ["1", "16"])
def test_a_snapshot(slotwise_program, redis_program, shards):
    with running([*slotwise_program, "--shards", shards]) as ours:
        connection = ours.connect()
        play(connection, filling())
        expected = contents(ours.connect())
        play(connection, [["BGSAVE"], *changes()])
        await_info(connection, "rdb_bgsave_in_progress:0", "rdb_last_bgsave_status:ok")
        checker = Path(redis_program[0]).with_name("redis-check-rdb")
        subprocess.run([checker, ours.folder / "dump.rdb"], check=True)
        for program in ([*redis_program, "--sanitize-dump-payload", "yes"], slotwise_program):
            with running(program, data=ours.folder) as loaded:
                assert contents(loaded.connect()) == expected


def test_a_rewrite_as_commands(slotwise_program, redis_program):
    logging = ["--appendonly", "yes", "--aof-use-rdb-preamble", "no"]
    with running([*slotwise_program, *logging]) as ours:
        connection = ours.connect()
        play(connection, [*filling(), ["BGREWRITEAOF"]])
        play(connection, changes())
        idle = "aof_rewrite_in_progress:0", "aof_rewrite_scheduled:0"
        await_info(connection, *idle, "aof_last_bgrewrite_status:ok")
        with running([*redis_program, *logging], data=ours.folder) as loaded:
            assert contents(loaded.connect()) == contents(connection)


def test_a_snapshot_of_redis(oracle, slotwise_program):
    connection = oracle.connect()
    # Compressed, the keys would not be big in the file.
    play(connection, [*filling(), ["CONFIG", "SET", "rdbcompression", "no"], ["SAVE"]])
    with running(slotwise_program, data=oracle.folder) as ours:
        assert contents(ours.connect()) == contents(connection)
