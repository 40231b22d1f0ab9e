"""A replica of a cluster's primary keeps the same keys while slots move, and can load its log."""

import binascii

import pytest

from support.servers import claimed_port, wait_until
from support.wire import flatten

MOVING = (1000, 9000)
"""The first and last slot that move: parts of several of the replica's shards."""

pytestmark = pytest.mark.usefixtures("slotwise_only")


class Cluster:
    """Two primaries. The first starts with nearly all slots."""

    def __init__(self, fleet, kind):
        self.kind, self.nodes = kind, []
        for slots in ((0, 16000), (16001, 16383)):
            bus_port = fleet.enter_context(claimed_port())
            node = fleet.start(kind, cluster_enabled="yes", cluster_port=bus_port, appendonly="yes")
            node.run("CLUSTER", "ADDSLOTSRANGE", slots)
            self.nodes.append(node)
        self.nodes[0].run("CLUSTER", "MEET", "127.0.0.1", node.port, bus_port)
        self.wait_until_each_sees(ranges=2)

    def wait_until_each_sees(self, ranges):
        def has_settled(node):
            is_up = "cluster_state:ok" in node.run("CLUSTER", "INFO")
            return is_up and len(node.run("CLUSTER", "SLOTS")) == ranges

        wait_until("the cluster settles", lambda: all(map(has_settled, self.nodes)))

    def start_moving(self, source, destination):
        if self.kind == "redis":
            destination.run("CLUSTER", "MIGRATION", "IMPORT", MOVING)
        else:
            target = destination.run("CLUSTER", "MYID")
            source.run("CLUSTER", "MIGRATESLOTS", "SLOTSRANGE", MOVING, "NODE", target)

    def cancel(self, source, destination):
        if self.kind == "redis":
            destination.run("CLUSTER", "MIGRATION", "CANCEL", "ALL")
        else:
            source.run("CLUSTER", "CANCELSLOTMIGRATIONS")


@pytest.fixture(params=["redis", "valkey"])
def cluster(fleet, request):
    started = Cluster(fleet, request.param)
    node = started.nodes[0]
    node.run("FUNCTION", "LOAD", "#!lua name=l\nredis.register_function('f', function() end)")
    for tag in (f"{{{number}}}" for number in range(30)):
        if slot_of(tag) <= 16000:
            # Redis sends large collections as commands, and small ones as payloads.
            members = list(range(600 if len(tag) == 3 else 3))
            node.run("SET", f"{tag}string", tag, "EX", 100_000)
            node.run("RPUSH", f"{tag}list", members)
            node.run("SADD", f"{tag}set", members)
            node.run("ZADD", f"{tag}zset", [[member, member] for member in members])
            node.run("HSET", f"{tag}hash", [[member, tag] for member in members])
            node.run("HEXPIRE", f"{tag}hash", 100_000, "FIELDS", 1, 0)
            entries = (flatten("XADD", f"{tag}stream", "*", "field", member) for member in members)
            node.connection.pipeline(list(entries))
            node.run("XGROUP", "CREATE", f"{tag}stream", "group", 0)
            node.run(
                "XREADGROUP", "GROUP", "group", "me", "COUNT", 2, "STREAMS", f"{tag}stream", ">"
            )
    return started


def slot_of(tag):
    return binascii.crc_hqx(tag.strip("{}").encode(), 0) % 16384


def follow(fleet, primary):
    replica = fleet.replica_of(primary, "slotwise", appendonly="yes", appendfsync="always")
    replica.wait_for(aof_enabled=1, aof_rewrite_in_progress=0, aof_rewrite_scheduled=0)
    return replica


def assert_same_keys(fleet, replica, primary, count):
    def has_count(node):
        return f"keys={count}," in node.info().get("db0", "keys=0,")

    wait_until(f"both hold {count} keys", lambda: has_count(primary) and has_count(replica))
    replica.catch_up_with(primary)
    primary.wait_for(rdb_bgsave_in_progress=0)
    primary.run("SAVE")
    expected = fleet.start("slotwise", primary.server.folder).contents()
    assert replica.contents() == expected
    for source in (replica, primary):
        loaded = fleet.start("slotwise", source.server.folder, appendonly="yes")
        assert loaded.contents() == expected
    return expected


def test_slots_move_away_and_back(fleet, cluster):
    first, second = cluster.nodes
    replicas = [follow(fleet, node) for node in cluster.nodes]
    slots = [slot_of(key[: key.index("}")]) for key in first.run("KEYS", "*")]
    moving = sum(MOVING[0] <= slot <= MOVING[1] for slot in slots)
    assert 0 < moving < len(slots)

    cluster.start_moving(first, second)
    cluster.wait_until_each_sees(ranges=4)
    remaining = assert_same_keys(fleet, replicas[0], first, len(slots) - moving)
    assert_same_keys(fleet, replicas[1], second, moving)
    # Outside cluster mode, Redis knows neither kind's commands for slots.
    assert fleet.start("redis", replicas[0].server.folder, appendonly="yes").contents() == remaining

    cluster.start_moving(second, first)
    cluster.wait_until_each_sees(ranges=2)
    assert_same_keys(fleet, replicas[0], first, len(slots))
    assert_same_keys(fleet, replicas[1], second, 0)
    assert [node.syncs() for node in cluster.nodes] == [(1, 0), (1, 0)]


def test_a_cancelled_import_leaves_nothing(fleet, cluster):
    source, destination = cluster.nodes
    early = follow(fleet, destination)
    for number in range(300):
        source.run("SET", f"{{b}}{number}", "x" * 50_000)
    source.configure(rdb_key_save_delay=50_000)
    cluster.start_moving(source, destination)
    wait_until("keys arrive", lambda: early.run("DBSIZE") > 0)
    late = follow(fleet, destination)
    assert late.run("DBSIZE") > 0
    cluster.cancel(source, destination)
    for replica in (early, late):
        assert_same_keys(fleet, replica, destination, 0)
    assert destination.syncs() == (2, 0)


@pytest.mark.parametrize("cluster", ["valkey"], indirect=True)
def test_valkey_flushes_a_slot(fleet, cluster):
    primary = cluster.nodes[0]
    replica, before = follow(fleet, primary), primary.run("DBSIZE")
    flushed = len(primary.run("KEYS", "{1}*"))
    primary.run("CLUSTER", "FLUSHSLOT", slot_of("{1}"), "ASYNC")
    assert flushed
    assert_same_keys(fleet, replica, primary, before - flushed)
    assert primary.syncs() == (1, 0)
