"""Vector sets move both ways between Slotwise and Redis, and each can work on the other's graph."""

import random
import struct

import pytest

from differential.sequence import generate

DIMENSION = 24
BOTH_WAYS = [("redis", "slotwise"), ("slotwise", "redis")]


def play(node, seed):
    for step in generate(["vector_sets"], seed, 400):
        for command in step:
            node.connection.call(command)


def test_random_writes_arrive_by_snapshot_and_then_as_commands(fleet, pairing):
    primary = fleet.start(pairing[0])
    play(primary, seed=2)
    replica = fleet.replica_of(primary, pairing[1])
    replica.assert_copies(primary)
    # Redis does not pass on a VADD that updates an element, so its own replica is the measure.
    measure = fleet.replica_of(primary, "redis") if pairing[0] == "redis" else primary
    play(primary, seed=3)
    for follower in {replica, measure} - {primary}:
        follower.catch_up_with(primary)
    assert replica.contents() == measure.contents()
    assert primary.syncs() == (1 + (measure is not primary), 0)
    assert primary.run("SCAN", 0, "TYPE", "vectorset", "COUNT", 1000)[1]


@pytest.mark.parametrize("preamble", ["yes", "no"])
def test_redis_loads_a_rewritten_log(fleet, preamble):
    ours = fleet.start("slotwise", appendonly="yes", aof_use_rdb_preamble=preamble)
    play(ours, seed=2)
    ours.run("BGREWRITEAOF")
    ours.wait_for(aof_rewrites=1, aof_rewrite_in_progress=0, aof_rewrite_scheduled=0)
    play(ours, seed=3)
    theirs = fleet.start("redis", data=ours.server.folder, appendonly="yes")
    assert theirs.contents() == ours.contents()


@pytest.mark.parametrize("quantization", ["NOQUANT", "Q8", "BIN"])
@pytest.mark.parametrize("kinds", BOTH_WAYS, ids="_to_".join)
def test_a_restored_graph_can_be_searched_and_changed(fleet, kinds, quantization):
    rng = random.Random(0)

    def vector():
        return "FP32", struct.pack(f"<{DIMENSION}f", *(rng.gauss(0, 1) for _ in range(DIMENSION)))

    def change(node, added, removed):
        for number in added:
            assert node.run("VADD", "k", vector(), number, quantization, "EF", 50) == 1
        for number in removed:
            assert node.run("VREM", "k", number) == 1

    def recall(node):
        """By scores, since bits make for many ties."""
        hits = 0
        for query in [vector() for _ in range(30)]:
            found, exact = (
                [*map(float, node.run("VSIM", "k", query, "WITHSCORES", how)[1::2])]
                for how in ("NOTHREAD", "TRUTH")
            )
            hits += sum(score >= exact[-1] for score in found)
        return hits / 300

    source, target = map(fleet.start, kinds)
    change(source, range(600), range(0, 600, 5))
    target.run("RESTORE", "k", 0, source.connection.call("DUMP", "k").value)
    assert target.contents() == source.contents()
    assert recall(target) >= 0.97
    change(target, range(600, 750), range(1, 600, 5))
    assert recall(target) >= 0.97
    source.run("RESTORE", "k", 0, target.connection.call("DUMP", "k").value, "REPLACE")
    assert source.contents() == target.contents()


@pytest.mark.usefixtures("slotwise_only")
def test_a_copy_reaches_a_replica_that_cannot_copy(fleet, peer):
    primary, replica = fleet.pair(("slotwise", peer))
    primary.run("VADD", "source", "VALUES", 2, 1, 0, "a")
    primary.run("COPY", "source", "lasting")
    primary.run("PEXPIREAT", "source", 10**13)
    primary.run("SET", "expiring", "old")
    primary.run("COPY", "source", "expiring", "REPLACE")
    primary.run("COPY", "source", "elsewhere", "DB", 1)
    replica.assert_copies(primary)
    assert replica.run("PEXPIRETIME", "expiring") == 10**13
