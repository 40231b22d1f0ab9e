"""One container under a kubelet's rules: restarts, probes, hooks and the grace period."""

import json
import os
import signal
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path

from deployment.api_server import Refusal
from deployment.helm import Manifest
from deployment.network import Host
from deployment.sandbox import Sandbox, expand

BACK_OFF = 1


def background(function: Callable[..., object], *args: object) -> threading.Thread:
    thread = threading.Thread(target=function, args=args, daemon=True)
    thread.start()
    return thread


class Container:
    def __init__(
        self, spec: Manifest, sandbox: Sandbox, host: Host, log: Path, report: Callable[[], None]
    ) -> None:
        self.spec, self.sandbox, self.host, self.log, self.report = spec, sandbox, host, log, report
        self.name: str = spec["name"]
        self.is_started = self.is_ready = self.is_held = self.is_finished = False
        self.restarts = 0
        self.exit_code: int | None = None
        self.faults: list[str] = []
        """Stop hooks that failed, and grace periods that ran out."""
        self._stopping = threading.Event()
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._first_process = 0
        self._environment: dict[str, str] = {}

    @property
    def is_running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def run(self, policy: str) -> None:
        """Returns when the container has ended for good."""
        while not self._stopping.is_set():
            if not (process := self._start()):
                self._stopping.wait(0.05 if self.is_held else BACK_OFF)
                continue
            ended = threading.Event()
            prober = background(self._watch, ended)
            self.exit_code = process.wait()
            ended.set()
            self.is_started = self.is_ready = False
            self.note(f"exited with {self.exit_code}")
            if policy == "Never" or (policy == "OnFailure" and self.exit_code == 0):
                break
            self.report()
            self._stopping.wait(0 if self.is_held else BACK_OFF)
            prober.join()
        self.is_finished = True
        self.report()

    def crash(self) -> None:
        """Kills it, and keeps it down for as long as `is_held`."""
        with self._lock:
            self.is_held = True
            self._signal(signal.SIGKILL)
        if self._process:
            self._process.wait()

    def finish(self, grace: float) -> None:
        with self._lock:
            self._stopping.set()
        if fault := self._stop(grace):
            self.faults.append(f"{self.name}: {fault}")

    def execute(
        self, command: Sequence[str], timeout: float = 90
    ) -> subprocess.CompletedProcess[str]:
        line = [*self.sandbox.command(self.spec), *command]
        with self.host.entered():
            return subprocess.run(
                line,
                env=self._environment,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                timeout=timeout,
            )

    def port(self, name: str | int) -> int:
        ports = {port.get("name"): port["containerPort"] for port in self.spec.get("ports", [])}
        return int(ports.get(name, name))

    def passes(self, kind: str) -> bool:
        probe = self.spec[f"{kind}Probe"]
        address, timeout = self.sandbox.pod["status"]["podIP"], probe["timeoutSeconds"]
        try:
            if "exec" in probe:
                return self.execute(probe["exec"]["command"], timeout).returncode == 0
            if "tcpSocket" in probe:
                port = self.port(probe["tcpSocket"]["port"])
                with socket.create_connection((address, port), timeout):
                    return True
            port = self.port(probe["httpGet"]["port"])
            with closing(HTTPConnection(address, port, timeout=timeout)) as connection:
                connection.request("GET", probe["httpGet"]["path"])
                return connection.getresponse().status == 200
        except (OSError, HTTPException, subprocess.TimeoutExpired):
            return False

    def note(self, text: str) -> None:
        with self.log.open("a") as log:
            print(time.strftime("%FT%TZ", time.gmtime()), f"[{self.name}]", text, file=log)

    def _start(self) -> subprocess.Popen[bytes] | None:
        with self._lock:
            if self.is_held or self._stopping.is_set():
                return None
            try:
                self.sandbox.fill_volumes(self.spec)
                self._environment = self.sandbox.environment(self.spec)
            except Refusal as refusal:
                self.note(f"cannot start: {refusal}")
                return None
            words = self.spec["command"] + self.spec.get("args", [])
            reader, writer = os.pipe()
            command = [*self.sandbox.command(self.spec), "--info-fd", str(writer)]
            self.restarts += self._process is not None
            self.note("starts")
            with self.log.open("ab") as log, self.host.entered():
                process = subprocess.Popen(
                    command + [expand(word, self._environment) for word in words],
                    env=self._environment,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    pass_fds=[writer],
                )
            os.close(writer)
            with open(reader) as info:
                self._first_process = json.load(info)["child-pid"]
            self._process = process
            return process

    def _signal(self, number: int) -> None:
        if self.is_running:
            with suppress(ProcessLookupError):
                os.kill(self._first_process, number)

    def _hook(self, name: str, timeout: float) -> bool:
        if not (hook := self.spec.get("lifecycle", {}).get(name)):
            return True
        with suppress(Refusal):
            self.sandbox.fill_volumes(self.spec)
        try:
            result = self.execute(hook["exec"]["command"], timeout)
        except subprocess.TimeoutExpired:
            self.note(f"{name} timed out")
            return False
        self.note(f"{name} exited with {result.returncode}\n{result.stdout}{result.stderr}".strip())
        return result.returncode == 0

    def _stop(self, grace: float) -> str | None:
        """Stops the process that runs now, and returns what went wrong."""
        if not (process := self._process) or not self.is_running:
            return None
        self.note("is being stopped")
        deadline = time.monotonic() + grace
        fault = None if self._hook("preStop", grace) else "the stop hook failed"
        self._signal(signal.SIGTERM)
        try:
            process.wait(max(deadline - time.monotonic(), 2))
        except subprocess.TimeoutExpired:
            self._signal(signal.SIGKILL)
            process.wait()
            return "the grace period ran out"
        return fault

    def _watch(self, ended: threading.Event) -> None:
        """Runs the probes of one start."""
        if not self._hook("postStart", 600):
            self._restart(ended, "postStart", {})
        elif self._probe("startup", ended):
            self.is_started = True
            readiness = background(self._probe, "readiness", ended)
            self._probe("liveness", ended)
            readiness.join()
        ended.wait()
        self.is_started = self.is_ready = False

    def _probe(self, kind: str, ended: threading.Event) -> bool:
        if not (probe := self.spec.get(f"{kind}Probe")):
            if kind == "readiness":
                self._set_ready(True, ended)
            return True
        failures, pause = 0, probe.get("initialDelaySeconds", 0)
        while not ended.wait(pause):
            due = time.monotonic() + probe["periodSeconds"]
            failures = 0 if self.passes(kind) else failures + 1
            has_failed = failures >= probe["failureThreshold"]
            if kind == "readiness":
                self._set_ready(not failures or (self.is_ready and not has_failed), ended)
            elif has_failed:
                self._restart(ended, f"the {kind} probe", probe)
                return False
            elif kind == "startup" and not failures:
                return True
            pause = max(due - time.monotonic(), 0)
        return False

    def _set_ready(self, is_ready: bool, ended: threading.Event) -> None:
        if is_ready != self.is_ready and not ended.is_set():
            self.is_ready = is_ready
            self.note("is ready" if is_ready else "is not ready")
            self.report()

    def _restart(self, ended: threading.Event, cause: str, probe: Manifest) -> None:
        if not ended.is_set() and not self._stopping.is_set():
            self.note(f"{cause} failed")
            self._stop((self.sandbox.pod["spec"] | probe)["terminationGracePeriodSeconds"])
