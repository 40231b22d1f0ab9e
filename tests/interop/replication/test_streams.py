"""Redis follows a primary that has entries on disk and moves dead letters."""

import pytest


@pytest.mark.usefixtures("slotwise_only")
def test_a_replica_follows_entries_on_disk_and_dead_letters(fleet, peer):
    primary = fleet.start("slotwise")
    primary.configure(stream_max_memory=1, stream_dead_letter="jobs 1 :dead")
    primary.run("XGROUP", "CREATE", "jobs", "g", "$", "MKSTREAM")
    for number in range(1, 501):
        primary.run("XADD", "jobs", number, "task", "x" * number)
    primary.run("XREADGROUP", "GROUP", "g", "ann", "COUNT", 300, "STREAMS", "jobs", ">")
    replica = fleet.replica_of(primary, peer)

    primary.run("XNACK", "jobs", "g", "FATAL", "IDS", 2, 7, 400, "FORCE")
    primary.run("XAUTOCLAIM", "jobs", "g", "bob", 0, 0, "COUNT", 50)
    primary.run("XREADGROUP", "GROUP", "g", "bob", "COUNT", 5, "CLAIM", 0, "STREAMS", "jobs", ">")
    replica.assert_copies(primary)
    assert replica.run("XLEN", "jobs:dead") == 301
    assert primary.syncs() == (1, 0)
    assert int(primary.info()["stream_disk_reads"]) > 0
