"""Upgrades and scaling by the real StatefulSet controller, while a client writes."""

import shutil
import time

import pytest

from deployment.helm import REPOSITORY, HelmError, render
from deployment.images import RELEASED_VERSION
from deployment.pods import PATIENCE
from deployment.writer import writing
from support.servers import wait_until

pytestmark = pytest.mark.xdist_group("chart_rollouts")

RELEASED_CHART = REPOSITORY / "tests/fixtures/charts/slotwise-0.1.0.tgz"
RELEASED_DATA = REPOSITORY / "tests/fixtures/aof/slotwise-0.1.0-snapshot"


def install_released(release, **values):
    """Returns the keys of its data."""
    shutil.copytree(RELEASED_DATA, release.cluster.claim("data-slotwise-0"), dirs_exist_ok=True)
    release.install(RELEASED_CHART, **values)
    release.cluster.rolled_out()
    keys = release.call(release.servers[0], "KEYS", "*")
    assert len(keys) > 10
    return keys


def roll(release, **values):
    release.upgrade(**values)
    release.cluster.rolled_out()
    assert not [fault for pod in release.servers + release.sentinels for fault in pod.faults()]


def make_primary(release, pod):
    """As the manual says to before a rollback."""
    others = [other for other in release.servers if other is not pod]

    def set_priority(value):
        # Sentinel closes the connections of each server that it reconfigures.
        command = ("CONFIG", "SET", "replica-priority", value)
        release.eventually(
            "the others have their priority",
            lambda: all(release.call(other, *command) for other in others),
        )

    def is_primary():
        if release.named_by(release.sentinels[0]) is pod:
            return True
        release.call(release.sentinels[0], "SENTINEL", "FAILOVER", "slotwise", "COORDINATED")

    set_priority(200)
    release.eventually(f"{pod} is the primary", is_primary)
    wait_until("the Service moves", lambda: release.served_by() is pod, PATIENCE)
    set_priority(100)


def test_a_standalone_release_grows_and_shrinks_behind_one_address(release):
    cluster = release.cluster
    keys = install_released(release)
    address = cluster.address("slotwise")
    with writing(release) as writer:
        roll(release)
        writer.goes_on(confirmed=False)
        roll(release, mode="replicated", replication={"servers": 2})
        writer.goes_on()
        roll(release, replication={"servers": 3})
        writer.goes_on()

        # The pod that goes is the primary, and nobody waits for it to come back.
        last = release.servers[2]
        make_primary(release, last)
        writer.goes_on()
        roll(release, replication={"servers": 2})
        assert not last.address
        assert not any(f"Waiting for {last.host}" in pod.log() for pod in release.servers)
        writer.goes_on()

        # The upgrade itself has the pod that stays take over.
        make_primary(release, release.servers[1])
        roll(release, mode="standalone")
        writer.goes_on(confirmed=False)
    assert not writer.lost(writer.acknowledged)
    assert release.call("slotwise", "EXISTS", *keys) == len(keys)
    assert cluster.address("slotwise") == address


def test_a_released_chart_is_upgraded_and_no_pod_stops_while_another_is_down(release):
    cluster = release.cluster
    keys = install_released(release, mode="replicated")
    first = release.settled()
    cluster.upgrade({}, "--reuse-values")
    with writing(release) as writer:
        # The first new pod gives the Service its selector, while the primary is still an old one.
        writer.goes_on()
        cluster.rolled_out()
        primary = release.settled()
        assert primary is not first
        server = cluster.get("pods", primary.name)["spec"]["containers"][0]
        assert not server["image"].endswith(RELEASED_VERSION)
        assert release.call("slotwise", "EXISTS", *keys) == len(keys)

        # What a rollout does before Kubernetes 1.34, if it starts while pods are down.
        down = [first, release.sentinels[0]]
        stopping = [primary, release.sentinels[1]]
        addresses = [pod.address for pod in stopping]
        for pod in down:
            pod.crash()
            pod.delete()
        for pod in stopping:
            cluster.delete("pods", pod.name)
        wait_until("the primary hands over", lambda: release.served_by() is not primary, PATIENCE)
        # Without the wait, both would be gone within this time.
        time.sleep(4)
        writer.goes_on()
        assert [pod.address for pod in stopping] == addresses
        for pod in down:
            pod.create()
        wait_until(
            "they stop", lambda: not {pod.address for pod in stopping} & {*addresses}, PATIENCE / 2
        )
        cluster.rolled_out()
        last = release.served_by()
        writer.goes_on()
    assert not writer.lost(writer.acknowledged)

    # A new password needs all pods to stop at once, and then none waits for another.
    release.write("slotwise")
    release.upgrade(auth={"password": "another"})
    pods = release.servers + release.sentinels
    # The Sentinels go first, or the primary might still hand over.
    for group in (release.sentinels, release.servers):
        for pod in group:
            pod.hold()
            cluster.delete("pods", pod.name)
        wait_until("all stop", lambda g=group: not any(pod.address for pod in g), PATIENCE / 2)

    # Only the Sentinels' volumes say that the primary is no longer the first pod.
    release.sentinels[0].lose_volume()
    for pod in pods:
        pod.create()
    assert release.served_by() is last
    release.has_all_data()


def test_helm_does_not_take_the_service_from_a_primary_unless_forced(kubernetes):
    for name in ("slotwise", "slotwise-sentinel"):
        for index in range(3):
            kubernetes.pod(f"{name}-{index}").hold()
    label = "statefulset.kubernetes.io/pod-name"

    def target():
        return kubernetes.get("services", "slotwise")["spec"]["selector"][label]

    kubernetes.upgrade({"mode": "replicated"})
    kubernetes.patch("services", "slotwise", {"spec": {"selector": {label: "slotwise-2"}}})
    kubernetes.upgrade({"mode": "replicated", "replication": {"servers": 4}})
    assert target() == "slotwise-2"
    with pytest.raises(HelmError, match="conflict"):
        kubernetes.upgrade({"mode": "standalone"}, "--no-hooks")
    kubernetes.upgrade({"mode": "standalone"}, "--no-hooks", "--force-conflicts")
    assert target() == "slotwise-0"


def test_without_the_primary_service_no_pod_has_rights():
    found = render({"mode": "replicated", "replication": {"primaryService": {"enabled": False}}})
    assert ("Service", "slotwise") not in found
    assert not {"Role", "RoleBinding"} & {kind for kind, _ in found}
    pod = found["StatefulSet", "slotwise"]["spec"]["template"]["spec"]
    assert [container["name"] for container in pod["containers"]] == ["slotwise"]
    assert not any("projected" in volume for volume in pod["volumes"])
