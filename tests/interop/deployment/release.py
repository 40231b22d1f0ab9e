"""A standalone or replicated release, and what a client sees of it."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from typing import Any

import redis

from deployment.api_server import certify
from deployment.cluster import Cluster
from deployment.helm import CHART, Manifest
from deployment.pods import PATIENCE, Pod
from support.servers import wait_until

SETS = ("slotwise", "slotwise-sentinel")
ODD_PASSWORD = " a\"b'c\\x41 $(POD_IP) `d` #%s & é\n\n"
UNAVAILABLE = (redis.ConnectionError, redis.TimeoutError, redis.ResponseError)


def fields(words: list[str]) -> dict[str, str]:
    return dict(zip(words[::2], words[1::2], strict=True))


class Release:
    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.servers: list[Pod] = []
        self.sentinels: list[Pod] = []
        self.tls: dict[str, Any] = {}
        self.written: dict[str, str] = {}
        self.values: Manifest = {
            "auth": {"password": ODD_PASSWORD},
            "config": {"repl-diskless-sync-delay": 0},
            "sentinel": {"downAfterMilliseconds": 3000, "failoverTimeoutMilliseconds": 4000},
        }

    def use_tls(self) -> None:
        folder, namespace = self.cluster.folder, self.cluster.namespace
        domains = [f"DNS:*.{name}-headless.{namespace}.svc.cluster.local" for name in SETS]
        self.cluster.secret("certificate", certify(folder, *domains))
        self.values["tls"] = {"enabled": True, "existingSecret": "certificate", "authClients": True}
        files = {"ca_certs": "ca.crt", "certfile": "tls.crt", "keyfile": "tls.key"}
        self.tls = {f"ssl_{option}": str(folder / name) for option, name in files.items()}
        self.tls |= {"ssl": True, "ssl_check_hostname": False}

    def upgrade(self, chart: object = CHART, **values: object) -> None:
        self.values |= values
        self.cluster.upgrade(self.values, chart=chart)
        self.servers = self.cluster.pods(SETS[0])
        is_replicated = self.values.get("mode") == "replicated"
        self.sentinels = self.cluster.pods(SETS[1]) if is_replicated else []

    def install(self, chart: object = CHART, **values: object) -> None:
        self.upgrade(chart, **values)
        for pod in self.servers + self.sentinels:
            pod.create()

    def connect(self, target: Pod | str, timeout: float = 30) -> redis.Redis:
        """A client of a pod, or of the Service of that name, that repeats no command."""
        address = self.cluster.address(target) if isinstance(target, str) else target.address
        if not address:
            raise redis.ConnectionError(f"{target} does not exist")
        kind = "sentinel" if "sentinel" in str(target) else "server"
        port = ({"server": 6379, "sentinel": 26379} | self.values.get("ports", {}))[kind]
        options: dict[str, Any] = {"protocol": 2, "retry": None, "decode_responses": True}
        options |= self.tls
        password = self.values["auth"].get("password")
        return redis.Redis(address, port, password=password, socket_timeout=timeout, **options)

    def call(self, target: Pod | str, *command: object) -> Any:
        with closing(self.connect(target)) as link:
            return link.execute_command(*command)  # type: ignore[no-untyped-call]

    def eventually(self, what: str, function: Callable[[], Any]) -> Any:
        """The function's first true result."""
        results = []

        def attempt() -> object:
            with suppress(*UNAVAILABLE):
                results.append(function())
            return results and results[-1]

        wait_until(what, attempt, PATIENCE)
        return results[-1]

    def named_by(self, sentinel: Pod) -> Pod:
        host, _ = self.call(sentinel, "SENTINEL", "GET-MASTER-ADDR-BY-NAME", "slotwise")
        return self.cluster.pod(host.partition(".")[0])

    def await_futile_failover(self) -> None:
        def count() -> int:
            return sum(pod.log().count("-failover-abort-no-good-slave") for pod in self.sentinels)

        before = count()
        wait_until("Sentinel finds no replica to promote", lambda: count() > before, PATIENCE)

    def first_role(self, pod: Pod) -> str:
        return str(self.eventually(f"{pod} answers", lambda: self.call(pod, "INFO")["role"]))

    def settled(self) -> Pod:
        """Waits until every Sentinel sees one primary with all its replicas, and returns it."""

        def primary() -> Pod | None:
            named = self.named_by(self.sentinels[0])
            healthy = {"flags": "slave", "master-link-status": "ok", "slave-priority": "100"}
            healthy["master-host"] = named.host
            for sentinel in self.sentinels:
                views = [*map(fields, self.call(sentinel, "SENTINEL", "REPLICAS", "slotwise"))]
                if self.named_by(sentinel) is not named or len(views) != len(self.servers) - 1:
                    return None
                if not all(healthy.items() <= view.items() for view in views):
                    return None
                view = fields(self.call(sentinel, "SENTINEL", "MASTER", "slotwise"))
                if view["flags"] != "master":
                    return None
            replicas = self.call(named, "INFO")["connected_slaves"]
            return named if replicas == len(self.servers) - 1 else None

        found: Pod = self.eventually("the release settles", primary)
        return found

    def served_by(self) -> Pod:
        """Waits until the Service leads to a primary, and returns it."""

        def primary() -> Pod | None:
            pods = map(self.cluster.pod, self.cluster.endpoints("slotwise"))
            return next((pod for pod in pods if self.call(pod, "ROLE")[0] == "master"), None)

        found: Pod = self.eventually("the Service leads to a primary", primary)
        return found

    def write(self, target: Pod | str) -> None:
        """Writes a new key, and waits until every server has it."""
        key = f"key:{len(self.written)}"
        self.eventually("a write succeeds", lambda: self.call(target, "SET", key, str(target)))
        self.written[key] = str(target)
        self.has_all_data()

    def has_all_data(self) -> None:
        written = dict(self.written)
        for pod in self.servers:

            def has_it(pod: Pod = pod) -> bool:
                return bool(self.call(pod, "MGET", *written) == [*written.values()])

            self.eventually(f"{pod} has all the data", has_it)

    def stop_everything(self) -> None:
        pods = self.sentinels + self.servers
        for pod in pods:
            pod.crash()
        with ThreadPoolExecutor(len(pods)) as pool:
            list(pool.map(Pod.delete, pods))
