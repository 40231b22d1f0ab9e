"""/metrics, the alerts and the dashboard, against a real Prometheus and its promtool."""

import json
import math
import os
import re
import subprocess
import threading
from contextlib import ExitStack, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlencode

import pytest
import redis

from support.servers import claimed_port, running, wait_until

REPOSITORY = Path(__file__).parents[2]
ALERTS = REPOSITORY / "deploy/helm/slotwise/files/alerts.yml"
ALERT_TESTS = REPOSITORY / "deploy/prometheus/alerts_test.yml"
DASHBOARD = REPOSITORY / "deploy/grafana/slotwise.json"
PROMETHEUS = os.environ.get("PROMETHEUS", "prometheus")
PROMTOOL = os.environ.get("PROMTOOL", "promtool")

# The tests share their servers and their Prometheus.
pytestmark = pytest.mark.xdist_group("prometheus")

AWKWARD_NAME = b'caf\xc3\xa9 "\\\n\xff'
AWKWARD_LABEL = 'café "%5C%0A%FF'


def get(port, path):
    connection = HTTPConnection("127.0.0.1", port, timeout=30)
    try:
        connection.request("GET", path)
        response = connection.getresponse()
        return response.status, response.read().decode()
    finally:
        connection.close()


def promtool(*args, text=None):
    result = subprocess.run([PROMTOOL, *args], input=text, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


@contextmanager
def load(server):
    """Some of every kind of work, for the length of the block."""
    client, done = redis.Redis(port=server.port), threading.Event()
    client.xgroup_create(AWKWARD_NAME, "workers", mkstream=True)
    client.bgsave()

    def work():
        while not done.wait(0.01):
            pipeline = client.pipeline(transaction=False)
            pipeline.set("a", 1).get("a").get("missing").lpush("a", "wrong").rename("a", "b")
            pipeline.eval("return redis.call('INCR', KEYS[1])", 1, "count")
            pipeline.xadd(AWKWARD_NAME, {"f": "v"}).xreadgroup("workers", "w", {AWKWARD_NAME: ">"})
            pipeline.execute(raise_on_error=False)

    worker = threading.Thread(target=work)
    worker.start()
    try:
        yield
    finally:
        done.set()
        worker.join()


@pytest.fixture(scope="module")
def metrics_ports(slotwise_program):
    """Those of a primary under load, of its replica, and of a node of a cluster."""
    with ExitStack() as stack:
        port = stack.enter_context(claimed_port())
        settings = ["--metrics-port", str(port), "--appendonly", "yes", "--maxmemory", "1gb"]
        primary = stack.enter_context(running([*slotwise_program, *settings]))
        stack.enter_context(load(primary))
        primary.connect().expect_success("CONFIG", "SET", "repl-diskless-sync-delay", 0)
        second = stack.enter_context(claimed_port())
        settings = ["--metrics-port", str(second), "--replicaof", "127.0.0.1", str(primary.port)]
        stack.enter_context(running([*slotwise_program, *settings]))
        third, bus_port = (stack.enter_context(claimed_port()) for _ in range(2))
        settings = ["--metrics-port", str(third), "--cluster-port", str(bus_port)]
        stack.enter_context(running([*slotwise_program, "--cluster-enabled", "yes", *settings]))
        yield [port, second, third]


@pytest.fixture(scope="module")
def ask(metrics_ports, tmp_path_factory):
    """Calls the API of a Prometheus that scrapes those servers and evaluates the alerts."""
    folder = tmp_path_factory.mktemp("prometheus")
    targets = [f"127.0.0.1:{port}" for port in metrics_ports]
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(ALERTS)],
        "scrape_configs": [{"job_name": "slotwise", "static_configs": [{"targets": targets}]}],
    }
    (folder / "prometheus.yml").write_text(json.dumps(config))
    with claimed_port() as port:
        flags = [
            f"--config.file={folder}/prometheus.yml",
            f"--storage.tsdb.path={folder}/data",
            f"--web.listen-address=127.0.0.1:{port}",
        ]
        process = subprocess.Popen([PROMETHEUS, *flags])

        def is_ready():
            try:
                return get(port, "/-/ready")[0] == 200
            except ConnectionError:
                return False

        def call(path, **parameters):
            status, text = get(port, f"/api/v1/{path}?{urlencode(parameters)}")
            assert status == 200, text
            return json.loads(text)["data"]

        try:
            wait_until("Prometheus is ready", is_ready)
            yield call
        finally:
            process.kill()
            process.wait()


def wait_for_data(ask, query):
    def has_data():
        results = ask("query", query=query)["result"]
        return any(math.isfinite(float(result["value"][1])) for result in results)

    wait_until(f"{query} returns data", has_data)


def names_in(text):
    return {name.removesuffix("_bucket") for name in re.findall(r"slotwise_\w+", text)}


def test_the_documented_metrics_are_served_and_pass_promtool(metrics_ports):
    documented = names_in((REPOSITORY / "docs/metrics.md").read_text())

    def served():
        pages = "".join(get(port, "/metrics")[1] for port in metrics_ports)
        return set(re.findall(r"^# TYPE (\w+)", pages, re.MULTILINE))

    wait_until("every metric is served", lambda: served() >= documented)
    assert served() == documented
    assert names_in(ALERTS.read_text()) <= documented
    for port in metrics_ports:
        promtool("check", "metrics", text=get(port, "/metrics")[1])


def test_each_alert_fires_in_a_rule_test():
    promtool("check", "rules", "--lint-fatal", ALERTS)
    promtool("test", "rules", ALERT_TESTS)
    fired = re.findall(r"alertname: (\w+)\n.*\n +exp_alerts:\n +-", ALERT_TESTS.read_text())
    assert set(fired) == set(re.findall(r"alert: (\w+)", ALERTS.read_text()))


def test_every_dashboard_query_returns_data(ask):
    dashboard = json.loads(DASHBOARD.read_text())
    panels = [panel for panel in dashboard["panels"] if panel["type"] != "row"]
    assert panels and all(panel["targets"] for panel in panels)
    queries = [target["expr"] for panel in panels for target in panel["targets"]]
    for variable in dashboard["templating"]["list"]:
        if variable["type"] == "query":
            selector, label = re.fullmatch(
                r"label_values\((.*), (\w+)\)", variable["query"]
            ).groups()
            queries.append(f"count by ({label}) ({selector})")
    values = {"$job": "slotwise", "$instance": ".+", "$__rate_interval": "1m"}
    for query in queries:
        wait_for_data(ask, re.sub(r"\$\w+", lambda name: values[name[0]], query))


def test_prometheus_reads_an_escaped_name(ask):
    wait_for_data(ask, "slotwise_stream_group_pending > 0")
    assert ask("label/stream/values") == [AWKWARD_LABEL]


def test_the_alerts_evaluate_on_real_series(ask):
    wait_for_data(ask, "count_over_time(slotwise_ready[1m]) > 2")

    def are_healthy():
        (group,) = ask("rules")["groups"]
        return all(rule["health"] == "ok" for rule in group["rules"])

    wait_until("every rule evaluates", are_healthy)
