"""A query merges a t-digest's buffer, so its later estimates depend on when it was asked."""

from random import Random

import pytest

from support import real_modules


def estimates(node):
    return node.run("TDIGEST.QUANTILE", "digest", [step / 50 for step in range(51)])


def observe(primary, replica, random):
    for _ in range(20):
        primary.run("TDIGEST.ADD", "digest", [random.gauss(0, 9) for _ in range(17)])
        estimates(random.choice([primary, replica]))


@pytest.mark.usefixtures("slotwise_only")
def test_replicas_and_the_log_merge_when_the_primary_does(fleet):
    primary, random = fleet.start("slotwise", appendonly="yes"), Random(1)
    primary.run("TDIGEST.CREATE", "digest", "COMPRESSION", 10)
    observe(primary, primary, random)
    replica = fleet.replica_of(primary, "slotwise-3")
    observe(primary, replica, random)
    replica.catch_up_with(primary)
    expected = estimates(primary)
    assert (estimates(replica), primary.syncs()) == (expected, (1, 0))
    primary.crash()
    primary.start_again()
    assert estimates(primary) == expected


def test_a_redis_replica_merges_when_the_primary_does(fleet):
    if not real_modules.is_available("REDISBLOOM"):
        pytest.skip("REDISBLOOM is not set")
    primary = fleet.launch("slotwise", "repl-diskless-sync-delay 0", *real_modules.arguments())
    replica, random = fleet.launch("redis", "", *real_modules.arguments()), Random(2)
    primary.run("TDIGEST.CREATE", "digest", "COMPRESSION", 10)
    observe(primary, primary, random)
    replica.follow(primary.port)
    observe(primary, primary, random)
    replica.catch_up_with(primary)
    assert estimates(replica) == estimates(primary)


@pytest.mark.usefixtures("slotwise_only")
def test_a_replayed_merge_also_merges_the_buffer_of_its_source(fleet):
    """The stream is then as Redis sends it, with no merge of its own. The estimate is Redis's."""
    primary, replica = fleet.pair(("slotwise", "slotwise-3"))
    primary.run("TDIGEST.CREATE", "s", "COMPRESSION", 5)
    primary.run("TDIGEST.ADD", "s", [1, 17, 35, 23, 34, 25, 23, 18, 38, 36, 11, 33])
    primary.run("TDIGEST.MERGE", "d", 1, "s")
    primary.run("TDIGEST.ADD", "s", [28, 24, 14, 25, 4, 1, 22, 11])
    replica.catch_up_with(primary)
    assert "tdigest.quantile" not in str(replica.run("INFO", "commandstats")).lower()
    assert float(replica.run("TDIGEST.QUANTILE", "s", 0.9)[0]) == pytest.approx(104 / 3)
