"""A server with the chart's configuration stays within its pod's memory limit."""

import re
import socket
from contextlib import ExitStack
from pathlib import Path

import pytest

from deployment.helm import render
from support.fleet import Fleet
from support.servers import wait_until
from support.wire import PATIENCE, flatten

POD_LIMIT = 320 << 20
VALUE = b"x" * 16_000
BATCH = 32


def chart_configuration(cpus, config):
    # Writes must go on with no good replica. Without compression, a sync holds the most.
    usual = {"min-replicas-to-write": 0, "repl-timeout": 1000, "rdbcompression": False}
    values = {
        "mode": "replicated",
        "resources": {"limits": {"cpu": cpus, "memory": POD_LIMIT}},
        "config": usual | {"rdbchecksum": False} | config,
    }
    return render(values)["ConfigMap", "slotwise"]["data"]["slotwise.conf"]


def peak_resident_memory(node):
    """Without the pages of the program's file, which a pod at its limit simply drops."""
    status = Path(f"/proc/{node.server.process.pid}/status").read_text()
    kilobytes = dict(re.findall(r"(\w+):\s+(\d+) kB", status))
    return (int(kilobytes["VmHWM"]) - int(kilobytes["RssFile"])) << 10


def write(node, prefix, size):
    """Writes about `size` bytes to keys that start with `prefix`."""
    for first in range(0, size // len(VALUE), BATCH):
        keys = (f"{prefix}:{number}" for number in range(first, first + BATCH))
        replies = node.connection.pipeline([flatten("SET", key, VALUE) for key in keys])
        assert not any(reply.is_error for reply in replies)


def stall_two_replicas(primary, links):
    primary.configure(repl_diskless_sync_delay=1000, repl_diskless_sync_max_replicas=2)
    for _ in range(2):
        link = links.enter_context(socket.create_connection(("127.0.0.1", primary.port), PATIENCE))
        link.sendall(b"REPLCONF capa eof\r\nPSYNC ? -1\r\n")
    wait_until("both syncs begin", lambda: primary.run("INFO").count("state=send_bulk") == 2)


@pytest.mark.parametrize(("cpus", "diskless"), [(1, True), (16, True), (2, False)])
def test_a_full_cache_survives_a_full_sync_to_two_stalled_replicas(
    slotwise_program, cpus, diskless
):
    config = {"maxmemory-policy": "allkeys-lru", "repl-diskless-sync": diskless}
    with Fleet({"slotwise": slotwise_program[:1]}) as fleet, ExitStack() as links:
        options = ("--bind", "127.0.0.1", "--metrics-port", "0")
        primary = fleet.launch("slotwise", chart_configuration(cpus, config), *options)
        maxmemory = int(primary.info()["maxmemory"])
        write(primary, "old", maxmemory)
        assert primary.info()["evicted_keys"] != "0"
        stall_two_replicas(primary, links)

        # Each write waits for the replicas, and so does each victim.
        write(primary, "new", POD_LIMIT // 20)
        assert primary.info()["connected_slaves"] == "2"
        # The flushed keys have yet to be sent, and the cache fills again.
        primary.run("FLUSHDB")
        write(primary, "newer", POD_LIMIT // 4)
        primary.wait_for(connected_slaves=0, client_output_buffer_limit_disconnections=2)
        assert peak_resident_memory(primary) < POD_LIMIT
