"""Snapshots and the log keep the replication ID and offset through a crash."""

import shutil
import socket

import pytest

from support.servers import wait_until
from support.traffic import traffic
from support.wire import flatten

pytestmark = pytest.mark.usefixtures("slotwise_only")

BOTH = ("slotwise", "slotwise-3")
LOGGING = {"appendonly": "yes", "save": '""'}


def settle(node):
    node.wait_for(rdb_bgsave_in_progress=0, aof_rewrite_in_progress=0, aof_rewrite_scheduled=0)


def restart_after_crash(node):
    node.crash()
    node.start_again()


@pytest.mark.parametrize(
    ("settings", "command"),
    [
        ({}, "SAVE"),
        ({}, "BGSAVE"),
        (LOGGING, "PING"),
        (LOGGING, "BGREWRITEAOF"),
        (LOGGING | {"aof_use_rdb_preamble": "no"}, "BGREWRITEAOF"),
    ],
)
def test_a_replica_that_crashes_under_load_resumes(fleet, peer, settings, command):
    primary = fleet.start(peer)
    replica = fleet.replica_of(primary, "slotwise", **settings)
    replica.run("CONFIG", "REWRITE")
    with traffic(primary.port) as writes:
        for _ in range(3):
            writes.go_on()
            replica.catch_up_with(primary)
            settle(replica)
            stored = int(replica.info()["slave_repl_offset"])
            replica.run(command)
            settle(replica)
            with primary.frozen():
                restart_after_crash(replica)
                assert int(replica.info()["slave_repl_offset"]) >= stored
    replica.assert_copies(primary)
    assert primary.syncs() == (1, 3)


@pytest.mark.parametrize("preamble", ["yes", "no"])
def test_a_base_file_has_the_position_by_itself(fleet, preamble):
    primary, replica = fleet.pair(BOTH, aof_use_rdb_preamble=preamble, **LOGGING)
    replica.run("CONFIG", "REWRITE")
    primary.run("INCR", "count")
    replica.catch_up_with(primary)
    settle(replica)
    replica.run("BGREWRITEAOF")
    settle(replica)
    restart_after_crash(replica)
    replica.assert_copies(primary)
    assert primary.syncs() == (1, 1)


@pytest.mark.parametrize("kind", ["redis", "slotwise-3"])
@pytest.mark.parametrize("command", ["SAVE", "BGSAVE"])
def test_a_primarys_snapshot_seeds_a_replica(fleet, kind, command, tmp_path):
    primary, _ = fleet.pair(BOTH)
    with traffic(primary.port):
        settle(primary)
        primary.run(command)
        settle(primary)
        shutil.copy(primary.server.folder / "dump.rdb", tmp_path)
        seeded = fleet.start(kind, tmp_path, replicaof=f"127.0.0.1 {primary.port}")
    seeded.assert_copies(primary)
    assert primary.syncs() == (1, 1)


def test_the_snapshot_of_flushall_has_its_whole_transaction_and_its_position(fleet):
    primary, replica = fleet.pair(BOTH, repl_ping_replica_period=1000)
    replica.run("CONFIG", "REWRITE")
    for node in (primary, replica):
        node.configure(save="3600 1")
    for line in ["SET before 1", "MULTI", "FLUSHALL", "INCR count", "EXEC"]:
        primary.run(*line.split())
    replica.catch_up_with(primary)
    replica.run("DBSIZE")
    replica.crash()
    restart_after_crash(primary)
    assert primary.run("MGET", "before", "count") == [None, "1"]
    replica.start_again()
    replica.assert_copies(primary)
    assert primary.syncs() == (0, 1)


def test_replicas_of_a_crashed_primary_resume_and_hear_of_what_expired_meanwhile(fleet):
    primary, replica = fleet.pair(BOTH, repl_ping_replica_period=1000, enable_debug_command="yes")
    settle(primary)
    primary.run("DEBUG", "SET-ACTIVE-EXPIRE", 0)
    primary.run("SET", "brief", 1, "PX", 1)
    primary.run("SAVE")
    replica.catch_up_with(primary)
    restart_after_crash(primary)
    wait_until("the key is deleted", lambda: replica.run("DBSIZE") == 0)
    assert primary.syncs() == (0, 1)


def test_the_replica_with_a_confirmed_write_is_ahead_of_one_that_stopped_cleanly(fleet):
    primary, stale = fleet.pair(BOTH, **LOGGING)
    current = fleet.replica_of(primary, "slotwise", **LOGGING)
    for replica in (stale, current):
        replica.run("CONFIG", "REWRITE")
        settle(replica)
    primary.run("SET", "first", "x" * 5000)
    assert primary.run("WAITAOF", 1, 2, 0) == [1, 2]
    stale.shut_down()
    primary.run("SET", "second", 1)
    assert primary.run("WAITAOF", 1, 1, 0) == [1, 1]
    primary.crash()
    restart_after_crash(current)
    stale.start_again()
    offsets = [int(replica.info()["slave_repl_offset"]) for replica in (stale, current)]
    assert 5000 < offsets[0] < offsets[1]


@pytest.mark.parametrize(("settings", "command"), [({}, "SAVE"), (LOGGING, "BGREWRITEAOF")])
def test_a_primary_without_a_backlog_keeps_its_offset_but_not_its_id(fleet, settings, command):
    primary, replica = fleet.pair(BOTH, repl_backlog_ttl=1, **settings)
    replica.run("CONFIG", "REWRITE")
    primary.run("SET", "shared", 1)
    replica.catch_up_with(primary)
    # SHUTDOWN is refused until the rewrite that follows a full sync has ended.
    settle(replica)
    replica.shut_down()
    primary.wait_for(repl_backlog_active=0)
    primary.run("SET", "unstreamed", 1)
    primary.run(command)
    settle(primary)
    offset = primary.info()["master_repl_offset"]
    restart_after_crash(primary)
    assert primary.info()["master_repl_offset"] == offset
    replica.start_again()
    replica.assert_copies(primary)
    assert primary.syncs() == (1, 0)


def test_a_script_that_keeps_a_write_from_replicas_costs_them_one_full_sync(fleet):
    script = (
        "redis.set_repl(redis.REPL_NONE) redis.call('SET', KEYS[1], 1) "
        "redis.set_repl(redis.REPL_ALL) return redis.call('RENAME', KEYS[1], KEYS[2])"
    )
    primary, replica = fleet.pair(BOTH, **LOGGING)
    further = fleet.replica_of(replica, "slotwise")
    primary.run("EVAL", script, 2, "a", "b")
    wait_until("both have the key", lambda: further.call("GET", "b") == "1")
    replica.assert_copies(primary)
    assert primary.syncs() == (2, 0)

    # Its log lacks that write too, so its replicas may not go on from where they are.
    restart_after_crash(primary)
    replica.assert_copies(primary)
    assert primary.syncs() == (1, 0)


def test_a_crashed_primary_comes_back_level_with_replicas_that_it_has_pinged(fleet):
    primary, replica = fleet.pair(BOTH, repl_ping_replica_period=1000, **LOGGING)
    primary.run("SET", "key", 1)
    primary.run("PUBLISH", "channel", "this is in the stream, but not in the log")
    assert primary.run("WAIT", 1, 0) == 1
    line = f":{primary.info()['master_repl_offset']}:".encode()
    (log,) = primary.server.folder.glob("appendonlydir/*.incr.aof")
    wait_until("the log has the offset", lambda: line in log.read_bytes())
    restart_after_crash(primary)
    replica.assert_copies(primary)
    assert primary.syncs() == (0, 1)


def test_save_answers_a_client_that_has_stopped_sending(fleet):
    primary, _ = fleet.pair(BOTH)
    with socket.create_connection(("127.0.0.1", primary.port)) as client:
        client.sendall(b"SAVE\r\nSET after 1\r\n")
        client.shutdown(socket.SHUT_WR)
        assert client.makefile("rb").read() == b"+OK\r\n+OK\r\n"


def test_save_reports_a_file_that_cannot_be_replaced(fleet):
    primary, _ = fleet.pair(BOTH)
    (primary.server.folder / "dump.rdb").mkdir()
    replies = primary.connection.pipeline(
        [flatten("SET", "a", 1), flatten("SAVE"), flatten("PING")]
    )
    assert [reply.is_error for reply in replies] == [False, True, False]
    assert not list(primary.server.folder.glob("temp-*"))


@pytest.mark.parametrize("appendonly", ["yes", "no"])
def test_a_full_sync_that_does_not_load_leaves_the_files_as_they_were(fleet, appendonly):
    primary = fleet.start("slotwise")
    primary.run("SET", "kept", 1)
    replica = fleet.replica_of(primary, "slotwise-3", databases=1, appendonly=appendonly)
    replica.run("CONFIG", "REWRITE")
    replica.configure(save="1 0")
    settle(replica)
    primary.run("SELECT", 1)
    primary.run("SET", "beyond", 1)
    wait_until("it has tried a few times", lambda: int(replica.info()["sync_divergences"]) >= 4)
    primary.crash()
    replica.wait_for(loading=0)
    replica.shut_down()
    replica.start_again()
    assert replica.run("GET", "kept") == "1"
