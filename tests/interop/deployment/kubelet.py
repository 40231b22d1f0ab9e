"""The life of one Pod object, in place of the scheduler and a kubelet."""

import threading
import time
from contextlib import suppress
from pathlib import Path

from deployment.api_server import Refusal
from deployment.container import Container, background
from deployment.helm import Manifest
from deployment.images import Images
from deployment.namespace import Namespace
from deployment.network import Network
from deployment.sandbox import Sandbox

NODE = "node"


class PodRun:
    def __init__(self, objects: Namespace, manifest: Manifest, log: Path) -> None:
        self.objects, self.manifest, self.log = objects, manifest, log
        self.name: str = manifest["metadata"]["name"]
        self.uid: str = manifest["metadata"]["uid"]
        self.address = ""
        self.containers: list[Container] = []
        self.init_containers: list[Container] = []
        self.deleted = threading.Event()
        self.grace: float = manifest["spec"]["terminationGracePeriodSeconds"]
        self.is_ready = False
        self._phase = "Pending"
        self._ready_since = ""
        self._lock = threading.Lock()

    def run(self, network: Network, address: str, root: Path, images: Images) -> None:
        """Runs the containers until they have finished, or the pod is deleted."""
        spec = self.manifest["spec"]
        binding = {"metadata": {"name": self.name, "uid": self.uid}, "target": {"name": NODE}}
        try:
            self.objects.api.request(self.objects.path("pods", self.name, "binding"), binding)
        except Refusal:
            return
        spec["nodeName"] = NODE
        self.manifest["status"] |= {"podIP": address, "hostIP": network.gateway}
        sandbox = Sandbox(self.objects, self.manifest, root, images)
        with network.attached(address) as host:
            self.init_containers, self.containers = (
                [Container(c, sandbox, host, self.log, self._report) for c in spec.get(kind, [])]
                for kind in ("initContainers", "containers")
            )
            self.address = address
            self._report()
            threads = self._start()
            while not self.deleted.wait(0.05) and self._phase == "Running":
                if all(container.is_finished for container in self.containers):
                    break
            for group in (self.containers, self.init_containers):
                for stopper in [background(container.finish, self.grace) for container in group]:
                    stopper.join()
            for thread in threads:
                thread.join()
            self.address = ""
        has_succeeded = all(container.exit_code == 0 for container in self.containers)
        self._phase = "Succeeded" if has_succeeded else "Failed"
        self._report()

    def remove(self) -> None:
        with suppress(Refusal):
            options = {"gracePeriodSeconds": 0, "preconditions": {"uid": self.uid}}
            self.objects.delete("pods", self.name, **options)

    def crash(self) -> None:
        for container in self.containers + self.init_containers:
            container.crash()

    def _start(self) -> list[threading.Thread]:
        policy = self.manifest["spec"]["restartPolicy"]
        threads = []
        for container in self.init_containers:
            is_sidecar = container.spec.get("restartPolicy") == "Always"
            own = "Always" if is_sidecar else policy.replace("Always", "OnFailure")
            threads.append(background(container.run, own))
            while not (container.is_started if is_sidecar else container.is_finished):
                if self.deleted.wait(0.02):
                    return threads
            if container.is_finished and container.exit_code:
                return threads
        self._phase = "Running"
        return threads + [background(container.run, policy) for container in self.containers]

    def _report(self) -> None:
        with self._lock:
            is_ready = all(container.is_ready for container in self.containers)
            if is_ready != self.is_ready or not self._ready_since:
                self._ready_since = time.strftime("%FT%TZ", time.gmtime())
            self.is_ready = is_ready
            ready = {"status": str(is_ready), "lastTransitionTime": self._ready_since}
            status = {
                "phase": self._phase,
                "podIP": self.manifest["status"]["podIP"],
                "conditions": [ready | {"type": "Ready"}],
                "containerStatuses": [*map(_status, self.containers)],
                "initContainerStatuses": [*map(_status, self.init_containers)],
            }
            # The pod may be gone, or its name be another's.
            with suppress(Refusal):
                changes = {"metadata": {"uid": self.uid}, "status": status}
                self.objects.patch("pods", f"{self.name}/status", changes)


def _status(container: Container) -> Manifest:
    state: Manifest = {"running" if container.is_running else "waiting": {}}
    if container.is_finished and container.exit_code is not None:
        state = {"terminated": {"exitCode": container.exit_code}}
    return {
        "name": container.name,
        "ready": container.is_ready,
        "restartCount": container.restarts,
        "state": state,
    }
