"""A module's own types: the same in both servers, and in each other's files."""

from concurrent.futures import ThreadPoolExecutor
from random import Random

import pytest

from support.c_modules import await_reply, follow, plain, twins
from support.jobs import await_info, rewrite_log
from support.servers import running
from support.wire import flatten

KEYS = [f"key:{number}" for number in range(300)]


@pytest.fixture
def loading(libraries):
    return "--loadmodule", libraries["summary"], "--loadmodule", libraries["census"]


def census(connection):
    names = "alive", "overlaps", "unlinked", "motto", "alive_before", "alive_after"
    return dict(zip(names, plain(connection.call("census.report")), strict=True))


def fill(connection):
    connection.pipeline([flatten("census.set", key, key * 9) for key in KEYS])
    connection.pipeline([flatten("summary.add", f"sum:{key}", -7, 3) for key in KEYS])
    connection.expect_success("PEXPIREAT", KEYS[0], 4_000_000_000_000)


def everything(connection):
    commands = [flatten("census.get", key) for key in KEYS]
    commands += [flatten("summary.get", f"sum:{key}") for key in KEYS]
    return connection.pipeline([*commands, flatten("PEXPIRETIME", KEYS[0]), flatten("DBSIZE")])


@pytest.mark.parametrize("protocol", [2, 3])
def test_commands_on_the_types(programs, loading, protocol):
    with twins(programs, *loading, "--rdbcompression", "no") as both:
        both = both.another(protocol)
        both.lines("""
            summary.get a
            summary.add a 4
            summary.add a 3 2
            summary.add a 9223372036854775807
            summary.add a x
            summary.add
            summary.get a
            TYPE a
            OBJECT ENCODING a
            SCAN 0 TYPE summary-1 COUNT 10000
            GET a
            COPY a b
            RENAME b c
            EVAL return(redis.call('summary.add',KEYS[1],5)) 1 c
            DUMP c
            SET string text
            summary.get string
            census.set unique unique
            summary.get unique
            COPY unique string REPLACE
            GET string
            DEL unique
            census.set x first
            census.set x second
            RENAME x y
            COPY y z
            census.get z
            DUMP z
            census.set string over
            census.report
            FLUSHALL
            census.report
        """)
        both.call("census.set", "x", "1234")
        assert 4000 < both.connections[0].call("MEMORY", "USAGE", "x").value < 4200
        payload = both.call("DUMP", "x").value
        both.call("RESTORE", "y", 0, payload)
        assert both.call("census.get", "y").value == b"1234"


def test_a_damaged_value_is_refused_and_leaks_nothing(slotwise_program, loading):
    with running([*slotwise_program, *loading]) as server:
        client = server.connect()
        client.call("census.set", "x", "content")
        payload = client.call("DUMP", "x").value
        body, footer = payload[:-10], payload[-10:-8] + bytes(8)
        for damaged in [*(body[:end] for end in range(len(body))), body[:-1] + b"\2\1\0"]:
            assert client.call("RESTORE", "y", 0, damaged + footer).is_error
        assert census(client)["alive"] == 1
        client.expect_success("RESTORE", "y", 0, body + footer)


@pytest.mark.parametrize("writer", [0, 1], ids=["to Redis", "from Redis"])
@pytest.mark.parametrize("form", ["snapshot", "log", "log of a snapshot", "log of commands"])
def test_files_move(programs, loading, writer, form):
    options = [*loading, "--appendonly", "yes" if "log" in form else "no"]
    options += ["--aof-use-rdb-preamble", "yes" if "snapshot" in form else "no"]
    with running([*programs[writer], *options]) as source:
        client = source.connect()
        fill(client)
        client.call("census.report", 21)
        if form == "snapshot":
            client.expect_success("BGSAVE")
            await_info(client, "rdb_bgsave_in_progress:0", "rdb_last_bgsave_status:ok")
        elif form != "log":
            rewrite_log(client)
        with running([*programs[1 - writer], *options], data=source.folder) as destination:
            assert everything(destination.connect()) == everything(client)
            figures = census(destination.connect())
            assert figures["overlaps"] == 0
            if "snapshot" in form:
                assert (figures["motto"], figures["alive_before"]) == (21, 0)
                assert figures["alive_after"] == len(KEYS)


@pytest.mark.parametrize("writer", [0, 1], ids=["to Redis", "from Redis"])
def test_replication(programs, loading, writer):
    with twins(programs, *loading, "--repl-diskless-sync-delay", "0") as both:
        primary, replica = both.connections[writer], both.connections[1 - writer]
        fill(primary)
        replica.call("census.set", "stale", "content")
        follow(replica, both.servers[writer])
        fill(primary)
        assert primary.call("WAIT", 1, 0).value == 1
        assert everything(replica) == everything(primary)
        assert census(replica)["alive"] == len(KEYS)


def test_a_command_that_cannot_be_replayed_does_not_pass_unnoticed(slotwise_program, loading):
    program = [*slotwise_program, *loading, "--appendonly", "yes"]
    with twins([program] * 2, "--repl-diskless-sync-delay", "0") as both:
        primary, replica = both.connections
        follow(replica, both.servers[0])
        replica.expect_success("CONFIG", "SET", "replica-read-only", "no")
        replica.expect_success("SET", "key", "text")
        primary.expect_success("summary.add", "key", 1)
        await_info(replica, "master_link_status:down", "slave_priority:0")

        (log,) = both.servers[0].folder.glob("appendonlydir/*.incr.aof")
        with log.open("ab") as file:
            file.write(b"*3\r\n$11\r\nsummary.add\r\n$3\r\nkey\r\n$1\r\nx\r\n")
        with (
            pytest.raises(RuntimeError, match="a command fails with"),
            running([*program, "--aof-load-errors", "refuse"], data=both.servers[0].folder),
        ):
            pass
        with running(program, data=both.servers[0].folder) as loaded:
            assert "Skipping a command that fails" in loaded.output()
            assert loaded.connect().call("summary.get", "key") == primary.call("summary.get", "key")


def test_a_snapshot_needs_its_modules(slotwise_program, loading):
    with running([*slotwise_program, *loading]) as source:
        source.connect().expect_success("SAVE")
        with (
            pytest.raises(RuntimeError, match="unsupported module type 'census-v1'"),
            running(slotwise_program, data=source.folder),
        ):
            pass


def test_one_thread_at_a_time_is_in_a_module(slotwise_program, loading):
    def churn(seed):
        random, client = Random(seed), server.connect()
        for _ in range(40):
            commands = []
            for key in random.sample(KEYS, 30):
                choices = [
                    ["RESTORE", key, random.choice([0, 1]), payload, "REPLACE"],
                    ["RESTORE", key, 0, payload, "REPLACE"],
                    [random.choice(["DUMP", "UNLINK", "census.get"]), key],
                    ["MEMORY", "USAGE", key],
                    ["COPY", key, f"{{{key}}}:copy", "REPLACE"],
                    ["census.set", key, "content"],
                ]
                commands.append(flatten(random.choice(choices)))
            client.pipeline(commands)
            client.call(random.choice(["BGSAVE", "BGREWRITEAOF", ["FLUSHALL", "ASYNC"], "PING"]))

    with running([*slotwise_program, *loading, "--aof-use-rdb-preamble", "no"]) as server:
        client = server.connect()
        fill(client)
        payload = client.call("DUMP", KEYS[0]).value
        with ThreadPoolExecutor() as pool:
            list(pool.map(churn, range(4)))
        fill(client)
        client.expect_success("CONFIG", "SET", "maxmemory", 1, "maxmemory-policy", "allkeys-random")
        await_reply(client, 0, "DBSIZE")
        figures = census(client)
        assert (figures["alive"], figures["overlaps"]) == (0, 0)


def test_a_snapshot_is_of_one_instant(slotwise_program, loading):
    with running([*slotwise_program, *loading]) as server:
        client = server.connect()
        fill(client)
        before = everything(client)
        changes = [flatten("summary.add", f"sum:{key}", 1) for key in KEYS]
        commands = [(b"BGSAVE",), (b"MULTI",), *changes, (b"FLUSHDB",), (b"census.report",)]
        assert plain(client.pipeline([*commands, (b"EXEC",)])[-1])[-1][0] == 0
        await_info(client, "rdb_bgsave_in_progress:0", "rdb_last_bgsave_status:ok")
        with running([*slotwise_program, *loading], data=server.folder) as restarted:
            assert everything(restarted.connect()) == before
