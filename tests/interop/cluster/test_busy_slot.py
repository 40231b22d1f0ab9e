"""A slot that keeps changing hands while several clients write to its keys without a break."""

import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from support.cluster import Cluster, slot_of
from support.servers import wait_until
from support.wire import flatten

FORMS = [
    lambda key: [["INCR", key]] * 20,
    lambda key: [["EVAL", "return redis.call('INCR', KEYS[1])", 1, key]] * 5,
    lambda key: ["MULTI", ["INCR", key], "EXEC"] * 3,
]


def count(connections, keys, form, is_over):
    """Offers each increment to every node, and returns how many were accepted for each key."""
    counts = Counter()
    while not is_over.is_set():
        for key in keys:
            for connection in connections:
                for reply in connection.pipeline(list(map(flatten, form(key)))):
                    if reply.is_error:
                        assert reply.value.startswith((b"MOVED", b"ASK", b"EXECABORT")), reply
                    counts[key] += reply.kind in ":*"
    return counts


def test_no_increment_is_lost_or_repeated(fleet):
    cluster = Cluster(fleet, ["slotwise", "slotwise-1", "redis"], ["slotwise-2"])
    first, second, theirs, replica = cluster.nodes
    tag, is_over = first.tag(), threading.Event()
    keys = [f"{tag}{number}" for number in range(6)]
    with ThreadPoolExecutor() as pool:
        clients = [
            pool.submit(count, [n.server.connect() for n in cluster.nodes], keys, form, is_over)
            for form in FORMS
        ]
        try:
            wait_until("the keys exist", lambda: first.run("DBSIZE") == len(keys))
            for target in (second, first, theirs, first) * 2:
                cluster.move_slot(slot_of(tag), target)
                cluster.settle()
            cluster.fail_over(replica)
        finally:
            is_over.set()
    counts = sum((client.result() for client in clients), Counter())
    assert replica.run("MGET", keys) == [str(counts[key]) for key in keys]
    assert cluster.contents()
