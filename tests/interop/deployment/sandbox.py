"""What a pod's containers see: their environment, user and volumes, inside bubblewrap.

The root is read-only, and has the programs that `Images` gives.
"""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from deployment.api_server import Refusal
from deployment.helm import Manifest
from deployment.images import Images
from deployment.namespace import Namespace

SYSTEM = ["usr", "bin", "lib", "lib64", "etc/alternatives"]
SOURCES = {"configMap": "configmaps", "secret": "secrets"}


class Sandbox:
    def __init__(self, objects: Namespace, pod: Manifest, root: Path, images: Images) -> None:
        self.objects, self.pod, self.root, self.images = objects, pod, root, images
        self.volumes = {v["name"]: self._folder(v) for v in pod["spec"].get("volumes", [])}

    def fill_volumes(self, container: Manifest) -> None:
        """Raises `Refusal` if one of the container's volumes has no source."""
        mounted = {mount["name"] for mount in container.get("volumeMounts", [])}
        for volume in self.pod["spec"].get("volumes", []):
            if volume["name"] not in mounted:
                continue
            folder = self.volumes[volume["name"]]
            folder.mkdir(parents=True, exist_ok=True)
            if claim := volume.get("persistentVolumeClaim"):
                self.objects.get("persistentvolumeclaims", claim["claimName"])
            for source in volume.get("projected", {}).get("sources", [volume]):
                for name, content in self._files(source).items():
                    # A script that is running keeps the file that it has opened.
                    draft = folder.with_name(f"{folder.name}.{container['name']}.draft")
                    draft.write_bytes(content)
                    draft.chmod(0o755)
                    (folder / name).parent.mkdir(parents=True, exist_ok=True)
                    draft.replace(folder / name)

    def environment(self, container: Manifest) -> dict[str, str]:
        found = {
            "PATH": "/programs:/usr/local/bin:/usr/bin:/bin",
            "HOSTNAME": self.pod["metadata"]["name"],
            "KUBERNETES_SERVICE_HOST": self.objects.api.host,
            "KUBERNETES_SERVICE_PORT": str(self.objects.api.port),
        }
        for source in container.get("envFrom", []):
            for name, content in self._held(source, "Ref").items():
                found[source.get("prefix", "") + name] = content.decode()
        for variable in container.get("env", []):
            name, source = variable["name"], variable.get("valueFrom")
            if not source:
                found[name] = expand(variable.get("value", ""), found)
            elif "fieldRef" in source:
                found[name] = self._field(source["fieldRef"])
            else:
                (reference,) = source.values()
                held = self._held(source, "KeyRef")
                if reference["key"] in held:
                    found[name] = held[reference["key"]].decode()
                elif not reference.get("optional"):
                    raise Refusal(f"{reference['name']} has no key {reference['key']}")
        return found

    def command(self, container: Manifest) -> list[str]:
        """What to put before a command, for it to run as the container's first process."""
        context = self.pod["spec"]["securityContext"] | container.get("securityContext", {})
        words = ["--unshare-user", "--uid", context["runAsUser"], "--die-with-parent"]
        words += ["--unshare-uts", "--hostname", self.pod["metadata"]["name"]]
        words += ["--unshare-pid", "--as-pid-1", "--proc", "/proc", "--dev", "/dev"]
        words += ["--ro-bind", self.root / "dns", "/dns"]
        for name in ("hosts", "nsswitch.conf"):
            words += ["--symlink", f"/dns/{name}", f"/etc/{name}"]
        for path in SYSTEM:
            words += ["--ro-bind-try", (self.images.root or Path("/")) / path, f"/{path}"]
        for name, program in self.images.programs(container["image"]).items():
            prefix = program.resolve().parents[1]
            words += ["--ro-bind", prefix, prefix]
            words += ["--symlink", program.resolve(), f"/programs/{name}"]
        for mount in sorted(container.get("volumeMounts", []), key=lambda m: m["mountPath"]):
            source = self.volumes[mount["name"]] / mount.get("subPath", "")
            if not source.exists():
                source.mkdir(parents=True)
            words += ["--ro-bind" if mount.get("readOnly") else "--bind", source]
            words += [mount["mountPath"]]
        words += ["--chdir", container.get("workingDir", "/"), "--remount-ro", "/"]
        return [os.environ.get("BWRAP", "bwrap"), *map(str, words)]

    def _folder(self, volume: Manifest) -> Path:
        if claim := volume.get("persistentVolumeClaim"):
            return self.root / "claims" / str(claim["claimName"])
        return self.root / "volumes" / str(self.pod["metadata"]["uid"]) / str(volume["name"])

    def _field(self, reference: Manifest) -> str:
        found: Any = self.pod
        path, _, key = reference["fieldPath"].partition("['")
        for name in path.split("."):
            found = found[name]
        return str(found.get(key.removesuffix("']"), "") if key else found)

    def _held(self, source: Manifest, suffix: str = "") -> dict[str, bytes]:
        for kind, plural in SOURCES.items():
            if reference := source.get(kind + suffix):
                try:
                    name = reference.get("name") or reference["secretName"]
                    files = self.objects.files(plural, name)
                except Refusal:
                    if reference.get("optional"):
                        return {}
                    raise
                if items := reference.get("items"):
                    return {item["path"]: files[item["key"]] for item in items}
                return files
        return {}

    def _files(self, source: Manifest) -> dict[str, bytes]:
        if token := source.get("serviceAccountToken"):
            account = self.pod["spec"]["serviceAccountName"]
            return {token["path"]: self.objects.token(account).encode()}
        if fields := source.get("downwardAPI"):
            return {i["path"]: self._field(i["fieldRef"]).encode() for i in fields["items"]}
        return self._held(source)


def expand(text: str, environment: Mapping[str, str]) -> str:
    """Replaces $(NAME) and $$, as Kubernetes does in commands and variables."""
    pattern = r"\$\$|\$\((\w+)\)"
    return re.sub(pattern, lambda m: environment.get(m[1], m[0]) if m[1] else "$", text)
