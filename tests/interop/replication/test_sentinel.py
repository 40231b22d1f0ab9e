"""Stock Sentinels discover Slotwise, replace a dead primary, and take it back as a replica."""

import time
from contextlib import closing

import pytest
import redis
from redis.sentinel import Sentinel

from support import dataset
from support.servers import wait_until

NAME = "main"
PERIODS = ["INFO-PERIOD", 200, "PING-PERIOD", 100, "PUBLISH-PERIOD", 200, "ASK-PERIOD", 100]
PERIODS += ["TILT-TRIGGER", 60_000]
ELECTIONS = 90
"""Seconds to wait for a failover. A tied vote is repeated only after twice `failover-timeout`."""


def start_sentinels(fleet, kind, primary, replicas):
    file = f"""bind 127.0.0.1
        sentinel monitor {NAME} 127.0.0.1 {primary.port} 2
        sentinel failover-timeout {NAME} 3000\n"""
    sentinels = [fleet.launch(kind, file, "--sentinel") for _ in range(3)]
    for sentinel in sentinels:
        sentinel.run("SENTINEL", "DEBUG", PERIODS)
    for sentinel in sentinels:
        status = f"name={NAME},status=ok,address=127.0.0.1:{primary.port}"
        sentinel.wait_for(master0=f"{status},slaves={replicas},sentinels=3")
    return sentinels


def primary_ports(sentinels):
    return {int(s.run("SENTINEL", "GET-MASTER-ADDR-BY-NAME", NAME)[1]) for s in sentinels}


@pytest.mark.parametrize("kind", ["redis", "valkey"])
def test_sentinels_replace_a_killed_primary(fleet, kind):
    old, heir = fleet.pair(("slotwise", "slotwise-3"))
    bystander = fleet.replica_of(old, "redis", replica_priority=0)
    dataset.fill(old.connection)
    sentinels = start_sentinels(fleet, kind, old, replicas=2)
    finder = Sentinel([("127.0.0.1", sentinel.port) for sentinel in sentinels])
    for connection in finder.sentinels:
        fleet.enter_context(closing(connection))
    client = fleet.enter_context(closing(finder.master_for(NAME, retry=None)))
    assert client.pipeline(transaction=False).incr("count").wait(2, 0).execute() == [1, 2]

    old.server.process.kill()
    for sentinel in sentinels:
        sentinel.run("SENTINEL", "SET", NAME, "down-after-milliseconds", 1000)

    def increments():
        try:
            return client.incr("count")
        except redis.ConnectionError:
            return False

    wait_until("the client carries on", increments, ELECTIONS)
    wait_until("all agree", lambda: primary_ports(sentinels) == {heir.port}, ELECTIONS)
    for sentinel in sentinels:
        sentinel.run("SENTINEL", "SET", NAME, "down-after-milliseconds", 30_000)
    assert client.get("count") == b"2"

    old.start_again()
    for replica in (bystander, old):
        replica.wait_for(master_port=heir.port)
        replica.assert_copies(heir)

    # Sentinel has had it rewrite its file, so that it keeps its new role.
    old.server.process.kill()
    old.start_again()
    assert old.info()["master_port"] == str(heir.port)


@pytest.mark.parametrize("script", ["redis.call('GET', KEYS[1])", "redis.call('DBSIZE')"])
def test_a_sentinel_kills_a_busy_script_once_the_primary_is_down(fleet, script):
    primary = fleet.start("slotwise", busy_reply_threshold=500)
    # A lone Sentinel has no quorum, so it starts no failover.
    file = f"""bind 127.0.0.1
        sentinel monitor {NAME} 127.0.0.1 {primary.port} 2
        sentinel down-after-milliseconds {NAME} 1000\n"""
    sentinel = fleet.launch("redis", file, "--sentinel")
    sentinel.run("SENTINEL", "DEBUG", PERIODS)
    wait_until("it has connected", lambda: primary.run("PUBSUB", "CHANNELS"))

    began = time.monotonic()
    assert "Script killed" in primary.call("EVAL", f"{script} while true do end", 1, "key")
    seconds = time.monotonic() - began
    print(f"killed after {seconds:.1f} s")
    # If its INFO got no BUSY, Sentinel would have to reconnect, which it does only after 15 s.
    assert seconds < 10
