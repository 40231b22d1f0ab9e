"""A snapshot moves from Redis to Slotwise and back, by copying the file."""

import subprocess
from pathlib import Path
from random import Random

import pytest

from differential.family import family_names
from differential.sequence import generate
from differential.trial import Setup, Side, Trial
from support import dataset
from support.jobs import save_in_background
from support.servers import running

PLAIN = Setup((), (), protocol=2, events=None)


def assert_same(one, other):
    Trial(Side(one, PLAIN), Side(other, PLAIN), compares_effects=False).compare_data()
    libraries = (server.connect().call("FUNCTION", "LIST", "WITHCODE") for server in (one, other))
    assert next(libraries) == next(libraries)


@pytest.fixture
def there_and_back(oracle, slotwise_program, redis_program):
    def run():
        save_in_background(oracle.connect())
        with (
            running(redis_program, data=oracle.folder) as expected,
            running(slotwise_program, data=oracle.folder) as ours,
        ):
            assert_same(ours, expected)
            file = ours.folder / "dump.rdb"
            file.unlink()
            save_in_background(ours.connect())
            subprocess.run([Path(redis_program[0]).with_name("redis-check-rdb"), file], check=True)
            strict_redis = [*redis_program, "--sanitize-dump-payload", "yes"]
            with running(strict_redis, data=ours.folder) as returned:
                assert_same(returned, expected)

    return run


def test_every_type_among_many_keys(oracle, there_and_back):
    connection = oracle.connect()
    dataset.fill(connection)
    random = Random(0)
    # Enough for each shard to send several chunks of each database, which then alternate.
    for database in (0, 3):
        connection.expect_success("SELECT", database)
        connection.expect_success("MSET", [[n, random.randbytes(1500)] for n in range(600)])
    there_and_back()


@pytest.mark.parametrize("seed", range(4))
def test_random_data(oracle, there_and_back, seed):
    side = Side(oracle, PLAIN)
    for step in generate(family_names(), seed, 1500):
        for command in step:
            side.call(command)
    there_and_back()


@pytest.mark.parametrize(
    ("policy", "field", "expected"),
    [("allkeys-lru", "IDLETIME", range(200, 300)), ("allkeys-lfu", "FREQ", range(197, 201))],
)
def test_idle_times_and_counters(oracle, slotwise_program, redis_program, policy, field, expected):
    connection = oracle.connect()
    connection.expect_success("CONFIG", "SET", "maxmemory-policy", policy)
    connection.expect_success("SET", "model", 1)
    payload = connection.call("DUMP", "model").value
    connection.expect_success("RESTORE", "k", 1_000_000, payload, field, 200)
    save_in_background(connection)
    with running([*slotwise_program, "--maxmemory-policy", policy], data=oracle.folder) as ours:
        save_in_background(ours.connect())
        with running([*redis_program, "--maxmemory-policy", policy], data=ours.folder) as returned:
            for server in (ours, returned):
                assert server.connect().call("OBJECT", field, "k").value in expected
