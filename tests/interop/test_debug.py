"""DEBUG DIGEST, POPULATE and RELOAD, which verify a copy of the data, agree with Redis."""

from contextlib import ExitStack

import pytest

from support.jobs import await_info
from support.servers import running, wait_until
from support.wire import flatten

SCORES = ["0", "1", "-1.5", "1e7", "1e8", "-1e15", "1e17", "1e20", "1e-7", "5e-324", "inf", "-inf"]
LIBRARY = "#!lua name={0}\nredis.register_function('{0}', function() return 1 end)"


def numbered(count):
    return [(number, f"word {number}") for number in range(count)]


# Each type in each of its encodings. The second word of each command is a key.
DATA = [
    ("SET", "integer", 12345),
    ("SET", "empty", ""),
    ("SET", "expiring", b"\xff\x00", "EX", 9999),
    ("SET", "big", "x" * 1_500_000),
    ("PFADD", "hyperloglog", "a", "b"),
    ("RPUSH", "small list", numbered(3)),
    ("RPUSH", "list", numbered(3000)),
    ("SADD", "integers", 1, -2, 70_000),
    ("SADD", "small set", numbered(3)),
    ("SADD", "set", numbered(600)),
    ("ZADD", "small zset", [(score, score) for score in [*SCORES, 2**62]]),
    ("ZADD", "zset", numbered(600), [(score, score) for score in SCORES]),
    ("HSET", "small hash", numbered(3)),
    ("HSET", "hash", numbered(600)),
    ("HEXPIRE", "small hash", 9999, "FIELDS", 1, 1),
    ("HEXPIRE", "hash", 9999, "FIELDS", 2, 1, 2),
    *[("XADD", "stream", f"{number}-7", numbered(2)) for number in range(1, 150)],
    ("XDEL", "stream", "2-7"),
    ("XADD", "empty stream", "MAXLEN", 0, "1-1", "a", "b"),
    ("ARSET", "array", 2, "a", 17, "1.5", ""),
    ("ARSET", "array", 5000, "far"),
]


@pytest.fixture
def both(programs):
    with ExitStack() as stack:
        options = ["--enable-debug-command", "yes"]
        yield [stack.enter_context(running([*program, *options])) for program in programs]


def fill(client):
    for db in (3, 0):
        client.expect_success("SELECT", db)
        for command in DATA:
            client.expect_success(*command)


def test_digests_equal_those_of_redis_and_survive_a_reload(both):
    def digests(target):
        client = target.connect()
        found = {"nothing": client.call("DEBUG", "DIGEST")}
        fill(client)
        for key in {"missing", *(command[1] for command in DATA)}:
            found[key] = client.call("DEBUG", "DIGEST-VALUE", key)
        found["all"] = client.call("DEBUG", "DIGEST")
        client.expect_success("DEBUG", "RELOAD")
        assert client.call("DEBUG", "DIGEST") == found["all"] != found["nothing"]
        return found

    ours, theirs = map(digests, both)
    assert ours == theirs


@pytest.mark.parametrize(
    "lines",
    [
        "DEBUG POPULATE; DEBUG POPULATE x; DEBUG POPULATE -1; DEBUG POPULATE 1 a -1",
        "SET key:1 mine; DEBUG POPULATE 100; MGET key:0 key:1; DBSIZE",
        "DEBUG POPULATE 2 cut 3; DEBUG POPULATE 2 padded 12; DEBUG POPULATE 2 plain 0",
        "WATCH key:0; DEBUG POPULATE 1; MULTI; EXEC",
        "DEBUG RELOAD NOSAVE; DEBUG RELOAD x; DEBUG RELOAD; DEBUG DIGEST-VALUE; DEBUG DIGEST x",
        "MSET a 1 b 1; SAVE; MSET b 2 c 2; DEBUG RELOAD NOSAVE; MGET a b c",
        "MSET a 1 b 1; SAVE; MSET b 2 c 2; DEBUG RELOAD NOSAVE NOFLUSH MERGE; MGET a b c",
        "SET a 1; SAVE; DEL a; SET b 2; DEBUG RELOAD NOSAVE NOFLUSH; MGET a b",
        "MULTI; SET a 1; DEBUG RELOAD; INCR a; EXEC",
    ],
)
def test_replies_and_data_are_those_of_redis(both, lines):
    def replies(target):
        client = target.connect()
        return [client.call(line.split()) for line in [*lines.split(";"), "DEBUG DIGEST"]]

    ours, theirs = map(replies, both)
    assert ours == theirs


def test_a_reload_has_the_libraries_of_the_file(both):
    for target in both:
        client = target.connect()
        client.expect_success("FUNCTION", "LOAD", LIBRARY.format("saved"))
        client.expect_success("DEBUG", "RELOAD")
        client.expect_success("FUNCTION", "LOAD", LIBRARY.format("later"))
        client.expect_success("DEBUG", "RELOAD", "NOSAVE")
        assert client.call("FCALL", "saved", 0).value == 1
        assert b"not found" in client.call("FCALL", "later", 0).value


@pytest.mark.parametrize(
    "spoil", [lambda file: file[:-20], lambda file: file.replace(b"value", b"VALUE")]
)
def test_a_damaged_file_costs_no_data(both, spoil):
    client, file = both[0].connect(), both[0].folder / "dump.rdb"
    client.expect_success("SET", "key", "value")
    client.expect_success("SAVE")
    file.write_bytes(spoil(file.read_bytes()))
    assert b"Error trying to load" in client.call("DEBUG", "RELOAD", "NOSAVE").value
    assert client.call("GET", "key").value == b"value"


def test_a_reload_disturbs_no_log_replica_snapshot_or_waiter(slotwise_program):
    program = [*slotwise_program, "--enable-debug-command", "yes", "--shards", "16"]
    program += ["--appendonly", "yes", "--repl-diskless-sync-delay", "0"]
    with (
        running(program) as primary,
        running([*program, "--replicaof", "127.0.0.1", str(primary.port)]) as replica,
    ):
        client, follower, waiter = primary.connect(), replica.connect(), primary.connect()
        await_info(follower, "master_link_status:up")
        fill(client)
        client.expect_success("XGROUP", "CREATE", "stream", "group", "$")
        read = "XREADGROUP GROUP group me BLOCK 0 STREAMS stream >"
        waiter.send(flatten(read.split()))
        await_info(client, "blocked_clients:1")
        client.expect_success("BGSAVE", "SCHEDULE")
        for target in (client, follower):
            target.expect_success("DEBUG", "RELOAD")
        await_info(client, "blocked_clients:1")
        client.expect_success("XADD", "stream", "999-1", "a", "b")
        await_info(client, "blocked_clients:0", "rdb_bgsave_in_progress:0", "sync_full:1")

        digest = client.call("DEBUG", "DIGEST")
        wait_until("the replica is equal", lambda: follower.call("DEBUG", "DIGEST") == digest)
        client.expect_success("DEBUG", "POPULATE", 10)
        primary.process.kill()
        primary.start_again()
        assert primary.connect().call("DEBUG", "DIGEST") == digest


def test_a_vector_set_has_the_digest_that_it_has_in_redis(both):
    def digest(target):
        client = target.connect()
        for key, quantization in enumerate(["NOQUANT", "Q8", "BIN"]):
            client.expect_success("VADD", key, "VALUES", 2, 1, 0, "a", quantization)
            client.expect_success(
                "VADD", key, "VALUES", 2, 0, -1, "b", quantization, "SETATTR", "{}"
            )
        return client.call("DEBUG", "DIGEST")

    ours, theirs = map(digest, both)
    assert ours == theirs
