"""HOTKEYS gives Redis's fields, and Redis's figures wherever no clock decides them."""

import re
from contextlib import ExitStack

import pytest

from support.cluster import lone_node
from support.servers import running

BY_THE_CLOCK = re.compile(r".*-(us|ms)")

# Each command's bytes divide evenly among its keys, since Redis drops a remainder.
COMMANDS = [
    ["SET", "a", "1"],
    ["SET", "big", "x" * 300_000],
    ["GET", "big"],
    ["GET", ""],
    ["LPUSH", "a", "wrong type"],
    ["GET", "a", "too many"],
    ["PING"],
    ["SPUBLISH", "channel", "no key"],
    ["WATCH", "watched"],
    ["RENAMENX", "a", "b"],
    ["EVAL", "redis.call('GET', 'undeclared') return 10", 2, "b", "c"],
    ["SELECT", 1],
    ["GET", "b"],
]
KEYS = list("abcdefgh")


def report(connection):
    [node] = connection.expect_success("HOTKEYS", "GET").value
    return {name.value.decode(): value for name, value in node.pairs()}


def ranking(reply):
    return {name.value: figure.value for name, figure in reply.pairs()}


def comparable(connection):
    """The fields in their order, with rankings as dictionaries, since ties come in any order."""
    return [
        (name, None if BY_THE_CLOCK.fullmatch(name) else ranking(it) if "by-" in name else it)
        for name, it in report(connection).items()
    ]


@pytest.fixture
def both(programs):
    with ExitStack() as stack:
        yield [stack.enter_context(running(program)) for program in programs]


@pytest.mark.parametrize("protocol", [2, 3])
@pytest.mark.parametrize("metrics", [["CPU"], ["NET"], ["NET", "CPU"]])
def test_the_report_is_that_of_redis(both, protocol, metrics):
    def tracked(target):
        connection = target.connect(protocol)
        connection.expect_success("HOTKEYS", "START", "METRICS", len(metrics), metrics)
        for command in COMMANDS:
            connection.call(*command)
        return comparable(connection)

    ours, theirs = map(tracked, both)
    assert ours == theirs


@pytest.mark.parametrize(
    "command", [["MSET", [[key, "value"] for key in KEYS[:4]]], ["MGET", KEYS], ["DEL", KEYS]]
)
def test_a_split_command_has_the_bytes_of_a_whole_one(both, command):
    def tracked(target):
        connection = target.connect()
        connection.expect_success("HOTKEYS", "START", "METRICS", 1, "NET")
        connection.expect_success(*command)
        fields = report(connection)
        return fields["net-bytes-all-commands-all-slots"], ranking(fields["by-net-bytes"]).keys()

    ours, theirs = map(tracked, both)
    assert ours == theirs


def test_slots_are_selected_as_in_redis(programs):
    refused = ["0 1", "16385 1", "2 1", "1 x", "1 16384", "3 1 2 1", "1 1 SLOTS 1 2", "1 1 2"]
    # The key `b` is in slot 3300.
    accepted = ["5 3300 3 1 2 9", "1 3300 SAMPLE 2147483647"]

    def tracked(program):
        with lone_node(program) as target:
            connection = target.connect()
            start = ["HOTKEYS", "START", "METRICS", 2, "CPU", "NET", "SLOTS"]
            seen = [connection.call(*start, slots.split()) for slots in refused]
            for slots in accepted:
                connection.expect_success(*start, slots.split())
                connection.expect_success("SET", "b", "selected")
                connection.expect_success("SET", "c", "passed over")
                connection.expect_success("HOTKEYS", "STOP")
                seen.append(comparable(connection))
            return seen

    ours, theirs = map(tracked, programs)
    assert ours == theirs
