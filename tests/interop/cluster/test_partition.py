"""A primary that is cut off from the other nodes, but not from its clients.

The test runs itself again in a private network, so it changes nothing on the machine. There, a
bridge joins it to the namespaces `majority` and `minority`, and can keep those two apart.
"""

import os
import shlex
import subprocess
import sys

import pytest

from support.cluster import Cluster
from support.cluster_client import writing
from support.fleet import Fleet
from support.servers import wait_until
from support.wire import PATIENCE

INSIDE = "SLOTWISE_TEST_IN_PRIVATE_NETWORK"
HOSTS = {"majority": "10.9.0.2", "minority": "10.9.0.3"}

UNSHARE = ["unshare", "--user", "--map-root-user", "--net", "--mount", "sh", "-ec"]
NETWORK = """
mount -t tmpfs none /run
ip link set lo up
ip link add name switch up type bridge
ip address add 10.9.0.1/24 dev switch
""" + "".join(
    f"""
ip netns add {side}
ip link add name {side} up master switch type veth peer name eth0 netns {side}
nsenter --net=/run/netns/{side} sh -ec '
    ip link set lo up; ip link set eth0 up; ip address add {host}/24 dev eth0'
"""
    for side, host in HOSTS.items()
)


def test_a_primary_in_a_minority_stops_taking_writes(request, kinds, tmp_path):
    if INSIDE in os.environ:
        with Fleet(in_namespaces(kinds, tmp_path)) as fleet:
            partition_and_heal(fleet)
        return
    environment = os.environ | {INSIDE: "1", "PATH": f"{os.environ['PATH']}:/usr/sbin:/sbin"}
    # A missing program is a failure. Only a kernel that refuses is a reason to skip.
    subprocess.run(["env", "ip", "-Version"], env=environment, check=True)
    trial = subprocess.run([*UNSHARE, NETWORK], env=environment, capture_output=True, text=True)
    if trial.returncode:
        pytest.skip(f"network namespaces cannot be made here: {trial.stderr}")
    again = [sys.executable, "-m", "pytest", "-q", __file__, f"--basetemp={tmp_path / 'inside'}"]
    again += ["--against-redis"] * request.config.option.against_redis
    script = f"{NETWORK}\nexec {shlex.join(again)}"
    subprocess.run([*UNSHARE, script], env=environment, check=True, timeout=15 * PATIENCE)


def in_namespaces(kinds, folder):
    """Kinds such as `redis@majority`."""
    programs = {}
    for kind, (binary, *options) in kinds.items():
        for side in HOSTS:
            wrapper = folder / f"{kind}@{side}"
            enter = shlex.join(["nsenter", f"--net=/run/netns/{side}", binary])
            wrapper.write_text(f'#!/bin/sh\nexec {enter} "$@"\n')
            wrapper.chmod(0o755)
            programs[wrapper.name] = [str(wrapper), *options]
    return programs


def isolate(state):
    for side in HOSTS:
        command = ["ip", "link", "set", "dev", side, "type", "bridge_slave", "isolated", state]
        subprocess.run(command, check=True)


def partition_and_heal(fleet):
    cluster = Cluster(fleet, protected_mode="no")
    lonely = cluster.start("slotwise@minority", host=HOSTS["minority"])
    *voters, heir = (
        cluster.start(f"{kind}@majority", host=HOSTS["majority"])
        for kind in ("slotwise-1", "redis", "slotwise-2")
    )
    cluster.form([lonely, *voters], [heir])
    tag, waiter = lonely.tag(), lonely.server.connect()

    def write():
        return str(lonely.call("INCR", f"{tag}doomed"))

    def still_refuses():
        reply = write()
        assert reply.startswith(("-CLUSTERDOWN", "-MOVED")), reply
        return reply

    with writing(cluster, [tag], replicas=1), cluster.impatient():
        waiter.send((b"BLPOP", f"{tag}list".encode(), b"0"))
        lonely.wait_for(blocked_clients=1)
        isolate("on")
        wait_until("writes are refused", lambda: write().startswith("-CLUSTERDOWN"))
        assert waiter.read().value.startswith(b"CLUSTERDOWN")
        wait_until("the replica is elected", lambda: still_refuses() and heir.is_primary())
        wait_until("the majority is up", heir.is_up)
        heir.run("SET", f"{tag}kept", 1)

        isolate("off")
        wait_until("the old primary steps down", lambda: still_refuses().startswith("-MOVED"))
        cluster.settle()
    assert lonely.myself().primary == heir.id
    keys = {key.decode() for _, key in cluster.contents()}
    assert f"{tag}kept" in keys
    assert f"{tag}doomed" not in keys
