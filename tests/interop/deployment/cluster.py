"""A Kubernetes for one test: the real control plane, and stand-ins for what runs on the nodes."""

import itertools
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import yaml

from deployment.api_server import ApiServer, api_server
from deployment.container import background
from deployment.helm import Manifest
from deployment.images import Images
from deployment.kubelet import NODE
from deployment.namespace import Namespace
from deployment.network import API_ADDRESS, Network
from deployment.pods import PATIENCE, Pod
from deployment.services import Services
from support.servers import wait_until

_numbers = itertools.count(1)


@contextmanager
def control_plane(network: Network, folder: Path) -> Iterator[ApiServer]:
    with ExitStack() as resources:
        with network.router.entered():
            api = resources.enter_context(api_server(folder, API_ADDRESS, controllers=True))
            api.request("/api/v1/nodes", {"metadata": {"name": NODE}})
        yield api


class Cluster(Namespace):
    """The thread that makes it is in the private network until it is closed."""

    def __init__(self, network: Network, api: ApiServer, folder: Path, images: Images) -> None:
        self.network, self.folder, self.images = network, folder, images
        self._pods: dict[str, Pod] = {}
        self._lock = threading.Lock()
        with ExitStack() as resources:
            resources.enter_context(network.router.entered())
            super().__init__(api, f"test-{next(_numbers)}")
            self.services = Services(network, self.namespace, folder / "dns")
            resources.enter_context(closing(self.services))
            resources.callback(self._end_pods)
            for plural in ("services", "endpointslices"):
                resources.enter_context(api.watching(self.path(plural), self.services.notify))
            resources.enter_context(api.watching(self.path("pods"), self._notify))
            account = self.path("serviceaccounts", "default")
            wait_until("the controllers run", lambda: api.serves(account), PATIENCE)
            self._resources = resources.pop_all()

    def pod(self, name: str) -> Pod:
        with self._lock:
            if name not in self._pods:
                self._pods[name] = Pod(name, self, self.network, self.folder, self.images)
            return self._pods[name]

    def pods(self, stateful_set: str) -> list[Pod]:
        size = self.get("statefulsets", stateful_set)["spec"]["replicas"]
        return [self.pod(f"{stateful_set}-{index}") for index in range(size)]

    def address(self, service: str) -> str:
        return str(self.get("services", service)["spec"]["clusterIP"])

    def endpoints(self, service: str) -> list[str]:
        """The pods that a new connection may reach."""
        return self.services.pods(service)

    def claim(self, name: str) -> Path:
        folder = self.folder / "claims" / name
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def rolled_out(self, patience: float = 2 * PATIENCE) -> None:
        def is_done(found: Manifest) -> bool:
            status, size = found["status"], found["spec"]["replicas"]
            counts = ("replicas", "readyReplicas", "updatedReplicas")
            is_current = status.get("observedGeneration") == found["metadata"]["generation"]
            return is_current and all(status.get(count, 0) == size for count in counts)

        def are_done() -> bool:
            if not all(map(is_done, self.list("statefulsets"))):
                return False
            return not any("deletionTimestamp" in pod["metadata"] for pod in self.list("pods"))

        wait_until("the rollout ends", are_done, patience)

    def run_job(self, cron_job: str) -> bool:
        """Runs a CronJob now, and returns whether it succeeded."""
        return self._run(cron_job, self.get("cronjobs", cron_job)["spec"]["jobTemplate"]["spec"])

    def run_hook(self, job: str) -> bool:
        """Runs a hook again, as Argo CD does at each sync, and returns whether it succeeded."""
        hooks = filter(None, yaml.safe_load_all(self.helm("get", "hooks", "slotwise")))
        return self._run(job, next(h["spec"] for h in hooks if h["metadata"]["name"] == job))

    def _run(self, prefix: str, spec: Manifest) -> bool:
        name = f"{prefix}-{next(_numbers)}"
        self.create("jobs", {"metadata": {"name": name}, "spec": spec})

        def outcome() -> set[str]:
            conditions = self.get("jobs", name)["status"].get("conditions", [])
            return {condition["type"] for condition in conditions} & {"Complete", "Failed"}

        wait_until(f"{name} ends", outcome, PATIENCE)
        return outcome() == {"Complete"}

    def partition(self, pods: Iterable[Pod], api: bool = True) -> None:
        """Cuts these pods off from the others that exist now, but not from the test."""
        inside = {pod.address for pod in pods}
        outside = {pod.address for pod in [*self._pods.values()] if pod.address} - inside
        self.network.cut(inside, outside | ({API_ADDRESS} if api else set()))

    def heal(self) -> None:
        self.network.heal()

    def close(self) -> None:
        self._resources.close()

    def _notify(self, event: str, manifest: Manifest) -> None:
        self.pod(manifest["metadata"]["name"]).notify(event, manifest)

    def _end_pods(self) -> None:
        """Also prints their logs, for pytest to show after a failure."""
        self.is_open = False
        self.heal()
        for thread in [background(pod.close) for pod in self._pods.values()]:
            thread.join()
        for name, pod in sorted(self._pods.items()):
            print(f"==== {name}\n{pod.log()}")
