"""How a replica applies a stream of writes that the test dictates."""

import re
import shutil
import time

import pytest

from support.relay import MockPrimary
from support.servers import wait_until
from support.wire import flatten


@pytest.fixture
def primary(fleet):
    return fleet.enter_context(MockPrimary())


@pytest.fixture
def replica(fleet, primary):
    node = fleet.start("slotwise")
    node.follow(primary.port)
    return node


def write(primary, lines):
    return primary.write(*(flatten(line.split()) for line in lines.split(";")))


def test_expiry_is_the_decision_of_the_primary(primary, replica):
    lines = "SET a 1 PXAT 1; SET b 1; PEXPIREAT b 1; SET c 1 PXAT 1; HSET h f 1 g 1"
    replica.wait_for(slave_repl_offset=write(primary, f"{lines}; HPEXPIREAT h 1 FIELDS 1 f"))
    assert replica.run("MGET", "a", "b", "c") == [None] * 3
    assert replica.run("HGETALL", "h") == ["g", "1"]
    assert replica.run("KEYS", "*") == ["h"]
    assert replica.run("DBSIZE") == 4

    # The primary's clock may be behind, so its commands still find those keys.
    replica.wait_for(slave_repl_offset=write(primary, "INCR a; PERSIST a; DEL b"))
    assert replica.run("GET", "a") == "2"
    assert replica.run("DBSIZE") == 3

    replica.run("REPLICAOF", "NO", "ONE")
    wait_until("it expires keys by itself", lambda: replica.run("DBSIZE") == 2)


def test_a_writable_replica_expires_its_own_keys_and_no_others(primary, replica):
    replica.configure(replica_read_only="no")
    soon = int(time.time() * 1000) + 200
    lines = f"SET theirs 1 PXAT 1; HSET shared a 1; PEXPIREAT shared {soon}"
    replica.wait_for(slave_repl_offset=write(primary, lines))
    # On a slow machine the key looks absent already, and the write replaces it.
    replica.run("HSET", "shared", "local", 1)
    for line in [
        "SET brief 1 PX 30",
        "SET renewed 1 PX 30",
        "SET renewed 1 EX 1000",
        "SET moved 1 PX 30",
        "MOVE moved 1",
        "SET old 1 PX 30",
        "RENAME old new",
        "HSETEX hash PX 30 FIELDS 1 early 1",
        "HSETEX hash PX 300 FIELDS 1 late 1",
    ]:
        replica.call(*line.split())
    wait_until("they are removed", lambda: replica.run("DBSIZE") == 3)
    wait_until("the moved one is removed", lambda: "db1" not in replica.info())
    replica.wait_for(slave_repl_offset=write(primary, "PERSIST theirs; PERSIST shared"))
    assert sorted(replica.run("KEYS", "*")) == ["renewed", "shared", "theirs"]


def test_a_transaction_waits_for_its_end(primary, replica):
    before = write(primary, "SET a 0")
    write(primary, "MULTI; SET a 1; SET b 1")
    wait_until("an acknowledgement comes", lambda: primary.acknowledged > 0)
    assert primary.acknowledged == before
    assert replica.run("MGET", "a", "b") == ["0", None]
    after = write(primary, "SET c 1; EXEC")
    write(primary, "REPLCONF GETACK *")
    wait_until("it is acknowledged", lambda: primary.acknowledged >= after)
    assert replica.run("MGET", "a", "b", "c") == ["1"] * 3


@pytest.mark.usefixtures("slotwise_only")
def test_the_definitions_of_search_are_applied(primary, replica):
    lines = "_FT._CREATEIFNX shop SCHEMA a TEXT; HSET doc a big; FT.SYNUPDATE shop 1 big large"
    replica.wait_for(slave_repl_offset=write(primary, lines))
    assert replica.run("FT.SEARCH", "shop", "large", "NOCONTENT") == [1, "doc"]
    # In Redis, this flush drops the index.
    again = "SELECT 1; FLUSHDB; SELECT 0; _FT._CREATEIFNX shop SCHEMA a TAG"
    replica.wait_for(slave_repl_offset=write(primary, again))
    assert replica.run("FT.TAGVALS", "shop", "a") == ["big"]
    drop = "MULTI; DEL doc; _FT._DROPINDEXIFX shop _FORCEKEEPDOCS; SET a 1; EXEC"
    replica.wait_for(slave_repl_offset=write(primary, drop))
    assert (replica.run("KEYS", "*"), replica.run("FT._LIST"), primary.full_syncs) == (["a"], [], 1)


def assert_diverges(primary, replica, offset, reason):
    wait_until("the link fails", lambda: replica.info().get("master_link_error"))
    # Sentinel never promotes a replica whose priority is 0.
    replica.wait_for(master_link_status="down", slave_repl_offset=offset, slave_priority=0)
    assert reason in replica.info()["master_link_error"].lower()
    wait_until("it is logged", lambda: reason in replica.server.output().lower())
    assert primary.acknowledged <= offset
    wait_until("it asks for a full sync", lambda: primary.full_syncs == 2)


@pytest.mark.usefixtures("slotwise_only")
@pytest.mark.parametrize(
    ("lines", "reason"),
    [
        ("NOSUCH.ADD b 1", "nosuch.add"),
        ("SET b", "set"),
        ("FT.ADD shop b 1 FIELDS a 1", "ft.add"),
        ("SELECT 99", "`databases`"),
        ("MULTI; SET b 1; NOSUCH.ADD b 1; EXEC", "nosuch.add"),
    ],
)
def test_nothing_is_applied_from_a_command_that_cannot_run_on(primary, replica, lines, reason):
    before = write(primary, "SET a 1")
    write(primary, f"{lines}; SET a 2")
    assert_diverges(primary, replica, before, reason)
    assert replica.run("MGET", "a", "b") == ["1", None]


@pytest.mark.usefixtures("slotwise_only")
@pytest.mark.parametrize(
    ("lines", "reason"),
    [
        ("SET b 1 NOSUCH", "syntax error"),
        ("LPUSH a 1", "wrongtype"),
        ("MULTI; SET b 1; LPUSH a 1; EXEC", "wrongtype"),
    ],
)
def test_a_command_that_fails_leads_to_a_full_sync(primary, replica, lines, reason):
    """Commands that arrived with it have run beside it, so the data is no longer trusted."""
    before = write(primary, "SET a 1")
    write(primary, f"{lines}; SET c 1")
    assert_diverges(primary, replica, before, reason)

    primary.stream = b""
    primary.allowed_full_syncs = 2
    replica.wait_for(master_link_status="up", slave_priority=100, sync_divergences=1)
    assert replica.run("DBSIZE") == 0
    assert "master_link_error" not in replica.info()


@pytest.mark.usefixtures("slotwise_only")
def test_the_pause_before_a_full_sync_grows_while_the_cause_stays(primary, replica):
    primary.allowed_full_syncs = 3
    write(primary, "NOSUCH.ADD b 1")
    wait_until("it has diverged three times", lambda: primary.full_syncs == 4)
    assert re.findall(r"pause=(\S+)", replica.server.output()) == ["250ms", "500ms", "1s"]


@pytest.mark.usefixtures("slotwise_only")
def test_a_crash_does_not_make_a_replica_forget_that_it_has_diverged(fleet, primary):
    replica = fleet.start("slotwise", appendonly="yes", replicaof=f"127.0.0.1 {primary.port}")
    replica.wait_for(master_link_status="up", aof_rewrites=1, aof_rewrite_in_progress=0)
    before = write(primary, "SET a 1")
    replica.wait_for(slave_repl_offset=before)
    write(primary, "MULTI; LPUSH a 1; SET c 1; EXEC")
    assert_diverges(primary, replica, before, "wrongtype")
    replica.crash()
    replica.start_again()
    wait_until("it asks for a full sync again", lambda: primary.full_syncs == 3)
    assert replica.info()["slave_priority"] == "0"

    replica.shut_down()
    shutil.rmtree(replica.server.folder / "appendonlydir")
    replica.start_again()
    assert (replica.run("GET", "c"), replica.info()["slave_priority"]) == ("1", "0")
