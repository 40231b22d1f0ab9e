"""The chart as Helm and a real API server see it."""

import base64
import copy

import pytest
import yaml

from deployment.api_server import Refusal, api_server
from deployment.helm import CHART, HelmError, helm, render
from support.servers import wait_until

pytestmark = pytest.mark.xdist_group("api_server")

OPERATOR = "monitoring.coreos.com"
DIGEST = "sha256:" + "0123456789abcdef" * 4
ODD_TEXT = '{{ fail "expanded" }}: #\'$(POD_IP)\n---\n- é'
CONTAINER = {
    "image": "example.test/other",
    "args": [ODD_TEXT],
    "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
}
MODES = {"standalone": [1], "replicated": [3, 3], "cluster": [2, 2, 2]}
SPREAD = {"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule"}
EVERYTHING = {
    "image": {"repository": "example.test/slotwise", "digest": DIGEST},
    "sentinel": {"image": {"digest": DIGEST}},
    "auth": {"existingSecret": "mine", "acl": {"existingSecret": "123"}},
    "commonLabels": {"cost-centre": "007"},
    "service": {
        "type": "LoadBalancer",
        "annotations": {"note": ODD_TEXT},
        "externalTrafficPolicy": "Local",
        "loadBalancerSourceRanges": ["10.0.0.0/8"],
    },
    "serviceAccount": {"name": "true", "annotations": {"note": ODD_TEXT}},
    "functions": {"libraries": {"1": ODD_TEXT}},
    "restore": {"existingClaim": "456", "path": "dump.rdb"},
    "backup": {"enabled": True, "existingClaim": "456", "timeZone": "Etc/UTC"},
    "extraEnv": [{"name": "NOTE", "value": ODD_TEXT}],
    "extraEnvFrom": [{"secretRef": {"name": "variables"}}],
    "extraVolumes": [{"name": "mine", "emptyDir": {}}],
    "extraVolumeMounts": [{"name": "mine", "mountPath": "/mine"}],
    "extraContainers": [CONTAINER | {"name": "beside"}],
    "extraInitContainers": [CONTAINER | {"name": "before"}],
    "topologySpreadConstraints": [SPREAD],
    "tls": {"enabled": True, "existingSecret": "certificate"},
    "persistence": {"enabled": False},
    "networkPolicy": {"enabled": True},
    "serviceMonitor": {"enabled": True, "labels": {"release": "prometheus"}},
    "prometheusRule": {"enabled": True},
    "imagePullSecrets": [{"name": "registry"}],
    "podLabels": {"team": "cache"},
    "podAnnotations": {"note": "1"},
    "nodeSelector": {"disk": "fast"},
    "tolerations": [{"operator": "Exists"}],
}


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with api_server(tmp_path_factory.mktemp("api")) as server:
        # The Prometheus Operator's kinds, without their schemas.
        schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
        version = {"name": "v1", "served": True, "storage": True}
        for kind in ("ServiceMonitor", "PrometheusRule"):
            plural = f"{kind.lower()}s"
            spec = {
                "group": OPERATOR,
                "scope": "Namespaced",
                "names": {"kind": kind, "plural": plural},
                "versions": [version | {"schema": {"openAPIV3Schema": schema}}],
            }
            definition = {"metadata": {"name": f"{plural}.{OPERATOR}"}, "spec": spec}
            server.request("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition)
            wait_until(kind, lambda plural=plural: server.serves(f"/apis/{OPERATOR}/v1/{plural}"))
        yield server


class Namespace:
    """One that enforces the restricted Pod Security Standard."""

    def __init__(self, api, name):
        self.api, self.name = api, name
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        api.request("/api/v1/namespaces", {"metadata": {"name": name, "labels": labels}})
        self.create("serviceaccounts", {"metadata": {"name": "default"}})

    def helm(self, *args, values=None):
        return helm(*args, "-n", self.name, values=values, kubeconfig=self.api.kubeconfig)

    def create(self, plural, manifest):
        self.api.request(
            f"/api/v1/namespaces/{self.name}/{plural}?fieldValidation=Strict", manifest
        )

    def list(self, plural, group=None):
        prefix = f"/apis/{group}/v1" if group else "/api/v1"
        return self.api.get(f"{prefix}/namespaces/{self.name}/{plural}")["items"]


def first_pod(stateful_set):
    """What the StatefulSet's controller would ask for."""
    name, spec = stateful_set["metadata"]["name"], stateful_set["spec"]
    pod = copy.deepcopy(spec["template"])
    pod["metadata"]["name"] = pod["spec"]["hostname"] = f"{name}-0"
    pod["metadata"]["labels"]["controller-revision-hash"] = f"{name}-0123456789"
    pod["metadata"]["labels"]["statefulset.kubernetes.io/pod-name"] = f"{name}-0"
    pod["spec"]["subdomain"] = spec["serviceName"]
    for claim in spec.get("volumeClaimTemplates", []):
        source = {"claimName": f"data-{name}-0"}
        volume = {"name": claim["metadata"]["name"], "persistentVolumeClaim": source}
        pod["spec"]["volumes"].append(volume)
    return pod


def has_what_was_asked_for(namespace, sets):
    (service,) = (s for s in namespace.list("services") if s["spec"]["type"] != "ClusterIP")
    assert sets[0]["spec"]["serviceName"] == service["metadata"]["name"] + "-headless"
    assert service["spec"]["loadBalancerSourceRanges"] == ["10.0.0.0/8"]
    (account,) = (a for a in namespace.list("serviceaccounts") if a["metadata"]["name"] == "true")
    assert {found["metadata"]["annotations"]["note"] for found in (service, account)} == {ODD_TEXT}
    assert {"1": ODD_TEXT} in [found["data"] for found in namespace.list("configmaps")]
    for found in sets:
        pod = found["spec"]["template"]["spec"]
        selector = {"labelSelector": found["spec"]["selector"]}
        assert pod["topologySpreadConstraints"] == [SPREAD | selector]
        assert pod["serviceAccountName"] == "true"
        assert pod["containers"][0]["image"].endswith(f"@{DIGEST}")

    pod = sets[0]["spec"]["template"]["spec"]
    server = pod["containers"][0]
    assert server["env"][-1:] == EVERYTHING["extraEnv"]
    assert server["envFrom"] == EVERYTHING["extraEnvFrom"]
    assert server["volumeMounts"][-1:] == EVERYTHING["extraVolumeMounts"]
    assert pod["containers"][-1]["args"] == pod["initContainers"][0]["args"] == [ODD_TEXT]


@pytest.mark.parametrize("options", [{}, EVERYTHING], ids=["defaults", "everything"])
@pytest.mark.parametrize(("mode", "sizes"), MODES.items())
def test_each_mode_installs_and_its_pods_are_admitted(api, mode, sizes, options):
    values = {"mode": mode} | options
    helm("lint", "--strict", CHART, values=values)
    namespace = Namespace(api, f"{mode}-{len(options)}")
    release = "a-release-with-the-longest-name-that-helm-will-accept"
    assert "valkey-cli" in namespace.helm("install", release, CHART, "--no-hooks", values=values)

    sets = namespace.list("statefulsets", "apps")
    assert [found["spec"]["replicas"] for found in sets] == sizes
    hooks = [*filter(None, yaml.safe_load_all(namespace.helm("get", "hooks", release)))]
    jobs = [found["spec"]["jobTemplate"] for found in namespace.list("cronjobs", "batch")]
    jobs += [hook for hook in hooks if hook["kind"] == "Job"]
    pods = [*map(first_pod, sets), *(hook for hook in hooks if hook["kind"] == "Pod")]
    for number, job in enumerate(jobs):
        pods.append(job["spec"]["template"])
        pods[-1]["metadata"]["name"] = f"job-{number}"
    for pod in pods:
        namespace.create("pods", pod)
    for service in namespace.list("services"):
        # The pods give the primary's Service its selector.
        if selector := service["spec"].get("selector", {}).items():
            matches = sum(selector <= pod["metadata"]["labels"].items() for pod in pods)
            assert matches == (len(sets) if mode == "cluster" else 1)
    components = 2 if mode == "replicated" else 1
    assert len(namespace.list("poddisruptionbudgets", "policy")) == components
    assert len(namespace.list("secrets")) == (1 if options else 2), "one is Helm's own"
    if options:
        manifests = yaml.safe_load_all(namespace.helm("get", "manifest", release))
        for found in [*filter(None, manifests), *hooks, *pods]:
            assert found["metadata"]["labels"]["cost-centre"] == "007"
        has_what_was_asked_for(namespace, sets)
        policies = namespace.list("networkpolicies", "networking.k8s.io")
        assert len(policies) == components + (mode == "cluster")
        assert len(namespace.list("servicemonitors", OPERATOR)) == 1
        (rules,) = namespace.list("prometheusrules", OPERATOR)
        assert rules["spec"] == yaml.safe_load((CHART / "files/alerts.yml").read_text())

    pods[0]["spec"]["containers"][0]["securityContext"]["allowPrivilegeEscalation"] = True
    with pytest.raises(Refusal, match="violates PodSecurity"):
        namespace.create("pods", pods[0])


def test_an_upgrade_keeps_the_password_and_rolls_only_what_changed(api):
    namespace = Namespace(api, "upgrades")

    def upgrade(**values):
        namespace.helm("upgrade", "--install", "slotwise", CHART, values=values)
        (secret,) = (found for found in namespace.list("secrets") if found["type"] == "Opaque")
        templates = [found["spec"]["template"] for found in namespace.list("statefulsets", "apps")]
        return base64.b64decode(secret["data"]["password"]), *templates

    password, _ = upgrade()
    assert len(password) == 32
    before = upgrade(mode="replicated")
    assert before[0] == password
    assert upgrade(mode="replicated") == before
    after = upgrade(mode="replicated", config={"maxclients": 500})
    assert [old == new for old, new in zip(before, after, strict=True)] == [True, False, True]
    backup = {"enabled": True, "existingClaim": "backups"}
    service = {"type": "NodePort", "nodePort": 30379}
    same = upgrade(mode="replicated", config={"maxclients": 500}, backup=backup, service=service)
    assert same == after
    assert 30379 in [s["spec"]["ports"][0].get("nodePort") for s in namespace.list("services")]
    # The API server would refuse a change of a selector or a claim template.
    labelled = upgrade(mode="replicated", commonLabels={"team": "cache"})
    assert [template["metadata"]["labels"]["team"] for template in labelled[1:]] == ["cache"] * 2

    upgrade(mode="replicated", persistence={"size": "8192Mi"})
    for persistence in ({"size": "9Gi"}, {"enabled": False}, {"existingClaim": "mine"}):
        with pytest.raises(HelmError, match="persistence cannot change"):
            upgrade(persistence=persistence)


@pytest.mark.parametrize(
    ("release", "name"), [("shop.eu", "shop-eu-slotwise"), ("a" * 41 + "--b", "a" * 41)]
)
def test_a_release_gets_names_that_services_may_have(release, name):
    text = helm("template", release, CHART, "--show-only", "templates/services.yaml", values={})
    names = [service["metadata"]["name"] for service in yaml.safe_load_all(text)]
    assert names == [f"{name}-headless", name]


def directives(values):
    return render(values)["ConfigMap", "slotwise"]["data"]["slotwise.conf"].splitlines()


@pytest.mark.parametrize(
    ("resources", "derived", "grace"),
    [
        ({"limits": {"cpu": "250m", "memory": "100M"}}, ["maxmemory 75000000", "shards 1"], 90),
        ({"limits": {"cpu": 2.5, "memory": "1.5Gi"}}, ["maxmemory 1207959552", "shards 2"], 120),
        ({"limits": {"cpu": 200, "memory": 4e9}}, ["maxmemory 3000000000", "shards 128"], 180),
        ({"limits": None, "requests": {"cpu": "4"}}, ["shards 4"], 60),
        (None, [], 60),
    ],
)
def test_settings_follow_from_the_resources(resources, derived, grace):
    values = {"resources": resources}
    found = [line for line in directives(values) if line.startswith(("maxmemory", "shards"))]
    assert found == derived
    pod = render(values)["StatefulSet", "slotwise"]["spec"]["template"]["spec"]
    assert pod["terminationGracePeriodSeconds"] == grace


@pytest.mark.parametrize(
    ("values", "limits"),
    [
        ({}, ["replica 134217728 67108864 60"]),
        ({"maxmemoryPercent": 50}, ["replica 268435456 134217728 60"]),
        ({"maxmemoryPercent": 100}, ["replica 85899345 42949672 60"]),
        ({"resources": None}, []),
        ({"config": {"maxmemory": "1gb"}}, []),
        (
            {"config": {"client-output-buffer-limit": "pubsub 1mb 0 0"}},
            ["replica 134217728 67108864 60", "pubsub 1mb 0 0"],
        ),
    ],
)
def test_what_may_wait_for_replicas_follows_from_the_spare_memory(values, limits):
    lines = (line.partition(" ") for line in directives(values))
    assert [value for name, _, value in lines if name == "client-output-buffer-limit"] == limits


def test_the_values_for_streams_become_directives():
    rules = [
        {"pattern": "jobs:*", "maxDeliveries": 5, "suffix": ":dead"},
        {"pattern": 'a"\\*', "maxDeliveries": 10_000_000, "suffix": "#"},
    ]
    streams = {"maxMemory": "256mb", "maxDisk": 4_000_000_000, "deadLetters": rules}
    assert [line for line in directives({"streams": streams}) if line.startswith("stream-")] == [
        'stream-dead-letter "jobs:*" 5 ":dead"',
        r'stream-dead-letter "a\"\\*" 10000000 "#"',
        "stream-max-disk 4000000000",
        "stream-max-memory 256mb",
    ]


def test_directives_keep_their_meaning_through_yaml():
    config = {
        "appendonly": False,
        "maxmemory": 0,
        "proto-max-bulk-len": 100_000_000,
        "save": "",
        "user": ["a on", "b off"],
    }
    assert directives({"config": config})[3:] == [
        "appendonly no",
        "maxmemory 0",
        "proto-max-bulk-len 100000000",
        'save ""',
        "shards 2",
        "user a on",
        "user b off",
    ]


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ({"image": {}}, "no image is published"),
        ({"mode": "sharded"}, "mode"),
        ({"replicas": 3}, "replicas"),
        ({"sentinel": {"count": 2}}, "count"),
        ({"config": {"replicaof": "elsewhere 6379"}}, "replicaof"),
        ({"config": {"slave-announce-port": 1}}, "slave-announce-port"),
        ({"config": {"user": "a\rb: c"}}, "/config/user"),
        ({"fullnameOverride": "a b: c"}, "/fullnameOverride"),
        ({"fullnameOverride": "on"}, "/fullnameOverride"),
        ({"clusterDomain": "cluster local"}, "/clusterDomain"),
        ({"resources": {"limits": {"memory": "2GB"}}}, "memory"),
        ({"resources": {"limits": {"memory": "512m"}}}, "thousandths of a byte"),
        ({"tls": {"enabled": True}}, "tls.existingSecret"),
        ({"image": {"repository": "a", "digest": "latest"}}, "/image/digest"),
        ({"commonLabels": {"app.kubernetes.io/name": "x"}}, "app.kubernetes.io/name"),
        ({"service": {"nodePort": 30379}}, "need service.type"),
        ({"serviceAccount": {"create": False}}, "needs serviceAccount.name"),
        ({"mode": "replicated", "persistence": {"existingClaim": "a"}}, "existingClaim is for"),
        ({"auth": {"enabled": False, "acl": {"existingSecret": "a"}}}, "needs auth.enabled"),
        ({"auth": {"acl": {"existingSecret": "a"}}, "config": {"user": "b"}}, "config.user"),
        ({"mode": "replicated", "externalPrimary": {"host": "a"}}, "externalPrimary is for"),
        ({"mode": "cluster", "externalPrimary": {"host": "a"}}, "externalPrimary is for"),
        ({"externalPrimary": {"host": "a 1\nport"}}, "/externalPrimary/host"),
        ({"externalPrimary": {"host": "a"}, "persistence": {"enabled": False}}, "cut-over"),
        (
            {"externalPrimary": {"host": "a"}, "config": {"appendonly": False, "save": ""}},
            "cut-over",
        ),
        ({"restore": {"path": "dump.rdb"}}, "needs restore.existingClaim"),
        ({"backup": {"enabled": True}}, "needs backup.existingClaim"),
        # As when all lines under `config:` are comments. Helm then drops appendonly too.
        ({"config": None}, "missing property 'config'"),
        ({"ports": {"metrics": 6379}}, "ports.metrics must differ"),
        ({"config": {"cluster-enabled": True}}, "cluster-enabled: emulated"),
        ({"backup": {"keep": 0}}, "/backup/keep"),
    ],
)
def test_mistakes_in_the_values_are_named(values, complaint):
    with pytest.raises(HelmError, match=complaint):
        render(values)
