"""Every built-in module's type survives each way in which data is stored, copied or sent.

A new type needs a row in `SAMPLES`, and a fixture: `python test_module_types.py NAME SERVER`.
"""

import shlex
import shutil
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import pytest

from support.servers import running, wait_until
from test_append_only import LOGGING, rewrite
from test_legacy_filters import WITH_OLD_HASHES, write_log

FIXTURES = Path(__file__).parents[1] / "fixtures/modules"

LEGACY = {"json.1.rdb"}
"""Fixtures that the same writes no longer make. The `test_legacy_*` files load them."""


class Sample(NamedTuple):
    """Commands, one a line, whose main key is `k`."""

    type_name: str
    writes: str
    """Once there is a fixture of their result, they must not change."""
    later_writes: str
    """They show up any state that the reads do not."""
    reads: str
    unlinking: str = ""
    """They end the links between the keys, which DUMP and COPY leave out."""


def items(first, last):
    return " ".join(f"item{number}" for number in range(first, last))


def numbers(count):
    return " ".join(str(number * 37 % 41) for number in range(count))


def vectors(first, last):
    return "\n".join(
        f"""VADD k REDUCE 3 VALUES 4 {n} {last} {n * 37 % 41} -9 e{n} M 4 SETATTR '{{"n":{n}}}'"""
        for n in range(first, last)
    )


SAMPLES = {
    "json": Sample(
        "ReJSON-RL",
        """JSON.SET k $ '{"z":[1,2.0,1e-300,18446744073709551615],"s":"é\\n","t":true,"o":{}}'\n"""
        "JSON.NUMINCRBY k $.z[:2] 0.1\nJSON.TOGGLE k t\nJSON.ARRINSERT k z 0 null [[]]\n"
        """JSON.MERGE k $.o '{"b":1,"a":2}'\nJSON.MSET k $.o.c -3 other $ 1\n"""
        "JSON.SET other $ [0.1,7] FPHA BF16\nJSON.DEL k $..b",
        """JSON.NUMMULTBY k $.z[2] 3\nJSON.ARRPOP k z 1\nJSON.STRAPPEND k s '"x"'""",
        "JSON.GET k\nJSON.TYPE k $..*\nJSON.GET other",
    ),
    "bloom": Sample(
        "MBbloom--",
        f"BF.RESERVE k 0.01 10 EXPANSION 3\nBF.MADD k {items(0, 50)}",
        f"BF.MADD k {items(40, 200)}",
        f"BF.INFO k CAPACITY\nBF.CARD k\nBF.MEXISTS k {items(0, 300)}",
    ),
    "cuckoo": Sample(
        "MBbloomCF",
        f"CF.RESERVE k 32 EXPANSION 2\nCF.INSERT k ITEMS {items(0, 90)} item1\nCF.DEL k item2",
        f"CF.INSERTNX k ITEMS {items(80, 200)}\nCF.DEL k item3",
        f"CF.COUNT k item1\nCF.MEXISTS k {items(0, 300)}",
    ),
    "count-min": Sample(
        "CMSk-TYPE",
        "CMS.INITBYDIM k 10 3\nCMS.INITBYDIM other 10 3\nCMS.INCRBY other a 5 b 70000 c 1\n"
        "CMS.INCRBY k a 1 d 2\nCMS.MERGE k 2 k other WEIGHTS 2 3",
        "CMS.INCRBY k a 1 e 9\nCMS.MERGE k 2 k other",
        f"CMS.INFO k\nCMS.QUERY k a b c d e {items(0, 20)}",
    ),
    "top-k": Sample(
        "TopK-TYPE",
        f"TOPK.RESERVE k 5 4 3 0.9\nTOPK.INCRBY k a 30 b 20 7 10\nTOPK.ADD k {items(0, 50)}",
        f"TOPK.INCRBY k c 25 item1 15\nTOPK.ADD k {items(0, 50)}",
        f"TOPK.INFO k\nTOPK.LIST k WITHCOUNT\nTOPK.COUNT k {items(0, 50)}",
    ),
    "t-digest": Sample(
        "TDIS-TYPE",
        f"TDIGEST.CREATE k COMPRESSION 10\nTDIGEST.ADD k {numbers(100)}\nTDIGEST.CDF k 5\n"
        f"TDIGEST.ADD k {numbers(30)}\nTDIGEST.CREATE other\nTDIGEST.ADD other -7",
        f"TDIGEST.ADD k {numbers(50)}\nTDIGEST.ADD other 9\nTDIGEST.MERGE k 1 other",
        "TDIGEST.QUANTILE k 0 0.3 0.5 0.9 1\nTDIGEST.INFO k\nTDIGEST.RANK other 0",
    ),
    "series": Sample(
        "TSDB-TYPE",
        "TS.CREATE k RETENTION 99999999999 CHUNK_SIZE 48 DUPLICATE_POLICY SUM IGNORE 3 0.5 "
        "LABELS x 1 y z\nTS.CREATE other ENCODING UNCOMPRESSED LABELS x 1\n"
        "TS.CREATERULE k other AGGREGATION twa 1000 10\n"
        "TS.MADD k 10 1 k 20 1 k 30 2.5 k 300 -0.1 k 20000 nan k 9000000 7 k 9000000000 8\n"
        "TS.MADD k 9000000020 nan k 9000000030 1 k 9000000040 3 k 9000000050 2",
        "TS.MADD k 9000002000 4 k 20 5\nTS.DEL k 30 30",
        "TS.MRANGE - + LATEST WITHLABELS FILTER x=1",
        "TS.DELETERULE k other",
    ),
    "vector-set": Sample(
        "vectorset",
        f"{vectors(0, 60)}\nVREM k e7\nVSETATTR k e8 ''\nVADD other VALUES 2 1 -1 a BIN",
        f"{vectors(50, 90)}\nVREM k e0\nVADD other VALUES 2 1 1 b BIN",
        "VSIM k ELE e1 EF 5 COUNT 5 WITHSCORES WITHATTRIBS FILTER .n%2\nVLINKS k e2\nVEMB other a",
    ),
}

pytestmark = pytest.mark.parametrize("name", SAMPLES)


def play(connection, commands):
    return [connection.expect_success(shlex.split(line)) for line in commands.splitlines()]


def keys(connection):
    return sorted(key.value for key in connection.call("KEYS", "*").value)


def state(connection, name):
    assert connection.call("TYPE", "k").value.decode() == SAMPLES[name].type_name
    dumps = {key: connection.call("DUMP", key) for key in keys(connection)}
    return play(connection, SAMPLES[name].reads), dumps


def assert_alike(original, copy, name):
    """Both hold the same, and go on doing so under the same writes."""
    before = state(original, name)
    assert state(copy, name) == before
    replies = play(original, SAMPLES[name].later_writes)
    assert state(copy, name) == before
    assert play(copy, SAMPLES[name].later_writes) == replies
    assert state(copy, name) == state(original, name) != before


@pytest.fixture
def start(slotwise_program):
    with ExitStack() as servers:
        yield lambda *options, data=None: servers.enter_context(
            running([*slotwise_program, *options], data)
        )


def filled(server, name):
    connection = server.connect()
    play(connection, SAMPLES[name].writes)
    return connection


def test_a_snapshot(server, start, name):
    original = filled(server, name)
    original.expect_success("SAVE")
    assert_alike(original, start("--shards", "3", data=server.folder).connect(), name)


def test_dump_and_restore(server, start, name):
    original, copy = filled(server, name), start().connect()
    for key in keys(original):
        copy.expect_success("RESTORE", key, 0, original.call("DUMP", key).value)
    play(original, SAMPLES[name].unlinking)
    assert_alike(original, copy, name)


def test_copy(server, name):
    original, copy = filled(server, name), server.connect()
    for key in keys(original):
        original.expect_success("COPY", key, key, "DB", 1)
    copy.expect_success("SELECT", 1)
    play(original, SAMPLES[name].unlinking)
    assert_alike(original, copy, name)


@pytest.mark.parametrize("preamble", [None, "yes", "no"], ids=["as-written", "rdb", "commands"])
def test_the_append_only_log(start, name, preamble):
    server = start(*LOGGING)
    original = filled(server, name)
    original.expect_success("EXPIRE", "k", 1000)
    if preamble:
        rewrite(original, preamble)
    copy = start(*LOGGING, "--shards", "3", data=server.folder).connect()
    assert copy.call("PEXPIRETIME", "k") == original.call("PEXPIRETIME", "k")
    assert_alike(original, copy, name)


@pytest.mark.parametrize("route", ["full-sync", "stream"])
def test_replication(start, name, route):
    primary = start("--repl-diskless-sync-delay", "0")
    original = filled(primary, name) if route == "full-sync" else primary.connect()
    copy = start("--shards", "3", "--replicaof", "127.0.0.1", str(primary.port)).connect()
    wait_until("the link is up", lambda: b"master_link_status:up" in copy.call("INFO").value)
    if route == "stream":
        play(original, SAMPLES[name].writes)
    original.expect_success("SET", "last", 1)
    wait_until("all has arrived", lambda: copy.call("GET", "last").value == b"1")
    copy.expect_success("REPLICAOF", "NO", "ONE")
    assert_alike(original, copy, name)


def test_what_earlier_releases_stored(start, name, tmp_path):
    """It loads, and their logs still replay to it."""
    fixtures = [path for path in FIXTURES.glob(f"{name}.*.rdb") if path.name not in LEGACY]
    assert fixtures
    for fixture in fixtures:
        shutil.copy(fixture, tmp_path / "dump.rdb")
        if fixture.name in WITH_OLD_HASHES:
            write_log(tmp_path, map(shlex.split, SAMPLES[name].writes.splitlines()))
            original = start(*LOGGING, data=tmp_path).connect()
        else:
            original = filled(start(), name)
        assert_alike(original, start(data=tmp_path).connect(), name)


def record(name, program):
    """Adds a fixture beside those of the type's earlier forms."""
    number = 1 + len(list(FIXTURES.glob(f"{name}.*.rdb")))
    with running([program]) as server:
        filled(server, name).expect_success("SAVE")
        shutil.copy(server.folder / "dump.rdb", FIXTURES / f"{name}.{number}.rdb")


if __name__ == "__main__":
    record(*sys.argv[1:])
