"""The replies and errors of CLUSTER's subcommands, against a Redis cluster of the same shape."""

import re

import pytest

from support.cluster import Cluster
from support.twins import Side, compared
from support.wire import Reply

pytestmark = pytest.mark.xdist_group("cluster-command")

UNKNOWN = "f" * 40
STEADY = rb"cluster_(?:state|slots_\w+|known_nodes|size|current_epoch|my_epoch):\w+"


def cluster(text):
    """Puts CLUSTER before each command."""
    return re.sub(r"(?:^|(?<=[;\n]))\s*(?=\w)", " CLUSTER ", text)


def lines(reply):
    """CLUSTER NODES or REPLICAS, in any order and without times."""
    if reply.is_aggregate:
        return reply.kind, sorted(map(lines, reply.value))
    text = re.sub(rb" \d+ \d+ (\d+ connected)", rb" \1", reply.value)
    return reply.kind, sorted(text.removeprefix(b"txt:").split(b"\n"))


def masked(reply, *names):
    """Without the values of these fields, and with lists of maps in any order."""
    if not reply.is_aggregate:
        return reply
    items = [masked(item, *names) for item in reply.value]
    for index, item in enumerate(items[:-1]):
        if item.value in names:
            items[index + 1] = Reply(items[index + 1].kind, b"any")
    is_list = reply.kind == "*" and all(item.is_aggregate for item in items)
    return reply.holding(sorted(items, key=repr) if is_list else items)


@pytest.mark.parametrize("protocol", [2, 3])
def test_descriptions(twin_clusters, protocol):
    with compared(twin_clusters, 0, protocol, False) as twins:
        # A replica is listed once it has an offset, and its peers have heard of that.
        twins.set_up("home", "SET {here}a 1")
        twins.set_up("other", "SET {away}a 1")
        twins.each(Side.open_slot)
        for client in ("home", "other", "replica"):
            for replica in ("$replica", "$far"):
                twins.wait_for(client, "CLUSTER SLOTS", replica)
            twins.say(client, cluster("MYID; MYSHARDID; SLOTS; COUNT-FAILURE-REPORTS $other"))
            twins.say(client, cluster("NODES; REPLICAS $home; SLAVES $other"), lines)
            twins.say(client, "CLUSTER SHARDS", lambda it: masked(it, b"replication-offset"))
            varying = b"create-time", b"events", b"send-buffer-allocated", b"send-buffer-used"
            twins.say(client, "CLUSTER LINKS", lambda it, names=varying: masked(it, *names))
            twins.say(client, "CLUSTER INFO", lambda it: (it.kind, re.findall(STEADY, it.value)))
            twins.say(
                client,
                "CLUSTER INFO",
                lambda it: re.findall(rb"(?m)^(?!cluster_stats_messages_\w+_)\w+:", it.value),
            )
            twins.say(client, "INFO cluster; CONFIG GET cluster-enabled")
            twins.say(client, "HELLO", lambda it: it.value[8:12])


def test_refusals(twin_clusters):
    anywhere = f"""
        MEET 127.0.0.1 x; MEET 127.0.0.1 1 x; MEET 127.0.0.1 99999; MEET 127.0.0.1 1 99999
        MEET 127.0.0.1 -1; MEET 127.0.0.1 1 2 3; MEET 127.0.0.999 1; MEET 127.0.0.1
        ADDSLOTS $here; ADDSLOTS $away; ADDSLOTS x; ADDSLOTS 16384; ADDSLOTS -1; ADDSLOTS
        ADDSLOTSRANGE 1 2; ADDSLOTSRANGE 2 1; ADDSLOTSRANGE 1 2 3; ADDSLOTSRANGE 1 16384
        DELSLOTS x; DELSLOTS 1 1; DELSLOTS 1 16384; DELSLOTSRANGE 2 1; DELSLOTSRANGE 1 5 5 6
        DELSLOTSRANGE 1 2 3; DELSLOTSRANGE x 1; FLUSHSLOTS; FLUSHSLOTS x
        SETSLOT x STABLE; SETSLOT 16384 STABLE; SETSLOT $here STABLE; SETSLOT $here STABLE x
        SETSLOT $here x; SETSLOT $here NODE; SETSLOT $here NODE {UNKNOWN}; SETSLOT $here NODE x
        SETSLOT $here NODE $other; SETSLOT $here NODE $replica; SETSLOT $here NODE $home
        SETSLOT $away MIGRATING $other; SETSLOT $here MIGRATING {UNKNOWN}
        SETSLOT $here MIGRATING $far
        SETSLOT $here IMPORTING $other; SETSLOT $away IMPORTING {UNKNOWN}
        SETSLOT $away IMPORTING $far
        FORGET $home; FORGET {UNKNOWN}; FORGET x; REPLICATE {UNKNOWN}; REPLICATE x; REPLICATE $far
        REPLICATE $replica; REPLICAS $replica; REPLICAS {UNKNOWN}; COUNT-FAILURE-REPORTS {UNKNOWN}
        FAILOVER x; FAILOVER FORCE x; SET-CONFIG-EPOCH 9; SET-CONFIG-EPOCH -1; SET-CONFIG-EPOCH x
        RESET x; RESET HARD x; SAVECONFIG; SAVECONFIG x; BUMPEPOCH x; NODES x; NONSENSE
        COUNTKEYSINSLOT $here; COUNTKEYSINSLOT $away; COUNTKEYSINSLOT 16384; KEYSLOT {{here}}
        GETKEYSINSLOT $here 5; GETKEYSINSLOT $away 5; GETKEYSINSLOT $here -1
        SLOT-STATS SLOTSRANGE $here $here; SLOT-STATS SLOTSRANGE $away $away
        SLOT-STATS ORDERBY key-count LIMIT 1
    """
    with compared(twin_clusters, 0, 2, False, "ERR") as twins:
        twins.set_up("home", "SET {here}a 1")
        twins.each(Side.catch_up)
        twins.say("home", cluster(anywhere))
        twins.say("home", cluster("FAILOVER; REPLICATE $home; REPLICATE $other; RESET; RESET HARD"))
        twins.say("replica", cluster(anywhere))
        twins.say("replica", cluster("FORGET $replica; REPLICATE $home"))
        twins.say(
            "home",
            """
            MULTI; CLUSTER SETSLOT $here STABLE; CLUSTER MYID; CLUSTER COUNTKEYSINSLOT $here; EXEC
            EVAL "return redis.pcall('CLUSTER', 'MYID')" 0
            EVAL "return redis.pcall('CLUSTER', 'RESET')" 0
            """,
        )


def test_a_new_node(fleet):
    commands = """
        CLUSTER SLOTS; GET a; SET a 1; SPUBLISH a 1; PUBLISH a 1; DBSIZE; CLUSTER FAILOVER
        CLUSTER SET-CONFIG-EPOCH 5; CLUSTER SET-CONFIG-EPOCH 6; CLUSTER BUMPEPOCH; CLUSTER LINKS
        CLUSTER ADDSLOTS 1 1; CLUSTER ADDSLOTS 1 3 4; CLUSTER ADDSLOTS 2 3; CLUSTER DELSLOTS 1 2
        CLUSTER ADDSLOTSRANGE 10 20 20 30; CLUSTER ADDSLOTSRANGE 10 20 15495 15495; GET a; GET b
        CLUSTER DELSLOTSRANGE 12 13; CLUSTER DELSLOTS 3; CLUSTER FLUSHSLOTS; CLUSTER ADDSLOTS 7
        CLUSTER RESET; CLUSTER BUMPEPOCH; CLUSTER ADDSLOTS 7; CLUSTER RESET HARD; CLUSTER BUMPEPOCH
    """
    ours, theirs = map(Cluster(fleet).start, ("slotwise", "redis"))

    def state(node):
        info, own = node.run("CLUSTER", "INFO").encode(), node.run("CLUSTER", "MYID")
        # Redis counts no primaries in its first two seconds.
        return re.findall(STEADY.replace(b"|size", b""), info), node.view()[own], own == node.id

    assert state(ours) == state(theirs)
    for command in map(str.split, re.split(r"[;\n]", commands.strip())):
        assert (ours.call(command), state(ours)) == (theirs.call(command), state(theirs)), command
