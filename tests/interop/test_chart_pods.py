"""The chart's rendered configuration and scripts, run as local processes under real Sentinels."""

import itertools
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import pytest
import redis

from deployment.api_server import certify
from deployment.pods import Cluster
from support.servers import claimed_port, wait_until

PATIENCE = 90
SETS = ("slotwise", "slotwise-sentinel")
ODD_PASSWORD = " a\"b'c\\x41 $(POD_IP) `d` #%s & é\n\n"
UNAVAILABLE = (redis.ConnectionError, redis.TimeoutError, redis.ResponseError)


def fields(words):
    return dict(zip(words[::2], words[1::2], strict=True))


class Release:
    """The chart's pods, and what a client sees of them."""

    def __init__(self, cluster, ports):
        self.cluster = cluster
        self.tls = {}
        self.written = {}
        self.values = {
            "ports": ports,
            "auth": {"password": ODD_PASSWORD},
            "config": {"repl-diskless-sync-delay": 0},
            "sentinel": {"downAfterMilliseconds": 3000, "failoverTimeoutMilliseconds": 4000},
        }

    def use_tls(self):
        folder = self.cluster.folder
        domains = [f"DNS:*.{name}-headless.default.svc.cluster.local" for name in SETS]
        self.cluster.secrets["certificate"] = certify(folder, *domains)
        self.values["tls"] = {"enabled": True, "existingSecret": "certificate", "authClients": True}
        files = {"ca_certs": "ca.crt", "certfile": "tls.crt", "keyfile": "tls.key"}
        self.tls = {f"ssl_{option}": str(folder / name) for option, name in files.items()}
        self.tls |= {"ssl": True, "ssl_check_hostname": False}

    def upgrade(self, **values):
        self.values |= values
        self.cluster.apply(self.values)
        self.servers, self.sentinels = (
            [pod for pod in self.cluster.pods.values() if pod.owner == name] for name in SETS
        )

    def install(self, **values):
        self.upgrade(**values)
        for pod in self.servers + self.sentinels:
            if not pod.address:
                pod.create()

    def call(self, pod, *command):
        if not (address := pod.address):
            raise redis.ConnectionError(f"{pod.name} does not exist")
        port = pod.port("sentinel" if pod in self.sentinels else "server")
        password = self.values["auth"].get("password")
        options = {"protocol": 2, "retry": None, "socket_timeout": 30, "decode_responses": True}
        with closing(redis.Redis(address, port, password=password, **options, **self.tls)) as link:
            return link.execute_command(*command)

    def eventually(self, what, function):
        """The function's first true result."""
        results = []

        def attempt():
            with suppress(*UNAVAILABLE):
                results.append(function())
            return results and results[-1]

        wait_until(what, attempt, PATIENCE)
        return results[-1]

    def named_by(self, sentinel):
        host, _ = self.call(sentinel, "SENTINEL", "GET-MASTER-ADDR-BY-NAME", "slotwise")
        return next(pod for pod in self.servers if pod.host == host)

    def primary_flags(self, sentinel):
        return fields(self.call(sentinel, "SENTINEL", "MASTER", "slotwise"))["flags"]

    def await_futile_failover(self):
        def count():
            return sum(pod.log().count("-failover-abort-no-good-slave") for pod in self.sentinels)

        before = count()
        wait_until("Sentinel finds no replica to promote", lambda: count() > before, PATIENCE)

    def first_role(self, pod):
        return self.eventually(f"{pod.name} answers", lambda: self.call(pod, "INFO")["role"])

    def settled(self):
        """Waits until every Sentinel sees one primary with all its replicas, and returns it."""

        def primary():
            named = self.named_by(self.sentinels[0])
            healthy = {"flags": "slave", "master-link-status": "ok", "slave-priority": "100"}
            healthy["master-host"] = named.host
            for sentinel in self.sentinels:
                replicas = self.call(sentinel, "SENTINEL", "REPLICAS", "slotwise")
                views = [fields(words) for words in replicas]
                if self.named_by(sentinel) is not named or len(views) != len(self.servers) - 1:
                    return None
                if not all(healthy.items() <= view.items() for view in views):
                    return None
                if self.primary_flags(sentinel) != "master":
                    return None
            return self.call(named, "INFO")["connected_slaves"] == len(self.servers) - 1 and named

        return self.eventually("the release settles", primary)

    def write(self, pod):
        """Writes a new key, and waits until every server has it."""
        key = f"key:{len(self.written)}"
        self.eventually("a write succeeds", lambda: self.call(pod, "SET", key, pod.name))
        self.written[key] = pod.name
        self.has_all_data()

    def has_all_data(self):
        for pod in self.servers:
            self.eventually(
                f"{pod.name} has all the data",
                lambda pod=pod: self.call(pod, "MGET", *self.written) == [*self.written.values()],
            )

    def stop_everything(self):
        pods = self.sentinels + self.servers
        for pod in pods:
            pod.crash()
        for pod in pods:
            pod.delete()


@pytest.fixture
def release(slotwise_program, tmp_path):
    valkey = Path(os.environ["VALKEY_SERVER"])
    programs = [Path(slotwise_program[0]), valkey, valkey.with_name("valkey-cli")]
    with ExitStack() as stack:
        ports = {n: stack.enter_context(claimed_port()) for n in ("server", "metrics", "sentinel")}
        yield Release(stack.enter_context(closing(Cluster(tmp_path, programs))), ports)


def test_a_standalone_pod_follows_its_limits_and_keeps_its_data(release):
    release.install(resources={"limits": {"cpu": "3500m", "memory": "1Gi"}})
    (pod,) = release.servers
    wait_until("the pod is ready", lambda: pod.passes("readiness"))
    assert pod.passes("startup") and pod.passes("liveness")
    for name, value in {"shards": "3", "maxmemory": str(768 << 20), "appendonly": "yes"}.items():
        assert release.call(pod, "CONFIG", "GET", name) == [name, value]
    with pytest.raises(redis.AuthenticationError):
        redis.Redis(pod.address, pod.port("server"), retry=None).ping()
    release.write(pod)
    release.cluster.helm_test().check_returncode()

    pod.delete()
    release.install(auth={"enabled": False})
    release.has_all_data()


def test_a_primary_that_restarts_at_once_comes_back_as_a_replica(release):
    release.use_tls()
    release.install(mode="replicated")
    first = release.settled()
    release.write(first)
    for pod in release.servers + release.sentinels:
        wait_until(f"{pod.name} is ready", lambda pod=pod: pod.passes("readiness"))

    first.crash()
    first.start()
    assert release.first_role(first) == "slave"
    second = release.settled()
    release.write(second)

    # The same again, but as a new pod with a new address and an empty volume.
    second.crash()
    second.delete()
    second.lose_volume()
    second.create()
    assert release.first_role(second) == "slave"
    release.write(release.settled())
    release.cluster.helm_test().check_returncode()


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


def test_a_rolling_upgrade_loses_no_write_and_a_full_restart_keeps_the_primary(release):
    release.install(mode="replicated")
    first = release.settled()
    finished = threading.Event()

    def keep_writing():
        for number in itertools.count():
            with suppress(*UNAVAILABLE):
                primary = release.named_by(release.sentinels[number % 3])
                release.call(primary, "SET", f"load:{number}", primary.name)
                release.written[f"load:{number}"] = primary.name
            if finished.wait(0.02):
                return

    release.upgrade(config=release.values["config"] | {"maxclients": 500})
    with ThreadPoolExecutor() as pool:
        writer = pool.submit(keep_writing)
        try:
            for pods in reversed(list(zip(release.servers, release.sentinels, strict=True))):
                for pod in pods:
                    pod.delete()
                    if pod is first:
                        # It has handed over, and did not leave its absence to be noticed.
                        assert release.named_by(release.sentinels[1]) is not first
                    pod.create()
                assert release.first_role(pods[0]) == "slave"
                last = release.settled()
        finally:
            finished.set()
        writer.result()
    assert first.name in release.written.values()
    release.write(last)
    assert release.call(last, "CONFIG", "GET", "maxclients") == ["maxclients", "500"]

    # Only the Sentinels' volumes say that the primary is no longer the first pod.
    release.stop_everything()
    release.sentinels[0].lose_volume()
    release.install(auth={"password": "another"})
    roles = {pod: release.first_role(pod) for pod in release.servers}
    assert [pod for pod, role in roles.items() if role == "master"] == [last]
    release.has_all_data()


def test_a_release_grows_from_standalone_and_no_empty_pod_becomes_its_primary(release):
    release.install()
    (primary,) = release.servers
    release.write(primary)
    release.install(mode="replicated", replication={"primaryWaitSeconds": 2})
    assert release.settled() is primary
    release.has_all_data()
    _, empty, holder = release.servers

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
    assert release.settled() is holder
    release.has_all_data()


def test_after_a_crash_of_all_pods_the_replica_with_the_confirmed_writes_is_promoted(release):
    release.install(mode="replicated", replication={"primaryWaitSeconds": 2})
    primary = release.settled()
    release.write(primary)
    stale, current = (pod for pod in release.servers if pod is not primary)
    stale.delete()
    for number in range(100):
        release.call(primary, "SET", f"confirmed:{number}", primary.name)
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
    assert release.settled() is current
    release.has_all_data()
