"""The chart's `mode: cluster`, under a cluster client whose confirmed writes must all survive."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection

import pytest
import redis

from deployment.helm import HelmError, render
from deployment.pods import PATIENCE
from deployment.sharded import ShardedRelease
from support.servers import wait_until

pytestmark = pytest.mark.xdist_group("chart_cluster")

LIBRARY = "#!lua name=mine\nredis.register_function('one', function() return 1 end)"
INDEX = ("FT.CREATE", "things", "PREFIX", 1, "thing:", "SCHEMA", "name", "TAG")


@pytest.fixture
def release(kubernetes):
    return ShardedRelease(kubernetes)


def role(release, pod):
    return release.call(pod, "INFO", "replication")["role"]


def test_a_cluster_forms_and_heals_after_a_partition_lost_volumes_and_crashes(release):
    kubernetes = release.cluster
    release.install(replication={"primaryWaitSeconds": 2})
    first, second, third = release.primaries()
    assert [release.slots(pod) for pod in (first, second, third)] == [5462, 5461, 5461]
    with pytest.raises(redis.AuthenticationError):
        redis.Redis(first.address, retry=None).ping()
    with closing(HTTPConnection(first.address, first.port("metrics"))) as scrape:
        scrape.request("GET", "/metrics")
        assert b"slotwise_cluster_" in scrape.getresponse().read()

    with release.writing():
        heir = release.replica_of(first)
        kubernetes.partition([first])
        release.eventually("its replica is elected", lambda: role(release, heir) == "master")
        release.go_on()
        kubernetes.heal()
        assert release.primaries() == [heir, second, third]

        # Two of three primaries are back at once, empty and where their replicas look for them.
        heirs = [heir, *map(release.replica_of, (second, third))]
        for pod in (second, third):
            pod.crash()
        for pod in (second, third):
            pod.lose_volume()
            pod.start()
        release.eventually("a replica takes over", lambda: role(release, heirs[1]) == "master")
        assert release.primaries() == heirs
        release.go_on()

        # The shards return in three orders. In the last, the primary comes first, but empty.
        release.stop_everything()
        heirs[2].lose_volume()
        for pod in (heirs[0], second, heirs[2]):
            pod.create()
        release.first_role(heirs[2])
        for pod in (third, first):
            pod.create()
        release.first_role(first)
        assert not heirs[2].is_ready()
        heirs[1].create()
        assert release.primaries()[2] is third
        release.go_on()

        # A replica that is told to stop while its primary is down takes over first.
        down = release.primaries()[1]
        stopping = release.replica_of(down)
        down.crash()
        with ThreadPoolExecutor() as pool:
            deletion = pool.submit(stopping.delete)
            release.eventually("it is elected", lambda: role(release, stopping) == "master")
            down.start()
            deletion.result()
        stopping.create()
        assert release.primaries()[1] is down

        # A restarted replica replaces a primary that stays away.
        missing = release.primaries()[0]
        release.stop_everything()
        for pod in reversed(release.servers):
            if pod is not missing:
                pod.create()
        heir = release.replica_of(missing)
        release.eventually("its replica takes over", lambda: role(release, heir) == "master")
        release.go_on()
        missing.create()
        assert release.primaries()[0] is heir

    # A shard that has lost every copy starts empty, and the others keep their data.
    sizes = [release.call(pod, "DBSIZE") for pod in release.primaries()]
    for pod in release.shards[1]:
        pod.crash()
    for pod in release.shards[1]:
        pod.delete()
        pod.lose_volume()
    release.install()
    assert [release.call(pod, "DBSIZE") for pod in release.primaries()] == [sizes[0], 0, sizes[2]]
    kubernetes.helm("test", "slotwise")


def test_upgrades_move_slots_and_fail_over_before_any_pod_goes(release):
    kubernetes = release.cluster
    release.use_tls()
    release.install()
    old = release.primaries()
    for pod in old:
        release.call(pod, "FUNCTION", "LOAD", LIBRARY)
    release.call(old[0], *INDEX)

    with release.writing(), ThreadPoolExecutor() as pool:
        addresses = [pod.address for pod in release.servers]
        growing = pool.submit(release.upgrade, cluster={"primaries": 4, "replicas": 1})
        new = kubernetes.pod("slotwise-shard-3-0")

        def is_asked_for_the_index():
            logs = kubernetes.folder.glob("slotwise-resize-*.log")
            return any("lacks the search indexes things" in log.read_text() for log in logs)

        wait_until("the hook asks for the index", is_asked_for_the_index, PATIENCE)
        assert release.slots(new) == 0
        release.call(new, *INDEX)
        growing.result()
        assert release.primaries() == [*old, new]
        assert [release.slots(pod) for pod in (*old, new)] == [4096] * 4
        assert release.call(new, "FCALL", "one", 0) == 1
        assert addresses == [pod.address for pod in release.servers[:6]], "no pod was replaced"
        release.go_on()
        release.has_all_data()

        # Slots that cannot move keep their pods.
        release.call(old[0], "CONFIG", "SET", "maxmemory", 1)
        with pytest.raises(HelmError, match="pre-upgrade"):
            release.upgrade(cluster={"primaries": 3, "replicas": 1})
        release.call(old[0], "CONFIG", "SET", "maxmemory", 0)
        assert release.slots(new) == 4096

        # This also rolls the pods that stay.
        release.upgrade(config=release.values["config"] | {"maxclients": 500})
        kubernetes.rolled_out()
        assert [release.slots(pod) for pod in release.primaries()] == [5462, 5461, 5461]
        for pod in release.servers:
            assert release.call(pod, "CONFIG", "GET", "maxclients") == ["maxclients", "500"]
            assert not pod.faults()
        for pod in old:
            assert "Pausing writes for a manual failover" in pod.log()
    kubernetes.helm("test", "slotwise")

    assert release.primaries() == [shard[1] for shard in release.shards]
    release.upgrade(cluster={"primaries": 3, "replicas": 0})
    release.has_all_data()


def test_a_release_neither_becomes_a_cluster_nor_stops_being_one(kubernetes):
    kubernetes.upgrade({})
    with pytest.raises(HelmError, match="would start without its data"):
        kubernetes.upgrade({"mode": "cluster"})
    kubernetes.helm("uninstall", "slotwise")

    for name in ("0-0", "1-0", "2-0"):
        kubernetes.pod(f"slotwise-shard-{name}").hold()
    kubernetes.upgrade({"mode": "cluster", "cluster": {"replicas": 0}})
    with pytest.raises(HelmError, match="would start without its data"):
        kubernetes.upgrade({"mode": "replicated"})


def selects(selector, pod):
    return selector["matchLabels"].items() <= pod["metadata"]["labels"].items()


def test_shards_are_spread_and_budgeted_and_only_nodes_reach_the_bus():
    manifests = render({"mode": "cluster"})
    names = [f"slotwise-shard-{number}" for number in range(3)]
    pods = {name: manifests["StatefulSet", name]["spec"]["template"] for name in names}
    pods["hook"] = manifests["Job", "slotwise-resize"]["spec"]["template"]
    pods["test"] = manifests["Pod", "slotwise-test"]

    def selected(selector):
        return [name for name, pod in pods.items() if selects(selector, pod)]

    for name in names:
        rules = pods[name]["spec"]["affinity"]["podAntiAffinity"]
        terms = rules["preferredDuringSchedulingIgnoredDuringExecution"]
        strongest = max(terms, key=lambda term: term["weight"])["podAffinityTerm"]
        assert selected(strongest["labelSelector"]) == [name]
    (budget,) = (found for (kind, _), found in manifests.items() if kind == "PodDisruptionBudget")
    assert selected(budget["spec"]["selector"]) == names

    def covers_the_bus(port):
        return port["port"] <= 16379 <= port.get("endPort", port["port"])

    policies = [found["spec"] for (kind, _), found in manifests.items() if kind == "NetworkPolicy"]
    assert all(selected(policy["podSelector"]) == names for policy in policies)
    rules = [rule for policy in policies for rule in policy["ingress"]]
    (rule,) = (rule for rule in rules if any(map(covers_the_bus, rule["ports"])))
    assert [selected(peer["podSelector"]) for peer in rule["from"]] == [names]
    assert all(rule["from"] for rule in rules)
    assert sorted(port["port"] for rule in rules for port in rule["ports"]) == [6379, 9121, 16379]


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ({"cluster": {"primaries": 2}}, "primaries"),
        ({"ports": {"bus": 6379}}, "ports.bus"),
        ({"config": {"cluster-enabled": "emulated"}}, "config.cluster-enabled"),
    ],
)
def test_mistakes_in_a_clusters_values_are_named(values, complaint):
    with pytest.raises(HelmError, match=complaint):
        render({"mode": "cluster"} | values)
