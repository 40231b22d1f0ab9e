"""Primaries that die, step down or restart, while a client writes."""

import pytest

from support.cluster import Cluster, slot_of
from support.cluster_client import writing
from support.servers import wait_until

ELECTIONS = {
    "alone": ("slotwise-1", "slotwise", "slotwise-3"),
    "redis-elects-slotwise": ("redis", "redis", "slotwise"),
    "slotwise-elects-redis": ("slotwise-1", "slotwise", "redis"),
}
"""The kinds of the two voters, of the primary that dies, and of its replica."""


def shape(cluster):
    return {node.id: (node.myself().primary, node.myself().slots) for node in cluster.nodes}


@pytest.mark.parametrize("election", ELECTIONS)
def test_a_failover_the_way_back_and_a_restart_of_all(fleet, election):
    voters, dying, heir = ELECTIONS[election]
    cluster = Cluster(fleet, [dying, voters, voters], [heir], appendonly="yes", appendfsync="no")
    old, *_, new = cluster.nodes
    slots, tag = old.myself().slots, old.tag()

    # Replication is asynchronous, so only what the replica has confirmed is sure to survive.
    with writing(cluster, [tag], replicas=1):
        with cluster.impatient():
            old.crash()
            wait_until("the replica is elected", new.is_primary)
        cluster.settle()
        assert new.myself().slots == slots
        new.run("SET", f"{tag}meanwhile", 1)
        old.start_again()
        wait_until("the old primary steps down", lambda: assert_refuses_writes(old, tag))
        cluster.settle()
        assert old.myself().primary == new.id
    assert (0, f"{tag}meanwhile".encode()) in cluster.contents()

    with writing(cluster, [tag, tag, ""]) as writer:
        cluster.fail_over(old)
        assert (old.myself().slots, new.myself().primary) == (slots, old.id)
    assert writer.client.refusals.keys() == {"MOVED"}
    assert not writer.in_doubt

    before = shape(cluster)
    with writing(cluster, [tag, ""]):
        for node in reversed(cluster.nodes):
            node.crash()
        for node in cluster.nodes:
            node.start_again()
        cluster.settle()
    assert shape(cluster) == before
    assert cluster.contents()


def assert_refuses_writes(node, tag):
    """Returns whether it names another owner."""
    reply = node.call("SET", f"{tag}stray", 1)
    assert reply.startswith(("-CLUSTERDOWN", "-MOVED", "-LOADING")), reply
    return reply.startswith("-MOVED")


def test_a_failover_that_is_forced_and_one_without_a_majority(fleet):
    kinds = ["slotwise-1", "slotwise-1", "redis"], ["slotwise-2", "slotwise-1"]
    cluster = Cluster(fleet, *kinds, cluster_replica_no_failover="yes")
    first, second, third, forced, usurper = cluster.nodes
    with writing(cluster, [first.tag(), second.tag()], replicas=1) as writer:
        pass

    with cluster.impatient():
        first.crash()
        wait_until("the cluster is down", lambda: not any(n.is_up() for n in cluster.running()))
    assert "FORCE" in forced.call("CLUSTER", "FAILOVER")
    cluster.fail_over(forced, "FORCE")

    second.crash()
    third.crash()
    usurper.run("CLUSTER", "FAILOVER", "TAKEOVER")
    wait_until("the news has spread", lambda: forced.view()[usurper.id].slots)
    for node in (first, second, third):
        node.start_again()
    cluster.settle()
    assert (first.myself().primary, second.myself().primary) == (forced.id, usurper.id)
    writer.verify()
    assert cluster.contents()


def test_a_spare_replica_moves_to_a_primary_that_has_lost_its_own(fleet):
    cluster = Cluster(fleet, ["slotwise-1", "redis"], ["slotwise-1", "slotwise-1", "slotwise-2"])
    rich, poor, _, lost, _ = cluster.nodes
    with writing(cluster), cluster.impatient():
        lost.crash()
        wait_until("a replica has moved", lambda: cluster.replicas_of(poor))
    cluster.settle()
    assert [len(cluster.replicas_of(node)) for node in (rich, poor)] == [1, 1]
    assert cluster.contents()


@pytest.mark.usefixtures("slotwise_only")
def test_a_successor_removes_the_keys_of_a_slot_that_its_primary_had_lost(fleet):
    cluster = Cluster(fleet, ["slotwise", "slotwise-1"], ["slotwise"])
    old, taker, heir = cluster.nodes
    tag = old.tag()
    slot = slot_of(tag)
    old.run("SET", tag, "stale")
    heir.catch_up_with(old)
    # A paused primary removes nothing.
    old.run("CLIENT", "PAUSE", 60_000, "WRITE")
    taker.run("CLUSTER", "SETSLOT", slot, "IMPORTING", old.id)
    taker.run("CLUSTER", "SETSLOT", slot, "NODE", taker.id)
    wait_until("the replica hears of it", lambda: heir.call("GET", tag).endswith(taker.address))
    assert heir.run("CLUSTER", "COUNTKEYSINSLOT", slot) == 1
    old.crash()
    heir.run("CLUSTER", "FAILOVER", "TAKEOVER")
    wait_until("the key is gone", lambda: "db0" not in heir.info())
