"""What clients see when a slot leaves or the cluster goes down, and messages between nodes."""

import pytest

from support.twins import GET, READS, SET, Side, compared, script

pytestmark = pytest.mark.xdist_group("cluster-routing-changes")


def test_waiters_and_subscribers_when_their_slot_leaves(scene):
    with scene("MOVED") as twins:
        twins.block("home1", "BLPOP {open}list {open}other 0; PING")
        twins.block("home2", "XREAD BLOCK 0 STREAMS {open}stream $")
        twins.block("home3", "BLMOVE {open}list {open}to LEFT LEFT 0")
        twins.block("home4", "BLPOP {here}list 0")
        twins.block("replica1", "READONLY; XREAD BLOCK 0 STREAMS {open}stream $")
        twins.block("replica2", "READONLY; XREAD BLOCK 0 STREAMS {here}stream 0")
        twins.say("home5", "SSUBSCRIBE {open}c")
        twins.say("home6", "SSUBSCRIBE {open}c; SSUBSCRIBE {here}c; SUBSCRIBE {open}c")
        twins.say("replica3", "SSUBSCRIBE {open}c")
        twins.each(Side.open_slot)
        twins.block("other1", "ASKING; BLPOP {open}list 0")
        twins.say("home", "SPUBLISH {open}c early")
        for client in ("home5", "home6", "replica3"):
            twins.read(client)
        twins.each(Side.close_slot)
        for client in ("home1", "replica1"):
            twins.read(client, 2)
        for client in ("home2", "home3", "home5", "home6", "replica3"):
            twins.read(client)
            twins.say(client, "PING; GET {here}a")
        twins.say("home", "PUBSUB SHARDCHANNELS; RPUSH {here}list x; XADD {here}stream 1 f v")
        twins.say("other", "RPUSH {open}list y")
        twins.read("home4")
        twins.read("replica2", 2)
        twins.read("other1", 2)


def test_a_waiter_in_an_open_slot_is_asked_to_follow_its_key(scene):
    with scene() as twins:
        twins.set_up("home", "XGROUP CREATE {open}stream group $ MKSTREAM")
        twins.block("home1", "XREADGROUP GROUP group me BLOCK 0 STREAMS {open}stream >")
        twins.each(Side.open_slot)
        twins.set_up("home", "MIGRATE 127.0.0.1 $other_port {open}stream 0 9000")
        twins.read("home1")


def test_messages_reach_other_nodes_once(scene):
    with scene() as twins:
        nodes = ("home", "other", "replica", "far")
        for node in nodes:
            twins.say(f"{node}1", "SUBSCRIBE news; PSUBSCRIBE n*")
        for node in ("home", "replica"):
            twins.say(f"{node}2", "SSUBSCRIBE {here}c")
        in_script = "EVAL \"return redis.call('PUBLISH', 'news', 3)\" 0"
        for sender in nodes:
            twins.say(sender, f"PUBLISH news 1; MULTI; PUBLISH news ''; EXEC; {in_script}")
            for node in nodes:
                twins.read(f"{node}1", 6)
        for sender in ("home", "replica"):
            twins.say(sender, f"SPUBLISH {{here}}c {'x' * 20_000}; SPUBLISH {{here}}c 2")
            for node in ("home", "replica"):
                twins.read(f"{node}2", 2)
        # A copy that came by replication would be here by now.
        twins.each(Side.catch_up)
        twins.say("replica1", "PING")
        twins.say("replica2", "PING")


def test_a_cluster_that_is_down(scene):
    commands = f"""
        GET {{here}}a; SET {{here}}a 2; GET {{also}}a; GET {{away}}a; SET {{away}}a 1; DBSIZE
        MGET {{here}}a {{open}}a; MGET {{also}}a {{here}}a; MGET {{here}}a {{also}}a; PUBLISH c m
        SPUBLISH {{here}}c m; SPUBLISH {{also}}c m; SPUBLISH {{away}}c m; PFCOUNT {{here}}p
        MGET {{also}}a {{also}}b; SSUBSCRIBE {{also}}c {{here}}c; SUNSUBSCRIBE {{also}}c
        MULTI; GET {{here}}a; EXEC; MULTI; GET {{here}}a; INCR {{here}}a; EXEC
        WATCH {{here}}a; UNWATCH
        EVAL {GET} 1 {{here}}a {{here}}a; EVAL {SET} 1 {{here}}a {{here}}a; EVAL {GET} 0 {{here}}a
        EVAL {SET} 0 {{here}}a; EVAL {GET} 0 {{also}}a; EVAL {script("return 1", "")} 1 {{here}}a
        EVAL {script(READS, "no-writes")} 1 {{here}}a {{here}}a {{here}}b
    """
    usual = "cluster-allow-reads-when-down no cluster-allow-pubsubshard-when-down yes"
    with scene("CLUSTERDOWN") as twins:
        twins.set_up("home", "SET {here}a 1")
        twins.block("home1", "BLPOP {here}list 0")
        twins.say("home2", "MULTI; INCR {here}a")
        twins.say("home3", "SSUBSCRIBE {also}c")
        twins.set_up("home", "CLUSTER DELSLOTS $also")
        try:
            twins.read("home1")
            twins.say("home2", "EXEC")
            twins.read("home3")
            twins.say("home", commands)
            for setting in ("allow-reads-when-down yes", "allow-pubsubshard-when-down no"):
                twins.set_up("home", f"CONFIG SET cluster-{setting}")
                twins.say("home", commands)
            twins.set_up("home", "CONFIG SET cluster-require-full-coverage no")
            twins.wait_for("home", "CLUSTER INFO", "cluster_state:ok")
            twins.say("home", commands)
        finally:
            twins.set_up("home", f"CONFIG SET cluster-require-full-coverage yes {usual}")


def test_endpoint_types(twin_clusters):
    with compared(twin_clusters, 0, 3, False, "MOVED ASK") as twins:
        twins.each(Side.open_slot)
        try:
            for hostname in ("", "other.example"):
                twins.set_up("other", f"CONFIG SET cluster-announce-hostname '{hostname}'")
                twins.wait_for("home", "CLUSTER NODES", hostname)
                for kind in ("hostname", "unknown-endpoint", "ip"):
                    twins.set_up("home", f"CONFIG SET cluster-preferred-endpoint-type {kind}")
                    twins.say("home", "GET {away}a; GET {open}a")
        finally:
            twins.set_up("home", "CONFIG SET cluster-preferred-endpoint-type ip")
            twins.set_up("other", "CONFIG SET cluster-announce-hostname ''")
