"""SHUTDOWN during FAILOVER. Calling off either leaves exactly one primary."""

from contextlib import closing

import pytest

from support.relay import Proxy
from support.servers import wait_until
from support.wire import Connection, flatten

pytestmark = pytest.mark.usefixtures("slotwise_only")


def begin_shutdown(fleet, node):
    """Returns the connection that waits for the outcome."""
    connection = fleet.enter_context(closing(Connection(node.port)))
    connection.send(flatten("SHUTDOWN"))
    node.wait_for(blocked_clients=1)
    return connection


@pytest.fixture
def trio(fleet):
    """A primary, the target of its failover, and a replica that can hold up a SHUTDOWN."""
    primary, target = fleet.pair(("slotwise", "slotwise-3"), shutdown_timeout=1000)
    laggard = fleet.replica_of(primary, "slotwise-1")
    wait_until("both are online", lambda: "state=online" in primary.info()["slave1"])
    return primary, target, laggard


@pytest.mark.parametrize("is_forced", [True, False])
def test_a_failover_goes_on_when_a_shutdown_is_called_off(fleet, trio, is_forced):
    primary, target, laggard = trio
    options = ["FORCE", "TIMEOUT", 1] if is_forced else []
    state = "failover-in-progress" if is_forced else "waiting-for-sync"
    with laggard.frozen():
        with target.frozen():
            primary.run("SET", "key", 1)
            primary.run("FAILOVER", "TO", "127.0.0.1", target.port, *options)
            primary.wait_for(master_failover_state=state)
            stopping = begin_shutdown(fleet, primary)
            primary.run("SHUTDOWN", "ABORT")
            assert stopping.read().is_error
            assert primary.info()["master_failover_state"] == state
        target.wait_for(role="master")
    primary.wait_for(master_failover_state="no-failover")
    target.run("SET", "later", 1)
    primary.assert_copies(target)


def test_a_shutdown_goes_on_when_a_failover_is_called_off(fleet, trio):
    primary, target, _ = trio
    with target.frozen():
        primary.run("SET", "key", 1)
        primary.run("FAILOVER", "TO", "127.0.0.1", target.port)
        begin_shutdown(fleet, primary)
        primary.run("FAILOVER", "ABORT")
        primary.wait_for(master_failover_state="no-failover", blocked_clients=1)
    assert primary.server.process.wait(30) == 0
    assert target.run("GET", "key") == "1"


def test_a_failover_whose_answer_is_lost_still_completes(fleet):
    primary, target = fleet.start("slotwise"), fleet.start("slotwise-3")
    proxy = fleet.enter_context(Proxy(target.port))
    target.configure(replica_announce_port=proxy.port)
    target.follow(primary.port)
    wait_until("the replica is online", lambda: "state=online" in primary.info()["slave0"])
    greeting = b"+PONG\r\n+OK\r\n+OK\r\n-ERR Unrecognized REPLCONF option: version\r\n"
    proxy.budget = len(greeting) + 1
    primary.run("FAILOVER")
    target.wait_for(role="master")
    primary.wait_for(master_failover_state="no-failover")
    assert proxy.budget is None
    primary.assert_copies(target)
