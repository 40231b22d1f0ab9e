"""Directives that act on the process: its ports, folder, OOM score, log and timestamps."""

import os
import re
import socket
import subprocess
import sys
import time
from contextlib import closing, suppress
from http.client import HTTPConnection
from pathlib import Path

import pytest

from support.certificates import certificates
from support.servers import claimed_port, running, wait_until
from support.wire import PATIENCE

LOGGING = ["--appendonly", "yes", "--appendfsync", "always"]
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


@pytest.fixture(params=["slotwise_program", "redis_program"])
def program(request):
    """Each server in turn, which shows that a test expects what Redis does."""
    return request.getfixturevalue(request.param)


def configure(client, *pairs):
    return client.call("CONFIG", "SET", *map(str, pairs)).value


def answers(port, host="127.0.0.1"):
    try:
        with socket.create_connection((host, port), PATIENCE) as stream:
            stream.sendall(b"PING\r\n")
            return stream.recv(1) == b"+"
    except ConnectionError:
        return False


@on_linux
def test_ports_and_addresses_change_wholly_or_not_at_all(program):
    with running([*program, "--bind", "127.0.0.1"]) as server, claimed_port() as port:
        client = server.connect()
        with socket.create_server(("127.0.0.1", port)):
            assert b"'port') - Unable to listen on this port" in configure(client, "port", port)
        assert answers(server.port)
        assert configure(client, "port", port) == b"OK"
        assert (answers(server.port), answers(port)) == (False, True)
        assert f"tcp_port:{port}\r".encode() in client.call("INFO", "server").value
        with socket.create_server(("127.0.0.2", port)):
            assert b"Failed to bind" in configure(client, "bind", "127.0.0.2")
        assert answers(port)
        assert configure(client, "bind", "127.0.0.2 127.0.0.3") == b"OK"
        assert [answers(port, f"127.0.0.{host}") for host in (1, 2, 3)] == [False, True, True]
        assert configure(client, "port", 0) == b"OK"
        assert not answers(port, "127.0.0.2")


@on_linux
def test_the_metrics_port_follows_bind(slotwise_program):
    def hosts():
        found = []
        for host in ("127.0.0.1", "127.0.0.2", "127.0.0.3"):
            with suppress(ConnectionError), closing(HTTPConnection(host, port, PATIENCE)) as http:
                http.request("GET", "/healthz")
                found += [host] * (http.getresponse().status == 200)
        return found

    with (
        claimed_port() as port,
        running([*slotwise_program, "--metrics-port", str(port)]) as server,
    ):
        client = server.connect()
        assert hosts() == ["127.0.0.1"]
        with socket.create_server(("127.0.0.2", port)):
            assert b"Failed to bind" in configure(client, "bind", "127.0.0.2")
        assert hosts() == ["127.0.0.1"] and answers(server.port)
        assert configure(client, "bind", "127.0.0.2 127.0.0.3") == b"OK"
        assert hosts() == ["127.0.0.2", "127.0.0.3"]


def test_a_tls_port_opens_and_closes(slotwise_program, redis_program, tmp_path):
    ca, (cert, key), _ = certificates(tmp_path)
    with running(slotwise_program) as server, claimed_port() as port:
        cli = [Path(redis_program[0]).with_name("redis-cli"), "--tls", "--cacert", ca]

        def ping():
            return subprocess.run([*cli, "-p", str(port), "PING"], capture_output=True).stdout

        client = server.connect()
        assert b"needs tls-cert-file" in configure(client, "tls-port", port)
        files = ["tls-cert-file", cert, "tls-key-file", key, "tls-auth-clients", "no"]
        assert b"Unable to listen" in configure(client, "tls-port", server.port, *files)
        assert answers(server.port)
        assert configure(client, "tls-port", port, *files) == b"OK"
        assert ping() == b"PONG\n"
        assert configure(client, "tls-port", 0) == b"OK"
        assert ping() == b""


def test_files_follow_dir(slotwise_program, tmp_path):
    with running([*slotwise_program, *LOGGING, "--enable-protected-configs", "yes"]) as server:
        client = server.connect()
        client.call("SET", "a", "1")
        assert b"while the AOF is on" in configure(client, "dir", tmp_path)
        assert configure(client, "appendonly", "no") == b"OK"
        assert configure(client, "dir", os.path.relpath(tmp_path, server.folder)) == b"OK"
        assert client.call("CONFIG", "GET", "dir").value[1].value == bytes(tmp_path.resolve())
        client.call("SAVE")
        client.call("BGREWRITEAOF")
        wait_until("it is rewritten", lambda: "rewrite finished successfully" in server.output())
        assert (tmp_path / "appendonlydir" / "appendonly.aof.manifest").exists()
        assert configure(client, "appendonly", "yes") == b"OK"
        client.call("SET", "b", "2")
        assert client.call("WAITAOF", "1", "0", "0").value[0].value == 1
        wait_until("it is whole", lambda: b"rewrite_in_progress:0" in client.call("INFO").value)
    for arguments, keys in [([], 1), (LOGGING, 2)]:
        with running([*slotwise_program, *arguments], data=tmp_path) as restarted:
            assert restarted.connect().call("DBSIZE").value == keys


def test_other_files_do_not_follow_dir(slotwise_program, tmp_path):
    (tmp_path / "users.acl").write_text("user app on nopass +ping\n")
    options = ["--enable-protected-configs", "yes", "--aclfile", "users.acl"]
    with running([*slotwise_program, *options], data=tmp_path) as server:
        client = server.connect()
        (tmp_path / "new").mkdir()
        assert configure(client, "dir", tmp_path / "new") == b"OK"
        assert client.call("ACL", "LOAD").value == b"OK"
        assert os.path.isabs(client.call("CONFIG", "GET", "aclfile").value[1].value)


@on_linux
def test_the_oom_score_follows_the_settings_and_the_role(program):
    base = int(Path("/proc/self/oom_score_adj").read_text())
    scores = ["--oom-score-adj", "yes", "--oom-score-adj-values", "1", "2", "3"]
    with running([*program, *scores]) as server, claimed_port() as silent:
        client, file = server.connect(), Path(f"/proc/{server.process.pid}/oom_score_adj")

        def reaches(score):
            wait_until(f"the score is {score}", lambda: int(file.read_text()) == min(score, 1000))

        reaches(base + 1)
        client.call("REPLICAOF", "127.0.0.1", str(silent))
        reaches(base + 2)
        configure(client, "oom-score-adj", "absolute", "oom-score-adj-values", "0 2000 2000")
        reaches(1000)
        configure(client, "oom-score-adj", "no")
        reaches(base)
        assert b"between -2000 and 2000" in configure(client, "oom-score-adj-values", "0 0 2001")
        assert b"wrong number of arguments" in configure(client, "oom-score-adj-values", "0 0")


def test_syslog_gets_the_log(slotwise_program, tmp_path):
    if "BWRAP" not in os.environ:
        pytest.skip("set BWRAP to bubblewrap, which gives the server a /dev/log of the test's")
    with closing(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)) as daemon:
        daemon.bind(str(tmp_path / "log"))
        daemon.settimeout(PATIENCE)
        sandbox = [os.environ["BWRAP"], "--die-with-parent", "--bind", "/", "/", "--dev", "/dev"]
        sandbox += ["--bind", str(tmp_path / "log"), "/dev/log"]
        syslog = ["--syslog-enabled yes", "--syslog-ident cache", "--syslog-facility local3"]
        with running([*sandbox, *slotwise_program, *syslog]) as server:
            while b"Ready to accept" not in (line := daemon.recv(4096)):
                pass
            assert re.match(rb"<157>cache\[\d+\]: \* Ready", line)
            server.connect().call("EVAL", "redis.log(redis.LOG_WARNING, 'look out')", "0")
            assert re.fullmatch(rb"<156>cache\[\d+\]: look out", daemon.recv(4096))
            assert "look out" in server.output()


@pytest.mark.parametrize("hides", ["yes", "no"])
def test_user_data_can_be_hidden_from_the_log(slotwise_program, tmp_path, hides):
    command = ["XGROUP", "CREATECONSUMER", "private", "group", "consumer"]
    commands = [["XADD", "private", "1-1", "a", "b"], command]
    (tmp_path / "appendonly.aof").write_text(
        "".join(
            f"*{len(words)}\r\n" + "".join(f"${len(word)}\r\n{word}\r\n" for word in words)
            for words in commands
        )
    )
    arguments = [*LOGGING, "--hide-user-data-from-log", hides]
    with running([*slotwise_program, *arguments], data=tmp_path) as server:
        (line,) = [line for line in server.output().splitlines() if "Skipping a command" in line]
        assert ("private" in line) == (hides == "no")


def test_redis_check_aof_cuts_the_log_at_a_timestamp(slotwise_program, redis_program):
    with running([*slotwise_program, *LOGGING, "--aof-timestamp-enabled", "yes"]) as server:
        client = server.connect()
        client.call("SET", "a", "kept")
        second = int(time.time())
        wait_until("the next second", lambda: time.time() > second + 1)
        client.call("SET", "a", "regretted")
        server.process.kill()
        server.process.wait()
        checker = Path(redis_program[0]).with_name("redis-check-aof")
        manifest = server.folder / "appendonlydir" / "appendonly.aof.manifest"
        strict = [*slotwise_program, *LOGGING, "--aof-load-truncated", "no"]
        with running(strict, data=server.folder) as restarted:
            assert restarted.connect().call("GET", "a").value == b"regretted"
        subprocess.run([checker, "--truncate-to-timestamp", str(second), manifest], check=True)
        with running(strict, data=server.folder) as restarted:
            assert restarted.connect().call("GET", "a").value == b"kept"
