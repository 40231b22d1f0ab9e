"""Data of every type moves to Redis and back, by DUMP and RESTORE, by MIGRATE and as a file."""

import subprocess
from pathlib import Path

import pytest

from differential.family import family_names
from differential.sequence import generate
from differential.trial import DATABASES, Setup, Side, Trial
from support import dataset
from support.servers import running
from support.wire import Reply

OK = Reply("+", b"OK")
PLAIN = Setup((), (), protocol=2, events=None)


def by_database(*connections):
    """The keys of each database that has any, which is selected meanwhile."""
    for database in range(DATABASES):
        for connection in connections:
            connection.expect_success("SELECT", database)
        if keys := [key.value for key in connections[0].call("KEYS", "*").value]:
            yield database, keys


def by_restore(source, target):
    source, target = source.connect(), target.connect()
    for _, keys in by_database(source, target):
        for key in keys:
            expiry = max(source.call("PEXPIRETIME", key).value, 0)
            payload = source.call("DUMP", key).value
            assert target.call("RESTORE", key, expiry, payload, "ABSTTL") == OK, key


def by_migrate(source, target):
    source = source.connect()
    for database, keys in by_database(source):
        address = ("127.0.0.1", target.port)
        assert source.call("MIGRATE", address, "", database, 20000, "COPY", "KEYS", keys) == OK


def assert_same(one, other):
    Trial(Side(one, PLAIN), Side(other, PLAIN), compares_effects=False).compare_data()


@pytest.fixture
def there_and_back(server, oracle, redis_program):
    """Copies the oracle's data to Slotwise and on to Redis, and to a Redis to compare both with."""

    def run(copy):
        with running(redis_program) as expected, running(redis_program) as returned:
            returned.connect().expect_success("CONFIG", "SET", "sanitize-dump-payload", "yes")
            copy(oracle, expected)
            copy(oracle, server)
            copy(server, returned)
            assert_same(server, expected)
            assert_same(returned, expected)

    return run


@pytest.mark.parametrize("copy", [by_restore, by_migrate])
def test_every_encoding(oracle, there_and_back, copy):
    connection = oracle.connect()
    dataset.fill(connection)
    # Where the size behind a listpack's element takes another byte, and past the count's limit.
    for length in (125, 126, 16378, 16379):
        connection.expect_success("XADD", "stream:long", "*", "a", "x" * length)
    connection.expect_success("XADD", "stream:wide", "*", list(range(70000)))
    there_and_back(copy)


@pytest.mark.parametrize("seed", range(4))
def test_random_data(oracle, there_and_back, seed):
    side = Side(oracle, PLAIN)
    for step in generate(family_names(), seed, 1500):
        for command in step:
            side.call(command)
    there_and_back(by_restore)


def test_redis_checks_and_loads_a_file(server, oracle, redis_program):
    dataset.fill(oracle.connect())
    by_restore(oracle, server)
    connection = server.connect()
    connection.expect_success("FUNCTION", "LOAD", dataset.LIBRARY)
    connection.expect_success("SAVE")
    checker = Path(redis_program[0]).with_name("redis-check-rdb")
    subprocess.run([checker, server.folder / "dump.rdb"], check=True)
    with running(redis_program, data=server.folder) as loaded:
        assert_same(server, loaded)
        assert loaded.connect().call("FCALL", "greet", 0).value == b"hello"


def test_libraries_move_both_ways(server, oracle):
    ours, theirs = server.connect(), oracle.connect()
    theirs.expect_success("FUNCTION", "LOAD", dataset.LIBRARY)
    for source, target in ((theirs, ours), (ours, theirs)):
        payload = source.call("FUNCTION", "DUMP").value
        source.expect_success("FUNCTION", "FLUSH")
        assert target.call("FUNCTION", "RESTORE", payload) == OK
        assert target.call("FCALL", "greet", 0).value == b"hello"


def test_migrate_authenticates(server, oracle):
    ours, theirs = server.connect(), oracle.connect()
    theirs.expect_success("ACL", "SETUSER", "mover", "on", ">other", "~*", "+@all")
    theirs.expect_success("CONFIG", "SET", "requirepass", "secret")
    ours.expect_success("MSET", "a", 1, "b", 2)

    def migrate(key, *options):
        return ours.call("MIGRATE", "127.0.0.1", oracle.port, key, 0, 20000, options)

    assert b"replied with error: NOAUTH" in migrate("a").value
    assert b"replied with error: WRONGPASS" in migrate("a", "AUTH", "wrong").value
    assert migrate("a", "AUTH", "secret") == OK
    assert migrate("b", "AUTH2", "mover", "other") == OK
    assert (ours.call("DBSIZE").value, theirs.call("DBSIZE").value) == (0, 2)
