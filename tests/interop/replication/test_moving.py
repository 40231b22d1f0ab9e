"""The move from Redis and back, by the commands in docs/moving.md."""

import os
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

from support import dataset
from support.servers import wait_until
from support.wire import PATIENCE

REPOSITORY = Path(__file__).parents[3]
PAGE = REPOSITORY / "docs/moving.md"


@pytest.fixture
def servers(fleet):
    old, new = fleet.start("redis"), fleet.start("slotwise")
    dataset.fill(old.connection)
    return old, new


def commands(title):
    [section] = re.findall(rf"^#+ {title}\n(.*?)(?=^##|\Z)", PAGE.read_text(), re.M | re.S)
    blocks = re.findall(r"```sh\n(.*?)```", section, re.S)
    assert blocks
    return "".join(blocks)


def follow(title, old, new):
    folders = [Path(os.environ["REDIS_SERVER"]).parent, Path(sys.executable).parent]
    variables = {"OLD_HOST": "127.0.0.1", "OLD_PORT": str(old.port)}
    variables |= {"NEW_HOST": "127.0.0.1", "NEW_PORT": str(new.port)}
    variables["NEW_DIR"] = str(new.server.folder)
    variables["PATH"] = ":".join([*map(str, folders), os.environ["PATH"]])
    script = commands("By replication") + commands(title)
    subprocess.run(
        ["sh", "-ec", script], cwd=REPOSITORY, env=variables, timeout=PATIENCE, check=True
    )


@contextmanager
def counting(servers):
    """A client that counts on whichever server accepts writes. No count may be lost or repeated."""
    connections = [node.server.connect() for node in servers]
    counts, is_over = [], threading.Event()

    def count():
        while not is_over.wait(0.001):
            reply = connections[0].call("INCR", "count")
            if reply.is_error:
                assert reply.value.startswith((b"READONLY", b"UNBLOCKED", b"LOADING"))
                connections.reverse()
            else:
                counts.append(reply.value)

    def go_on():
        goal = len(counts) + 20
        wait_until("the client carries on", lambda: len(counts) > goal or client.done())

    with ThreadPoolExecutor() as pool:
        client = pool.submit(count)
        try:
            yield go_on
        finally:
            is_over.set()
    client.result()
    assert counts == list(range(1, len(counts) + 1))


def test_the_move_and_the_way_back_lose_no_write(servers):
    old, new = servers
    follow("1. Copy", old, new)
    with counting(servers) as go_on:
        go_on()
        follow("2. Hand over", old, new)
        assert (old.info()["role"], new.info()["role"]) == ("slave", "master")
        go_on()
        follow("To a Redis that has stayed a replica", old, new)
        assert (old.info()["role"], new.info()["role"]) == ("master", "slave")
        go_on()
    new.assert_copies(old)
    assert (old.syncs(), new.syncs()) == ((1, 1), (0, 1))


def test_the_move_by_hand(servers):
    old, new = servers
    follow("1. Copy", old, new)
    old.run("SET", "last", 1)
    before = old.contents()
    follow("Handing over without FAILOVER", old, new)
    assert new.contents() == before
    new.run("INCR", "last")
    old.assert_copies(new)


def test_the_check_tells_a_copy_from_other_data(fleet):
    old, new = (fleet.start(kind, enable_debug_command="yes") for kind in ("redis", "slotwise"))
    old.run("ZADD", "board", 1.5, "ada")
    with pytest.raises(subprocess.CalledProcessError):
        follow("Checking a copy", old, new)
    follow("1. Copy", old, new)
    follow("Checking a copy", old, new)


@pytest.mark.parametrize("kinds", [("redis", "slotwise"), ("slotwise", "redis")], ids="_to_".join)
def test_the_copy_from_a_server_that_allows_no_replica(fleet, kinds):
    source, target = map(fleet.start, kinds)
    dataset.fill(source.connection)
    source.run("MSET", [[f"filler:{n}", n] for n in range(500)])
    expected = {name: entry for name, entry in source.contents().items() if name[0] == 0}
    source.run("ACL", "SETUSER", "default", "-@all", "+@connection", "+@read", "-@dangerous")

    follow("From a managed service", source, target)

    copied = target.contents()
    assert copied.pop("functions") == []
    assert copied.keys() == expected.keys()
    for name, (expiry, value) in expected.items():
        # A time to live is copied, so an expiry moves by the time that its key is on the way.
        slack = 0 if expiry == -1 else 1000 * PATIENCE
        assert copied[name] == (pytest.approx(expiry, rel=0, abs=slack), value)


@pytest.mark.parametrize("kind", ["redis-7", "valkey"])
def test_the_way_back_to_a_server_that_cannot_read_snapshots(fleet, kind):
    old, new = fleet.start(kind), fleet.start("slotwise")
    new.run("FUNCTION", "LOAD", dataset.LIBRARY)
    new.run("SET", "string", "value", "PXAT", dataset.FUTURE)
    new.run("RPUSH", "list", dataset.TEXTS)
    new.run("HSET", "hash", "field", "value")
    new.run("ZADD", "board", 1.5, "ada")
    new.run("XADD", "stream", "1-1", "field", "value")
    new.run("XGROUP", "CREATE", "stream", "group", 0)
    new.run("XREADGROUP", "GROUP", "group", "worker", "STREAMS", "stream", ">")

    follow("To an older Redis, or Valkey", old, new)

    for read in (
        ["FCALL", "greet", 0],
        ["GET", "string"],
        ["PEXPIRETIME", "string"],
        ["LRANGE", "list", 0, -1],
        ["HGETALL", "hash"],
        ["ZRANGE", "board", 0, -1, "WITHSCORES"],
        ["XRANGE", "stream", "-", "+"],
        ["XPENDING", "stream", "group"],
    ):
        assert old.run(read) == new.run(read)
