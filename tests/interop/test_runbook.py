"""Each trouble in docs/runbook.md is made, and then found by the commands on that page."""

import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support.servers import claimed_port, running, wait_until
from support.wire import PATIENCE

PAGE = Path(__file__).parents[2] / "docs/runbook.md"


@pytest.fixture
def steps(server, redis_program, pytestconfig):
    """Gives a function for each block of commands in a section, which returns their output."""
    if pytestconfig.option.against_redis:
        pytest.skip("the runbook is about Slotwise")
    folders = [Path(redis_program[0]).parent, Path(sys.executable).parent]
    variables = {"PATH": ":".join([*map(str, folders), os.environ["PATH"]])}
    prelude = f'redis-cli() {{ command redis-cli -e -p {server.port} "$@"; }}\n'

    def step(block):
        command = ["bash", "-ec", prelude + block]
        return lambda: subprocess.check_output(command, env=variables, text=True, timeout=PATIENCE)

    def of_section(title):
        [section] = re.findall(rf"^## {title}\n(.*?)(?=^##|\Z)", PAGE.read_text(), re.M | re.S)
        return map(step, re.findall(r"```sh\n(.*?)```", section, re.S))

    return of_section


def test_a_hot_key(server, steps, pytestconfig):
    track, report, locate = steps("A hot key")
    if pytestconfig.option.shards != "4":
        pytest.skip("the runbook names a shard of four")
    call = server.connect().expect_success
    assert locate() == "1\n"
    assert track() == "OK\n"
    call("MSET", [[f"cold:{n}", n] for n in range(20)])
    for _ in range(100):
        call("ZINCRBY", "board", 1, "ada")
    output = report()
    assert re.findall(r"^by-net-bytes\n(.*)", output, re.M) == ["board", "board"]
    assert {"all-commands-us", "by-cpu-time-us", "by-cpu-time-in-scripts-us"} < set(output.split())


def test_a_big_key(server, steps):
    [find] = steps("A big key")
    call = server.connect().expect_success
    call("RPUSH", "events", list(range(5000)))
    call("RPUSH", "small", 1)
    size = call("MEMORY", "USAGE", "events", "SAMPLES", 0).value
    output = find()
    assert 'found "events" has 5000 items' in output
    assert f'found "events" has {size} bytes' in output
    assert str(size) in output.splitlines()


def test_a_stuck_consumer(server, steps):
    find, claim, remove = steps("A stuck consumer")
    call = server.connect().expect_success
    call("XADD", "orders", "7-1", "item", "tea")
    call("XGROUP", "CREATE", "orders", "billing", 0)
    call("XREADGROUP", "GROUP", "billing", "worker-1", "STREAMS", "orders", ">")
    call("XCLAIM", "orders", "billing", "worker-1", 0, "7-1", "IDLE", 3_600_000, "JUSTID")

    entry, consumer, _, deliveries = find().split()[-4:]
    assert (entry, consumer, deliveries) == ("7-1", "worker-1", "1")
    assert claim().split() == ["0-0", "7-1"]
    assert remove() == "0\n"
    [stream] = call("XREADGROUP", "GROUP", "billing", "worker-2", "STREAMS", "orders", 0).value
    assert [entry.value[0].value for entry in stream.value[1].value] == [b"7-1"]


def test_a_slow_script(server, steps):
    kill, find = steps("A slow script")
    endless = "while true do end"
    server.connect().expect_success("CONFIG", "SET", "busy-reply-threshold", 50)
    with ThreadPoolExecutor() as pool:
        script = pool.submit(server.connect().call, "EVAL", endless, 0)
        wait_until("it is logged", lambda: "has run past busy-reply-threshold" in server.output())
        assert kill() == "OK\n"
        assert b"killed" in script.result().value
    output = find()
    assert f"source\n{endless}\ncalls\n1\n" in output
    assert f"EVAL\n{endless}\n" in output


class TestOnAClusterNode:
    @pytest.fixture
    def server(self, slotwise_program):
        with claimed_port() as bus_port:
            options = ["--cluster-enabled", "yes", "--cluster-port", str(bus_port)]
            with running([*slotwise_program, *options]) as node:
                yield node

    def test_a_cluster_in_trouble(self, server, steps):
        connection = server.connect()
        node = connection.call("CLUSTER", "MYID").value.decode()
        connection.expect_success("CLUSTER", "ADDSLOTS", 7)
        connection.expect_success("CLUSTER", "SETSLOT", 7, "MIGRATING", node)
        (find,) = steps("A cluster in trouble")
        found = find()
        assert "cluster_slots_assigned:1\n" in found
        assert f"[7->-{node}]" in found
