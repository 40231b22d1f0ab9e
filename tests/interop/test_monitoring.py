"""Statistics, SLOWLOG, MONITOR and DEBUG agree with Redis, and the Prometheus exporter works."""

import os
import re
import socket
import subprocess
from contextlib import ExitStack
from http.client import HTTPConnection

import pytest
import redis

from support.jobs import await_info
from support.servers import claimed_port, running, wait_until
from support.wire import encode, flatten

WORKLOAD = [
    ("SET", "a", b"x\x01\n\\\a\b\t\"'\xff"),
    ("MSET", "b", 1, "c", 2, "d", 3, "e", 4),
    ("MULTI",),
    ("MGET", "b", "c", "d", "e"),
    ("LPUSH", "a", 1),
    ("MULTI",),
    ("EXEC",),
    ("EXEC",),
    ("MULTI",),
    ("NONSENSE",),
    ("EXEC",),
    ("MULTI",),
    ("DISCARD",),
    ("GET",),
    ("SELECT", 1),
    ("AUTH", "hunter2"),
    ("CONFIG", "GET", "port"),
    ("BLPOP", "list", "0.001"),
    ("WAIT", 1, 1),
    ("EVAL", "redis.pcall('get') redis.call('set', 'a', 'x') return redis.call('incr', 'a')", 0),
    ("EVAL", "return {err='MINE x'}", 0),
    ("DEL", "x" * 200, *range(40)),
    ("ECHO", "the end"),
]


@pytest.fixture
def both(slotwise_program, redis_program):
    with ExitStack() as stack:
        yield [
            stack.enter_context(running([*program, "--enable-debug-command", "yes"]))
            for program in (slotwise_program, redis_program)
        ]


def transcript(target, commands):
    """The bytes that answer a pipeline."""
    with socket.create_connection(("127.0.0.1", target.port), timeout=30) as client:
        client.sendall(b"".join(encode(flatten(*command)) for command in [*commands, ("QUIT",)]))
        return client.makefile("rb").read()


def test_calls_and_errors_are_counted_as_in_redis(both):
    def counts(target):
        replies = transcript(target, [("CONFIG", "RESETSTAT"), *WORKLOAD, ("INFO", "all")]).decode(
            "latin-1"
        )
        lines = re.findall(
            r"^(?:cmdstat_|errorstat_|total_error_|total_commands_)\S+", replies, re.MULTILINE
        )
        return sorted(re.sub(r",(usec|slowlog)\w*=[\d.]+", "", line) for line in lines)

    ours, theirs = map(counts, both)
    assert "cmdstat_mget:calls=1,rejected_calls=0,failed_calls=0" in ours
    assert ours == theirs


@pytest.mark.parametrize(
    ("wait", "ending"),
    [
        ("BLPOP list 0", ["RPUSH list x"]),
        ("BZPOPMIN one two three 0", ["ZADD two 1 x"]),
        ("BLMOVE list stream LEFT LEFT 0", ["RPUSH list x"]),
        ("XREAD BLOCK 0 STREAMS stream $", ["XADD stream 1-1 a b"]),
        ("XREADGROUP GROUP group me BLOCK 0 STREAMS stream >", ["DEL stream"]),
        ("BLPOP list 0", ["ACL SETUSER ann -blpop", "RPUSH list x"]),
        ("BLPOP list 0", ["CLIENT UNBLOCK {id}"]),
        ("BLPOP list 0", ["CLIENT UNBLOCK {id} ERROR"]),
        ("BLPOP list 0", ["CLIENT KILL ID {id}"]),
        ("BLPOP list 0", []),
    ],
)
def test_a_blocked_command_counts_when_it_ends(both, wait, ending):
    def records(admin):
        info = admin.call("INFO", "all").value.decode()
        lines = re.findall(
            r"^(?:cmdstat_(?!info|config|slowlog|client)|errorstat_|total_error_)\S+",
            info,
            re.MULTILINE,
        )
        counts = sorted(re.sub(r",(usec|slowlog)\w*=[\d.]+", "", line) for line in lines)
        log = [entry.value[3].value for entry in admin.call("SLOWLOG", "GET", -1).value]
        skipped = b"INFO", b"CONFIG", b"SLOWLOG", b"CLIENT"
        return counts, [call for call in log if call[0].value not in skipped]

    def before_and_after(target):
        admin, waiter = target.connect(), target.connect()
        admin.expect_success("XGROUP", "CREATE", "stream", "group", "$", "MKSTREAM")
        admin.expect_success("ACL", "SETUSER", "ann", "on", "nopass", "+@all", "~*")
        waiter.expect_success("AUTH", "ann", "x")
        own_id = waiter.call("CLIENT", "ID").value
        admin.expect_success("CONFIG", "SET", "slowlog-log-slower-than", 0, "slowlog-max-len", 9999)
        admin.expect_success("CONFIG", "RESETSTAT")
        waiter.send(flatten(wait.split()))
        await_info(admin, "blocked_clients:1")
        before = records(admin)
        for line in ending:
            admin.expect_success(line.format(id=own_id).split())
        if not ending:
            waiter.close()
        await_info(admin, "blocked_clients:0")
        return before, records(admin)

    ours, theirs = map(before_and_after, both)
    assert ours[0] == (["total_error_replies:0"], [])
    assert ours == theirs


def test_monitor_shows_what_it_does_in_redis(both):
    def lines(target):
        with socket.create_connection(("127.0.0.1", target.port), timeout=30) as monitor:
            monitor.sendall(b"MONITOR\r\n")
            feed = monitor.makefile("rb")
            assert feed.readline() == b"+OK\r\n"
            transcript(target, WORKLOAD)
            seen = []
            while b"the end" not in (line := feed.readline()):
                seen.append(re.sub(rb"^\+\d+\.\d{6} |(?<=127.0.0.1:)\d+", b"", line))
            return seen

    ours, theirs = map(lines, both)
    assert b'[1 lua] "incr" "a"\r\n' in ours
    assert ours == theirs


def test_the_slow_log_abridges_as_in_redis(both):
    def entries(target):
        transcript(target, [("CONFIG", "SET", "slowlog-log-slower-than", 0), *WORKLOAD])
        log = target.connect().call("SLOWLOG", "GET", 7).value
        return sorted(repr(entry.value[3]) for entry in log)

    ours, theirs = map(entries, both)
    assert "(72 more bytes)" in repr(ours)
    assert ours == theirs


@pytest.mark.parametrize("protocol", [2, 3])
def test_debug_protocol_gives_the_same_bytes(both, protocol):
    kinds = "string integer double bignum null array set map attrib push verbatim true false x"
    commands = [("HELLO", protocol), ("ECHO", "begin")]
    commands += [("DEBUG", "PROTOCOL", kind) for kind in kinds.split()]
    ours, theirs = (transcript(target, commands).split(b"begin")[1] for target in both)
    assert ours == theirs


def test_debug_object_describes_the_value(both):
    def description(target):
        client = redis.Redis(port=target.port)
        client.set("key", "value")
        fields = client.debug_object("key")
        return [fields[name] for name in ("encoding", "serializedlength", "refcount")]

    ours, theirs = map(description, both)
    assert ours == theirs


def test_the_prometheus_exporter_scrapes_without_an_error(server, tmp_path):
    transcript(server, [("CONFIG", "SET", "slowlog-log-slower-than", 0), *WORKLOAD])
    program = os.environ.get("REDIS_EXPORTER", "prometheus-redis-exporter")
    log = tmp_path / "exporter.log"
    with claimed_port() as port, log.open("wb") as output:
        addresses = [
            f"-redis.addr=127.0.0.1:{server.port}",
            f"-web.listen-address=127.0.0.1:{port}",
        ]
        exporter = subprocess.Popen([program, *addresses], stdout=output, stderr=output)
        try:

            def is_listening():
                with socket.socket() as probe:
                    return probe.connect_ex(("127.0.0.1", port)) == 0

            wait_until("the exporter listens", is_listening)
            scrape = HTTPConnection("127.0.0.1", port, timeout=30)
            scrape.request("GET", "/metrics")
            lines = scrape.getresponse().read().decode().splitlines()
        finally:
            exporter.kill()
            exporter.wait()

    metrics = dict(line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
    assert "level=error" not in log.read_text()
    assert metrics["redis_up"] == "1"
    assert metrics['redis_exporter_last_scrape_error{err=""}'] == "0"
    assert metrics['redis_commands_total{cmd="mget"}'] == "1"
    assert metrics['redis_errors_total{err="WRONGTYPE"}'] == "1"
    assert metrics['redis_db_keys{db="db0"}'] == "5"
    for name in ("slowlog_length", "cpu_user_seconds_total", "memory_used_bytes"):
        assert float(metrics[f"redis_{name}"]) > 0
