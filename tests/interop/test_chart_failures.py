"""What a client that knows only the Service sees of partitions, crashes and endless scripts."""

import itertools
import time
from contextlib import closing, suppress

import pytest
import redis

from deployment.api_server import Refusal
from deployment.helm import render
from deployment.pods import PATIENCE
from deployment.writer import writing
from support.servers import wait_until

pytestmark = pytest.mark.xdist_group("chart_failures")

STUCK_SECONDS = 8
ENDLESS = "redis.call('SET', KEYS[1], 1) while true do end"


def install(release, **values):
    config = release.values["config"] | {"busy-reply-threshold": 100}
    release.install(config=config, probes={"stuckSeconds": STUCK_SECONDS}, **values)
    release.cluster.rolled_out()


def get_stuck(release, pod):
    """Starts a script that cannot be killed, and waits until the pod is restarted for it."""
    start = time.monotonic()
    with closing(release.connect(pod, timeout=0.2)) as client, suppress(redis.TimeoutError):
        client.eval(ENDLESS, 1, "stuck")
    wait_until("the pod is not ready", lambda: not pod.is_ready(), PATIENCE)
    assert pod.restarts() == 0
    wait_until("the pod is restarted", pod.restarts, PATIENCE)
    assert STUCK_SECONDS < time.monotonic() - start < STUCK_SECONDS + 20
    wait_until("the pod is ready", pod.is_ready, PATIENCE)


def subscriber(release, service):
    listener = release.connect(service).pubsub()
    listener.subscribe("news")
    assert listener.get_message(timeout=PATIENCE)["type"] == "subscribe"
    return closing(listener)


def await_move(release, old):
    """Waits for a promotion, and checks how soon the Service has followed it."""
    replicas = [pod for pod in release.servers if pod is not old]
    new = release.eventually(
        "a replica is promoted",
        lambda: next((pod for pod in replicas if release.call(pod, "ROLE")[0] == "master"), None),
    )
    promoted = time.monotonic()
    wait_until("the Service moves", lambda: release.cluster.endpoints("slotwise") == [new.name])
    moved, _ = release.cluster.services.history["slotwise"][-1]
    assert moved - promoted < 2
    return new


def check_rights(cluster, pod):
    assert pod.execute(["find", "/run", "/var", "-name", "token"]).stdout == ""
    token = pod.execute(["cat", "/run/account/token"], "primary-service").stdout
    assert cluster.api.request(cluster.path("services", "slotwise"), token=token)
    for method, *path in [
        ("DELETE", "services", "slotwise"),
        ("PATCH", "services", "slotwise-read"),
        ("PATCH", "pods", pod.name),
        ("GET", "secrets", "slotwise"),
    ]:
        with pytest.raises(Refusal, match="Forbidden"):
            cluster.api.request(cluster.path(*path), method=method, token=token)


@pytest.mark.parametrize(
    ("values", "path", "seconds"),
    [({}, "/livez", 60), ({"stuckSeconds": 7}, "/livez", 8), ({"stuckSeconds": 0}, "/healthz", 60)],
)
def test_the_liveness_probe_allows_the_stated_time(values, path, seconds):
    pod = render({"probes": values})["StatefulSet", "slotwise"]["spec"]["template"]["spec"]
    probe = pod["containers"][0]["livenessProbe"]
    assert probe["httpGet"]["path"] == path
    assert pod["containers"][0]["startupProbe"]["httpGet"] == probe["httpGet"]
    assert (probe["failureThreshold"] - 1) * probe["periodSeconds"] == seconds


def test_a_standalone_pod_in_an_endless_script_is_restarted(release):
    install(release)
    release.write("slotwise")
    get_stuck(release, release.servers[0])
    release.has_all_data()
    history = release.cluster.services.history["slotwise"]
    release.served_by()
    assert [pods for _, pods in history[-3:]] == [["slotwise-0"], [], ["slotwise-0"]]


def test_the_service_leaves_a_primary_that_is_cut_off_or_stuck(release):
    cluster = release.cluster
    install(release, mode="replicated")
    first = release.settled()
    check_rights(cluster, first)
    with writing(release) as writer:
        writer.goes_on()

        # Its node is cut off, with a Sentinel, from all but its clients.
        with subscriber(release, "slotwise") as listener:
            cluster.partition([first, release.sentinels[0]])
            second = await_move(release, first)
            with pytest.raises(redis.ConnectionError):
                listener.get_message(timeout=PATIENCE)
        writer.goes_on()
        assert release.call(first, "ROLE")[0] == "master"

        # It reaches the API server again, and its Sentinel still names it.
        cluster.heal()
        cluster.partition([first, release.sentinels[0]], api=False)
        for _ in range(2):
            with pytest.raises(redis.ConnectionError), subscriber(release, first) as listener:
                listener.get_message(timeout=PATIENCE)
        assert cluster.services.history["slotwise"][-2][1] == [first.name]
        assert cluster.endpoints("slotwise") == [second.name]
        cluster.heal()
        assert release.settled() is second

        get_stuck(release, second)
        assert release.served_by() is not second
        writer.goes_on()

        # As after `helm upgrade --force-replace`, or an edit by hand.
        third = release.served_by()
        wrong = {"statefulset.kubernetes.io/pod-name": "none"}
        cluster.patch("services", "slotwise", {"spec": {"selector": wrong}})
        wait_until(
            "the selector is mended",
            lambda: third.name in cluster.get("services", "slotwise")["spec"]["selector"].values(),
            PATIENCE,
        )


def test_no_replica_is_promoted_while_another_confirms_the_primarys_writes(release):
    cluster = release.cluster
    # The replicas must notice within this time, also on a busy machine.
    release.values["sentinel"] |= {"downAfterMilliseconds": 8000}
    release.install(mode="replicated")
    primary = release.settled()
    near, far = (pod for pod in release.servers if pod is not primary)

    def cut(some, others):
        cluster.network.cut([pod.address for pod in some], [pod.address for pod in others])

    with writing(release) as writer:
        writer.goes_on()
        # One replica still reaches both the primary and the Sentinels.
        cut([primary], [far, *release.sentinels])
        release.await_futile_failover()
        writer.goes_on()
        # Now it is cut off together with the primary.
        cut([near], [far, *release.sentinels])
        release.await_futile_failover()
        writer.goes_on()
        assert release.served_by() is primary

        # The replica that went on confirming is all that is left of those writes.
        primary.crash()
        cluster.heal()
        assert release.served_by() is near
        writer.goes_on()


def test_no_confirmed_write_is_lost_in_whatever_order_crashed_pods_return(release):
    release.install(mode="replicated")
    # A server waits for the Sentinels, so its place in the order counts only if they are first.
    orders = [("sentinels", *order) for order in itertools.permutations(range(3))]
    with writing(release) as writer:
        writer.goes_on()
        for number, order in enumerate([*orders, (2, 1, 0, "sentinels")]):
            release.stop_everything()
            for step in order:
                for pod in release.sentinels if step == "sentinels" else [release.servers[step]]:
                    pod.create(same_address=number % 3 == 2)
                if step != "sentinels" and order[0] == "sentinels":
                    release.first_role(pod)
            writer.goes_on()
            assert not writer.lost(writer.confirmed), order
