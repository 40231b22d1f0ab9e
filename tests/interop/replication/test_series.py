"""A replica's series equal its primary's, whichever is Redis, and whatever its settings."""

from random import Random

import pytest

from support import real_modules
from support.module_values import series_items_of

SETTINGS = [
    *(
        "ts-compaction-policy",
        "avg:20m:0;twa:30m:90m:7m;std.s:50m:0",
        "ts-encoding",
        "uncompressed",
    ),
    *("ts-retention-policy", 500, "ts-duplicate-policy", "sum", "ts-chunk-size-bytes", 64),
]


def write(primary, random, times):
    for time in times:
        key = f"series:{random.randrange(1 + time // 100)}"
        primary.run("TS.ADD", key, time, random.gauss(0, 9), "LABELS", "kind", "test")
        primary.run("TS.MADD", key, max(0, time - random.randrange(25)), 1, "missing", 1, 1)
        if time % 40 == 0:
            primary.run("TS.INCRBY", f"counter:{time}", 2, "TIMESTAMP", time)
            primary.run("TS.DEL", key, max(0, time - 9), max(0, time - 5))


def state(node):
    keys = sorted(node.run("KEYS", "*"))
    dumps = {key: series_items_of(node.connection.call("DUMP", key).value) for key in keys}
    # Redis's record of a compaction's last sample can be out of date.
    return {key: items[:5] + items[7:] for key, items in dumps.items()}


@pytest.mark.parametrize("kinds", ["slotwise slotwise-3", "slotwise redis", "redis slotwise"])
def test_a_sync_and_then_the_stream(fleet, kinds):
    if "redis" in kinds and not real_modules.is_available("REDISTIMESERIES"):
        pytest.skip("REDISTIMESERIES is not set")
    primary, replica = (
        fleet.launch(kind, "repl-diskless-sync-delay 0", *real_modules.arguments())
        for kind in kinds.split()
    )
    # Redis's stream leaves a new series to the replica's settings.
    for node in (primary, replica) if kinds.startswith("redis") else (primary,):
        node.run("CONFIG", "SET", SETTINGS)
    random = Random(1)
    write(primary, random, range(0, 250, 2))
    replica.follow(primary.port)
    replica.catch_up_with(primary)
    write(primary, random, range(250, 500, 2))
    replica.catch_up_with(primary)
    assert (state(replica), primary.syncs()) == (state(primary), (1, 0))
    assert "series:3_TWA_30_7" in state(replica)
