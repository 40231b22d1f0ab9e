"""The filters, sketches and top-k lists of Slotwise 0.1.0 have other hashes than Redis's, and go on
answering as they did there.

The fixtures came from `python test_legacy_filters.py SERVER`. Never record them again.
"""

import json
import shutil
import sys
from pathlib import Path

import pytest

from support.module_values import items_of
from support.recordings import command_of, matches, read_lines
from support.servers import running
from support.wire import Reply, encode, flatten, show
from test_append_only import LOGGING, rewrite

FIXTURES = Path(__file__).parents[1] / "fixtures/modules/slotwise-0.1.0"
FOLDERS = ["snapshot", "log-of-snapshot", "log-of-commands"]
WITH_OLD_HASHES = {f"{name}.1.rdb" for name in ("bloom", "cuckoo", "count-min", "top-k")}
"""The fixtures of `test_module_types.py` that hold such values."""

KINDS = ["bloom", "fixed", "implied", "cuckoo", "tiny", "sketch", "likely", "top"]


def writes(prefix):
    """The filters are so crowded that some items are false positives, which are not logged."""
    bloom, fixed, implied, cuckoo, tiny, sketch, likely, top = (prefix + kind for kind in KINDS)
    yield ["BF.RESERVE", bloom, 0.5, 10, "EXPANSION", 9, "EXPANSION", 2]
    yield ["BF.INSERT", fixed, "CAPACITY", 30, "ERROR", 0.2, "NONSCALING", "ITEMS", "a"]
    yield ["CF.RESERVE", cuckoo, 33, "BUCKETSIZE", 4, "EXPANSION", 2]
    yield ["CF.INSERT", tiny, "CAPACITY", 4, "ITEMS", ["a"] * 9]
    yield from (["CMS.INITBYDIM", key, 10, 3] for key in (sketch, "weights"))
    yield ["CMS.INITBYPROB", likely, 0.1, 0.12499999999]
    yield ["TOPK.RESERVE", top, 5, 4, 3, 0.9]
    yield from additions(prefix, range(40))
    yield ["BF.MADD", implied, "a", "b"]
    yield ["CMS.MERGE", sketch, 2, sketch, "weights", "WEIGHTS", 2, 1]


def additions(prefix, items):
    for item in items:
        yield from (["BF.ADD", prefix + kind, item] for kind in ("bloom", "fixed"))
        yield ["CF.ADDNX", prefix + "cuckoo", item]
        yield ["CF.DEL", prefix + "cuckoo", item * 7]
        yield ["CMS.INCRBY", prefix + "sketch", item, item]
        yield ["TOPK.INCRBY", prefix + "top", item % 9, 3]


def questions(prefix):
    items = list(range(60))
    yield from (["BF.MEXISTS", prefix + kind, items] for kind in ("bloom", "fixed"))
    yield ["BF.INFO", prefix + "bloom"]
    yield ["CF.MEXISTS", prefix + "cuckoo", items]
    yield ["CF.INFO", prefix + "cuckoo"]
    yield ["CMS.QUERY", prefix + "sketch", items]
    yield ["TOPK.LIST", prefix + "top", "WITHCOUNT"]
    yield from additions(prefix, range(40, 52))
    yield from (["DUMP", prefix + kind] for kind in KINDS)


def assert_answers_as_before(connection, file="replies.jsonl"):
    for command, expected in read_lines(FIXTURES / file):
        reply = connection.call(command_of(command))
        if command[0] == "DUMP":
            assert items_of(reply.value) == items_of(*command_of([expected])), command
        else:
            assert matches(expected, reply), show(command_of(command))


def write_log(folder, commands, version=b"0014", fields=""):
    """An AOF as 0.1.0 wrote it, unless it gets another snapshot version or more manifest fields."""
    (folder := folder / "appendonlydir").mkdir()
    (folder / "base").write_bytes(b"REDIS" + version + b"\xff" + bytes(8))
    (folder / "increment").write_bytes(b"".join(encode(flatten(command)) for command in commands))
    manifest = f"file base seq 1 type b\nfile increment seq 1 type i{fields}\n"
    (folder / "appendonly.aof.manifest").write_text(manifest)


def assert_has_rediss_hashes(connection, key):
    assert b"hashwidth:64" in connection.call("BF.DEBUG", key).value[1].value


@pytest.mark.parametrize("folder", FOLDERS)
def test_they_answer_as_before_whatever_the_settings(slotwise_program, folder):
    options = ["--bf-initial-size", "5", "--cf-bucket-size", "1"] + LOGGING * (folder != "snapshot")
    with running([*slotwise_program, *options], FIXTURES / folder) as server:
        assert_answers_as_before(server.connect())


@pytest.mark.parametrize("preamble", [None, "yes", "no"], ids=["as-written", "rdb", "commands"])
def test_old_and_new_ones_keep_their_hashes_in_one_log(slotwise_program, preamble):
    with running([*slotwise_program, *LOGGING], FIXTURES / "log-of-snapshot") as server:
        connection = server.connect()
        connection.expect_success("BF.ADD", "new", "a")
        connection.expect_success("CMS.INITBYDIM", "new sketch", 5, 5)
        sketch = connection.call("DUMP", "new sketch")
        if preamble:
            rewrite(connection, preamble)
        with running([*slotwise_program, *LOGGING], server.folder) as restarted:
            connection = restarted.connect()
            assert_answers_as_before(connection)
            assert_has_rediss_hashes(connection, "new")
            assert connection.call("DUMP", "new sketch") == sketch


def test_their_chunks_load(server):
    assert_answers_as_before(server.connect(), "chunks.jsonl")


@pytest.mark.parametrize(
    ("version", "fields"), [(b"0014", " startoffset 0"), (b"0011", "")], ids=["8.8", "7.2"]
)
def test_a_log_of_redis_is_not_taken_for_one_of_theirs(slotwise_program, tmp_path, version, fields):
    write_log(tmp_path, [["BF.ADD", "k", "a"]], version, fields)
    with (
        running([*slotwise_program, *LOGGING], tmp_path) as server,
        running([*slotwise_program, *LOGGING], server.folder) as restarted,
    ):
        assert_has_rediss_hashes(server.connect(), "k")
        assert_has_rediss_hashes(restarted.connect(), "k")


def recorded(reply: Reply):
    if reply.is_aggregate:
        return [recorded(item) for item in reply.value]
    if not isinstance(reply.value, bytes):
        return reply.value
    text = reply.value.decode("latin-1")
    return {"$": text, "+": {"status": text}, "-": {"error": text}}[reply.kind]


def write_lines(name, connection, commands):
    with (FIXTURES / name).open("w") as file:
        for command in map(flatten, commands):
            words = [word.decode("latin-1") for word in command]
            print(json.dumps([words, recorded(connection.call(command))]), file=file)


def chunk_loads(connection, prefix, key):
    iterator = 0
    while (chunk := connection.call(f"{prefix}.SCANDUMP", key, iterator).value)[0].value:
        iterator = chunk[0].value
        yield [f"{prefix}.LOADCHUNK", f"copy of {key}", iterator, chunk[1].value]
    yield ["DUMP", f"copy of {key}"]


def record(program):
    for folder, preamble in (("log-of-snapshot", "yes"), ("log-of-commands", "no")):
        with running([program, *LOGGING]) as server:
            connection = server.connect()
            connection.pipeline([*map(flatten, writes("base:"))])
            rewrite(connection, preamble)
            connection.pipeline([*map(flatten, writes("later:"))])
            shutil.copytree(server.folder / "appendonlydir", FIXTURES / folder / "appendonlydir")
            connection.expect_success("SAVE")
            (FIXTURES / "snapshot").mkdir(exist_ok=True)
            shutil.copy(server.folder / "dump.rdb", FIXTURES / "snapshot")
            write_lines("replies.jsonl", connection, [*questions("base:"), *questions("later:")])
            loads = [*chunk_loads(connection, "BF", "base:bloom")]
            loads += chunk_loads(connection, "CF", "base:cuckoo")
            write_lines("chunks.jsonl", connection, loads)


if __name__ == "__main__":
    record(*sys.argv[1:])
