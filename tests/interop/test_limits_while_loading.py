"""Limits are for clients. What a server once accepted loads anywhere, whatever the limits there."""

import pytest

from support.fleet import Fleet
from support.relay import MockPrimary
from support.wire import flatten

STRICT = {
    "script_max_memory": "1mb",
    "proto_max_bulk_len": "1mb",
    "client_query_buffer_limit": "1mb",
    "client_output_buffer_limit": "normal 100kb 0 0",
    "maxmemory": 1,
    "min_replicas_to_write": 1,
}
LARGE = 2_000_000
REGISTER = "redis.register_function{function_name='%s', callback=function() return 1 end}"


@pytest.fixture
def fleet(slotwise_program, pytestconfig):
    if pytestconfig.option.against_redis:
        pytest.skip("Redis lacks some of these limits")
    with Fleet({"slotwise": slotwise_program}) as started:
        yield started


def too_slow_library(node):
    """Its top level takes longer than FUNCTION LOAD allows, as any may on a throttled machine."""

    def library(rounds):
        return f"#!lua name=slow\nfor _ = 1, {rounds} do end {REGISTER % 'slow'}"

    rounds = 1_000_000
    while (reply := node.call("FUNCTION", "LOAD", "REPLACE", library(rounds))) == "slow":
        rounds *= 2
    assert reply.endswith("FUNCTION LOAD timeout")
    return library(rounds * 3 // 2)


def assert_holds_everything(node):
    assert sorted(library[1] for library in node.run("FUNCTION", "LIST")) == ["hungry", "slow"]
    keys = ("sent", "grown", "bits", "scripted")
    assert [node.run("STRLEN", key) for key in keys] == [LARGE] * len(keys)


def test_a_stream_a_log_and_a_snapshot_load_past_every_limit(fleet):
    hungry = f"#!lua name=hungry\nlocal text = ('x'):rep({LARGE}) {REGISTER % 'hungry'}"
    writes = [
        ["FUNCTION", "LOAD", too_slow_library(fleet.start("slotwise"))],
        ["FUNCTION", "LOAD", hungry],
        ["MULTI"],
        ["SET", "sent", "x" * LARGE],
        ["GETSET", "sent", "y" * LARGE],
        ["EXEC"],
        ["SETRANGE", "grown", LARGE - 2, "x"],
        ["APPEND", "grown", "x"],
        ["SETBIT", "bits", LARGE * 8 - 1, 1],
        ["EVAL", f"redis.call('SET', KEYS[1], ('x'):rep({LARGE}))", 1, "scripted"],
    ]
    primary = fleet.enter_context(MockPrimary())
    replica = fleet.start("slotwise", appendonly="yes", **STRICT)
    replica.follow(primary.port)
    replica.wait_for(aof_enabled=1, aof_rewrite_in_progress=0, aof_rewrite_scheduled=0)
    replica.wait_for(slave_repl_offset=primary.write(*map(flatten, writes)))
    assert_holds_everything(replica)

    copy = fleet.replica_of(replica, "slotwise", **STRICT)
    assert_holds_everything(copy)

    replica.shut_down()
    replica.server.process.wait()
    for appendonly in ("yes", "no"):
        loaded = fleet.start("slotwise", replica.server.folder, appendonly=appendonly, **STRICT)
        assert_holds_everything(loaded)
