"""An operator's files and tools: every directive of Redis, Debian's redis.conf, redis-cli --tls."""

import os
import signal
import subprocess
from contextlib import closing, suppress
from pathlib import Path

import pytest
import redis

from support.certificates import certificates
from support.servers import claimed_port, running, wait_until

# What CONFIG GET * does not list.
FILE_ONLY = [
    "include",
    "user",
    "rename-command",
    "loadmodule",
    "io-threads-do-reads",
    "list-max-ziplist-entries",
    "list-max-ziplist-value",
    "lua-replicate-commands",
    "lua-enable-deprecated-api",
    "aof-disable-auto-gc",
    "cluster-ping-interval",
    "cluster-slot-migration-max-archived-tasks",
    "cluster-slot-migration-sync-buffer-drain-timeout",
    "key-load-delay",
    "lazyexpire-nested-arbitrary-keys",
    "loading-process-events-interval-bytes",
    "prefetch-batch-max-size",
    "rdb-key-save-delay",
    "repl-rdb-channel",
    "use-exit-on-panic",
    "watchdog-period",
]


def run(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, timeout=60, **options)


def settings(server):
    with closing(redis.Redis(port=server.port, decode_responses=True)) as client:
        return client.config_get("*")


def test_every_setting_of_redis_is_known_and_has_its_default(server, oracle):
    ours, theirs = settings(server), settings(oracle)
    differing = {name for name, value in theirs.items() if ours.get(name) != value}
    # Defragmentation is on by default here, and starts sooner.
    defrag = {"activedefrag", "active-defrag-ignore-bytes", "active-defrag-threshold-upper"}
    assert differing == {"bind", "port", "dir"} | defrag


# The other values that Redis's CONFIG SET takes and ours refuses, and why.
UNSETTABLE = {
    "bind-source-addr": ("127.0.0.1", "The system chooses where a connection comes from."),
    "locale-collate": ("C.UTF-8", "Strings are compared byte by byte."),
    "tls-auth-clients-user": ("CN", "A certificate does not choose a user."),
}

# The settings of which only our CONFIG SET may take a value, and why.
ONLY_OURS = {
    "activedefrag": "Redis needs a build with jemalloc.",
    "cluster-slot-stats-enabled": "It has no effect, so it need not wait for a start.",
    "tls-cluster": "Outside a cluster, the files are read only for a connection.",
    "tls-replication": "A replica reads its files only when it connects.",
}


def test_config_set_takes_what_redis_takes(slotwise_program, redis_program):
    """Each setting gets its own value, its opposite, and the next number."""
    # Other values of these would open ports or start saving, and have tests of their own.
    kept = {"port", "tls-port", "bind", "appendonly"}
    with running(slotwise_program) as server, running(redis_program) as oracle:
        ours, theirs, current = server.connect(), oracle.connect(), settings(server)
        refused, only_ours = set(), set()
        for name, default in settings(oracle).items():
            values = [] if name in kept else [{"yes": "no", "no": "yes"}.get(default, default)]
            if name not in kept and default.isdigit() and name != "maxmemory":
                values.append(str(int(default) + 1))
            if name in UNSETTABLE:
                values.append(UNSETTABLE[name][0])
            for our_value, value in [*zip(values, values, strict=True), (current[name], default)]:
                we_take = ours.call("CONFIG", "SET", name, our_value).value == b"OK"
                they_take = theirs.call("CONFIG", "SET", name, value).value == b"OK"
                if we_take != they_take:
                    (refused if they_take else only_ours).add(name)
        assert refused <= UNSETTABLE.keys()
        assert UNSETTABLE.keys() - refused <= {"locale-collate"}, "the locale may be missing"
        assert only_ours <= ONLY_OURS.keys()


# What the defaults of Bitnami's chart, GitLab and Argo CD ask for, beyond ports and paths.
@pytest.mark.parametrize(
    "lines",
    [
        'appendonly yes|save ""|rename-command FLUSHDB ""|rename-command FLUSHALL ""',
        'rename-command KEYS ""|tcp-backlog 511|lazyfree-lazy-eviction no|io-threads 1|hz 10',
        'rename-command FLUSHDB ""|maxmemory-policy volatile-lru|min-replicas-to-write 1',
        "no-appendfsync-on-rewrite yes|aof-rewrite-incremental-fsync no|tls-ciphers HIGH",
    ],
)
def test_common_files_start_the_server(slotwise_program, tmp_path, lines):
    (tmp_path / "redis.conf").write_text(lines.replace("|", "\n"))
    with running([slotwise_program[0], str(tmp_path / "redis.conf")]) as server:
        assert server.connect().call("DBSIZE").value == 0


def test_a_file_of_all_of_redis_defaults_starts_the_server(slotwise_program, oracle, tmp_path):
    lists = {"client-output-buffer-limit", "latency-tracking-info-percentiles"}
    lines = [
        f"{name} {value}\n" if name in lists else f'{name} "{value}"\n'
        for name, value in settings(oracle).items()
        if name not in {"bind", "replicaof", "slaveof"}
    ]
    (tmp_path / "all.conf").write_text("".join(lines))
    with running([slotwise_program[0], str(tmp_path / "all.conf")]) as server:
        assert "no effect" in server.output()


@pytest.mark.parametrize("name", FILE_ONLY)
def test_every_file_only_directive_is_known(slotwise_program, redis_program, tmp_path, name):
    def complaint(program):
        # Without a port, neither server gets far.
        values = {"rename-command": ["get", "x"], "user": ["x"]}.get(name, ["0"])
        result = run(*program, f"--{name}", *values, "--port", "0", cwd=tmp_path)
        assert result.returncode != 0
        return result.stdout + result.stderr

    assert "Bad directive" not in complaint(redis_program)
    assert "unknown directive" not in complaint(slotwise_program)


def test_redis_reads_a_rewritten_file(slotwise_program, redis_program, tmp_path):
    file = tmp_path / "redis.conf"
    file.write_text("# Mine\n")
    changes = {
        "client-output-buffer-limit": "normal 0 0 0 slave 4 5 6 pubsub 7 8 9",
        "latency-tracking-info-percentiles": "25 75.5",
        "masterauth": "a \"b\" 'c'\\\n",
        "shutdown-on-sigint": "nosave now",
    }
    with running([slotwise_program[0], str(file)]) as server:
        for name, value in changes.items():
            server.connect().call("CONFIG", "SET", name, value)
        server.connect().call("CONFIG", "REWRITE")
        with running([*redis_program, str(file)]) as oracle:
            assert changes.items() <= settings(oracle).items()


@pytest.fixture
def debian_file():
    """The stock file, which .ci/run unpacks from the distribution's package."""
    if "DEBIAN_REDIS_CONF" in os.environ:
        return Path(os.environ["DEBIAN_REDIS_CONF"])
    pytest.skip("set DEBIAN_REDIS_CONF to the redis.conf in Debian's redis-server package")


def test_debian_stock_file_starts_a_daemon(slotwise_program, debian_file, tmp_path):
    pidfile, log = tmp_path / "pid", tmp_path / "log"
    with claimed_port() as port:
        paths = ["--dir", tmp_path, "--pidfile", pidfile, "--logfile", log]
        try:
            started = run(slotwise_program[0], debian_file, "--port", str(port), *paths)
            assert (started.returncode, started.stdout, started.stderr) == (0, "", "")
            with closing(redis.Redis(port=port)) as client:
                assert client.set("a", 1)
                pid = client.info()["process_id"]
            assert pid == int(pidfile.read_text()) == os.getsid(pid)
            os.kill(pid, signal.SIGTERM)
            wait_until("the daemon stops", lambda: "Stopped" in log.read_text())
            assert (tmp_path / "dump.rdb").exists()
            assert not pidfile.exists()
        finally:
            with suppress(FileNotFoundError, ProcessLookupError):
                os.kill(int(pidfile.read_text()), signal.SIGKILL)


def test_redis_cli_speaks_tls_and_unix_sockets(slotwise_program, redis_program, tmp_path):
    ca, (cert, key), (client_cert, client_key) = certificates(tmp_path)
    cli = Path(redis_program[0]).with_name("redis-cli")
    with claimed_port() as port:
        files = ["--tls-cert-file", cert, "--tls-key-file", key, "--tls-ca-cert-file", ca]
        listeners = ["--tls-port", str(port), "--unixsocket", "s.sock"]
        with running([*slotwise_program, *files, *listeners]) as server:
            anonymous = [cli, "--tls", "-p", str(port), "--cacert", ca]
            known = [*anonymous, "--cert", client_cert, "--key", client_key]
            value = "x" * 300_000
            assert run(*known, "-x", "SET", "a", input=value).stdout == "OK\n"
            assert run(*known, "GET", "a").stdout == value + "\n"
            assert run(*anonymous, "DEL", "a").returncode != 0
            assert run(cli, "-s", server.folder / "s.sock", "STRLEN", "a").stdout == "300000\n"


def test_a_password_is_any_bytes(slotwise_program, tmp_path):
    file, secret = tmp_path / "redis.conf", tmp_path / "secret"
    file.write_bytes(
        b"requirepass caf\xe9\nuser other on >\xff +@all\nrepl-diskless-sync-delay 0\n"
    )
    secret.write_bytes(b"\xfe!\r\n")
    with running([slotwise_program[0], str(file)]) as server:
        client = server.connect()
        assert client.call("AUTH", "other", b"\xff").value == b"OK"
        assert client.call("AUTH", b"caf\xe9").value == b"OK"
        client.call("CONFIG", "SET", "requirepass", b"\x80 \xff")
        assert client.call("CONFIG", "GET", "requirepass").value[1].value == b"\x80 \xff"
        client.call("CONFIG", "REWRITE")
        login = ["--masterauth", os.fsdecode(b"\x80 \xff"), "--requirepass-file", str(secret)]
        follow = ["--replicaof", "127.0.0.1", str(server.port)]
        with running([*slotwise_program, *login, *follow]) as replica:
            assert replica.connect().call("AUTH", b"\xfe!").value == b"OK"
            wait_until("it is online", lambda: b"state=online" in client.call("INFO").value)
    with running([slotwise_program[0], str(file)]) as server:
        assert server.connect().call("AUTH", b"\x80 \xff").value == b"OK"
