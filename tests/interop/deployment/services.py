"""Cluster DNS and kube-proxy, from the EndpointSlices that the real controller writes.

Names are a hosts file. A Service's address is a relay, whose connections stay with their pod when
the endpoints change, as they do with kube-proxy.
"""

import random
import select
import socket
import threading
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from deployment.helm import Manifest
from deployment.network import Network


class Endpoint(NamedTuple):
    pod: str
    address: str
    hostname: str | None
    ports: dict[str, int]


class Services:
    def __init__(self, network: Network, namespace: str, folder: Path) -> None:
        self.network, self.namespace, self.folder = network, namespace, folder
        self.history: dict[str, list[tuple[float, list[str]]]] = defaultdict(list)
        """For each Service, the pods that it has led to, and since when."""
        self._objects: dict[str, dict[str, Manifest]] = {"Service": {}, "EndpointSlice": {}}
        self._listeners: dict[tuple[str, int], socket.socket] = {}
        self._lock = threading.RLock()
        folder.mkdir()
        (folder / "nsswitch.conf").write_text("hosts: files\n")
        self._publish_names()

    def notify(self, event: str, found: Manifest) -> None:
        with self._lock:
            objects, name = self._objects[found["kind"]], found["metadata"]["name"]
            objects[name] = found
            if event == "DELETED":
                del objects[name]
            self._publish_names()
            self._listen()
            for service in self._objects["Service"]:
                pods, history = self.pods(service), self.history[service]
                if not history or history[-1][1] != pods:
                    history.append((time.monotonic(), pods))

    def pods(self, service: str) -> list[str]:
        return sorted({endpoint.pod for endpoint in self._endpoints(service)})

    def close(self) -> None:
        self._objects["Service"].clear()
        self._listen()

    def _endpoints(self, service: str) -> list[Endpoint]:
        """The ready ones, or without any, those that still serve while their pods terminate."""
        return self._that_are("ready", service) or self._that_are("serving", service)

    def _that_are(self, condition: str, service: str) -> list[Endpoint]:
        with self._lock:
            return [
                Endpoint(
                    endpoint.get("targetRef", {}).get("name", ""),
                    endpoint["addresses"][0],
                    endpoint.get("hostname"),
                    {port["name"]: port["port"] for port in found["ports"] or []},
                )
                for found in self._objects["EndpointSlice"].values()
                if found["metadata"]["labels"]["kubernetes.io/service-name"] == service
                for endpoint in found["endpoints"] or []
                if endpoint["conditions"].get(condition)
            ]

    def _publish_names(self) -> None:
        records = []
        for name, service in self._objects["Service"].items():
            if (address := service["spec"]["clusterIP"]) != "None":
                records.append((address, name))
                continue
            for endpoint in self._that_are("ready", name):
                if endpoint.hostname:
                    records.append((endpoint.address, f"{endpoint.hostname}.{name}"))
                records.append((endpoint.address, name))
        domains = [f".{self.namespace}{rest}" for rest in (".svc.cluster.local", ".svc", "")]
        lines = [f"{a} {' '.join(name + d for d in domains)} {name}\n" for a, name in records]
        draft = self.folder / "draft"
        draft.write_text("".join(["127.0.0.1 localhost\n", *lines]))
        draft.replace(self.folder / "hosts")

    def _listen(self) -> None:
        wanted = {
            (service["spec"]["clusterIP"], port["port"]): (name, port.get("name", ""))
            for name, service in self._objects["Service"].items()
            if service["spec"]["clusterIP"] != "None"
            for port in service["spec"]["ports"]
        }
        for address in self._listeners.keys() - wanted.keys():
            with self._listeners.pop(address) as listener:
                listener.shutdown(socket.SHUT_RDWR)
        for address in wanted.keys() - self._listeners.keys():
            listener = self._listeners[address] = socket.create_server(address)
            args = (listener, *wanted[address])
            threading.Thread(target=self._accept, args=args, daemon=True).start()

    def _accept(self, listener: socket.socket, service: str, port: str) -> None:
        with suppress(OSError):
            while True:
                args = (listener.accept()[0], service, port)
                threading.Thread(target=self._relay, args=args, daemon=True).start()

    def _relay(self, client: socket.socket, service: str, port: str) -> None:
        with client, suppress(OSError):
            if not (endpoints := self._endpoints(service)):
                return
            endpoint = random.choice(endpoints)
            if (client.getpeername()[0], endpoint.address) in self.network.cuts:
                return
            with socket.create_connection((endpoint.address, endpoint.ports[port])) as server:
                for end in (client, server):
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                while True:
                    for end in select.select([client, server], [], [])[0]:
                        if not (data := end.recv(1 << 16)):
                            return
                        (server if end is client else client).sendall(data)
