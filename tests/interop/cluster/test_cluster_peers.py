"""Whom a node talks to, and how."""

import pytest
from redis import Redis
from redis.exceptions import MovedError

from support.certificates import certificates
from support.cluster import Cluster, redis_cli, slot_of, tag_in
from support.cluster_client import writing
from support.servers import wait_until


def test_a_cluster_with_tls_and_a_password(fleet, tmp_path):
    ca, (cert, key), (client_cert, client_key) = certificates(tmp_path)
    settings = {"tls_cert_file": cert, "tls_key_file": key, "tls_ca_cert_file": ca}
    settings |= {"tls_cluster": "yes", "tls_replication": "yes"}
    cluster = Cluster(fleet, ["slotwise", "redis"], ["redis", "slotwise-1"], **settings)
    ours, theirs, _, replica = cluster.nodes
    stranger = Cluster(fleet).start("redis")
    stranger.meet(ours)

    # The writer has no TLS, so it must be given the plain ports.
    tags = [ours.tag(), theirs.tag()]
    with writing(cluster, tags) as writer:
        cluster.move_slot(slot_of(tags[0]), theirs)
        cluster.move_slot(slot_of(tags[1]), ours)
        cluster.settle()
        cluster.fail_over(replica)
    assert not writer.in_doubt
    assert cluster.contents()

    identity = {"ssl_certfile": client_cert, "ssl_keyfile": client_key, "ssl_cert_reqs": "none"}
    with Redis(port=ours.peer_port, ssl=True, **identity) as client:
        with pytest.raises(MovedError, match=f"127.0.0.1:{replica.peer_port}"):
            client.get(tags[0])
        assert client.set(tags[1], 1)

    cluster.configure(masterauth="secret", requirepass="secret")
    key = tag_in(range(1))
    ours.run("SET", key, 1)
    access = "--tls", "--cacert", ca, "--cert", client_cert, "--key", client_key, "-a", "secret"
    moving = "--cluster-from", ours.id, "--cluster-to", replica.id, "--cluster-slots", 1
    redis_cli("reshard", f"127.0.0.1:{ours.peer_port}", *moving, *access)
    assert replica.run("GET", key) == "1"
    assert stranger.id not in ours.view()


@pytest.mark.usefixtures("slotwise_only")
@pytest.mark.parametrize("caller", ["slotwise", "valkey"])
def test_valkey_is_refused_by_name(fleet, caller):
    ours, valkey = map(Cluster(fleet, cluster_node_timeout=1000).start, ("slotwise-1", "valkey"))
    ours.run("CLUSTER", "ADDSLOTS", 1)
    valkey.run("CLUSTER", "ADDSLOTS", 2)
    ours.meet(valkey) if caller == "slotwise" else valkey.meet(ours)

    wait_until("the refusal is logged", lambda: "Valkey" in ours.server.output())
    wait_until("the handshake is given up", lambda: list(ours.view()) == [ours.id])
    assert ours.cluster_info()["cluster_slots_assigned"] == "1"
    # Valkey would take the internal secret for an address, and could not read this file again.
    valkey.run("CLUSTER", "SAVECONFIG")
    valkey.crash()
    valkey.start_again()
    assert valkey.myself().slots == (range(2, 3),)
