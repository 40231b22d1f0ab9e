"""Random JSON writes leave the same documents on a primary, its replica and a copy of its log.

The pairings with Redis need its module in REJSON.
"""

import pytest

from differential.sequence import generate
from support import real_modules
from support.jobs import await_info, rewrite_log
from support.servers import running, wait_until

LOGGING = ["--appendonly", "yes", "--appendfsync", "no"]


@pytest.fixture
def program(slotwise_program, redis_program):
    def named(name):
        if name == "redis" and not real_modules.is_available("REJSON"):
            pytest.skip("REJSON is not set")
        return redis_program + real_modules.arguments() if name == "redis" else slotwise_program

    return named


def documents(connection):
    keys = [key.value for key in connection.call("KEYS", "*").value]
    return {key: connection.call("JSON.GET", key) for key in keys}


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("source", "copy"), [("redis", "slotwise"), ("slotwise", "redis"), ("slotwise", "slotwise")]
)
def test_a_replica_and_a_log_have_the_same_documents(program, source, copy, seed):
    commands = [command for step in generate(["json"], seed, 600) for command in step]
    with (
        running([*program(source), *LOGGING, "--repl-diskless-sync-delay", "0"]) as primary,
        running([*program(copy), "--replicaof", "127.0.0.1", str(primary.port)]) as replica,
    ):
        writer, reader = primary.connect(), replica.connect()
        await_info(reader, "master_link_status:up")
        for start in range(0, len(commands), 50):
            writer.pipeline(commands[start : start + 50])
            writer.expect_success("SET", "step", start)
            wait_until(
                "all has arrived", lambda it=start: reader.call("GET", "step").value == b"%d" % it
            )
            assert documents(reader) == documents(writer)
        assert b"sync_full:1\r" in writer.call("INFO").value

        if source == "slotwise":
            writer.expect_success("CONFIG", "SET", "aof-use-rdb-preamble", ["no", "yes"][seed])
            rewrite_log(writer)
        with running([*program(copy), *LOGGING], primary.folder) as restarted:
            assert documents(restarted.connect()) == documents(writer)
