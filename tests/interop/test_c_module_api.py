"""Loading modules, and the API's strings, replies, calls and keys, compared with Redis."""

import re
import subprocess
import time
from random import Random

import pytest

from support.c_modules import REPOSITORY, follow, plain, twins
from support.contents import contents
from support.servers import running, wait_until
from support.wire import Reply, flatten

READ, WRITE = 1, 2
FAR_FUTURE = 4_000_000_000_000


@pytest.fixture
def both(programs, libraries):
    options = "--enable-debug-command", "yes", "--loadmodule", libraries["probe"]
    with twins(programs, *options) as started:
        yield started


def test_a_module_calls_commands_by_their_new_names(programs, libraries):
    renames = "--rename-command", "FLUSHALL", "", "--rename-command", "INCR", "BUMP"
    with twins(programs, *renames, "--loadmodule", libraries["probe"]) as both:
        for command in ("BUMP a", "INCR a", "FLUSHALL", "GET a"):
            both.call("probe.call", "describe", "v", command.split())


def test_modules_come_and_go(programs, libraries):
    def listed(connection):
        modules = connection.call("MODULE", "LIST").value
        lines = connection.call("INFO", "modules").value.splitlines()
        return [m for m in modules if b"probe" in plain(m)], [x for x in lines if b"=probe" in x]

    probe = libraries["probe"]
    with twins(programs, "--enable-module-command", "local") as both:
        for _ in range(2):
            both.lines(f"""
                MODULE LOAD /nowhere/probe.so
                MODULE LOAD {probe} fail
                probe.has x
                MODULE UNLOAD probe
                MODULE LOADEX {probe} ARGS one 2
                MODULE LOAD {probe}
                PROBE.HAS RedisModule_Nonsense
                probe.cling 1
                MODULE UNLOAD probe
                probe.cling 0
                COMMAND INFO probe.has probe.replies probe.strings probe.replicate probe.flags
                COMMAND INFO probe.particulars probe.alternate
                COMMAND DOCS probe.has
                COMMAND LIST FILTERBY PATTERN probe.f*
                COMMAND GETKEYS probe.replicate a b c
                COMMAND GETKEYSANDFLAGS probe.alternate a b c d
            """)
            ours, theirs = map(listed, both.connections)
            assert ours == theirs and all(ours)
            assert both.call("MODULE", "UNLOAD", "probe") == Reply("+", b"OK")
            assert listed(both.connections[0]) == ([], [])
        assert both.call("MODULE", "LOADEX", probe, "CONFIG", "a", "b").is_error
        both.lines(f"MODULE LOAD {libraries['summary']}\nMODULE UNLOAD summary")


def test_loading_must_be_enabled(programs, libraries):
    with twins(programs) as both:
        for command in (["LOAD", libraries["probe"]], ["LOADEX", "x"], ["UNLOAD", "x"]):
            assert b"not allowed" in both.call("MODULE", command).value


def test_a_queued_command_outlives_its_module(slotwise_program, libraries):
    options = "--enable-module-command", "yes", "--loadmodule", libraries["probe"]
    with running([*slotwise_program, *options]) as server:
        client = server.connect()
        client.pipeline([(b"MULTI",), (b"probe.replies",)])
        server.connect().expect_success("MODULE", "UNLOAD", "probe")
        assert b"unknown command 'probe.replies'" in client.call("EXEC").value[0].value


def test_a_module_that_fails_stops_the_start(slotwise_program, libraries, tmp_path):
    options = "--port", "0", "--unixsocket", "socket", "--loadmodule", libraries["probe"], "fail"
    ended = subprocess.run(
        [*slotwise_program, *options], cwd=tmp_path, capture_output=True, text=True, timeout=20
    )
    assert ended.returncode == 1 and f"cannot load module {libraries['probe']}" in ended.stderr


def test_config_rewrite_keeps_what_is_loaded(slotwise_program, libraries, tmp_path):
    file = tmp_path / "slotwise.conf"
    file.write_text(f"enable-module-command yes\nloadmodule {libraries['waits']}\n")
    with running([slotwise_program[0], str(file), *slotwise_program[1:]]) as server:
        client = server.connect()
        client.expect_success("MODULE", "UNLOAD", "waits")
        client.expect_success("MODULE", "LOAD", libraries["probe"], "two words")
        client.expect_success("CONFIG", "REWRITE")
    lines = [line for line in file.read_text().splitlines() if line.startswith("loadmodule")]
    assert lines == [f'loadmodule {libraries["probe"]} "two words"']


def test_each_listed_function_is_one_of_redis_and_the_others_are_absent(both):
    section = (REPOSITORY / "docs/module-api.md").read_text().split("\n## Functions")[1]
    rows = [line for line in section.split("\n## ")[0].splitlines() if line.startswith("|")]
    names = re.findall(r"`(\w+)`", "".join(rows))
    assert len(names) > 100
    for name in names:
        assert plain(both.call("probe.has", f"RedisModule_{name}")) == [0, b"1"]
    assert plain(both.connections[0].call("probe.has", "RedisModule_Fork")) == [1, b"0"]


@pytest.mark.parametrize("protocol", [2, 3])
def test_replies_and_strings(both, protocol):
    both = both.another(protocol)
    both.lines("probe.replies\nprobe.strings\nPROBE.STRINGS one")
    numbers = "0 -1 +1 01 1.5 1e3 inf nan 0x10 9223372036854775808 18446744073709551616 1e999"
    for text in [*numbers.split(), "", " 1", "1 ", b"a\0b"]:
        both.call("probe.strings", text, "01")


@pytest.mark.parametrize("protocol", [2, 3])
def test_calls(both, protocol):
    both = both.another(protocol)
    both.lines("HSET hash field value\nSADD set member\nZADD zset 1.5 member\nSET string text")
    commands = """GET string, GET nothing, GET hash, GET, nonsense, CONFIG nonsense, PING,
        HGETALL hash, SMEMBERS set, ZRANGE zset 0 -1 WITHSCORES, INCR counter, BLPOP nothing 0,
        MSET a 1 b 2 c 3, MGET a b nothing, DEBUG PROTOCOL true, DEBUG PROTOCOL bignum,
        DEBUG PROTOCOL verbatim, CONFIG GET maxmemory, EVAL return{1} 0, probe.replies,
        probe.call forward v SELECT 3, DBSIZE"""
    for command in commands.split(","):
        for letters in ("v", "v3", "v0", "vE", "vWE", "vSE", "vD", "v?"):
            both.call("probe.call", "describe", letters, command.split())
            both.call("probe.call", "forward", letters, command.split())


def test_what_a_call_may_not_do(both):
    call = both.connections[0].call
    for command in ("MULTI", "SUBSCRIBE x", "SAVE"):
        assert b"cannot be called" in call("probe.call", "forward", "vE", command.split()).value
    script = "return redis.pcall('probe.call', 'forward', 'vE', unpack(ARGV))"
    for command in ("EVAL return 0", "CONFIG SET timeout 1"):
        assert b"cannot be called" in call("EVAL", script, 0, command.split()).value
    detached = "return redis.pcall('probe.detached', 'EVAL', 'return 1', 0)"
    assert b"cannot be called" in call("EVAL", detached, 0).value
    assert b"scheduled" in call("probe.call", "forward", "v", "BGREWRITEAOF").value
    deep = both.connections[0].call(["probe.call", "forward", "vE"] * 5000, "PING")
    assert deep == Reply("-", b"ERR calls are nested more than 64 deep")


def test_a_script_that_a_command_calls_can_be_killed(slotwise_program, libraries):
    options = "--shards", "1", "--busy-reply-threshold", "10", "--loadmodule", libraries["probe"]
    with running([slotwise_program[0], *options]) as server:
        caller, admin = server.connect(), server.connect()
        caller.send(flatten("probe.call", "forward", "v", "EVAL", "while true do end", 0))
        wait_until("the script is killed", lambda: admin.call("SCRIPT", "KILL").value == b"OK")
        assert b"killed by user" in caller.read().value
        assert admin.call("probe.call", "forward", "v", "PING").value == b"PONG"


def test_a_read_only_script_cannot_call_what_may_replicate(both):
    script = "return redis.pcall('probe.detached', 'PING')"
    assert both.call("EVAL", script, 0).value == b"PONG"
    assert b"not allowed from read-only scripts" in both.call("EVAL_RO", script, 0).value


def random_command(random):
    choose = random.choice
    key, member, other = choose("abcd"), choose("pqrs"), choose("pqrs")
    low, high = (choose(["-inf", "0", "1", "1.5", "3", "inf"]) for _ in range(2))
    bounds = random.choices(["-", "+", "[q", "(q", "[s", "(p", "bad"], k=2)
    verbs = [
        [choose(["type", "length", "name", "db", "access", "expiry"])],
        [choose(["delete", "unlink"])],
        ["set", choose(["12", "text", "long" * 100])],
        ["truncate", choose([0, 3, 600, 2**30])],
        ["push", choose([0, 1]), member],
        ["pop", choose([0, 1])],
        ["expireat", choose([-1, -2, FAR_FUTURE])],
        ["hset", choose([0, 1, 2, 4, 16, 22, 64]), member, other, choose(["value", "delete"])],
        ["hget", choose([0, 4, 8, 32]), member, other],
        [choose(["zadd", "zincrby"]), choose([0, 0, 1, 2, 32, 64]), member, low],
        [choose(["zrem", "zscore"]), 0, member],
        ["zscores", random.randrange(8), low, high],
    ]
    return choose(
        [
            *(["probe.key", key, choose([READ, WRITE, READ | WRITE]), verb] for verb in verbs),
            ["probe.key", "names", READ, "znames", choose([0, 1]), bounds],
            ["ZADD", key, 1, "p", 1.5, "q", 3, "r"],
            ["HPEXPIREAT", key, FAR_FUTURE, "FIELDS", 1, member],
            ["DEL", key],
        ]
    )


@pytest.mark.parametrize("seed", range(3))
def test_random_work_on_keys(both, seed):
    random = Random(seed)
    both.call("ZADD", "names", [[0, name] for name in "pqrs"])
    for _ in range(1500):
        both.call(random_command(random))
    assert contents(both.connections[0]) == contents(both.connections[1])


def test_keys_of_other_types_and_times_to_live(both):
    both.lines("""
        SADD set a b
        XADD stream 1 a b
        ARSET array 5 a
        probe.key set 1 type
        probe.key set 1 length
        probe.key stream 1 type
        probe.key stream 1 length
        probe.key array 1 type
        probe.key array 1 length
        probe.key set 1 ttl
        probe.key set 2 expire 100000
        probe.select 16
        probe.select 3
        probe.key set 2 db
        EXISTS set
        SELECT 0
    """)
    assert 50_000 < both.connections[0].call("probe.key", "set", READ, "ttl").value <= 100_000


@pytest.mark.parametrize("expiry", ["expire 0", "expireat 1"])
def test_a_time_that_has_come_is_an_expiry_like_any_other(both, expiry):
    listener = both.another()
    both.lines("CONFIG SET notify-keyspace-events Ex\nRPUSH list element")
    listener.call("SUBSCRIBE", "__keyevent@0__:expired")
    both.call("probe.key", "list", WRITE, expiry.split())
    assert plain(listener.read())[2] == b"list"


def test_watchers_subscribers_and_waiters(both):
    watcher, listener, waiter = both.another(), both.another(), both.another()
    both.call("CONFIG", "SET", "notify-keyspace-events", "EAn")
    listener.call("PSUBSCRIBE", "*")
    for command in ("key k 2 set v", "key k 1 length", "announce k 8192", "call forward v DEL k"):
        watcher.lines("WATCH k\nMULTI")
        both.call(f"probe.{command}".split())
        watcher.call("EXEC")
    events = [plain(listener.read())[2] for _ in range(3)]
    assert events == [b"__keyevent@0__:" + name for name in (b"new", b"probed", b"del")]
    waiter.send("BLPOP", "list", 0)
    both.call("probe.key", "list", WRITE, "push", 0, "element")
    assert plain(waiter.read()) == [b"list", b"element"]


def test_context_flags(both):
    both.lines("""
        probe.flags
        EVAL return(redis.call('probe.flags')) 0
        EVAL return(redis.call('probe.particulars','x')) 0
        probe.call forward v probe.flags
        MULTI
        probe.flags
        EXEC
        CONFIG SET maxmemory 1gb maxmemory-policy allkeys-lru
        probe.flags
        probe.paused
        CLIENT PAUSE 100000 WRITE
        probe.paused
    """)
    both.another(3).call("probe.flags")


def test_particulars_memory_and_statistics(both):
    client, server = both.connections[0], both.servers[0]
    client_id, now, digits = plain(client.call("probe.particulars", "the log"))
    assert client_id == client.call("CLIENT", "ID").value and abs(now / 1000 - time.time()) < 20
    assert re.fullmatch(b"[0-9a-f]{32}", digits) and "probing the log #2" in server.output()

    def used(size):
        client.call("probe.hoard", size)
        return int(re.search(rb"used_memory:(\d+)", client.call("INFO", "memory").value)[1])

    assert 49e6 < used(50_000_000) - used(0) < 60e6
    assert b"cmdstat_probe.hoard:calls=2," in client.call("INFO", "commandstats").value


def test_access_rules_name_commands_and_keys(programs, libraries):
    user = "--user", "ann", "on", "nopass", "~a*", "+@write", "+probe.alternate", "+probe.call"
    with twins(programs, *user, "+probe.replicate", "--loadmodule", libraries["probe"]) as both:
        both.lines("""
            AUTH ann x
            probe.key a 1 type
            probe.alternate x a1 y a2
            probe.alternate x a1 y b2
            probe.replicate a - b
            probe.call forward v SET b 1
            probe.call forward vC SET b 1
            probe.call forward vC SET a 1
        """)


def test_only_what_is_replicated_is_logged(programs, libraries):
    with twins(programs, "--appendonly", "yes", "--loadmodule", libraries["probe"]) as both:
        both.lines("probe.replicate list\nprobe.call forward v! SPOP nothing\nLRANGE list 0 -1")
        for server in both.servers:
            with running([*programs[1], "--appendonly", "yes"], data=server.folder) as replayed:
                found = plain(replayed.connect().call("LRANGE", "list", 0, -1))
                assert found == [b"text", b"a\0b", b"-5", b"only logged", b"not for replicas"]


def test_only_what_is_replicated_reaches_a_replica(programs, libraries):
    loading = "--repl-diskless-sync-delay", "0", "--loadmodule", libraries["probe"]
    with twins(programs, *loading) as primaries, twins(programs, *loading) as replicas:
        for replica, primary in zip(replicas.connections, primaries.servers[::-1], strict=True):
            follow(replica, primary)
        primaries.call("probe.replicate", "list")
        expected = [b"text", b"a\0b", b"-5", b"only logged", b"not for the file"]
        replicas.eventually(expected, "LRANGE", "list", 0, -1)
        replicas.lines("probe.flags\nprobe.key list 2 delete")
