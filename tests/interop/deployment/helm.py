"""Runs Helm on the chart."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

import yaml

REPOSITORY = Path(__file__).parents[3]
CHART = REPOSITORY / "deploy/helm/slotwise"

Manifest = dict[str, Any]


class HelmError(Exception):
    pass


def helm(*args: object, values: Manifest | None = None, kubeconfig: Path | None = None) -> str:
    """Without a `kubeconfig`, Helm is given none, so it never sees the user's own clusters."""
    command = [os.environ.get("HELM", "helm"), *map(str, args)]
    if values is not None:
        command += ["--values", "-"]
    environment = {"PATH": os.environ["PATH"], "KUBECONFIG": str(kubeconfig or os.devnull)}
    if kubeconfig:
        environment["HOME"] = str(kubeconfig.parent)
    result = subprocess.run(
        command,
        input=json.dumps({"image": {"repository": "example.test/slotwise"}} | (values or {})),
        env=environment,
        capture_output=True,
        text=True,
        timeout=600,
    )
    if result.returncode != 0:
        raise HelmError(result.stdout + result.stderr)
    return result.stdout


def render(values: Manifest) -> dict[tuple[str, str], Manifest]:
    """The manifests of a release called `slotwise`, by kind and name."""
    documents = yaml.safe_load_all(helm("template", "slotwise", CHART, values=values))
    return {(found["kind"], found["metadata"]["name"]): found for found in documents if found}
