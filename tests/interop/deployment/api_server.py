"""A real kube-apiserver on etcd, and if asked Kubernetes's own controllers. It runs no pods."""

import json
import os
import socket
import ssl
import subprocess
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPException, HTTPSConnection
from pathlib import Path

from deployment.helm import Manifest
from deployment.network import SERVICE_RANGE
from support.servers import claimed_port, wait_until

TOKEN = "test"
CONTROLLERS = (
    "statefulset,job,cronjob,garbagecollector,serviceaccount,root-ca-cert-publisher,"
    "endpoint,endpointslice,endpointslicemirroring,pvc-protection"
)


class Refusal(Exception):
    pass


def certify(folder: Path, *names: str) -> dict[str, bytes]:
    """Makes an authority and a certificate for `names`, as the files of a TLS Secret."""

    def request(stem: str, *options: str) -> None:
        key = ["-newkey", "rsa:2048", "-nodes"]
        files = ["-subj", f"/CN={stem}", "-keyout", f"{stem}.key", "-out", f"{stem}.crt"]
        command = ["openssl", "req", "-x509", *key, *files, *options]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)

    request("ca")
    extensions = ["basicConstraints=CA:FALSE", f"subjectAltName={','.join(names)}"]
    options = [word for extension in extensions for word in ("-addext", extension)]
    request("tls", "-CA", "ca.crt", "-CAkey", "ca.key", *options)
    return {name: (folder / name).read_bytes() for name in ("ca.crt", "tls.crt", "tls.key")}


@dataclass
class ApiServer:
    port: int
    folder: Path
    host: str = "127.0.0.1"

    @property
    def kubeconfig(self) -> Path:
        return self.folder / "kubeconfig"

    def _connect(self, timeout: float | None) -> HTTPSConnection:
        context = ssl.create_default_context(cafile=self.folder / "ca.crt")
        return HTTPSConnection(self.host, self.port, timeout=timeout, context=context)

    def request(
        self, path: str, body: Manifest | None = None, method: str = "", token: str = TOKEN
    ) -> bytes:
        """A GET, or with a body a POST, unless `method` names another."""
        kind = "merge-patch+json" if method == "PATCH" else "json"
        headers = {"Authorization": f"Bearer {token}", "Content-Type": f"application/{kind}"}
        with closing(self._connect(60)) as link:
            content = json.dumps(body) if body else None
            link.request(method or ("POST" if body else "GET"), path, content, headers)
            response = link.getresponse()
            if response.status >= 300:
                raise Refusal(response.read().decode())
            return response.read()

    @contextmanager
    def watching(self, path: str, notify: Callable[[str, Manifest], None]) -> Iterator[None]:
        """Calls `notify` in a thread, with the type and the object of each event."""

        def follow() -> None:
            with suppress(OSError, HTTPException):
                for event in map(json.loads, response):
                    notify(event["type"], event["object"])

        with closing(self._connect(None)) as link:
            headers = {"Authorization": f"Bearer {TOKEN}"}
            link.request("GET", f"{path}?watch=1&resourceVersion=0", headers=headers)
            with socket.socket(fileno=os.dup(link.sock.fileno())) as connection:
                response = link.getresponse()
                thread = threading.Thread(target=follow, daemon=True)
                thread.start()
                try:
                    yield
                finally:
                    connection.shutdown(socket.SHUT_RDWR)
                    thread.join()

    def get(self, path: str) -> Manifest:
        return dict(json.loads(self.request(path)))

    def serves(self, path: str) -> bool:
        try:
            return bool(self.request(path))
        except (ConnectionError, Refusal):
            return False


@contextmanager
def api_server(
    folder: Path, host: str = "127.0.0.1", controllers: bool = False
) -> Iterator[ApiServer]:
    with ExitStack() as resources:

        def start(path: str | Path, options: dict[str, object]) -> subprocess.Popen[bytes]:
            command = [str(path)]
            command += [f"--{name}={value}" for name, value in options.items()]
            with (folder / f"{Path(path).name}.log").open("wb") as log:
                process = subprocess.Popen(command, cwd=folder, env={}, stdout=log, stderr=log)
            resources.callback(process.wait)
            resources.callback(process.kill)
            return process

        port, *etcd_ports = (resources.enter_context(claimed_port()) for _ in range(3))
        clients, peers = (f"http://127.0.0.1:{number}" for number in etcd_ports)
        certify(folder, f"IP:{host}")
        (folder / "tokens.csv").write_text(f"{TOKEN},test,test,system:masters\n")
        etcd: dict[str, object] = {
            "listen-client-urls": clients,
            "advertise-client-urls": clients,
            "listen-peer-urls": peers,
            "initial-advertise-peer-urls": peers,
            "initial-cluster": f"default={peers}",
        }
        start(os.environ.get("ETCD", "etcd"), etcd)
        options: dict[str, object] = {
            "etcd-servers": clients,
            "secure-port": port,
            # By default it finds the machine's outer address, and publishes it as an endpoint.
            "bind-address": host,
            "advertise-address": "127.0.0.1",
            "endpoint-reconciler-type": "none",
            "service-cluster-ip-range": SERVICE_RANGE,
            "tls-cert-file": "tls.crt",
            "tls-private-key-file": "tls.key",
            "authorization-mode": "RBAC",
            "token-auth-file": "tokens.csv",
            "service-account-issuer": "https://127.0.0.1",
            "service-account-key-file": "ca.key",
            "service-account-signing-key-file": "ca.key",
        }
        program = Path(os.environ.get("KUBE_APISERVER", "kube-apiserver"))
        process = start(program, options)

        server = ApiServer(port, folder, host)
        cluster = {"server": f"https://{host}:{port}", "certificate-authority": "ca.crt"}
        config = {
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": TOKEN}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        server.kubeconfig.write_text(json.dumps(config))
        wait_until(
            "the API server is ready", lambda: process.poll() or server.serves("/readyz"), 120
        )
        assert process.poll() is None, (folder / "kube-apiserver.log").read_text()
        if controllers:
            options = {
                "kubeconfig": server.kubeconfig,
                "controllers": CONTROLLERS,
                "root-ca-file": "ca.crt",
                "leader-elect": "false",
                "secure-port": 0,
            }
            start(program.with_name("kube-controller-manager"), options)
        yield server
