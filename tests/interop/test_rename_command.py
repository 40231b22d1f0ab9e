"""rename-command: as in Redis for clients and scripts, and unseen by the log and by replicas."""

import subprocess

import pytest

from support.servers import running, wait_until

PAIRS = [
    ("FLUSHALL", ""),
    ("keys", ""),
    ("GET", ""),
    ("GETDEL", "get"),
    ("SET", "first"),
    ("FIRST", "Put"),
    ("CONFIG", "a-name-longer-than-a-word"),
    ("MULTI", "begin"),
    ("MSET", "many"),
    ("BLPOP", "await"),
    ("SUBSCRIBE", "listen"),
    ("INCR", "incr"),
]
RENAMES = [word for pair in PAIRS for word in ("--rename-command", *pair)]
LOGGING = ["--appendonly", "yes", "--appendfsync", "always"]


def script(call, *keys):
    return ["EVAL", f"return redis.{call}", str(len(keys)), *keys]


def test_clients_and_scripts_know_only_the_new_names(slotwise_program, redis_program):
    lines = """FLUSHALL; KEYS *; SET a 1; first a 1; PUT a 1; put a; get a; get a; INCR n; GETDEL a
        CONFIG GET timeout; A-NAME-LONGER-THAN-A-WORD GET timeout; many a 1 b 2 c 3; MGET a b c
        MULTI; begin; put a 2; get b; EXEC; begin; SET a 3; EXEC; RPUSH l x; await l 0
        COMMAND INFO set flushall config|get; COMMAND GETKEYS put k v; COMMAND GETKEYS set k v
        COMMAND LIST FILTERBY PATTERN flusha*; COMMAND LIST FILTERBY PATTERN mset"""
    calls = [line.split() for line in lines.replace("\n", ";").split(";")] + [
        script("pcall('set', 'a', 1)"),
        script("pcall('flushall')"),
        script("call('put', KEYS[1], 5)", "a"),
        script("call('many', 'x', 1, 'y', 2, 'z', 3)"),
        script("call('get', KEYS[1])", "a"),
        script("acl_check_cmd('put', 'a', 1)"),
        script("acl_check_cmd('set', 'a', 1)"),
        ["MGET", "a", "x", "y", "z"],
        ["ACL", "SETUSER", "default", "-set"],
        ["put", "a", "1"],
        ["listen", "channel"],
    ]
    with (
        running([*slotwise_program, *RENAMES]) as server,
        running([*redis_program, *RENAMES]) as oracle,
    ):
        ours, theirs = server.connect(), oracle.connect()
        for call in calls:
            assert ours.call(*call) == theirs.call(*call), call


def write(server):
    client = server.connect()
    client.call("put", "a", "1")
    client.call("many", "b", "2", "c", "3", "gone", "4")
    client.call(*script("call('put', 'd', 4)"))
    client.call("EVAL", "redis.call('put', 'e', 5) redis.call('incr', 'e')", "0")


def has_the_writes(server):
    found = server.connect().call("MGET", *"abcde").value
    return not isinstance(found, bytes) and [it.value for it in found] == [
        b"1",
        b"2",
        b"3",
        b"4",
        b"6",
    ]


def test_the_log_and_replicas_get_the_own_names(slotwise_program, redis_program):
    primary = [*slotwise_program, *RENAMES, *LOGGING, "--shards", "16"]
    with running([*primary, "--repl-diskless-sync-delay", "0"]) as server:
        follow = ["--replicaof", "127.0.0.1", str(server.port)]
        with (
            running([*redis_program, *follow]) as plain,
            running([*slotwise_program, *RENAMES, *follow]) as renamed,
        ):
            client = server.connect()
            client.call("INCR", "n")
            wait_until("both are online", lambda: client.call("WAIT", "2", "100").value == 2)
            write(server)
            wait_until(
                "both have it all", lambda: has_the_writes(plain) and has_the_writes(renamed)
            )
            assert b"sync_full:2\r" in client.call("INFO", "stats").value
        for program in (primary, [*redis_program, *LOGGING]):
            with running(program, data=server.folder) as restarted:
                assert has_the_writes(restarted)


def test_a_log_in_which_redis_wrote_the_new_names_loads(slotwise_program, redis_program):
    with running([*redis_program, *RENAMES, *LOGGING]) as oracle:
        write(oracle)
        with running([*slotwise_program, *RENAMES, *LOGGING], data=oracle.folder) as server:
            assert has_the_writes(server)


@pytest.mark.parametrize(
    ("pair", "reason"),
    [(("nothing", "hunter2"), "no such command"), (("set", "GET"), "another command has")],
)
def test_a_wrong_rename_stops_the_start(slotwise_program, tmp_path, pair, reason):
    command = [*slotwise_program, "--port", "0", "--unixsocket", "s", "--rename-command", *pair]
    result = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, timeout=60)
    assert reason in result.stderr
    assert "hunter2" not in result.stderr
