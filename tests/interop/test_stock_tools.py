"""redis-benchmark and redis-cli, from beside REDIS_SERVER, work without a warning."""

import csv
import re
import subprocess
from pathlib import Path

import pytest

from support.wire import encode, flatten


@pytest.fixture
def tool(redis_program):
    def run(server, name, *args, stdin=b""):
        command = [Path(redis_program[0]).with_name(name), "-p", str(server.port), *args]
        result = subprocess.run(command, input=stdin, capture_output=True, timeout=300)
        output = result.stdout.decode()
        assert (result.returncode, result.stderr) == (0, b""), output
        assert not re.search("warning|error(?!s: 0)", output, re.IGNORECASE), output
        return output

    return run


def test_benchmark_completes_its_default_run(server, oracle, tool):
    def workloads(target):
        report = tool(target, "redis-benchmark", "-n", "500", "--csv")
        return [row["test"] for row in csv.DictReader(report.splitlines())]

    ours = workloads(server)
    assert "GET" in ours
    assert ours == workloads(oracle)
    assert server.connect().call("GET", "counter:__rand_int__").value == b"500"


def test_pipe_loads_and_scan_finds_every_key(server, tool):
    keys = [f"key:{n}" for n in range(10_000)]
    commands = b"".join(encode(flatten("SET", key, "value")) for key in keys)
    assert "errors: 0, replies: 10000" in tool(server, "redis-cli", "--pipe", stdin=commands)

    assert set(tool(server, "redis-cli", "--scan").split()) == set(keys)
    matching = tool(server, "redis-cli", "--scan", "--pattern", "key:99?").split()
    assert set(matching) == set(keys[990:1000])


def test_bigkeys_reports_what_it_does_on_redis(server, oracle, tool):
    def summary(target):
        connection = target.connect()
        for size in (1, 20, 300):
            members = range(size)
            pairs = [(member, member) for member in members]
            connection.expect_success("SET", f"string:{size}", "x" * size)
            connection.expect_success("RPUSH", f"list:{size}", *members)
            connection.expect_success("SADD", f"set:{size}", *members)
            connection.expect_success("HSET", f"hash:{size}", pairs)
            connection.expect_success("ZADD", f"zset:{size}", pairs)
            for member in members:
                connection.expect_success("XADD", f"stream:{size}", "*", "field", member)
        _, report = tool(target, "redis-cli", "--bigkeys").split("-------- summary -------")
        return sorted(report.splitlines())

    ours = summary(server)
    assert 'Biggest   zset found "zset:300" has 300 members' in ours
    assert ours == summary(oracle)


def test_memkeys_finds_the_largest_key_of_each_type(server, tool):
    connection = server.connect()
    for size in (1, 300):
        connection.expect_success("SET", f"string:{size}", "x" * size)
        connection.expect_success("RPUSH", f"list:{size}", *range(size))
        connection.expect_success("SADD", f"set:{size}", *range(size))
        connection.expect_success("HSET", f"hash:{size}", [(n, n) for n in range(size)])
    _, report = tool(server, "redis-cli", "--memkeys").split("-------- summary -------")
    for kind in ("string", "list", "set", "hash"):
        assert f'{kind} found "{kind}:300" has' in report
