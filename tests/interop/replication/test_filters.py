"""Filters and sketches reach a replica or a log byte for byte, whatever the settings are there."""

import pytest

from differential.sequence import generate
from support import real_modules
from support.jobs import rewrite_log
from support.module_values import items_of

FAMILIES = ["bloom", "cuckoo", "count_min", "top_k"]
OTHER_SETTINGS = {
    "bf_error_rate": 0.2,
    "bf_initial_size": 3,
    "bf_expansion_factor": 0,
    "cf_initial_size": 64,
    "cf_bucket_size": 8,
    "cf_max_iterations": 1,
    "cf_expansion_factor": 0,
}


def start(fleet, kind, data=None, **settings):
    if kind == "redis" and not real_modules.is_available("REDISBLOOM"):
        pytest.skip("REDISBLOOM is not set")
    settings |= {"bind": "127.0.0.1", "repl_diskless_sync_delay": 0}
    file = "".join(f"{name.replace('_', '-')} {value}\n" for name, value in settings.items())
    return fleet.launch(kind, file, *real_modules.arguments() * (kind == "redis"), data=data)


def write(node, seed, kind):
    commands = [command for step in generate(FAMILIES, seed, 400) for command in step]
    if kind == "redis":
        commands = [command for command in commands if not is_lost_by_redis(command)]
    node.connection.pipeline(commands)


def is_lost_by_redis(command):
    """It propagates no settings and no cuckoo filter's chunks, and saves no empty top-k item."""
    return command[0].upper() in (b"CONFIG", b"CF.LOADCHUNK") or b"" in command


def values(node):
    """Redis's DUMP of a top-k list has addresses in it."""

    def value(key):
        match node.run("TYPE", key):
            case "string":
                return node.run("GET", key)
            case "TopK-TYPE":
                return node.run("TOPK.LIST", key, "WITHCOUNT"), node.run("TOPK.INFO", key)
        return items_of(node.connection.call("DUMP", key).value)

    found = {key: value(key) for key in node.run("KEYS", "*")}
    assert len(found) > 8
    return found


def settings_after(source, destination):
    if source == "redis":
        return {}
    # Redis holds even its primary's commands to this limit.
    return OTHER_SETTINGS | {"cf_max_expansions": 32 if destination == "redis" else 1}


def test_a_replica_has_the_same_bytes(fleet, pairing):
    primary = start(fleet, pairing[0])
    replica = start(fleet, pairing[1], **settings_after(*pairing))
    write(primary, 0, pairing[0])
    replica.follow(primary.port)
    write(primary, 1, pairing[0])
    replica.catch_up_with(primary)
    assert (values(replica), primary.syncs()) == (values(primary), (1, 0))
    assert "CRITICAL" not in replica.server.output()


@pytest.mark.parametrize("preamble", ["yes", "no"])
def test_a_log_gives_the_same_bytes(fleet, pairing, preamble):
    writer = start(fleet, pairing[0], appendonly="yes", aof_use_rdb_preamble=preamble)
    write(writer, 4, pairing[0])
    rewrite_log(writer.connection)
    write(writer, 5, pairing[0])
    folder = writer.server.folder
    reader = start(fleet, pairing[1], folder, appendonly="yes", **settings_after(*pairing))
    assert values(reader) == values(writer)


def test_migrate_moves_the_same_bytes(fleet, pairing):
    source, destination = (start(fleet, kind) for kind in pairing)
    write(source, 8, pairing[0])
    expected = values(source)
    source.run("MIGRATE", "127.0.0.1", destination.port, "", 0, 20_000, "KEYS", list(expected))
    assert values(destination) == expected


@pytest.mark.parametrize("prefix", ["BF", "CF"])
def test_chunks_move_the_same_bytes(fleet, pairing, prefix):
    source, destination = (start(fleet, kind).connection for kind in pairing)
    source.expect_success(f"{prefix}.INSERT", "k", "CAPACITY", 16, "ITEMS", list(range(100)))
    iterator = 0
    while (chunk := source.call(f"{prefix}.SCANDUMP", "k", iterator).value)[0].value:
        iterator = chunk[0].value
        destination.expect_success(f"{prefix}.LOADCHUNK", "k", iterator, chunk[1].value)
    assert items_of(destination.call("DUMP", "k").value) == items_of(source.call("DUMP", "k").value)


def test_a_log_that_redis_has_continued_is_not_taken_for_one_of_0_1_0(fleet):
    first = start(fleet, "slotwise", appendonly="yes")
    redis = start(fleet, "redis", first.server.folder, appendonly="yes")
    redis.run("BF.ADD", "k", "a")
    expected = redis.run("BF.DEBUG", "k")
    redis.shut_down()
    last = start(fleet, "slotwise", redis.server.folder, appendonly="yes")
    assert last.run("BF.DEBUG", "k") == expected
