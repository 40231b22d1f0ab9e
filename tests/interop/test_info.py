"""INFO has Redis's fields, with Redis's values where the two servers are in the same state."""

import itertools
import re
from contextlib import ExitStack

import pytest

from support.jobs import await_info
from support.servers import running, wait_until
from support.wire import flatten

# The fields of Redis that Slotwise leaves out, by the reason.
LEFT_OUT = {
    "They describe a build of Redis's own source": (
        "redis_git_sha1 redis_git_dirty redis_build_id gcc_version atomicvar_api monotonic_clock"
    ),
    "Keys are aged by a clock with another format": "lru_clock",
    "The link to a primary has a thread of its own, which has no number": "master_client_io_thread",
    "The main thread only accepts connections, so these would show a saturated server as idle": (
        "used_cpu_sys_main_thread used_cpu_user_main_thread"
    ),
    "They count the resizing of a buffer that connections here do not have": (
        "reply_buffer_shrinks reply_buffer_expands"
    ),
    "It is estimated from samples, and active expiry here takes none": "expired_stale_perc",
    "It counts an optional deep check, and here every payload is decoded in full": (
        "dump_payload_sanitizations"
    ),
}

BIG_WRITE = "redis.call('SET', 'key', string.rep('x', 2000))"


@pytest.fixture
def both(programs):
    with ExitStack() as stack:
        options = ["--enable-debug-command", "yes", "--unixsocket", "socket"]
        yield [stack.enter_context(running([*program, *options])) for program in programs]


def sections(connection):
    found = {}
    for section in connection.call("INFO", "everything").value.decode().split("# ")[1:]:
        title, *lines = section.strip().splitlines()
        found[title] = dict(line.split(":", 1) for line in lines)
    return found


def fields(connection):
    return {name: value for part in sections(connection).values() for name, value in part.items()}


def number(connection, name):
    return float(fields(connection)[name])


def test_every_field_of_redis_is_in_its_section_or_is_explained(both, redis_program):
    def names(target, primary):
        connection = target.connect()
        connection.expect_success("CONFIG", "SET", "appendonly", "yes")
        connection.expect_success("REPLICAOF", "127.0.0.1", primary.port)
        await_info(connection, "master_link_status:up", "master_total_sync_attempts:1")
        return {
            (title, re.sub(r"(?<=^db)\d+|(?<=^io_thread_)\d+", "N", name))
            for title, part in sections(connection).items()
            for name in part
            if title not in ("Commandstats", "Errorstats", "Latencystats")
        }

    with running([*redis_program, "--repl-diskless-sync-delay", "0"]) as primary:
        primary.connect().expect_success("SET", "key", "value")
        ours, theirs = (names(target, primary) for target in both)
    assert {name for _, name in theirs - ours} == set(" ".join(LEFT_OUT.values()).split())


def test_listeners_and_the_machine_are_described_as_in_redis(both):
    def description(target):
        info = fields(target.connect())
        names = "listener0 listener1 total_system_memory total_system_memory_human hz configured_hz"
        names += " process_supervised used_cpu_sys_children used_cpu_user_children"
        return [info[name].replace(f"port={target.port}", "port") for name in names.split()]

    ours, theirs = map(description, both)
    assert ours == theirs


def test_clients_are_counted_by_their_state(both):
    for target in both:
        admin = target.connect()
        admin.expect_success("XGROUP", "CREATE", "stream", "group", "$", "MKSTREAM")
        lines = [
            "SUBSCRIBE one two",
            "WATCH a b c",
            "BLPOP a b c 0",
            "BLPOP c d 1000",
            "XREADGROUP GROUP group me BLOCK 0 STREAMS stream >",
        ]
        clients = [target.connect() for _ in lines]
        for client, line in zip(clients, lines, strict=True):
            client.send(flatten(line.split()))
        counts = {
            "pubsub_clients": 1,
            "watching_clients": 1,
            "blocked_clients": 3,
            "clients_in_timeout_table": 1,
            "total_blocking_keys": 5,
            "total_blocking_keys_on_nokey": 1,
        }
        await_info(admin, *(f"{name}:{count}" for name, count in counts.items()))
        for client in clients:
            client.close()
        await_info(admin, *(f"{name}:0" for name in counts))


def test_expiry_is_counted_by_what_found_it(both):
    for target in both:
        client = target.connect()
        client.expect_success("DEBUG", "SET-ACTIVE-EXPIRE", 0)
        for name in ("lazy", "active"):
            client.expect_success("SET", f"{name}:string", 1, "PX", 1)
            client.expect_success("HSETEX", f"{name}:hash", "PX", 1, "FIELDS", 2, "a", 1, "b", 2)
        wait_until(
            "the lazy keys have expired",
            lambda client=client: (
                client.call("GET", "lazy:string").value is None
                and client.call("HGET", "lazy:hash", "a").value is None
                and client.call("HGET", "lazy:hash", "b").value is None
            ),
        )
        client.expect_success("DEBUG", "SET-ACTIVE-EXPIRE", 1)
        counts = {
            "expired_keys": 2,
            "expired_keys_active": 1,
            "expired_subkeys": 4,
            "expired_subkeys_active": 2,
        }
        await_info(client, *(f"{name}:{count}" for name, count in counts.items()))
        client.expect_success("CONFIG", "RESETSTAT")
        assert [number(client, name) for name in counts] == [0] * 4


@pytest.mark.parametrize("value", ["packed", "too long to be packed" * 9])
def test_hashes_with_expiring_fields_are_counted(both, value):
    lines = [
        ("HSET", "a", "f", value, "g", 1),
        ("HEXPIRE", "a", 9999, "FIELDS", 2, "f", "g"),
        ("HSETEX", "b", "EX", 9999, "FIELDS", 1, "f", value),
        ("COPY", "a", "c"),
        ("RENAME", "c", "d"),
        ("MOVE", "d", 1),
        ("DEBUG", "RELOAD"),
        ("SWAPDB", 0, 1),
        ("SET", "d", 1),
        ("SELECT", 1),
        ("HDEL", "b", "f"),
        ("UNLINK", "a"),
        ("HSET", "e", "f", value, "g", 1),
    ]

    def counts(target):
        client, seen = target.connect(), []
        for line in lines:
            client.expect_success(*line)
            seen.append(sections(client)["Keyspace"])
        client.expect_success("HSETEX", "e", "PX", 50, "FIELDS", 1, "f", value)
        await_info(client, "db1:keys=1,expires=0,avg_ttl=0,subexpiry=0")
        return seen

    ours, theirs = map(counts, both)
    assert ours[3] == {"db0": "keys=3,expires=0,avg_ttl=0,subexpiry=3"}
    assert ours == theirs


def test_key_sizes_are_counted_as_in_redis(both):
    def numbers(count):
        return list(range(count))

    lines = [
        ("MSET", "empty", "", "one", "x", "number", 12345, "long", "x" * 1023),
        ("APPEND", "long", "x"),
        ("INCRBY", "number", 10**8),
        ("SETRANGE", "huge", 3 << 20, "x"),
        ("SETBIT", "bits", 100, 1),
        ("PFADD", "distinct", numbers(5)),
        ("RPUSH", "list", numbers(2048)),
        ("LMOVE", "list", "other", "LEFT", "LEFT"),
        ("SADD", "set", numbers(600)),
        ("SPOP", "set", 100),
        ("ZADD", "zset", numbers(400)),
        ("ZRANGESTORE", "top", "zset", 0, 3),
        ("GEOADD", "places", 1, 1, "here"),
        ("HSET", "hash", numbers(8)),
        ("HEXPIRE", "hash", 0, "FIELDS", 1, 0),
        ("XADD", "stream", "*", "field", "value"),
        ("ARSET", "array", 0, "value"),
        ("COPY", "zset", "copy", "DB", 3),
        ("MOVE", "hash", 3),
        ("RENAME", "set", "one"),
        ("LPOP", "other"),
        ("DEBUG", "RELOAD"),
        ("SWAPDB", 0, 3),
        ("FLUSHDB",),
    ]

    def histograms(target):
        client, seen = target.connect(), []
        for line in lines:
            client.expect_success(*line)
            seen.append(list(sections(client)["Keysizes"].items()))
        return seen

    ours, theirs = map(histograms, both)
    assert ours[3] == [("db0_distrib_strings_sizes", "0=1,1=1,8=1,1K=1,2M=1")]
    assert ours == theirs


def test_threads_share_the_clients_and_their_traffic(both):
    for target in both:
        admin, *_ = clients = [target.connect() for _ in range(9)]
        for client in clients:
            client.expect_success("PING")
        await_info(admin, "connected_clients:9")
        admin.expect_success("CONFIG", "RESETSTAT")
        for _ in range(3):
            admin.expect_success("PING")
        threads = sections(admin)["Threads"].values()
        figures = [[int(count) for count in re.findall(r"=(\d+)", line)] for line in threads]
        assert [sum(column) for column in zip(*figures, strict=True)] == [9, 4, 4]
        assert max(reads for _, reads, _ in figures) == 4


def test_the_event_loop_and_pipelines_are_counted(both):
    for target in both:
        client = target.connect()
        client.expect_success("CONFIG", "RESETSTAT")
        client.expect_success("EVAL", "redis.call('TIME') for i = 1, 200000 do end return 1", 0)
        client.send(*[[b"INCR", b"counter"]] * 10)
        assert [client.read().value for _ in range(10)] == list(range(1, 11))
        info = {name: float(value) for name, value in sections(client)["Stats"].items()}
        commands, pipelines = info["avg_pipeline_length_sum"], info["avg_pipeline_length_cnt"]
        assert commands >= 12 and commands - pipelines == 9
        assert info["avg_pipeline_length"] == pytest.approx(commands / pipelines, abs=0.01)
        assert info["total_client_processing_events"] >= pipelines
        assert info["eventloop_cycles"] >= info["eventloop_cycles_with_clients_processing"] >= 2
        assert info["eventloop_duration_cmd_sum"] > 0
        timed = ["eventloop_duration_sum", "instantaneous_eventloop_cycles_per_sec"]
        for name in (*timed, "instantaneous_eventloop_duration_usec"):
            wait_until(name, lambda client=client, name=name: number(client, name) > 0)


def test_a_failed_command_from_a_primary_is_an_unexpected_error(programs, redis_program):
    for program in programs:
        with running([*redis_program, "--repl-diskless-sync-delay", "0"]) as primary:
            options = ["--replicaof", "127.0.0.1", str(primary.port), "--replica-read-only", "no"]
            with running([*program, *options]) as replica:
                client = replica.connect()
                await_info(client, "master_link_status:up", "unexpected_error_replies:0")
                client.expect_success("RPUSH", "key", "local")
                primary.connect().expect_success("INCR", "key")
                await_info(client, "unexpected_error_replies:1")


def test_an_error_is_counted_by_the_bytes_of_its_code(both):
    def counts(target):
        client = target.connect()
        texts = [b"\xff\xfeBAD one", b"\xfe\xffBAD two", b"A#:B three", b"word", b"A\r\nB c", b""]
        replies = [client.call("EVAL", "return {err = ARGV[1]}", 0, text) for text in texts]
        counted = client.call("INFO", "errorstats").value
        return replies, counted, [client.call("DEBUG", "ERROR", text) for text in texts]

    ours, theirs = map(counts, both)
    assert b"errorstat_\xff\xfeBAD:count=1" in ours[1]
    assert ours == theirs


def test_buffers_show_in_the_memory_of_clients(server):
    admin, client = server.connect(), server.connect()
    client.send([b"MULTI"])
    client.send([b"SET", b"key", b"x" * 10_000])
    for _ in range(300):
        client.send([b"APPEND", b"key", b"x" * 10_000])
    wait_until("the queue counts", lambda: number(admin, "mem_clients_normal") > 3_000_000)
    assert number(admin, "client_recent_max_input_buffer") > 0
    assert number(admin, "total_reads_processed") > 1
    assert number(admin, "total_writes_processed") > 1
    client.close()
    wait_until("the queue is gone", lambda: number(admin, "mem_clients_normal") < 1_000_000)


def test_scripts_and_functions_have_their_own_memory(server):
    client, padding = server.connect(), "\n--" + "x" * 5000
    client.expect_success("EVAL", "return 1" + padding, 0)
    assert number(client, "used_memory_vm_eval") > 0
    assert number(client, "used_memory_scripts_eval") > 5000
    assert number(client, "used_memory_functions") == 0
    library = "#!lua name=lib\nredis.register_function('one', function() return 1 end)"
    client.expect_success("FUNCTION", "LOAD", library + padding)
    client.expect_success("FCALL", "one", 0)
    assert number(client, "used_memory_vm_functions") > 0
    assert number(client, "used_memory_scripts") > 10_000


def test_the_time_over_maxmemory_is_counted(server):
    client = server.connect()
    client.expect_success("SET", "key", "x" * 100_000)
    client.expect_success("CONFIG", "SET", "maxmemory", 1)
    wait_until("time has passed", lambda: number(client, "current_eviction_exceeded_time") > 0)
    client.expect_success("CONFIG", "SET", "maxmemory", 0)
    await_info(client, "current_eviction_exceeded_time:0")
    assert number(client, "total_eviction_exceeded_time") > 0


def test_replication_has_rates(server, slotwise_program):
    server.connect().expect_success("CONFIG", "SET", "repl-diskless-sync-delay", 0)
    with running([*slotwise_program, "--replicaof", "127.0.0.1", str(server.port)]) as replica:
        writer, reader = server.connect(), replica.connect()

        def are_both_positive():
            writer.expect_success("SET", "key", "x" * 10_000)
            sent = number(writer, "instantaneous_output_repl_kbps")
            return sent > 0 and number(reader, "instantaneous_input_repl_kbps") > 0

        wait_until("the stream has a rate", are_both_positive)


@pytest.mark.parametrize(
    ("event", "settings", "write"),
    [
        ("expire-cycle", [], "redis.call('SET', ARGV[1] .. i, 1, 'PX', 1)"),
        (
            "eviction-cycle",
            ["maxmemory-policy", "allkeys-lru", "maxmemory-samples", 64, "maxmemory", "2mb"],
            "redis.call('SET', ARGV[1] .. i, 1)",
        ),
        ("aof-write", ["appendonly", "yes"], BIG_WRITE),
        ("aof-write-alone", ["appendonly", "yes", "appendfsync", "no"], BIG_WRITE),
    ],
)
def test_latency_knows_background_events(server, event, settings, write):
    client, rounds = server.connect(), iter(range(10**6))
    client.expect_success("CONFIG", "SET", "latency-monitor-threshold", 1, *settings)

    def has_spiked():
        client.call("EVAL", f"for i = 1, 10000 do {write} end", 0, f"{{tag}}{next(rounds)}:")
        return client.call("LATENCY", "HISTORY", event).value

    wait_until(f"{event} has taken a millisecond", has_spiked)


def test_latency_knows_the_end_of_a_rewrite(server):
    client, megabytes = server.connect(), itertools.count(step=4)
    client.expect_success("CONFIG", "SET", "latency-monitor-threshold", 1, "appendonly", "yes")

    def has_spiked():
        await_info(client, "aof_rewrite_in_progress:0", "aof_rewrite_scheduled:0")
        if client.call("LATENCY", "HISTORY", "aof-rename").value:
            return True
        # Removing the old files takes longer each time, however quick the disk is.
        client.expect_success("SET", "key", b"x" * (next(megabytes) << 20))
        client.call("BGREWRITEAOF")
        return False

    wait_until("aof-rename has taken a millisecond", has_spiked)
