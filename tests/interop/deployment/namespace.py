"""The objects of one Kubernetes namespace, which enforces the restricted Pod Security Standard."""

import base64
import json
from collections.abc import Mapping

from deployment.api_server import ApiServer
from deployment.helm import CHART, Manifest, helm

GROUPS = {
    "statefulsets": "apps",
    "jobs": "batch",
    "cronjobs": "batch",
    "endpointslices": "discovery.k8s.io",
    "networkpolicies": "networking.k8s.io",
    "poddisruptionbudgets": "policy",
    "roles": "rbac.authorization.k8s.io",
    "rolebindings": "rbac.authorization.k8s.io",
}


class Namespace:
    def __init__(self, api: ApiServer, namespace: str) -> None:
        self.api, self.namespace = api, namespace
        self.is_open = True
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        api.request("/api/v1/namespaces", {"metadata": {"name": namespace, "labels": labels}})

    def path(self, plural: str, *rest: str) -> str:
        prefix = f"/apis/{GROUPS[plural]}/v1" if plural in GROUPS else "/api/v1"
        return "/".join([prefix, "namespaces", self.namespace, plural, *rest])

    def create(self, plural: str, manifest: Manifest) -> None:
        self.api.request(self.path(plural), manifest)

    def get(self, plural: str, name: str) -> Manifest:
        return self.api.get(self.path(plural, name))

    def patch(self, plural: str, name: str, changes: Manifest) -> None:
        self.api.request(self.path(plural, name), changes, "PATCH")

    def delete(self, plural: str, name: str, **options: object) -> None:
        options = {"propagationPolicy": "Background"} | options
        self.api.request(self.path(plural, name), options, "DELETE")

    def secret(self, name: str, files: Mapping[str, bytes]) -> None:
        data = {key: base64.b64encode(content).decode() for key, content in files.items()}
        self.create("secrets", {"metadata": {"name": name}, "data": data})

    def files(self, plural: str, name: str) -> dict[str, bytes]:
        """What a Secret or a ConfigMap holds."""
        found = self.get(plural, name)
        decode = base64.b64decode if plural == "secrets" else str.encode
        binary = {key: base64.b64decode(text) for key, text in found.get("binaryData", {}).items()}
        return binary | {key: decode(text) for key, text in found.get("data", {}).items()}

    def token(self, account: str) -> str:
        reply = self.api.request(self.path("serviceaccounts", account, "token"), {"spec": {}})
        return str(json.loads(reply)["status"]["token"])

    def helm(self, *args: object, values: Manifest | None = None) -> str:
        return helm(*args, "-n", self.namespace, values=values, kubeconfig=self.api.kubeconfig)

    def upgrade(
        self, values: Manifest, *args: object, chart: object = CHART, timeout: int = 180
    ) -> str:
        command = ["upgrade", "--install", "slotwise", chart, f"--timeout={timeout}s"]
        return self.helm(*command, *args, values=values)

    def list(self, plural: str) -> list[Manifest]:
        return [*self.api.get(self.path(plural))["items"]]
