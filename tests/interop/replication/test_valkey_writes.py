"""A replica applies the writes that Valkey has and Redis lacks. Clients still meet Redis."""

from itertools import chain

import pytest

from differential import Draw
from differential.families import geo, hashes
from differential.family import family_names
from differential.sequence import generate, mutated
from differential.trial import Setup, Side
from support.contents import differences
from support.wire import flatten

LIBRARY = """#!lua name=ported
local origin = server.SERVER_NAME .. ' ' .. redis.VALKEY_VERSION
server.register_function('count', function(keys) return server.call('INCR', keys[1]) end)
redis.register_function('origin', function() return server.status_reply(origin) end)"""

pytestmark = pytest.mark.usefixtures("slotwise_only")


@pytest.fixture
def primary(fleet):
    return fleet.start("valkey", appendonly="yes")


def assert_runs_the_library(node):
    assert node.run("FCALL", "origin", 0) == "valkey 9.1.0"
    assert node.run("FCALL", "count", 1, "calls") == int(node.run("GET", "calls"))
    assert node.run("FUNCTION", "EXPLAIN", "count")[:2] == ["proven", 1]


def test_a_library_that_names_server_arrives_in_every_way(fleet, primary):
    by_stream = fleet.replica_of(primary, "slotwise", appendonly="yes")
    primary.run("FUNCTION", "LOAD", LIBRARY)
    by_stream.catch_up_with(primary)
    by_snapshot = fleet.replica_of(primary, "slotwise")
    by_dump = fleet.start("slotwise")
    by_dump.run("FUNCTION", "RESTORE", primary.connection.call("FUNCTION", "DUMP").value)
    by_log = fleet.start("slotwise", primary.server.folder, appendonly="yes")
    for node in (by_stream, by_snapshot, by_dump, by_log):
        node.run("REPLICAOF", "NO", "ONE")
        assert_runs_the_library(node)

    by_stream.wait_for(aof_rewrite_in_progress=0, aof_rewrite_scheduled=0)
    by_stream.shut_down()
    by_stream.start_again()
    assert_runs_the_library(by_stream)


def test_clients_get_the_refusals_of_redis(fleet):
    ours, theirs = fleet.start("slotwise"), fleet.start("redis")
    for command in [
        ["FUNCTION", "LOAD", LIBRARY],
        ["EVAL", "return server.call('PING')", 0],
        "GEOSEARCHSTORE to from BYPOLYGON 3 0 0 5 0 5 5",
        "HEXPIRE hash 100 XX GT FIELDS 1 field",
        f"HPEXPIREAT hash {2**46} FIELDS 1 field",
        "HSETEX hash EX 1 EX 2 FIELDS 1 field value",
        "HSETEX hash EX junk EX 2 FIELDS 1 field value",
        "CLUSTER flushslot 1",
        "CLUSTER SYNCSLOTS ACK",
        "TRIMSLOTS RANGES 1 0 16383",
    ]:
        words = command.split() if isinstance(command, str) else command
        assert (refusal := ours.call(words)) == theirs.call(words)
        assert refusal.startswith("-ERR")


def saved_contents(fleet, valkey):
    """Valkey describes its data differently, so that is read from its snapshot."""
    valkey.wait_for(rdb_bgsave_in_progress=0)
    valkey.run("SAVE")
    return fleet.start("slotwise", valkey.server.folder).contents()


def polygon_search(d, destination):
    vertices = [geo.point(d) for _ in range(d.randint(3, 7))]
    if d.chance(0.7):
        (longitude, latitude), spread = d.choice(geo.CENTRES), 10 ** d.uniform(-1, 1.5)
        around = [(d.uniform(-spread, spread), d.uniform(-spread, spread)) for _ in vertices]
        vertices = [
            [max(-180, min(180, longitude + east)), max(-85, min(85, latitude + north))]
            for east, north in around
        ]
    options = geo.selection(d, "STOREDIST")
    return ["GEOSEARCHSTORE", destination, "places", "BYPOLYGON", len(vertices), vertices, options]


def test_polygons_select_the_same_places_at_the_same_distances(fleet, primary):
    replica, d = fleet.replica_of(primary, "slotwise"), Draw(1)
    primary.run("GEOADD", "places", [[geo.point(d), number] for number in range(500)])
    found = [primary.call(polygon_search(d, f"found:{number}")) for number in range(300)]
    assert sum(isinstance(count, int) and count > 0 for count in found) > 100
    # Places that are themselves corners lie exactly on edges.
    for number in range(50):
        corners = primary.run("GEOPOS", "places", d.sample(range(500), 4))
        primary.run("GEOSEARCHSTORE", f"edges:{number}", "places", "BYPOLYGON", 4, corners)
    replica.catch_up_with(primary)
    assert differences(replica.contents(), saved_contents(fleet, primary)) == []
    assert primary.syncs() == (1, 0)


def own_write(d):
    """A command in a form that only Valkey accepts."""
    far = d.one_of(d.unix_milliseconds(), 2**46, 2**62)
    expiry = d.one_of(d.expiry(), ["PXAT", far], "KEEPTTL")
    key, items = d.key("hash"), hashes.pairs(d)
    conditions = d.options("NX", "XX", "FNX", "FXX", p=0.2)
    return d.one_of(
        ["HSETEX", key, conditions, d.several(lambda: expiry, 2), "FIELDS", len(items), items],
        ["HPEXPIREAT", key, far, d.options("XX", "GT", "LT", p=0.5), hashes.fields(d)],
        ["HGETEX", key, expiry, hashes.fields(d)],
        ["SET", d.key("string"), d.value(), "IFEQ", d.value(), d.options("GET", expiry)],
        ["DELIFEQ", d.key("string"), d.value()],
        ["MSETEX", 1, d.key("string"), d.value(), d.options("NX", "XX", expiry, expiry)],
    )


def is_left_out(words):
    return (
        words[0] in (b"ACL", b"AUTH")
        # Redis caps this at the entries ever added, and Valkey does not.
        or b"ENTRIESREAD" in words
        # Valkey takes such a key for an option, and drops it from what replicas are sent.
        or (words[0] == b"HSETEX" and not {b"NX", b"XX", b"FNX", b"FXX"}.isdisjoint(words[1:2]))
    )


@pytest.mark.parametrize("seed", range(4))
def test_random_commands_reach_a_replica_of_valkey(fleet, primary, seed, pytestconfig):
    """Valkey leaves a few details out of its stream, so its own replica is a measure too."""
    replica = fleet.replica_of(primary, "slotwise", appendonly="yes")
    replica.wait_for(aof_enabled=1, aof_rewrite_in_progress=0, aof_rewrite_scheduled=0)
    witness = fleet.replica_of(primary, "valkey")
    # Valkey has no arrays.
    families = sorted(set(family_names()) - {"access", "arrays", "lua_libraries"})
    side, d = Side(primary.server, Setup([], [], protocol=2, events=None)), Draw(seed)
    for step in generate(families, seed, 2 * pytestconfig.option.steps):
        own = flatten(own_write(d))
        for command in chain(step, [mutated(d, own) if d.chance(0.1) else own]):
            if not is_left_out([word.upper() for word in command]):
                side.call(command)
    replica.catch_up_with(primary)
    witness.catch_up_with(primary)
    ours = replica.contents()
    original, theirs = (saved_contents(fleet, node) for node in (primary, witness))
    for key in ours | original | theirs:
        if ours.get(key) != original.get(key):
            assert not differences(ours.get(key), theirs.get(key), (key,))
    assert primary.syncs() == (2, 0)
    replica.shut_down()
    replica.start_again()
    assert differences(replica.contents(), ours) == []
