"""CLUSTER MIGRATION, among Slotwise and Redis nodes.

Each primary announces the port of a gate, so a test can stop a migration at a known point.
"""

import itertools
import shutil
from contextlib import closing, contextmanager

import pytest

from support.certificates import certificates
from support.cluster import NODE_TIMEOUT, Cluster, slot_of, tag_in
from support.cluster_client import writing
from support.contents import differences
from support.fleet import plain
from support.gate import Gate
from support.servers import wait_until
from support.wire import Connection, encode, flatten

pytestmark = pytest.mark.xdist_group("atomic-migration")

SNAPSHOT_EOF = ("CLUSTER", "SYNCSLOTS", "SNAPSHOT-EOF")
STREAM_EOF = ("CLUSTER", "SYNCSLOTS", "STREAM-EOF")
FAR = 4_000_000_000_000
LIBRARY = "#!lua name=l{0}\nredis.register_function('f{0}', function() return 1 end)"
OFFSETS = itertools.count(0, 20)


def gated_cluster(fleet, primaries, replicas):
    cluster = Cluster(fleet, appendonly="yes", aof_use_rdb_preamble="no")
    for kind in primaries:
        gate = fleet.enter_context(closing(Gate()))
        node = cluster.start(kind, cluster_announce_port=gate.port)
        gate.lead_to(node.port)
        node.gate, node.peer_port = gate, gate.port
    cluster.form(list(cluster.nodes), [cluster.start(kind) for kind in replicas])
    return cluster


@pytest.fixture(scope="module")
def cluster(shared_fleet):
    primaries, replicas = ["slotwise", "slotwise-1", "redis"], ["redis", "slotwise-2", "slotwise-3"]
    cluster = gated_cluster(shared_fleet, primaries, replicas)
    cluster.by_name = dict(zip(["ours", "single", "redis"], cluster.nodes, strict=False))
    return cluster


class Move:
    """Twenty slots that no other test has used, on their way between two nodes."""

    def __init__(self, cluster, source, destination):
        self.cluster, self.source, self.destination = cluster, source, destination
        first = max(source.myself().slots, key=len).start + 1 + next(OFFSETS)
        self.slots = range(first, first + 20)
        self.tags = [tag_in(range(slot, slot + 1)) for slot in self.slots[:4]]
        self.tag = self.tags[0]

    def start(self):
        bounds = self.slots[0], self.slots[-1]
        self.id = self.destination.run("CLUSTER", "MIGRATION", "IMPORT", bounds)

    def status(self, node=None):
        [task] = (node or self.destination).run("CLUSTER", "MIGRATION", "STATUS", "ID", self.id)
        return dict(zip(task[::2], task[1::2], strict=True))

    def await_error(self, text, node=None):
        wait_until(f"the task fails with {text}", lambda: text in self.status(node)["last_error"])

    def finish(self):
        for node in (self.destination, self.source):
            wait_until(f"{node} completes", lambda n=node: self.status(n)["state"] == "completed")
        self.cluster.settle()
        assert self.cluster.owner(self.slots[0]) is self.destination

    def cancel(self):
        assert self.destination.run("CLUSTER", "MIGRATION", "CANCEL", "ID", self.id) == 1
        wait_until("the source has no task running", lambda: is_idle(self.source))

    @contextmanager
    def held_at(self, command):
        with self.source.gate.holding(*command) as hold:
            self.start()
            hold.wait()
            yield hold


def move(cluster, source, destination):
    return Move(cluster, cluster.by_name[source], cluster.by_name[destination])


def is_idle(node):
    tasks = node.run("CLUSTER", "MIGRATION", "STATUS", "ALL")
    return all(task[11] in ("completed", "failed", "canceled") for task in tasks)


def stored(node):
    """How many keys a node has, hidden ones included."""
    return int(node.info().get("db0", "keys=0,").removeprefix("keys=").split(",")[0])


def hidden(node):
    return stored(node) - node.run("DBSIZE")


def await_tidiness(cluster):
    """No node has a key outside its shard's slots, whether hidden or not."""
    for primary in cluster.primaries():
        slots = primary.myself().slots
        for node in [primary, *cluster.replicas_of(primary)]:

            def is_tidy(node=node, slots=slots):
                keys = node.run("KEYS", "*")
                own = [key for key in keys if any(slot_of(key) in it for it in slots)]
                return stored(node) == len(own)

            wait_until(f"{node} has only its own keys", is_tidy)


def fill(node, tag, has_modules):
    many = [f"m{n}" for n in range(600)]
    commands = [
        ["SET", "string", "v", "PXAT", FAR],
        ["SETRANGE", "long", 1_200_000, "x"],
        ["RPUSH", "list", 1, 2, 3],
        ["RPUSH", "big-list", ["x" * 2000] * 600],
        ["SADD", "set", many],
        ["ZADD", "zset", [[n / 3, name] for n, name in enumerate(many)]],
        ["HSET", "hash", "a", 1, "b", 2],
        ["HPEXPIREAT", "hash", FAR, "FIELDS", 1, "a"],
        ["HSET", "wide", [[name, name] for name in many]],
        ["HPEXPIREAT", "wide", FAR, "FIELDS", 1, "m7"],
        ["ARSET", "array", 5, "a", "b"],
        ["PFADD", "hll", many],
        *(["XADD", "stream", f"{n}-1", "f", n] for n in range(1, 5)),
        ["VADD", "vectors", "VALUES", 2, 1, 0.5, "v", "NOQUANT"],
    ]
    if has_modules:
        commands += [["JSON.SET", "json", "$", '{"a":[1]}'], ["TS.ADD", "series", 1, 2]]
        commands += [
            ["BF.ADD", "bloom", "a"],
            ["CF.ADD", "cuckoo", "a"],
            ["TOPK.RESERVE", "top", 2],
        ]
        commands += [["CMS.INITBYDIM", "sketch", 10, 2], ["TDIGEST.CREATE", "digest"]]
    for name, key, *rest in commands:
        node.run(name, tag + key, rest)
    node.run("XGROUP", "CREATE", tag + "stream", "g", 0)
    node.run("XREADGROUP", "GROUP", "g", "c", "COUNT", 2, "STREAMS", tag + "stream", ">")


def contents(node, tag):
    held = node.contents()
    return {k: v for k, v in held.items() if k == "functions" or k[1].startswith(tag.encode())}


# This comes first, while the log has no command of a module that this Redis lacks.
def test_a_destinations_log_loads_in_a_redis_outside_the_cluster(
    cluster, fleet, tmp_path, slotwise_only
):
    it = move(cluster, "redis", "ours")
    it.source.run("RPUSH", it.tag + "list", 1, 2)
    with it.held_at(SNAPSHOT_EOF):
        wait_until("the key arrives", lambda: hidden(it.destination))
        it.cancel()
    it.start()
    it.finish()
    shutil.copytree(it.destination.server.folder / "appendonlydir", tmp_path / "appendonlydir")
    loaded = fleet.start("redis", data=tmp_path, appendonly="yes")
    assert loaded.run("LRANGE", it.tag + "list", 0, -1) == ["1", "2"]
    assert sorted(loaded.run("KEYS", "*")) == sorted(it.destination.run("KEYS", "*"))
    assert "CRITICAL" not in loaded.server.output()


@pytest.mark.parametrize(
    "source, destination", [("ours", "redis"), ("redis", "ours"), ("ours", "single")]
)
def test_everything_moves_under_a_writer_and_stays_hidden_until_then(
    cluster, source, destination, pytestconfig
):
    it = move(cluster, source, destination)
    has_modules = destination == "single" and not pytestconfig.option.against_redis
    source, destination, tag = it.source, it.destination, it.tag
    [replica] = cluster.replicas_of(destination)
    fill(source, tag, has_modules)
    source.run("FUNCTION", "LOAD", LIBRARY.format(it.slots[0]))
    before = stored(destination)
    with writing(cluster, it.tags[1:]) as writer:
        source.run("SET", tag + "reprieved", 1, "PX", 1000)
        source.run("SET", tag + "clock", 1, "PX", 1200)
        with it.held_at(SNAPSHOT_EOF):
            # The destination hears of this only after the key's expiry has passed.
            was_in_time = source.run("PERSIST", tag + "reprieved")
            for command in (["MULTI"], ["INCR", tag + "n"], ["LPOP", tag + "big-list"], ["EXEC"]):
                source.run(*command)
            for node in (destination, replica):
                wait_until(f"{node} has keys", lambda node=node: stored(node) > before + 10)
                assert node.run("DBSIZE") == before
                assert node.run("KEYS", tag + "*") == []
            assert destination.call("GET", tag + "string").startswith("-MOVED")
            assert it.status()["state"] == "accumulate-buffer"
            wait_until("the expiry passes", lambda: not source.run("EXISTS", tag + "clock"))
            expected = contents(source, tag)
        it.finish()
    assert not writer.in_doubt and set(writer.client.refusals) <= {"MOVED"}
    assert destination.run("EXISTS", tag + "reprieved") == was_in_time
    replica.catch_up_with(destination)
    for node in (destination, replica):
        assert differences(contents(node, tag), expected) == []
    await_tidiness(cluster)
    if has_modules:
        # The next tests may give this node's keys to Redis.
        destination.run("DEL", destination.run("KEYS", tag + "*"))


def test_refusals_are_those_of_redis(cluster):
    def replies(node):
        own = max(node.myself().slots, key=len)[-1]
        [replica] = cluster.replicas_of(node)
        lines = ["IMPORT 1 2 3", "IMPORT a 2", "IMPORT 2 1", "IMPORT 1 16384", "IMPORT 1 2 2 3"]
        lines += [f"IMPORT {own} {own}", "IMPORT 0 16383", "X y", "CANCEL x", "CANCEL ID"]
        lines += ["CANCEL ID x", "STATUS x", "STATUS ID x", "STATUS ALL x"]
        found = [node.call("CLUSTER", "MIGRATION", line.split()) for line in lines]
        found.append(replica.call("CLUSTER", "MIGRATION", "IMPORT", 0, 0))
        found.append(node.call("TRIMSLOTS", "RANGES", 1, own, own).replace(str(own), "N"))
        found.append(node.call("TRIMSLOTS", "RANGES", 1, 8000, 8000))
        found.append(node.call("AUTH", "internal connection", "0" * 40))
        with closing(Connection(node.port)) as connection:
            found.append(plain(connection.call(*SNAPSHOT_EOF)))
            with pytest.raises(ConnectionError):
                connection.read()
        return found, [name for name in node.cluster_info() if "migration" in name]

    assert replies(cluster.by_name["ours"]) == replies(cluster.by_name["redis"])


@pytest.mark.parametrize("source", ["single", "redis"])
def test_an_import_that_is_cancelled_or_broken_leaves_no_keys(cluster, source):
    it = move(cluster, source, "ours")
    keys = [f"{it.tag}{n}" for n in range(6000)]
    it.source.run("MSET", [[key, 1] for key in keys])
    with it.held_at(SNAPSHOT_EOF):
        wait_until("the keys arrive", lambda: hidden(it.destination) == len(keys))
        for node in (it.source, it.destination):
            assert "active atomic" in node.call("CLUSTER", "SETSLOT", it.slots[0], "STABLE")
        again = it.destination.call("CLUSTER", "MIGRATION", "IMPORT", it.slots[0], it.slots[0])
        assert "overlapping import" in again
        it.cancel()
        assert it.status()["last_error"].startswith("Cancelled due to user request (state: accum")
    await_tidiness(cluster)
    with it.held_at(SNAPSHOT_EOF) as hold:
        it.source.run("DEL", keys[1:])
        it.source.run("INCR", keys[0])
        hold.breaks = True
    it.finish()
    assert it.status()["retries"] >= 1
    assert it.destination.run("MGET", keys[:2]) == ["2", None]
    await_tidiness(cluster)


def test_a_flush_or_a_pause_cancels_a_task(cluster):
    it = move(cluster, "ours", "single")
    it.source.run("SET", it.tag, 1)
    with it.held_at(SNAPSHOT_EOF):
        it.destination.run("CLIENT", "PAUSE", 20_000, "WRITE")
        it.await_error("Cancelled due to client pause requested")
        it.destination.run("CLIENT", "UNPAUSE")
    wait_until("the source is idle", lambda: is_idle(it.source))
    with it.held_at(SNAPSHOT_EOF):
        it.source.run("FLUSHALL")
        assert it.status(it.source)["state"] == "canceled"
    it.finish()
    assert it.destination.run("GET", it.tag) is None


@pytest.mark.parametrize("destination, breaks", [("redis", False), ("single", True)])
def test_a_source_takes_no_write_that_a_late_claim_would_lose(
    cluster, destination, breaks, slotwise_only
):
    it = move(cluster, "ours", destination)
    it.source.configure(cluster_slot_migration_write_pause_timeout=500)
    with writing(cluster, it.tags), it.held_at(STREAM_EOF) as hold:
        assert it.source.run("SET", tag_in(it.source.myself().slots[-1][-9:]), 1) == "OK"
        assert it.source.call("SET", it.tag, 1).startswith("-TRYAGAIN")
        assert it.source.run("GET", it.tag) is None
        hold.breaks, retries = breaks, it.status()["retries"]
        it.source.configure(cluster_slot_migration_write_pause_timeout=10_000)
        hold.is_over.set()
        it.finish()
    assert (it.status()["retries"] > retries) == breaks


def test_a_source_outlasts_a_destination_that_stalls_and_dies_with_its_claim_saved(
    fleet, slotwise_only
):
    cluster = gated_cluster(fleet, ["slotwise-2"], [])
    it = Move(cluster, cluster.nodes[0], cluster.add("slotwise-1"))
    source, destination = it.source, it.destination
    source.configure(cluster_slot_migration_write_pause_timeout=500, appendonly="no")
    with it.held_at(STREAM_EOF):
        before, other = int(source.info()["used_memory"]), tag_in(range(9000, 16384))
        for _ in range(100):
            source.run("SET", other, "x" * 200_000)
        assert source.call("SET", it.tag, 1).startswith("-TRYAGAIN")
        assert int(source.info()["used_memory"]) - before < 10_000_000
        epoch = int(source.cluster_info()["cluster_current_epoch"]) + 1
        destination.crash()
    with cluster.impatient():
        wait_until("the source gives up", lambda: source.call("SET", it.tag, "kept") == "OK")

    # The file is now as if the destination had died just before it could send its claim.
    file, (first, *_, last) = destination.server.folder / "nodes.conf", it.slots
    lines = {line[:40]: line.split() for line in file.read_text().splitlines()}
    lines[destination.id][6:] = [str(epoch), "connected", f"{first}-{last}"]
    lines[source.id][8:] = [f"0-{first - 1}", f"{last + 1}-16383"]
    file.write_text("".join(" ".join(words) + "\n" for words in lines.values()))
    destination.start_again()
    cluster.settle()
    assert cluster.owner(it.tag) is source
    assert source.run("GET", it.tag) == "kept"


def test_slots_stay_in_doubt_through_a_cancel_restarts_and_a_failover(fleet, slotwise_only):
    cluster = gated_cluster(fleet, ["slotwise-1", "redis"], ["slotwise-2"])
    source, destination, replica = cluster.nodes
    it = Move(cluster, source, destination)
    source.configure(cluster_slot_migration_write_pause_timeout=200)
    destination.configure(cluster_slot_migration_write_pause_timeout=60_000)
    source.run("SET", it.tag, 1)
    other = tag_in(source.myself().slots[-1][-9:])

    def assert_in_doubt(node):
        wait_until("other slots take writes", lambda: node.call("SET", other, 1) == "OK")
        assert node.run("CLUSTER", "MIGRATION", "CANCEL", "ALL") == 0
        assert node.call("INCR", it.tag).startswith("-TRYAGAIN")

    def has_plan(node):
        return it.id in (node.server.folder / "nodes.conf").read_text()

    with it.held_at(STREAM_EOF):
        assert_in_doubt(source)
        wait_until("the replica saves the plan", lambda: has_plan(replica))
        replica.catch_up_with(source)
        source.crash()
        source.start_again()
        assert_in_doubt(source)
        cluster.settle()
        replica.crash()
        replica.start_again()
        cluster.settle()
        with destination.frozen():
            source.crash()
            replica.run("CLUSTER", "FAILOVER", "TAKEOVER")
            assert replica.call("INCR", it.tag).startswith("-TRYAGAIN")
    wait_until("the doubt ends", lambda: is_idle(replica) and not has_plan(replica))

    # Redis starts from a file with a plan in it.
    assert has_plan(source)
    twin = Cluster(fleet).start("redis", data=source.server.folder)
    assert twin.id == source.id


@pytest.mark.parametrize("event", ["cancel", "restart"])
def test_a_destination_makes_no_claim_that_a_redis_source_no_longer_waits_for(
    fleet, event, slotwise_only
):
    cluster = gated_cluster(fleet, ["redis", "slotwise-1"], [])
    cluster.configure(cluster_slot_migration_write_pause_timeout=60_000)
    it = Move(cluster, *cluster.nodes)
    with it.held_at(STREAM_EOF):
        if event == "cancel":
            assert it.source.run("CLUSTER", "MIGRATION", "CANCEL", "ALL") == 1
        else:
            it.source.crash()
            it.source.start_again()
        wait_until("it takes a write", lambda: it.source.call("SET", it.tag, "kept") == "OK")
    it.finish()
    assert it.destination.run("GET", it.tag) == "kept"


def test_a_manual_failover_waits_for_the_imported_writes_that_are_running(fleet, slotwise_only):
    cluster = gated_cluster(fleet, ["slotwise-2", "slotwise-1"], ["slotwise-1"])
    destination, source, replica = cluster.nodes
    it = Move(cluster, source, destination)
    source.run("MSET", [[f"{it.tag}{n}", 1] for n in range(30_000)])
    it.start()
    wait_until("keys arrive", lambda: stored(destination))
    replica.run("CLUSTER", "FAILOVER")
    wait_until("the replica takes over", replica.is_primary)
    cluster.settle()
    assert replica.info()["sync_full"] == "0"


def test_a_destination_makes_no_claim_that_it_cannot_save(cluster, slotwise_only):
    it = move(cluster, "redis", "single")
    drafts = [it.destination.server.folder / f"nodes.conf.{end}" for end in ("new", "tmp")]
    with it.held_at(SNAPSHOT_EOF):
        for draft in drafts:
            wait_until("no draft is being written", lambda draft=draft: not draft.exists())
            draft.mkdir()
    try:
        it.await_error("cluster-config-file cannot be written")
        assert cluster.owner(it.tag) is it.source
    finally:
        for draft in drafts:
            draft.rmdir()
    it.finish()


def test_a_destination_makes_no_claim_that_would_lose_a_redis_sources_writes(
    cluster, slotwise_only
):
    it = move(cluster, "redis", "ours")
    cluster.configure(cluster_slot_migration_write_pause_timeout=500)
    with it.held_at(STREAM_EOF):
        it.source.run("SET", it.tag, "after the pause")
    it.await_error("may have resumed its writes")
    cluster.configure(cluster_slot_migration_write_pause_timeout=10_000)
    it.finish()
    assert it.destination.run("GET", it.tag) == "after the pause"


def test_slots_do_not_go_to_a_redis_that_lacks_their_module(cluster, slotwise_only):
    it = move(cluster, "ours", "redis")
    it.source.run("JSON.SET", it.tag, "$", "1")
    it.start()
    wait_until(
        "the source hears", lambda: it.source.run("CLUSTER", "MIGRATION", "STATUS", "ID", it.id)
    )
    it.await_error("may lack a module", it.source)
    it.cancel()
    assert it.source.run("JSON.DEL", it.tag) == 1


def test_an_import_stops_at_maxmemory(cluster, slotwise_only):
    it = move(cluster, "single", "ours")
    it.source.run("SET", it.tag, 1)
    it.destination.configure(maxmemory=1)
    it.start()
    it.await_error("do not fit in maxmemory")
    it.cancel()
    it.destination.configure(maxmemory=0)


def test_a_source_drops_a_destination_that_is_too_far_behind(cluster, slotwise_only):
    it = move(cluster, "single", "ours")
    [replica] = cluster.replicas_of(it.source)
    cluster.configure(cluster_node_timeout=60_000)
    with it.held_at(SNAPSHOT_EOF):
        it.source.configure(client_output_buffer_limit="replica 3mb 0 0")
        with it.destination.frozen():
            for _ in range(100):
                it.source.run("SET", it.tag, "x" * 1_000_000)
                replica.catch_up_with(it.source)
                if is_idle(it.source):
                    break
        assert "client-output-buffer-limit" in it.status(it.source)["last_error"]
        it.source.configure(client_output_buffer_limit="replica 256mb 64mb 60")
        it.cancel()
    it.source.run("DEL", it.tag)
    cluster.settle()
    cluster.configure(cluster_node_timeout=NODE_TIMEOUT)


def test_a_source_can_only_write_to_the_imported_slots(cluster, slotwise_only):
    it = move(cluster, "single", "ours")
    own = it.destination.tag()
    it.destination.run("SET", own, "kept")
    for command in (
        ["SET", own, "changed"],
        ["RENAME", own, it.tag],
        ["FLUSHALL"],
        ["EVAL", "return 1", 1, it.tag],
        ["CONFIG", "SET", "maxclients", 1],
        ["TRIMSLOTS", "RANGES", 1, 0, 16383],
    ):
        with it.held_at(SNAPSHOT_EOF) as hold:
            hold.inserted = encode(flatten(command))
        it.await_error(f"sent '{command[0].lower()}")
        it.cancel()
    assert it.destination.run("GET", own) == "kept"


def test_the_secret_opens_only_migration(cluster, slotwise_only):
    it = move(cluster, "ours", "single")
    it.start()
    it.finish()
    login = next(it for it in reversed(it.source.gate.greetings) if b"internal connection" in it)
    with closing(Connection(it.source.port)) as connection:
        connection.expect_success("AUTH", "internal connection", login.split()[-1])
        for line in (
            "GET a",
            "PSYNC ? -1",
            "CONFIG GET *",
            "CLUSTER MIGRATION CANCEL ALL",
            "MULTI",
        ):
            assert plain(connection.call(line.split())).startswith("-NOPERM"), line
        assert plain(connection.call("CLUSTER", "SYNCSLOTS", "CONF", "CAPA", "x")) == "OK"
        sync = connection.call("CLUSTER", "SYNCSLOTS", "SYNC", "0" * 40, 0, 0)
        assert "NODE-ID must come first" in plain(sync)


@pytest.mark.parametrize("destination", ["ours", "redis"])
def test_a_replica_that_is_promoted_in_mid_import_drops_the_keys(cluster, destination):
    it = move(cluster, "single", destination)
    [replica] = cluster.replicas_of(it.destination)
    it.source.run("SET", it.tag, 1)
    with it.held_at(SNAPSHOT_EOF):
        wait_until("the key arrives", lambda: hidden(replica))
        # It comes back empty, and so learns of the task from a full sync.
        replica.shut_down()
        replica.server.process.wait()
        shutil.rmtree(replica.server.folder / "appendonlydir")
        (replica.server.folder / "dump.rdb").unlink()
        replica.start_again()
        replica.catch_up_with(it.destination)
        wait_until("the key is hidden", lambda: hidden(replica))
        cluster.fail_over(replica, "TAKEOVER")
        assert it.status()["state"] == "canceled"
    await_tidiness(cluster)
    assert it.source.run("GET", it.tag) == "1"


def test_a_crash_in_mid_import_leaves_no_keys_and_one_after_it_loses_none(fleet):
    cluster = gated_cluster(fleet, ["slotwise-2", "slotwise-3"], [])
    it = Move(cluster, *cluster.nodes)
    it.source.run("RPUSH", it.tag, 1, 2)

    def restart():
        it.destination.crash()
        it.destination.start_again()
        cluster.settle()

    with it.held_at(SNAPSHOT_EOF):
        wait_until("the key arrives", lambda: hidden(it.destination))
        restart()
    await_tidiness(cluster)
    it.start()
    it.finish()
    restart()
    assert it.destination.run("LRANGE", it.tag, 0, -1) == ["1", "2"]


def test_slots_move_over_tls_and_past_a_password(fleet, tmp_path):
    ca, (cert, key), _ = certificates(tmp_path)
    files = {"tls_cert_file": cert, "tls_key_file": key, "tls_ca_cert_file": ca}
    cluster = Cluster(fleet, ["slotwise-1", "redis"], tls_cluster="yes", **files)
    cluster.configure(requirepass="secret")
    for source, destination in itertools.permutations(cluster.nodes):
        it = Move(cluster, source, destination)
        source.run("SET", it.tag, 1)
        it.start()
        it.finish()
        assert destination.run("GET", it.tag) == "1"
