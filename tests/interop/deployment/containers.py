"""Containers of one image, under Docker or, from buildah's storage, under runc.

Each has a read-only root, limits on memory and CPU, no way to gain privileges, and a network of its
own. Its clients run inside it, and count as remote when they connect to its `address`.
"""

import json
import subprocess
import uuid
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from support.servers import wait_until

MEMORY = 192 << 20
# Those of Docker's default capabilities that the image has a use for, when it starts as root.
ROOT_CAPABILITIES = ["CHOWN", "DAC_OVERRIDE", "SETGID", "SETUID"]
PATIENCE = 120.0


def run(*command: str | Path) -> str:
    result = attempt(*command)
    assert result.returncode == 0, f"{command}: {result.stdout}"
    return result.stdout.strip()


def attempt(*command: str | Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=PATIENCE,
    )


@dataclass
class Service:
    """What a Compose file says of a container. `volumes` maps a path to a volume's name."""

    command: Sequence[str] = ()
    environment: Mapping[str, str] = field(default_factory=dict)
    volumes: Mapping[str, str] = field(default_factory=dict)
    user: str | None = None
    cap_add: Sequence[str] = ()


@dataclass
class Container:
    engine: "Engine"
    name: str
    process: subprocess.Popen[bytes]
    output_file: Path

    @property
    def address(self) -> str:
        return self.engine.address(self.name)

    def output(self) -> str:
        return self.output_file.read_text(errors="replace")

    def attempt(self, *command: str) -> subprocess.CompletedProcess[str]:
        return attempt(*self.engine.program, "exec", self.name, *command)

    def run(self, *command: str) -> str:
        return run(*self.engine.program, "exec", self.name, *command)

    def await_output(self, text: str) -> None:
        def has_printed() -> bool:
            has_ended = self.process.poll() is not None
            assert text in self.output() or not has_ended, self.output()
            return text in self.output()

        wait_until(f"the container prints {text!r}", has_printed, PATIENCE)

    def wait(self) -> int:
        return self.process.wait(PATIENCE)

    def stop(self) -> None:
        self.engine.terminate(self.name)
        assert self.wait() == 0, self.output()


class Engine(ABC):
    program: Sequence[str]

    def __init__(self, image: str, folder: Path, resources: ExitStack) -> None:
        self.image, self.folder, self.resources = image, folder, resources
        self.prefix = f"slotwise-test-{uuid.uuid4().hex[:12]}"
        self.started = 0

    def start(self, service: Service) -> Container:
        self.started += 1
        name = f"{self.prefix}-{self.started}"
        command = self.prepare(name, service)
        output_file = self.folder / f"{name}.log"
        with output_file.open("wb") as output:
            process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )
        self.resources.callback(process.wait, PATIENCE)
        self.resources.callback(self.remove, name)
        return Container(self, name, process, output_file)

    @abstractmethod
    def prepare(self, name: str, service: Service) -> list[str]:
        """The command that runs the container, and ends with its status."""

    @abstractmethod
    def address(self, name: str) -> str: ...

    @abstractmethod
    def terminate(self, name: str) -> None: ...

    @abstractmethod
    def remove(self, name: str) -> None: ...


class Docker(Engine):
    program = ("docker",)

    def prepare(self, name: str, service: Service) -> list[str]:
        options = [f"--name={name}", "--read-only", "--security-opt=no-new-privileges", "--cpus=1"]
        options += [f"--memory={MEMORY}", f"--memory-swap={MEMORY}", "--cap-drop=ALL"]
        options += [f"--cap-add={capability}" for capability in service.cap_add]
        options += [f"--env={key}={value}" for key, value in service.environment.items()]
        options += [f"--user={service.user}"] if service.user else []
        for path, volume in service.volumes.items():
            options.append(f"--volume={self.prefix}-{volume}:{path}")
            self.resources.callback(attempt, "docker", "volume", "rm", f"{self.prefix}-{volume}")
        return ["docker", "run", *options, self.image, *service.command]

    def address(self, name: str) -> str:
        template = "{{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}"
        return run("docker", "inspect", "--format", template, name)

    def terminate(self, name: str) -> None:
        run("docker", "kill", "--signal=TERM", name)

    def remove(self, name: str) -> None:
        attempt("docker", "rm", "--force", "--volumes", name)


class Runc(Engine):
    ADDRESS = "10.9.0.2"

    def __init__(self, image: str, folder: Path, resources: ExitStack) -> None:
        super().__init__(image, folder, resources)
        self.program = ["runc", "--root", str(folder / "runc")]
        run("buildah", "from", "--pull-never", "--name", self.prefix, image)
        resources.callback(run, "buildah", "rm", self.prefix)
        self.root = Path(run("buildah", "mount", self.prefix))
        self.config = json.loads(run("buildah", "inspect", self.prefix))["OCIv1"]["config"]

    def prepare(self, name: str, service: Service) -> list[str]:
        bundle = self.folder / name
        bundle.mkdir()
        run("runc", "spec", "--bundle", bundle)
        spec = json.loads((bundle / "config.json").read_text())
        spec["root"] = {"path": str(self.root), "readonly": True}
        spec["process"] = self._process(service)
        volumes = dict.fromkeys(self.config["Volumes"], name) | dict(service.volumes)
        spec["mounts"] += [self._mount(volume, path) for path, volume in volumes.items()]
        spec["linux"]["resources"] |= {
            "memory": {"limit": MEMORY},
            "cpu": {"quota": 100_000, "period": 100_000},
        }
        # This hook runs in the container's network, with the machine's programs.
        give_address = f"ip link set lo up && ip address add {self.ADDRESS}/32 dev lo"
        hook = {"path": "/bin/sh", "args": ["sh", "-c", give_address]}
        spec["hooks"] = {"createContainer": [hook | {"env": ["PATH=/usr/sbin:/usr/bin:/sbin"]}]}
        (bundle / "config.json").write_text(json.dumps(spec))
        return [*self.program, "run", "--bundle", str(bundle), name]

    def _process(self, service: Service) -> dict[str, Any]:
        user, group = (service.user or self.config["User"]).split(":")
        granted = [f"CAP_{capability}" for capability in service.cap_add]
        variables = [f"{key}={value}" for key, value in service.environment.items()]
        return {
            "args": [*self.config["Entrypoint"], *(service.command or self.config.get("Cmd", []))],
            "env": [*self.config["Env"], *variables],
            "cwd": self.config["WorkingDir"],
            "user": {"uid": int(user), "gid": int(group), "umask": 0o022},
            "capabilities": dict.fromkeys(["bounding", "effective", "permitted"], granted),
            "noNewPrivileges": True,
        }

    def _mount(self, volume: str, path: str) -> dict[str, Any]:
        """As under Docker, a new volume starts as a copy of the image's folder."""
        source, original = self.folder / f"volume-{volume}", self.root / path.lstrip("/")
        if not source.exists():
            original.mkdir(parents=True, exist_ok=True)
            run("cp", "--archive", original, source)
        return {"type": "bind", "source": str(source), "destination": path, "options": ["rbind"]}

    def address(self, name: str) -> str:
        return self.ADDRESS

    def terminate(self, name: str) -> None:
        run(*self.program, "kill", name, "TERM")

    def remove(self, name: str) -> None:
        attempt(*self.program, "delete", "--force", name)
