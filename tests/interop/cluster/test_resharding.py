"""Moving slots key by key, mostly with redis-cli, while a client writes."""

import pytest

from support import dataset
from support.cluster import Cluster, redis_cli, slot_of, tag_in
from support.cluster_client import writing
from support.servers import wait_until
from support.wire import PATIENCE

MIXES = {
    "alone": ["slotwise", "slotwise-1", "slotwise-3", "slotwise-2", "slotwise-1", "slotwise-2"],
    "mixed": ["slotwise", "redis", "slotwise-1", "redis", "slotwise-2", "redis"],
}

MODULE_VALUES = """
    JSON.SET json $ [1,2.5,{"a":"b"}]; BF.ADD bloom a; CF.ADD cuckoo a; CMS.INITBYDIM sketch 10 2
    CMS.INCRBY sketch a 3; TOPK.RESERVE top 2; TOPK.ADD top a b a; TDIGEST.CREATE digest
    TDIGEST.ADD digest 1 2 3; TS.ADD series 1 1.5 LABELS room a; TS.ADD series 2 2.5
"""


@pytest.mark.parametrize("mix", MIXES)
def test_the_life_of_a_cluster_under_redis_cli(fleet, mix):
    cluster = Cluster(fleet)
    first, second, third, *_ = map(cluster.start, MIXES[mix])
    redis_cli("create", *(node.address for node in cluster.nodes), "--cluster-replicas", 1)
    cluster.settle()
    assert [len(cluster.replicas_of(node)) for node in (first, second, third)] == [1, 1, 1]

    def check():
        cluster.settle()
        assert "All 16384 slots covered" in redis_cli("check", first.address)

    def reshard(source, target, count):
        nodes = "--cluster-from", source.id, "--cluster-to", target.id
        before = target.slot_count()
        redis_cli("reshard", first.address, *nodes, "--cluster-slots", count)
        assert target.slot_count() == before + count
        check()

    def rebalance(node, weight):
        weights = "--cluster-weight", f"{node.id}={weight}", "--cluster-threshold", 0.01
        redis_cli("rebalance", first.address, *weights, "--cluster-use-empty-masters")
        check()

    # redis-cli moves a node's lowest slots.
    starts = [node.myself().slots[0].start for node in cluster.primaries()]
    tags = [tag_in(range(start + n, start + n + 1)) for start in starts for n in (0, 3)]
    with writing(cluster, [*tags, ""]) as writer:
        check()
        reshard(first, second, 5)
        writer.go_on()
        reshard(second, third, 10)

        added = cluster.start(MIXES[mix][0])
        redis_cli("add-node", added.address, second.address)
        check()
        rebalance(added, 0.002)
        assert added.slot_count() > 8
        assert added.run("DBSIZE") > 0
        writer.go_on()
        assert writer.client.refusals.keys() <= {"MOVED", "ASK"}, writer.client.latest_refusal

        # A node that hears of the emptied primary before its last slot's new owner is down briefly.
        rebalance(added, 0)
        # A primary that has lost its last slot follows whichever node took that.
        wait_until("the emptied node is a replica", lambda: not added.is_primary())
        cluster.settle()
        redis_cli("del-node", first.address, added.id)
        cluster.nodes.remove(added)
        assert list(added.view()) == [added.id]
        check()
        assert all(added.id not in node.view() for node in cluster.nodes)

        slot = slot_of(tags[0])
        source = cluster.owner(slot)
        target = second if source is not second else first
        cluster.open_slot(slot, source, target)
        cluster.move_keys(source.run("CLUSTER", "GETKEYSINSLOT", slot, 3), source, target)
        wait_until("the writer is asked to follow", lambda: writer.client.refusals["ASK"])
        cluster.close_slot(slot, source, target)
    assert not writer.in_doubt
    assert cluster.contents().keys() == {(0, key.encode()) for key, _ in writer.acknowledged}

    # `fix` may move keys back without redirecting clients, so nobody writes to the open slot.
    tag = tag_in(range(16000, 16384))
    keys = [f"{tag}{number}" for number in range(5)]
    with writing(cluster, tags):
        for moved in (keys[:1], [f"{tag}missing"]):
            source = cluster.owner(tag)
            source.run("MSET", [[key, moved[0]] for key in keys])
            cluster.open_slot(slot_of(tag), source, second)
            cluster.move_keys(moved, source, second)
            assert "slots are open" in redis_cli("check", first.address, succeeds=False)
            redis_cli("fix", first.address)
            check()
            assert cluster.owner(tag).run("MGET", keys) == moved * len(keys)


def test_every_type_moves_by_migrate(fleet, pytestconfig):
    cluster = Cluster(fleet, ["slotwise", "redis", "slotwise-1"], ["redis", "slotwise-2"])
    first, theirs, second, *_ = cluster.nodes
    outside = fleet.start("slotwise")

    def take_in(tag, node):
        """From a server outside any cluster."""
        keys = [tag + key for key in outside.run("KEYS", "*")]
        for key in keys:
            outside.run("RENAME", key.removeprefix(tag), key)
        expected = outside.contents()
        outside.run("MIGRATE", node.host, node.port, "", 0, int(PATIENCE * 1000), "KEYS", keys)
        return {name: entry for name, entry in expected.items() if name[0] == 0}

    def move(tag, expected, *targets):
        for target in targets:
            source = cluster.owner(tag)
            cluster.move_slot(slot_of(tag), target)
            cluster.settle()
            assert source.run("CLUSTER", "COUNTKEYSINSLOT", slot_of(tag)) == 0
            assert target.run("CLUSTER", "COUNTKEYSINSLOT", slot_of(tag)) == len(expected)
            found = cluster.contents()
            for name, (expiry, value) in expected.items():
                # A time to live is sent, so an expiry moves by the time that its key is on the way.
                slack = 0 if expiry == -1 else 1000 * PATIENCE
                assert found[name] == (pytest.approx(expiry, rel=0, abs=slack), value), name

    dataset.fill(outside.connection)
    outside.run("VADD", "vectors", "VALUES", 2, 0.6, 0.8, "a", "NOQUANT", "SETATTR", '{"n":1}')
    tag = first.tag()
    move(tag, take_in(tag, first), theirs, second, first)

    if not pytestconfig.option.against_redis:
        # This Redis lacks the modules, so it must not be sent their values.
        cluster.nodes[3].replicate(theirs)
        cluster.settle()
        for command in MODULE_VALUES.replace("\n", ";").strip("; ").split(";"):
            outside.run(command.split())
        tag = second.tag()
        move(tag, take_in(tag, second), first, second)
