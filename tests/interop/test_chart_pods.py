"""Which pod is the primary: the chart's configuration and scripts, under real Sentinels."""

import pytest
import redis

pytestmark = pytest.mark.xdist_group("chart_pods")


def test_a_standalone_pod_follows_its_limits_and_keeps_its_data(release):
    release.install(resources={"limits": {"cpu": "3500m", "memory": "1Gi"}})
    (pod,) = release.servers
    release.cluster.rolled_out()
    assert pod.passes("startup") and pod.passes("liveness")
    for name, value in {"shards": "3", "maxmemory": str(768 << 20), "appendonly": "yes"}.items():
        assert release.call(pod, "CONFIG", "GET", name) == [name, value]
    with pytest.raises(redis.AuthenticationError):
        redis.Redis(pod.address, pod.port("server"), retry=None).ping()
    release.write("slotwise")
    release.cluster.helm("test", "slotwise")

    release.upgrade(auth={"enabled": False})
    release.cluster.rolled_out()
    release.has_all_data()


def test_a_primary_that_restarts_at_once_comes_back_as_a_replica(release):
    release.use_tls()
    release.install(mode="replicated")
    first = release.settled()
    release.write(first)
    release.cluster.rolled_out()

    first.crash()
    first.start()
    assert release.first_role(first) == "slave"
    second = release.settled()
    assert release.served_by() is second
    release.write("slotwise")

    # The same again, but as a new pod with a new address and an empty volume.
    second.crash()
    second.delete()
    second.lose_volume()
    second.create()
    assert release.first_role(second) == "slave"
    release.write(release.settled())
    release.cluster.helm("test", "slotwise")


def test_a_new_replica_does_not_depose_a_primary_that_sentinel_has_yet_to_reach(release):
    release.install(mode="replicated", replication={"servers": 2, "primaryWaitSeconds": 600})
    primary = release.settled()
    (replica,) = (pod for pod in release.servers if pod is not primary)
    replica.delete()
    # As after a late start of the primary: replicas reach it, and Sentinel does not.
    release.call(primary, "ACL", "SETUSER", "default", "-ping")
    release.await_futile_failover()
    replica.create()
    release.write(primary)

    # The first may come before the replica has looked at its link.
    for _ in range(2):
        release.await_futile_failover()
    release.call(primary, "ACL", "SETUSER", "default", "+ping")
    assert release.settled() is primary


def test_no_empty_pod_becomes_the_primary(release):
    release.install(mode="replicated", replication={"primaryWaitSeconds": 2})
    primary = release.settled()
    release.write(primary)
    empty, holder = (pod for pod in release.servers if pod is not primary)

    release.stop_everything()
    for pod in (primary, empty):
        pod.lose_volume()
    for pod in (primary, empty, *release.sentinels):
        pod.create()
    assert release.first_role(empty) == "slave"

    release.await_futile_failover()
    assert not primary.passes("startup")

    holder.create()
    assert release.first_role(primary) == "slave"
    assert release.settled() is release.served_by() is holder
    release.has_all_data()


def test_after_a_crash_of_all_pods_the_replica_with_the_confirmed_writes_is_promoted(release):
    release.install(mode="replicated", replication={"primaryWaitSeconds": 2})
    primary = release.settled()
    release.write("slotwise")
    stale, current = (pod for pod in release.servers if pod is not primary)
    stale.delete()
    for number in range(100):
        release.call("slotwise", "SET", f"confirmed:{number}", primary.name)
        release.written[f"confirmed:{number}"] = primary.name
    assert release.call(primary, "WAITAOF", 1, 1, 0) == [1, 1]
    for pod in (current, primary, *release.sentinels):
        pod.crash()
        pod.delete()

    for pod in (stale, *release.sentinels):
        pod.create()
    assert release.first_role(stale) == "slave"
    # The first may come before its wait for the primary has ended.
    for _ in range(2):
        release.await_futile_failover()
    current.create()
    release.eventually(
        "Sentinel promotes a replica", lambda: release.named_by(release.sentinels[0]) is not primary
    )
    primary.create()
    assert release.settled() is release.served_by() is current
    release.has_all_data()
