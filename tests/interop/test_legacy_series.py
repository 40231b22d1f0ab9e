"""The time series of Slotwise 0.1.0 are converted as they load, and answer as they did there.

Their folder of fixtures came from `python test_legacy_series.py SERVER`.
Never record them again.
"""

import json
import shutil
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from support.recordings import read_lines
from support.servers import running
from support.wire import flatten
from test_append_only import LOGGING, rewrite

FIXTURES = Path(__file__).parents[1] / "fixtures/modules/slotwise-0.1.0-series"
AGGREGATORS = "avg sum min max range count countnan countall first last std.p var.s twa"


def writes(prefix):
    """The open bucket has a NaN. Without one, `countnan` now has a LATEST of 0, as in Redis."""
    source, odd, quiet = prefix + "source", prefix + "odd", prefix + "quiet"
    yield ["TS.CREATE", source, "CHUNK_SIZE", 48, "LABELS", "all", 1]
    for name in AGGREGATORS.split():
        yield ["TS.CREATE", prefix + name, "UNCOMPRESSED", "LABELS", "all", 1]
        yield ["TS.CREATERULE", source, prefix + name, "AGGREGATION", name, 100, 7]
    for step in range(60):
        yield ["TS.ADD", source, step * 9, "nan" if step % 11 == 3 else step * 37 % 41 / 7]
    # Redis reads these otherwise, or refuses them.
    yield ["TS.ADD", odd, 1, ".5", "RETENTION", 10, "LABELS", "all", 1, "encoding", "utf8"]
    yield ["TS.MADD", odd, 9, "+1", "missing", 1, 1, odd, 15, "007"]
    yield ["TS.ALTER", odd, "RETENTION", 0]
    yield ["TS.CREATE", quiet, "LABELS", "all", 1, "IGNORE", 5, 5]
    yield from (["TS.INCRBY", quiet, 1, "TIMESTAMP", time] for time in range(3))


def questions():
    everything = ["TS.MRANGE", "-", "+", "LATEST", "WITHLABELS", "FILTER", "all=1"]
    yield everything
    for key in ("base:source", "later:source"):
        yield ["TS.MADD", key, 560, 3, key, 700, 1, key, 701, "nan"]
    yield everything


def flat(reply):
    """Numbers are spelled as in Redis now, and some aggregates round as they do there."""
    if reply.is_aggregate:
        return [len(reply.value), *(leaf for item in reply.value for leaf in flat(item))]
    with suppress(ValueError):
        return [float(reply.value)]
    return [reply.value.decode()]


def about(leaf):
    return pytest.approx(leaf, rel=1e-12, nan_ok=True) if isinstance(leaf, float) else leaf


def assert_answers_as_before(connection):
    for command, expected in zip(questions(), read_lines(FIXTURES / "replies.jsonl"), strict=True):
        assert flat(connection.call(command)) == [*map(about, expected)]


@pytest.mark.parametrize("folder", ["snapshot", "log-of-commands"])
def test_their_files_load(slotwise_program, folder):
    program = slotwise_program + ([] if folder == "snapshot" else [*LOGGING])
    with running([*program, "--ts-retention-policy", "1"], FIXTURES / folder) as server:
        assert_answers_as_before(server.connect())


def test_an_open_bucket_keeps_its_line_across_nan(slotwise_program, tmp_path):
    expected = [
        4,
        2,
        10.0,
        0.28069884607264683,
        2,
        8999010.0,
        6.999613392118632,
        2,
        8999999010.0,
        7.988333278828828,
        2,
        9000000010.0,
        2.7916666666666665,
    ]
    shutil.copy(FIXTURES.parent / "time-series.1.rdb", tmp_path / "dump.rdb")
    with running(slotwise_program, tmp_path) as server:
        reply = server.connect().call("TS.RANGE", "other", "-", "+", "LATEST")
        assert flat(reply) == pytest.approx(expected, rel=1e-12)


def test_they_are_saved_in_rediss_form(slotwise_program):
    with running(slotwise_program, FIXTURES / "snapshot") as server:
        connection = server.connect()
        assert connection.call("DUMP", "base:odd").value.startswith(b"\x07\x81M \xc1\xf96\x0f")
        connection.expect_success("SAVE")
        with running(slotwise_program, server.folder) as restarted:
            assert_answers_as_before(restarted.connect())


def record(program):
    with running([program, *LOGGING]) as server:
        connection = server.connect()
        connection.pipeline([*map(flatten, writes("base:"))])
        rewrite(connection, "no")
        connection.pipeline([*map(flatten, writes("later:"))])
        shutil.copytree(server.folder / "appendonlydir", FIXTURES / "log-of-commands/appendonlydir")
        connection.expect_success("SAVE")
        (FIXTURES / "snapshot").mkdir()
        shutil.copy(server.folder / "dump.rdb", FIXTURES / "snapshot")
        replies = (json.dumps(flat(connection.call(command))) for command in questions())
        (FIXTURES / "replies.jsonl").write_text("\n".join([*replies, ""]))


if __name__ == "__main__":
    record(*sys.argv[1:])
