"""A test's handle on a pod's name, which outlives the pods that bear it."""

import shutil
import subprocess
import threading
from collections.abc import Sequence
from pathlib import Path

from deployment.container import Container, background
from deployment.helm import Manifest
from deployment.images import Images
from deployment.kubelet import PodRun
from deployment.namespace import Namespace
from deployment.network import Network
from support.servers import wait_until

PATIENCE = 120


class Pod:
    def __init__(
        self,
        name: str,
        objects: Namespace,
        network: Network,
        root: Path,
        images: Images,
    ) -> None:
        self.name = name
        self._objects, self._network, self._root, self._images = objects, network, root, images
        self._log = root / f"{name}.log"
        self._log.touch()
        self._runs: list[PodRun] = []
        self._threads: list[threading.Thread] = []
        self._is_held = self._keeps_address = False
        self._last_address = ""

    def __repr__(self) -> str:
        return self.name

    @property
    def address(self) -> str:
        return self._runs[-1].address if self._runs else ""

    @property
    def host(self) -> str:
        owner = self.name.rpartition("-")[0]
        service = (
            self._runs[-1].manifest["spec"]["subdomain"] if self._runs else f"{owner}-headless"
        )
        return f"{self.name}.{service}.{self._objects.namespace}.svc.cluster.local"

    def container(self, name: str | None = None) -> Container:
        run = self._runs[-1]
        return next(c for c in run.containers + run.init_containers if name in (None, c.name))

    def port(self, name: str) -> int:
        ports = self._runs[-1].manifest["spec"]["containers"][0]["ports"]
        return next(int(port["containerPort"]) for port in ports if port["name"] == name)

    def is_ready(self) -> bool:
        return bool(self.address) and self._runs[-1].is_ready

    def restarts(self) -> int:
        """Those of the present pod's containers."""
        return sum(container.restarts for container in self._runs[-1].containers)

    def faults(self) -> list[str]:
        """What went wrong when pods of this name were stopped."""
        return [fault for run in self._runs for c in run.containers for fault in c.faults]

    def log(self) -> str:
        return self._log.read_text(errors="replace")

    def passes(self, kind: str) -> bool:
        """Whether the probe of this kind succeeds."""
        return self.container().passes(kind)

    def execute(
        self, command: Sequence[str], container: str | None = None
    ) -> subprocess.CompletedProcess[str]:
        return self.container(container).execute(command)

    def crash(self) -> None:
        """Kills the containers, which stay down until `start`."""
        if self._runs:
            self._runs[-1].crash()

    def start(self) -> None:
        run = self._runs[-1]
        for container in run.init_containers + run.containers:
            container.is_held = False

    def hold(self) -> None:
        """Keeps the next pod of this name pending until `create`."""
        self._is_held = True

    def delete(self) -> None:
        """Stops the pod in good order, if it still runs, and holds the next."""
        self.hold()
        if self.address:
            thread = self._threads[-1]
            self._objects.delete("pods", self.name)
            wait_until(f"{self.name} is gone", lambda: not thread.is_alive(), PATIENCE)
            assert not self.faults()

    def create(self, same_address: bool = False) -> None:
        self._keeps_address, self._is_held = same_address, False
        wait_until(f"{self.name} has an address", lambda: self.address, PATIENCE)

    def lose_volume(self) -> None:
        for volume in self._runs[-1].manifest["spec"]["volumes"]:
            name = volume.get("persistentVolumeClaim", {}).get("claimName", "")
            if name.endswith(self.name):
                shutil.rmtree(self._root / "claims" / name, ignore_errors=True)
                (self._root / "claims" / name / "lost+found").mkdir(parents=True)

    def notify(self, event: str, manifest: Manifest) -> None:
        metadata = manifest["metadata"]
        if not self._runs or self._runs[-1].uid != metadata["uid"]:
            self._runs.append(PodRun(self._objects, manifest, self._log))
            self._threads.append(background(self._live, self._runs[-1]))
        run = self._runs[-1]
        if (event == "DELETED" or "deletionTimestamp" in metadata) and not run.deleted.is_set():
            run.grace = metadata.get("deletionGracePeriodSeconds", 0)
            run.deleted.set()

    def close(self) -> None:
        self.hold()
        for run, thread in zip(self._runs, self._threads, strict=True):
            run.crash()
            run.deleted.set()
            while thread.is_alive():
                run.crash()
                thread.join(0.1)

    def _live(self, run: PodRun) -> None:
        while self._is_held and not run.deleted.wait(0.02):
            pass
        if not run.deleted.is_set():
            if not self._keeps_address:
                self._last_address = self._network.new_address()
            self._keeps_address = False
            run.run(self._network, self._last_address, self._root, self._images)
        run.deleted.wait()
        if self._objects.is_open:
            run.remove()
