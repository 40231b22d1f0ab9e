"""All features run at once, and then every copy of the data must equal the primary's.

A seed fixes what each client sends, though not how the clients interleave.
"""

import os
import time
from itertools import chain

import pytest

from differential import Draw
from soak import workload
from soak.clients import Clients
from support.contents import differences
from support.fleet import Fleet
from support.servers import wait_until
from support.wire import Reply

FIRST_SEED, _, LAST_SEED = os.environ.get("SOAK_SEEDS", "0").partition("-")
ROUNDS = int(os.environ.get("SOAK_ROUNDS", "2"))
STEPS = int(os.environ.get("SOAK_STEPS", "500"))
WRITERS = 4

POLICIES = ("volatile-lru", "allkeys-lfu", "volatile-ttl", "allkeys-random", "allkeys-lru")
LOGGING = {"appendonly": "yes", "auto_aof_rewrite_percentage": 0}
IDLE = {"rdb_bgsave_in_progress": 0, "aof_rewrite_in_progress": 0, "aof_rewrite_scheduled": 0}


@pytest.fixture
def programs(slotwise_program, pytestconfig):
    """By number of shards."""
    if pytestconfig.option.against_redis:
        pytest.skip("Redis lacks the built-in modules")
    return {str(shards): [slotwise_program[0], "--shards", str(shards)] for shards in (1, 3, 16)}


def disturb(d, clients, primary, replica, newcomer, preamble):
    """Starts each kind of background work while the clients write."""

    def rewrite_logs():
        for node in (primary, replica):
            node.configure(aof_use_rdb_preamble=preamble)
            node.run("BGREWRITEAOF")

    def evict():
        info = primary.info()
        data = int(info["used_memory"]) - int(info["mem_not_counted_for_evict"])
        primary.configure(maxmemory=data - 200_000, maxmemory_policy=d.choice(POLICIES))

    def stop_evicting():
        primary.configure(maxmemory=0)

    def cut_link():
        replica.run("CLIENT", "KILL", "TYPE", "master")

    events = [
        (d.uniform(0.2, 0.4), evict),
        (d.uniform(0.5, 0.7), stop_evicting),
        (d.uniform(0.1, 0.9), rewrite_logs),
        (d.uniform(0.1, 0.9), lambda: primary.call("BGSAVE", "SCHEDULE")),
        (d.uniform(0.1, 0.9), lambda: newcomer.run("REPLICAOF", "127.0.0.1", primary.port)),
        (d.uniform(0.1, 0.9), cut_link),
    ]
    for share, event in sorted(events, key=lambda timed: timed[0]):
        clients.wait_until_played(share)
        event()


def outlast_short_lives():
    deadline = time.time() + (workload.LONGEST_LIFE + 1) / 1000
    wait_until("the last short life is over", lambda: time.time() > deadline)


def comparable_contents(node):
    """As in Redis, a score of -0 becomes 0 when a load packs a sorted set that has shrunk."""
    found, minus_zero, zero = node.contents(), Reply("$", b"-0"), Reply("$", b"0")
    for database, key in found.keys() - {"functions"}:
        expiry, value = found[database, key]
        if not (isinstance(value, Reply) and value.is_aggregate and minus_zero in value.value):
            continue
        node.run("SELECT", database)
        if node.run("TYPE", key) == "zset":
            pairs = ((member, zero if s == minus_zero else s) for member, s in value.pairs())
            found[database, key] = expiry, value.holding(chain.from_iterable(pairs))
    return found


def play_round(fleet, primary, replica, seed, preamble):
    d = Draw(seed)
    newcomer = fleet.start(d.one_of("1", "16"))
    primary.configure(repl_diskless_sync=d.one_of("yes", "no"))
    # Half of the writers keep to a few families, whose keys then reach deeper states.
    focus = ["streams", *d.sample(workload.CORE, 2)]
    plans = [
        workload.pipelines(focus if writer % 2 else workload.CORE, seed * WRITERS + writer, STEPS)
        for writer in range(WRITERS)
    ]
    clients = Clients(primary.port, plans)
    with clients.playing(seed):
        disturb(d, clients, primary, replica, newcomer, preamble)
    outlast_short_lives()
    for node in (replica, newcomer):
        node.catch_up_with(primary)
    for node in (primary, replica):
        node.wait_for(**IDLE, aof_last_bgrewrite_status="ok", rdb_last_bgsave_status="ok")
    primary.run("SAVE")

    copies = {
        "the replica": replica,
        "the replica that joined under load": newcomer,
        "the snapshot": fleet.start("3", primary.server.folder),
        "the log": fleet.start("16", primary.server.folder, **LOGGING),
        "the replica's log": fleet.start("1", replica.server.folder, **LOGGING),
    }
    expected = comparable_contents(primary)
    report = [
        f"{name} at {difference}"
        for name, copy in copies.items()
        for difference in differences(comparable_contents(copy), expected)
    ]
    # A command that fails on a copy is a difference too, even if a full sync then hides it.
    report += [
        f"{name} logs {line}"
        for name, copy in copies.items()
        for line in copy.server.output().splitlines()
        if "fails" in line or "cannot apply" in line
    ]
    if report:
        pytest.fail("\n".join([f"with aof-use-rdb-preamble {preamble}:", *report]), pytrace=False)


@pytest.mark.parametrize("seed", range(int(FIRST_SEED), int(LAST_SEED or FIRST_SEED) + 1))
def test_every_copy_equals_the_primary(programs, seed):
    with Fleet(programs) as fleet:
        primary, replica = fleet.pair(("16", "3"), **LOGGING)
        replica.wait_for(**IDLE, aof_enabled=1)
        for number in range(ROUNDS):
            with Fleet(programs) as of_this_round:
                preamble = ("no", "yes")[(seed + number) % 2]
                play_round(of_this_round, primary, replica, seed << 16 | number, preamble)
        assert primary.syncs()[0] == 1 + ROUNDS
        info = primary.info()
        assert int(info["evicted_keys"]) > 0
        assert int(info["expired_keys"]) > 0
