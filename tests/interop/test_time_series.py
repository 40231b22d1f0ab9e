"""The TS commands through redis-py, with keys on different shards."""

import math
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest
import redis

from support import real_modules
from support.servers import running, wait_until

# At four shards, each of these is on another.
A, B, C, D = "b", "c", "d", "a"


def connect(server, **options):
    return closing(redis.Redis("127.0.0.1", server.port, decode_responses=True, **options))


@pytest.fixture
def client(server):
    with connect(server, protocol=2) as connection:
        yield connection


@pytest.fixture(params=[2, 3])
def ts(server, request):
    """Gives the same shapes in both protocols."""
    with connect(server, protocol=request.param, legacy_responses=False) as connection:
        yield connection.ts()


def add_rule(client, source, destination, aggregator="sum"):
    client.ts().create(source, duplicate_policy="last")
    client.ts().create(destination)
    client.ts().createrule(source, destination, aggregator, 10)


def test_writing(ts):
    assert ts.create(A, retention_msecs=100, uncompressed=True, chunk_size=128, labels={"x": "1"})
    assert (ts.get(A), ts.info(A).duplicate_policy) == (None, "block")
    assert (ts.add(A, 1, 1.5), ts.incrby(A, 2, timestamp=2), ts.decrby(A, 1, timestamp=2)) == (
        1,
        2,
        2,
    )
    assert ts.add(B, "*", 7) == ts.get(B)[0] > 1_600_000_000_000
    added, blocked, missing, early = ts.madd([(A, 3, 9), (A, 3, 8), (C, 1, 1), (B, 1, 1)])
    assert (added, early) == (3, 1)
    assert "BLOCK" in str(blocked)
    assert "not a TSDB key" in str(missing)
    for policy, kept in [("first", 9), ("max", 9), ("sum", 14), ("min", 5), ("last", 5)]:
        ts.add(A, 3, 5, on_duplicate=policy)
        assert ts.get(A) == [3, kept]
    assert ts.delete(A, 1, 1) == 1
    assert ts.range(A, "-", "+") == [[2, 2.5], [3, 5]]

    ts.alter(A, duplicate_policy="last", ignore_max_time_diff=5, ignore_max_val_diff=1)
    assert [ts.add(A, 8, 6), ts.add(A, 8, 6.5), ts.add(A, 14, 6.5)] == [3, 8, 14]
    info = ts.info(A)
    assert (info.total_samples, info.first_timestamp, info.last_timestamp) == (4, 2, 14)
    assert (info.retention_msecs, info.chunk_size, info.labels) == (100, 128, {"x": "1"})
    assert ts.client.type(A) == "TSDB-TYPE"


def test_ranges(ts):
    ts.create(A)
    ts.madd([(A, 15, 1), (A, 17, 4), (A, 33, "nan"), (A, 51, 3), (A, 53, 5)])
    assert ts.revrange(A, 17, "+", count=2) == [[53, 5], [51, 3]]
    assert math.isnan(ts.range(A, 33, 33)[0][1])
    assert ts.range(A, "-", "+", filter_by_ts=[53, 15, 16]) == [[15, 1], [53, 5]]
    assert ts.range(A, "-", "+", filter_by_min_value=4, filter_by_max_value=4) == [[17, 4]]

    def buckets(aggregator, **options):
        return ts.range(A, 7, 100, aggregation_type=aggregator, bucket_size_msec=10, **options)

    assert buckets(["min", "avg", "count"]) == [[10, 1, 2.5, 2], [50, 3, 4, 2]]
    assert buckets("max", align="start") == [[7, 1], [17, 4], [47, 5]]
    assert buckets("max", bucket_timestamp="~") == [[15, 4], [55, 5]]
    assert buckets("last", empty=True) == [[10, 4], [20, 4], [30, 4], [40, 4], [50, 5]]
    assert buckets("countNaN") == [[30, 1]]


def test_searching(ts):
    ts.add(A, 1, 1, labels={"kind": "heat", "room": "hall", "floor": "1"})
    ts.add(B, 1, 3, labels={"kind": "heat", "room": "big den", "floor": "1"})
    ts.add(C, 2, 5, labels={"kind": "heat"})
    ts.create(D, labels={"kind": "damp", "room": "hall"})
    for filters, keys in {
        "kind=heat": {A, B, C},
        "kind=(heat,damp,heat);room=hall": {A, D},
        "kind=heat;room=": {C},
        "kind=heat;room!=": {A, B},
        "kind=heat;room!=(hall,attic)": {B, C},
        "room=big den": {B},
        "kind=none": set(),
    }.items():
        assert sorted(ts.queryindex(filters.split(";"))) == sorted(keys), filters

    assert ts.mget(["room=hall"], select_labels=["floor"]) == {
        A: [{"floor": "1"}, [1, 1]],
        D: [{"floor": None}, []],
    }
    assert ts.mrange("-", "+", ["kind=heat", "room="], with_labels=True) == {
        C: [{"kind": "heat"}, {"aggregators": []}, [[2, 5]]]
    }
    grouped = ts.mrevrange("-", "+", ["kind=heat"], with_labels=True, groupby="kind", reduce="avg")
    assert grouped == {"kind=heat": [{"kind": "heat"}, {"reducers": ["avg"]}, [[2, 5], [1, 2]]]}
    grouped = ts.mrange(
        "-", "+", ["kind=heat"], select_labels=["kind", "room"], groupby="floor", reduce="sum"
    )
    assert grouped == {"floor=1": [{"kind": None, "room": None}, {"reducers": ["sum"]}, [[1, 4]]]}


def test_compaction(ts):
    ts.create(A)
    ts.create(B, labels={"x": "1"})
    assert ts.createrule(A, B, "avg", 10, 5)
    assert (ts.info(A).rules, ts.info(B).source_key) == ({B: [10, "AVG", 5]}, A)
    ts.madd([(A, 5, 1), (A, 6, 2), (A, 15, 4)])
    assert (ts.get(B), ts.get(B, latest=True)) == ([5, 1.5], [15, 4])
    ts.add(A, 7, 6)
    assert ts.revrange(B, "-", "+", latest=True) == [[15, 4], [5, 3]]
    ts.delete(A, 5, 6)
    assert ts.mrange("-", "+", ["x=1"], latest=True)[B][-1] == [[5, 6], [15, 4]]
    assert ts.mget(["x=1"], latest=True)[B][-1] == [15, 4]
    assert ts.deleterule(A, B)
    ts.add(A, 100, 1)
    assert (ts.range(B, "-", "+"), ts.info(A).rules, ts.info(B).source_key) == ([[5, 6]], {}, None)


def test_a_source_and_its_compaction_change_together(server, client):
    """Each round links a new pair of keys while its writer is already at work."""

    def write(source):
        with connect(server) as writer:
            for start in range(0, 600, 60):
                pipeline = writer.ts().pipeline(transaction=False)
                for time in range(start, start + 60, 10):
                    pipeline.add(source, time, time)
                pipeline.execute()

    with ThreadPoolExecutor(1) as pool:
        for number in range(12):
            source, destination = f"source:{number}", f"destination:{number}"
            client.ts().create(source, labels={"round": number})
            client.ts().create(destination, labels={"round": number})
            writing = pool.submit(write, source)
            client.ts().createrule(source, destination, "sum", 10)
            while not writing.done():
                compacted, raw = client.ts().mget([f"round={number}"])
                closed = compacted[destination][1]
                assert closed is None or closed == raw[source][1] - 10
            writing.result()


def test_rules_hold_in_transactions_pipelines_and_scripts(client):
    def commands(source, destination):
        yield from (["TS.CREATE", key] for key in (source, destination))
        yield ["TS.CREATERULE", source, destination, "AGGREGATION", "sum", 10]
        yield ["TS.MADD", source, 1, 2, source, 11, 3]

    for number, transaction in enumerate([True, False] * 4):
        source, destination = f"s{number}", f"d{number}"
        pipeline = client.pipeline(transaction=transaction)
        for command in commands(source, destination):
            pipeline.execute_command(*command)
        pipeline.execute()
        client.eval("return redis.call('TS.ADD', KEYS[1], 21, 4)", 1, source)
        moving = (
            "redis.call('RENAME', KEYS[1], KEYS[2]) return redis.call('TS.ADD', KEYS[2], 31, 5)"
        )
        client.eval(moving, 2, source, f"moved{number}")
        assert client.ts().range(destination, "-", "+") == [(0, 2), (10, 3), (20, 4)]


def test_a_script_on_one_shard_is_refused_only_for_a_rule_that_exists(client):
    script = client.script_load("return redis.call(unpack(ARGV))")

    def undeclared(*command):
        return client.evalsha(script, 1, "{b}", *command)

    client.config_set("script-key-scope", "declared")
    add_rule(client, "{b}raw", B)
    for command in (["TS.ADD", "{b}raw", 1, 1], ["RENAME", "{b}raw", "{b}new"]):
        with pytest.raises(redis.ResponseError, match="script-key-scope"):
            undeclared(*command)

    client.ts().deleterule("{b}raw", B)
    client.ts().create("{b}sums")
    client.ts().createrule("{b}raw", "{b}sums", "sum", 10)
    undeclared("TS.MADD", "{b}raw", 1, 2, "{b}raw", 11, 3)
    assert client.ts().range("{b}sums", "-", "+") == [(0, 2)]
    with pytest.raises(redis.ResponseError, match="script-key-scope"):
        undeclared("RENAME", "{b}raw", "{b}new")

    client.set("{b}raw", "text")
    assert undeclared("RENAME", "{b}raw", "{b}new") == "OK"


def test_only_links_between_shards_take_a_loan(client):
    def loans(*command):
        def total():
            return sum(shard["loans"] for shard in shards())

        def shards():
            return [value for value in client.info("shards").values() if isinstance(value, dict)]

        first, second = total(), total()
        client.execute_command(*command)
        return (total() - second) - (second - first)

    add_rule(client, A, B)
    add_rule(client, "{tag}raw", "{tag}sums")
    assert loans("TS.ADD", A, 1, 1) > 0
    assert loans("TS.RANGE", B, "-", "+") == 0
    assert loans("TS.ADD", C, 1, 1) == 0
    assert loans("TS.ADD", "{tag}raw", 1, 1) == 0
    script = client.script_load("return redis.call('TS.ADD', KEYS[1], 2, 1)")
    assert loans("EVALSHA", script, 1, C) == 0
    assert loans("EVALSHA", script, 1, A) > 0


def test_the_compaction_policy_gives_each_new_series_its_rules(client):
    script = client.script_load("return redis.call('TS.ADD', KEYS[1], 1, 2, 'LABELS', 'x', 1)")
    client.evalsha(script, 1, "before")
    client.config_set("ts-compaction-policy", "sum:10m:0;max:1s:1d:5m")
    client.set(f"{A}_MAX_1000_5", "taken")
    client.ts().add(A, 1, 2, labels={"x": "1"})
    client.evalsha(script, 1, B)
    client.pipeline().execute_command("TS.INCRBY", C, 2, "TIMESTAMP", 1, "LABELS", "x", 1).execute()
    client.ts().create(D)
    client.ts().madd([(key, 11, 1) for key in (A, B, C, D, "before")])
    assert client.ts().mget(["aggregation=SUM", "time_bucket=10", "x=1"]) == [
        {f"{key}_SUM_10": [{}, 0, 2]} for key in (A, B, C)
    ]
    assert client.ts().queryindex(["aggregation=MAX"]) == [f"{B}_MAX_1000_5", f"{C}_MAX_1000_5"]
    assert client.ts().info(f"{B}_MAX_1000_5").retention_msecs == 86_400_000
    assert (client.get(f"{A}_MAX_1000_5"), client.ts().info(D).rules) == ("taken", [])


def test_a_log_replays_alike_under_other_settings(slotwise_program):
    program = [*slotwise_program, "--appendonly", "yes"]
    with running(program) as first, connect(first, protocol=2) as client:
        client.ts().add(B, 1, 1)
        client.config_set("ts-duplicate-policy", "sum", "ts-compaction-policy", "sum:10m:0")
        for time in (1, 1, 11):
            client.ts().add(A, time, 2)
        with (
            running([*program, "--ts-compaction-policy", "max:1s:0"], first.folder) as second,
            connect(second, protocol=2) as client,
        ):
            assert sorted(client.keys()) == [A, f"{A}_SUM_10", B]
            assert client.ts().range(f"{A}_SUM_10", "-", "+", latest=True) == [(0, 4), (10, 2)]


def test_a_rule_follows_its_keys(client):
    ts = client.ts()
    source, destination = "{tag}raw", "{tag}sums"
    add_rule(client, source, destination)
    for number in range(12):
        if number % 2:
            client.rename(source, source := f"raw{number}")
        else:
            client.renamenx(destination, destination := f"sums{number}")
        ts.add(source, number * 10, number)
    expected = [(number * 10, number) for number in range(11)]
    assert ts.range(destination, "-", "+") == expected

    client.copy(source, A)
    ts.add(A, 500, 1)
    assert (ts.info(A).rules, ts.range(destination, "-", "+")) == ([], expected)

    ts.add(source, 120, 0)
    assert ts.get(destination) == (110, 11)

    client.restore(source, 0, client.dump(source), replace=True)
    assert (ts.info(source).rules, ts.info(destination).source_key) == ([], None)
    ts.createrule(source, destination, "sum", 10)

    client.delete(destination)
    ts.create(destination)
    assert ts.info(source).rules == []
    ts.add(source, 130, 0)
    assert ts.get(destination) is None


@pytest.mark.parametrize("form", ["snapshot", "log", "rewritten log"])
def test_rules_and_labels_survive_a_restart(slotwise_program, form):
    logging = ["--appendonly", "yes", "--aof-use-rdb-preamble", "no"]
    options = [] if form == "snapshot" else logging
    with (
        running([*slotwise_program[:1], "--shards", "1", *options]) as first,
        connect(first) as client,
    ):
        add_rule(client, A, B)
        client.ts().alter(B, labels={"x": "1"})
        client.ts().madd([(A, 1, 2), (A, 11, 3), (A, 12, 4)])
        if form == "snapshot":
            client.save()
        elif form == "rewritten log":
            client.bgrewriteaof()
            wait_until("it is rewritten", lambda: not client.info()["aof_rewrite_in_progress"])
        with (
            running([*slotwise_program, *options], first.folder) as second,
            connect(second, protocol=2) as client,
        ):
            client.ts().add(A, 21, 1)
            assert client.ts().mrange("-", "+", ["x=1"]) == [{B: [{}, [(0, 2), (10, 7)]]}]


@pytest.mark.parametrize("preamble", ["yes", "no"])
def test_redis_loads_a_rewritten_log_with_its_rules(slotwise_program, redis_program, preamble):
    if not real_modules.is_available("REDISTIMESERIES"):
        pytest.skip("REDISTIMESERIES is not set")
    logging = ["--appendonly", "yes", "--aof-use-rdb-preamble", preamble]
    with running([*slotwise_program, *logging]) as ours, connect(ours) as client:
        add_rule(client, A, B)
        client.ts().alter(B, labels={"x": "1"})
        client.ts().madd([(A, 1, 2), (A, 11, 3)])
        client.bgrewriteaof()
        wait_until("it is rewritten", lambda: not client.info()["aof_rewrite_in_progress"])
        client.ts().add(A, 12, 4)
        with (
            running([*redis_program, *real_modules.arguments(), *logging], ours.folder) as theirs,
            connect(theirs, protocol=2) as client,
        ):
            client.ts().add(A, 21, 1)
            assert client.ts().mrange("-", "+", ["x=1"]) == [{B: [{}, [(0, 2), (10, 7)]]}]


def test_labels_are_found_however_keys_come_and_go(server):
    rng = random.Random(1)
    keys = [f"key{number}" for number in range(8)]
    with connect(server, protocol=2) as zero, connect(server, protocol=2, db=1) as one:
        for _ in range(400):
            client, key, other = rng.choice([zero, one]), rng.choice(keys), rng.choice(keys)
            labels = ["LABELS", "x", rng.choice("12")]
            commands = [
                *[["TS.CREATE", key, *labels]] * 6,
                ["TS.ALTER", key, *labels],
                ["TS.ALTER", key, "LABELS"],
                ["DEL", key],
                ["SET", key, "text"],
                ["PEXPIREAT", key, 1],
                ["RENAME", key, other],
                ["MOVE", key, int(client is zero)],
                ["COPY", key, other, "REPLACE"],
                ["RESTORE", other, 0, client.dump(key) or "", "REPLACE"],
                ["FLUSHDB"] if rng.random() < 0.2 else ["SWAPDB", 0, 1],
            ]
            with suppress(redis.ResponseError):
                client.execute_command(*rng.choice(commands))
            series = client.scan_iter(_type="TSDB-TYPE", count=100)
            expected = [key for key in series if client.ts().info(key).labels == {"x": "1"}]
            assert client.ts().queryindex(["x=1"]) == sorted(expected)


def test_expired_and_evicted_series_are_not_found(client):
    for key in (A, B):
        client.ts().create(key, labels={"x": "1"})
    client.pexpire(A, 1)
    wait_until("it expires", lambda: client.ts().queryindex(["x=1"]) == [B])
    client.config_set("maxmemory-policy", "allkeys-random", "maxmemory", 1)
    wait_until("it is evicted", lambda: client.ts().queryindex(["x=1"]) == [])


def test_a_search_needs_the_right_to_read_all_that_it_finds(server, client):
    client.ts().add("open", 1, 1, labels={"x": "1", "y": "1"})
    client.ts().add("secret", 1, 1, labels={"x": "1"})
    client.execute_command("ACL SETUSER guest on >word +@timeseries +select %R~open %W~secret")
    with connect(server, protocol=2, username="guest", password="word") as guest:
        assert guest.ts().mget(["y=1"]) == [{"open": [{}, 1, 1]}]
        assert guest.ts().queryindex(["x=1"]) == ["open", "secret"]
        for command in ["TS.MGET FILTER x=1", "TS.MRANGE - + FILTER x=1"]:
            with pytest.raises(redis.ResponseError, match="doesn't have read permission"):
                guest.execute_command(command)
        with pytest.raises(redis.exceptions.NoPermissionError):
            guest.ts().createrule("secret", "open", "sum", 1)


def test_events_and_watches_include_the_compaction(server, client):
    client.config_set("notify-keyspace-events", "Kdg")
    with client.pubsub() as events, client.pipeline() as watcher:
        events.psubscribe("__keyspace@0__:*")
        assert events.get_message(timeout=10)["type"] == "psubscribe"
        add_rule(client, A, B)
        watcher.watch(B)
        client.ts().madd([(A, 1, 1), (A, 11, 1)])
        watcher.multi()
        with pytest.raises(redis.WatchError):
            watcher.ping().execute()
        client.ts().incrby(A, 1, timestamp=11)
        client.ts().decrby(A, 1, timestamp=11)
        client.ts().delete(A, 1, 1)
        client.ts().alter(A, retention_msecs=5)
        client.ts().deleterule(A, B)
        expected = f"""{A} create, {B} create, {A} createrule:src, {B} createrule:dest,
            {B} add:dest, {A} add, {A} add, {A} incrby, {A} decrby, {A} del, {A} alter,
            {A} deleterule:src, {B} deleterule:dest"""
        for key, event in map(str.split, expected.split(",")):
            message = events.get_message(timeout=10)
            assert (message["channel"], message["data"]) == (f"__keyspace@0__:{key}", f"ts.{event}")
