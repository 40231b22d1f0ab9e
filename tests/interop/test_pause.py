"""CLIENT PAUSE WRITE holds back exactly the calls that it does in Redis."""

import hashlib
import re
from contextlib import closing

import pytest

from support.c_modules import plain, twins
from support.servers import wait_until
from support.wire import Connection, flatten, show

SCRIPTS = ["return 1", "#!lua\nreturn 1", "#!lua flags=no-writes\nreturn 1"]
NEW_SCRIPTS = ["#!lua flags=no-writes\nreturn 2", "#!lua flags=no-writes\n(", "#!lua flags=x\n"]
LIBRARY = """#!lua name=library
redis.register_function('writes', function() return 1 end)
redis.register_function{function_name='reads', callback=function() return 1 end,
                        flags={'no-writes'}}
"""
# These would end the server or the pause, or never reply.
UNSUITABLE = {
    b"shutdown",
    b"client|unpause",
    b"sync",
    b"psync",
    b"replconf",
    b"replicaof",
    b"slaveof",
}


@pytest.fixture
def both(programs):
    with twins(programs) as started:
        for script in SCRIPTS:
            started.call("SCRIPT", "LOAD", script)
        started.call("FUNCTION", "LOAD", LIBRARY)
        started.call("CLIENT", "PAUSE", 1_000_000, "WRITE")
        yield started


def is_held(server, admin, commands):
    """Whether a new connection that sends `commands` ends up waiting."""
    with closing(Connection(server.port)) as client:
        own_id = client.call("CLIENT", "ID").value

        def is_waiting():
            return re.search(rb" flags=\w*b", admin.call("CLIENT", "LIST", "ID", own_id).value)

        for command in commands:
            client.send(flatten(command))
            wait_until(
                f"{show(flatten(command))} is answered or held",
                lambda: client.has_reply_within(0.002) or is_waiting(),
            )
            if not client.has_reply_within(0.002):
                return True
            client.read()
        return False


def assert_agree(both, conversations):
    ours, theirs = (
        [commands for commands in conversations if is_held(server, admin, commands)]
        for server, admin in zip(both.servers, both.connections, strict=True)
    )
    assert ours == theirs
    assert 0 < len(ours) < len(conversations)


def test_every_command(both):
    def arities(connection):
        commands = plain(connection.call("COMMAND"))
        leaves = (leaf for command in commands for leaf in command[9] or [command])
        return {leaf[0]: abs(leaf[1]) for leaf in leaves}

    ours, theirs = map(arities, both.connections)
    calls = [name.split(b"|") for name in sorted(ours.keys() & theirs.keys() - UNSUITABLE)]
    padded = [call + [b"x"] * (theirs[b"|".join(call)] - len(call)) for call in calls]
    assert len(padded) > 300
    assert_agree(both, [[call] for call in padded])


def script_calls():
    digests = [hashlib.sha1(script.encode()).hexdigest() for script in [*SCRIPTS, "unknown"]]
    for name, targets in [
        ("EVAL", SCRIPTS + NEW_SCRIPTS),
        ("EVALSHA", digests),
        ("FCALL", ["writes", "reads", "unknown"]),
    ]:
        yield from ([name + suffix, target, 0] for suffix in ("", "_RO") for target in targets)
    yield ["SCRIPT", "LOAD", "return 3"]


def test_scripts_go_by_their_flags(both):
    assert_agree(both, [[call] for call in script_calls()])


def test_commands_wait_to_be_queued(both):
    calls = [*script_calls(), ["GET", "a"], ["SET", "a", 1], ["PUBLISH", "a", 1]]
    assert_agree(both, [["MULTI", call, "EXEC"] for call in calls])


def test_exec_waits_for_a_write_that_was_queued_earlier(both):
    both.call("CLIENT", "UNPAUSE")
    reader, writer = both.another(), both.another()
    reader.lines("MULTI\nFCALL reads 0\nGET a")
    writer.lines("MULTI\nGET a\nFCALL writes 0")
    both.call("CLIENT", "PAUSE", 1_000_000, "WRITE")
    writer.send("EXEC")
    assert plain(reader.call("EXEC")) == [1, None]
    assert not any(connection.has_reply_within(0.05) for connection in writer.connections)
    both.call("CLIENT", "UNPAUSE")
    assert plain(writer.read()) == [None, 1]
