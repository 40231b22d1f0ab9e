"""The image, as `docker run` and Compose files use it. deploy/image/build runs these tests."""

import base64
import os
import re
import shlex
from contextlib import ExitStack
from pathlib import Path

import pytest
import yaml

from deployment.containers import MEMORY, ROOT_CAPABILITIES, Docker, Runc, Service
from support.servers import wait_until

REPOSITORY = Path(__file__).parents[3]
# What the chart's scripts call, and the names that Redis's image has.
PROGRAMS = """
    slotwise valkey-cli curl sh awk sed grep find timeout od sync sha1sum tar gzip getent flock
    head tail ln mv seq env sort cut tr touch
    docker-entrypoint.sh redis-server redis-sentinel redis-cli redis-benchmark
"""
AS_ROOT = {"user": "0:0", "cap_add": ROOT_CAPABILITIES}
CONFIG = "/usr/local/etc/redis"


@pytest.fixture
def engine(tmp_path):
    if "IMAGE" not in os.environ:
        pytest.exit("run deploy/image/build, or set IMAGE and IMAGE_ENGINE")
    kind = {"docker": Docker, "buildah": Runc}[os.environ["IMAGE_ENGINE"]]
    with ExitStack() as resources:
        yield kind(os.environ["IMAGE"], tmp_path, resources)


def serve(engine, command="", **options):
    container = engine.start(Service(shlex.split(command), **options))
    container.await_output("Ready to accept connections")
    return container


def shell(engine, script, **options):
    container = engine.start(Service(["sh", "-ec", script], **options))
    assert container.wait() == 0, container.output()
    return container.output()


def writing(path, content):
    return f"echo {base64.b64encode(content).decode()} | base64 -d >{path};"


def local(container, command):
    return container.attempt("redis-cli", *shlex.split(command)).stdout.strip()


def remote(container, command):
    return local(container, f"-h {container.address} {command}")


def setting(container, name):
    return local(container, f"CONFIG GET {name}").partition("\n")[2]


def user_of(container):
    """Of the container's first process, which must be the server, since it gets the signals."""
    status = container.run("cat", "/proc/1/status")
    assert re.match(r"Name:\s+slotwise\n", status)
    return int(re.search(r"Uid:\s+(\d+)", status)[1])


def test_it_has_the_programs_that_scripts_call(engine):
    shell(engine, f"for name in {' '.join(PROGRAMS.split())}; do command -v $name; done")
    assert "--cluster" in shell(engine, "redis-cli --help 2>&1")
    for command in (["--version"], ["redis-server", "-v"], ["slotwise", "--version"]):
        container = engine.start(Service(command))
        assert container.wait() == 0
        assert re.fullmatch(r"slotwise .* v=8\.8\.0 .*\n", container.output())


def test_the_documented_run_keeps_its_data_and_its_rewritten_configuration(engine):
    options = {
        "environment": {"SLOTWISE_REQUIREPASS": "secret", "REDISCLI_AUTH": "secret"},
        "volumes": {"/data": "data", "/etc/slotwise": "config"},
    }
    server = serve(engine, "--maxmemory 1gb", **options)
    assert user_of(server) == 10001
    assert "Read-only" in server.attempt("touch", "/tmp/file").stdout
    assert setting(server, "shards") == "1", "one for each CPU of the limit"
    assert setting(server, "maxmemory") == str(1 << 30)
    assert "WRONGPASS" in remote(server, "AUTH guess")
    assert "slotwise_memory_used_bytes" in server.run(
        "curl", "-fsS", f"{server.address}:9121/metrics"
    )
    for command in ("SET kept yes", "CONFIG SET timeout 77", "CONFIG REWRITE"):
        assert remote(server, command) == "OK"
    server.stop()

    server = serve(engine, **options)
    assert (remote(server, "GET kept"), setting(server, "timeout")) == ("yes", "77")


@pytest.mark.parametrize("command", ["", "--appendonly yes"])
def test_without_a_password_its_own_forms_turn_remote_clients_away(engine, command):
    server = serve(engine, command)
    assert server.run("valkey-cli", "PING") == "PONG"
    assert "DENIED" in remote(server, "PING")
    assert "set SLOTWISE_REQUIREPASS" in server.output()


def test_the_compose_files_service_turns_healthy(engine):
    service = yaml.safe_load((REPOSITORY / "deploy/compose.yaml").read_text())["services"]
    service = service["slotwise"]
    server = serve(
        engine,
        shlex.join(service["command"]),
        environment=dict.fromkeys(service["environment"], "a secret"),
        volumes={entry.split(":")[1]: entry.split(":")[0] for entry in service["volumes"]},
    )
    server.run("sh", "-c", service["healthcheck"]["test"])
    assert remote(server, "CONFIG REWRITE") == "OK"


@pytest.mark.parametrize(
    "command",
    [
        "redis-server --save 60 1 --loglevel notice",
        "/usr/local/bin/redis-server '--save 60 1'",
        "sh -c 'exec redis-server --save 60 1'",
    ],
)
def test_a_redis_server_command_serves_as_in_redis_image(engine, command):
    server = serve(engine, command)
    assert user_of(server) == 10001
    assert remote(server, "--raw INCR ping") == "1"
    assert setting(server, "save") == "60 1"
    assert setting(server, "metrics-port") == "0", "a sidecar's exporter may have that port"
    assert "whoever reaches the port" in server.output()
    assert remote(server, "SAVE") == "OK"
    assert server.run("stat", "-c", "%a", "dump.rdb") == "600"
    server.stop()


@pytest.mark.parametrize(
    ("command", "text", "reply"),
    [
        ("{file}", "# bind 127.0.0.1\n# protected-mode yes", "PONG"),
        ("redis-server {file}", "requirepass secret", "NOAUTH"),
        ("redis-server {file}", "\ufeffBIND 127.0.0.1\r\n", "refused"),
        ("redis-server {file} --bind 0.0.0.0", "bind 127.0.0.1", "PONG"),
        ("redis-server {file}", "port 6379\n  'protected-mode' yes", "DENIED"),
        ("redis-server {file}", f'include "{CONFIG}/prot*.part"', "DENIED"),
        ("redis-server {file}", f"include {CONFIG}/none/*.conf", "PONG"),
        ("redis-server {file}", f"dir {CONFIG}\ninclude protected.part", "refused"),
        ("redis-server --protected-mode yes", "", "DENIED"),
        ("sh -c 'redis-server - --port 6379 <{file}'", "protected-mode yes", "DENIED"),
        ("bash -c 'redis-server <(cat {file})'", "protected-mode yes\nbind *", "DENIED"),
    ],
)
def test_what_the_user_says_of_access_beats_the_images_defaults(engine, command, text, reply):
    volumes = {CONFIG: "config"}
    files = writing(f"{CONFIG}/redis.conf", text.encode())
    files += writing(f"{CONFIG}/protected.part", b"protected-mode yes")
    shell(engine, files, volumes=volumes, **AS_ROOT)
    server = serve(engine, command.format(file=f"{CONFIG}/redis.conf"), volumes=volumes)
    assert reply in remote(server, "PING")
    if reply != "refused":
        assert ("whoever reaches the port" in server.output()) == (reply == "PONG")


def test_files_that_include_each_other_stop_the_start(engine):
    script = "echo 'include /data/*.conf' | tee a.conf b.conf c.conf; exec redis-server a.conf"
    refused = engine.start(Service(["sh", "-c", script]))
    assert refused.wait() == 1
    assert "does a file include itself?" in refused.output()


def volume_of(engine, owner):
    """With a snapshot from Redis, as private as its image makes it, and a file of another kind."""
    volumes = {"/data": "data"}
    script = writing("dump.rdb", (REPOSITORY / "tests/fixtures/rdb/redis-8.8.rdb").read_bytes())
    script += f"touch notes; chown 0 .; chmod 600 dump.rdb; chmod a=rx,u+w,-t .; chown -R {owner} ."
    shell(engine, script, volumes=volumes, **AS_ROOT)
    return volumes


@pytest.mark.parametrize(("owner", "user"), [(999, 999), (0, 10001)])
def test_a_volume_of_another_user_is_refused_until_it_starts_as_root(engine, owner, user):
    volumes = volume_of(engine, f"{owner}:{owner}")
    for command in ([], ["redis-server", "--save", "60", "1"]):
        refused = engine.start(Service(command, volumes=volumes))
        assert refused.wait() == 1
        assert ('user: "999:999"' if owner else "user: root") in refused.output()
    serve(engine, "redis-server --save '' --dbfilename none.rdb", volumes=volumes).stop()

    server = serve(engine, "redis-server", volumes=volumes, **AS_ROOT)
    assert user_of(server) == user
    assert re.search(r"CapEff:\s+0+\n", server.run("cat", "/proc/1/status"))
    assert int(remote(server, "DBSIZE")) > 0
    assert remote(server, "SAVE") == "OK"
    assert server.run("stat", "-c", "%u", "dump.rdb", "notes").split() == [str(user), str(owner)]


@pytest.mark.parametrize("mode", ["755", "1777"])
def test_a_volume_from_redis_image_needs_the_user_that_the_refusal_names(engine, mode):
    volumes = volume_of(engine, "999:999")
    shell(engine, f"chmod {mode} .", volumes=volumes, user="999:999")
    refused = engine.start(Service(["redis-server"], volumes=volumes))
    assert refused.wait() == 1
    assert 'user: "999:999"' in refused.output()

    server = serve(engine, "redis-server --appendonly yes", volumes=volumes, user="999:999")
    assert int(remote(server, "DBSIZE")) > 0
    assert remote(server, "SAVE") == "OK"


@pytest.mark.parametrize("user", [999, 1234, 0])
def test_any_user_without_capabilities_can_save_to_a_new_volume(engine, user):
    server = serve(engine, "redis-server --appendonly yes", user=f"{user}:{user}")
    assert user_of(server) == user
    assert remote(server, "SAVE") == "OK"


def test_a_cache_stays_within_its_memory_limit(engine):
    command = f"redis-server --maxmemory {MEMORY // 2} --maxmemory-policy allkeys-lru --save ''"
    server = serve(engine, command)
    limit = "cd /sys/fs/cgroup; cat memory.max 2>/dev/null || cat memory/memory.limit_in_bytes"
    assert server.run("sh", "-c", limit) == str(MEMORY)
    size = 32 << 10
    load = f"redis-benchmark -q -t set -c 4 -r 100000000 -d {size} -n {2 * MEMORY // size}"
    server.run(*load.split())
    assert int(re.search(r"evicted_keys:(\d+)", local(server, "INFO stats"))[1]) > 0
    server.stop()


@pytest.mark.parametrize("command", ["redis-sentinel s.conf", "redis-server s.conf --sentinel"])
def test_a_sentinel_of_a_compose_file_watches_a_server(engine, command):
    script = "redis-server --daemonize yes; echo sentinel monitor main 127.0.0.1 6379 1 >s.conf"
    sentinel = engine.start(Service(["sh", "-ec", f"{script}; exec {command}"]))
    sentinel.await_output("+monitor")
    identity = re.search(r"run_id:(\w+)", local(sentinel, "INFO server"))[1]
    wait_until(
        "Sentinel knows the server",
        lambda: identity in remote(sentinel, "-p 26379 SENTINEL MASTER main"),
    )


def test_its_cli_makes_and_reshards_a_cluster_and_fetches_a_snapshot(engine):
    ports = (7001, 7002, 7003)
    start = "mkdir $p; redis-server --port $p --dir $p --cluster-enabled yes --daemonize yes"
    script = f"for p in {' '.join(map(str, ports))}; do {start}; done; echo started; sleep 600"
    nodes = engine.start(Service(["sh", "-ec", script]))
    nodes.await_output("started")
    addresses = [f"{nodes.address}:{port}" for port in ports]
    nodes.run("redis-cli", "--cluster", "create", *addresses, "--cluster-yes")
    wait_until(
        "the cluster is up",
        lambda: all("cluster_state:ok" in local(nodes, f"-p {p} CLUSTER INFO") for p in ports),
    )
    # This key is in slot 0, the first node's first.
    assert remote(nodes, "-p 7001 SET 06S moved") == "OK"
    source, target = (local(nodes, f"-p {port} CLUSTER MYID") for port in ports[:2])
    move = ["--cluster-from", source, "--cluster-to", target, "--cluster-slots", "1"]
    nodes.run("redis-cli", "--cluster", "reshard", addresses[0], *move, "--cluster-yes")
    assert remote(nodes, "-p 7002 GET 06S") == "moved"
    nodes.run("redis-cli", "-p", "7002", "--rdb", "backup.rdb")
    nodes.run("slotwise", "--check", "backup.rdb")
