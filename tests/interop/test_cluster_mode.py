"""Cluster mode's replies and files, against a Redis node that has been given every slot."""

import shutil
from contextlib import ExitStack

import pytest

from support.cluster import lone_node
from support.servers import running, wait_until
from support.wire import flatten

NO_CLUSTER = "{function_name='f', callback=function() return 1 end, flags={'no-cluster'}}"
TOPOLOGY = [("CLUSTER", name) for name in ("SLOTS", "SHARDS", "NODES")]
LINES = """
    CLUSTER MYID; CLUSTER MYSHARDID; CLUSTER LINKS; CLUSTER REPLICAS x; CLUSTER SLAVES x;
    CLUSTER COUNT-FAILURE-REPORTS x; CLUSTER KEYSLOT a; CLUSTER KEYSLOT x{a}{b}; CLUSTER KEYSLOT {};
    FLUSHALL; MSET a 1 {a}b 2 {a}c 3; SET b 1; MSET c 1 {c}2 2;
    CLUSTER COUNTKEYSINSLOT 15495; CLUSTER COUNTKEYSINSLOT 3300; CLUSTER COUNTKEYSINSLOT 0;
    CLUSTER COUNTKEYSINSLOT 16383; CLUSTER COUNTKEYSINSLOT 16384; CLUSTER COUNTKEYSINSLOT -1;
    CLUSTER COUNTKEYSINSLOT x; CLUSTER GETKEYSINSLOT 3300 1000000; CLUSTER GETKEYSINSLOT 3300 0;
    CLUSTER GETKEYSINSLOT 1 -1; CLUSTER GETKEYSINSLOT 16384 1; CLUSTER GETKEYSINSLOT -1 x;
    CLUSTER SLOT-STATS SLOTSRANGE 3299 3301; CLUSTER SLOT-STATS SLOTSRANGE 2 1;
    CLUSTER SLOT-STATS SLOTSRANGE 0 16384; CLUSTER SLOT-STATS SLOTSRANGE 0; CLUSTER SLOT-STATS x y;
    CLUSTER SLOT-STATS ORDERBY key-count; CLUSTER SLOT-STATS ORDERBY key-count ASC LIMIT 2;
    CLUSTER SLOT-STATS ORDERBY key-count LIMIT 0; CLUSTER SLOT-STATS ORDERBY key-count LIMIT;
    CLUSTER SLOT-STATS ORDERBY key-count ASC DESC; CLUSTER SLOT-STATS ORDERBY cpu-usec;
    TRIMSLOTS RANGES 1 5 6; TRIMSLOTS RANGES 2 7 8 1 2; TRIMSLOTS RANGES 2 1 2; TRIMSLOTS x 1 1 2;
    TRIMSLOTS RANGES x 1 2; TRIMSLOTS RANGES 0 1 2; TRIMSLOTS RANGES 1 2 1; TRIMSLOTS RANGES 1 a 2;
    TRIMSLOTS RANGES 1 1 16384; TRIMSLOTS RANGES 2 5 6 6 7; TRIMSLOTS RANGES 1 1 2 3;
    CLUSTER; CLUSTER x; READONLY; READWRITE; ASKING; INFO cluster; CONFIG GET databases;
    SELECT 0; SELECT 1; SELECT -1; SELECT x; SELECT 99999999999; MOVE a 0; MOVE a x; SWAPDB 0 0;
    COPY a {a}d DB 0; COPY a {a}e DB 1;
    CONFIG SET cluster-announce-hostname a_b; CONFIG SET cluster-announce-ip a,b
"""
COMMANDS = [
    *TOPOLOGY,
    *(line.split() for line in LINES.split(";")),
    ("CONFIG", "SET", "cluster-announce-hostname", "a" * 256),
    ("CONFIG", "SET", "cluster-announce-ip", "a" * 46),
    ("EVAL", "#!lua flags=no-cluster\nreturn 1", 0),
    ("EVAL", "return redis.call('CLUSTER', 'COUNTKEYSINSLOT', 15495)", 0),
    ("EVAL", "return redis.call('READONLY')", 0),
    ("FUNCTION", "LOAD", "REPLACE", f"#!lua name=l\nredis.register_function{NO_CLUSTER}"),
    ("FCALL", "f", 0),
]


@pytest.fixture(scope="module")
def twins(slotwise_program, redis_program):
    """Both servers, announcing one address. Slotwise has taken over Redis's IDs."""
    announced = ["--cluster-announce-ip", "192.0.2.1", "--cluster-announce-port", "7000"]
    announced += ["--cluster-announce-bus-port", "7001"]
    with (
        lone_node([*redis_program, *announced]) as theirs,
        lone_node([*slotwise_program, *announced], theirs.folder) as ours,
    ):
        yield ours, theirs


def assert_same_replies(servers, protocol, commands):
    ours, theirs = (server.connect(protocol) for server in servers)
    for command in commands:
        assert ours.call(command) == theirs.call(command), command


@pytest.mark.parametrize("protocol", [2, 3])
def test_replies_are_those_of_redis(twins, protocol):
    node = twins[0].connect().call("CLUSTER", "MYID").value
    about_node = [("CLUSTER", name, node) for name in ("REPLICAS", "COUNT-FAILURE-REPORTS")]
    assert_same_replies(twins, protocol, [*COMMANDS, *about_node, ("REPLICAOF", "NO", "ONE")])
    ours, theirs = (server.connect(protocol).call("CLUSTER", "INFO") for server in twins)
    assert ours.kind == theirs.kind
    assert theirs.value.startswith(ours.value)


@pytest.mark.parametrize("hostname", ["", "db.example"])
@pytest.mark.parametrize("preferred", ["hostname", "unknown-endpoint", "ip"])
def test_announcements_are_those_of_redis(twins, hostname, preferred):
    settings = ["cluster-announce-hostname", hostname, "cluster-preferred-endpoint-type", preferred]
    settings += ["cluster-announce-tls-port", 7002 if hostname else 0]
    for protocol in (2, 3):
        assert_same_replies(twins, protocol, [("CONFIG", "SET", settings), *TOPOLOGY])


def test_the_mode_and_readonly_show(twins):
    connection = twins[0].connect()
    assert b"redis_mode:cluster" in connection.call("INFO").value
    assert '"mode", "cluster"' in repr(connection.call("HELLO"))
    for command, flags in [
        ("READONLY", b"r"),
        ("READWRITE", b"N"),
        ("READONLY", b"r"),
        ("RESET", b"N"),
    ]:
        connection.call(command)
        assert b" flags=%b " % flags in connection.call("CLIENT", "INFO").value


def test_without_cluster_mode_replies_are_those_of_redis(server, oracle):
    entry = oracle.connect().call("COMMAND", "INFO", "CLUSTER").value[0]
    rows = (subcommand.value for subcommand in entry.value[-1].value)
    calls = [(name.value.split(b"|"), ["1"] * (abs(arity.value) - 2)) for name, arity, *_ in rows]
    assert_same_replies((server, oracle), 2, [*calls, *COMMANDS])


def test_keys_may_be_in_any_slots(twins):
    connection = twins[0].connect()
    commands = ["MSET a 1 b 2", "MULTI", "RENAME a c", "INCR b", "EXEC", "MGET a b c"]
    replies = connection.pipeline([flatten(command.split()) for command in commands])
    assert repr(replies[-2:]) == '[[+"OK", 3], [nil, "3", "1"]]'


def test_shards_show_the_replication_offset(slotwise_program):
    with lone_node(slotwise_program) as node:
        connection = node.connect()

        def offset():
            return connection.call("ROLE").value[1].value

        def shown():
            described = connection.call("CLUSTER", "SHARDS").value[0].value[3].value[0].value
            fields = [field.value for field in described]
            return fields[fields.index(b"replication-offset") + 1]

        with running([*slotwise_program, "--replicaof", "127.0.0.1", str(node.port)]):
            wait_until("the replica is online", lambda: connection.call("ROLE").value[2].value)
            connection.call("SET", "a", 1)
            wait_until("the offsets agree", lambda: 0 < offset() == shown())


@pytest.mark.parametrize("command", ["MEET 127.0.0.1 1", "DELSLOTS 1", "RESET", "REPLICATE x"])
def test_changing_the_cluster_is_refused_by_name(twins, command):
    refusal = twins[0].connect().call("CLUSTER", command.lower().split())
    assert refusal.value.decode().startswith(f"ERR CLUSTER {command.split()[0]} is not supported")


def test_either_server_starts_with_the_ids_that_slotwise_chose(slotwise_program, redis_program):
    def ids(server):
        return [server.connect().call("CLUSTER", name) for name in ("MYID", "MYSHARDID")]

    with lone_node(slotwise_program) as first, lone_node(slotwise_program) as other:
        assert ids(first) != ids(other)
        for program in (slotwise_program, redis_program):
            with lone_node(program, first.folder) as successor:
                assert ids(successor) == ids(first)


def refusal_to_start(program, folder):
    with ExitStack() as stack, pytest.raises(RuntimeError) as refusal:
        stack.enter_context(lone_node(program, folder))
    return str(refusal.value)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (f"{'a' * 40} :1@2 myself,master\n{'b' * 40} :3@4 master\n", "it lists several nodes"),
        ("a :1@2 myself,master\n", "it does not describe this node"),
        ("port 6379\n", "it does not describe a node"),
    ],
)
def test_an_unsuitable_file_stops_the_start(slotwise_program, tmp_path, text, reason):
    (tmp_path / "nodes.conf").write_text(text)
    assert reason in refusal_to_start(slotwise_program, tmp_path)


def test_keys_in_another_database_stop_the_start(slotwise_program, tmp_path):
    with running(slotwise_program) as server:
        server.connect().pipeline([flatten("SELECT", 1), flatten("SET", "a", 1), flatten("SAVE")])
        shutil.copy(server.folder / "dump.rdb", tmp_path)
    assert "database" in refusal_to_start(slotwise_program, tmp_path)
