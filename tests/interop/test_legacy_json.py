"""Slotwise 0.1.0 stored documents as text, and its writes had other effects than Redis's. Its files
give the documents that it had.

The fixtures came from `python test_legacy_json.py SERVER`. Never record them again.
"""

import json
import shutil
import sys
from pathlib import Path

import pytest

from differential import Draw
from differential.module_families.json import document, number, packing, path, value
from support.servers import running
from support.wire import flatten
from test_append_only import LOGGING, rewrite

FIXTURES = Path(__file__).parents[1] / "fixtures/modules/slotwise-0.1.0-json"

START = """{"a":1,"a,b":2," s":3,"s":4,"l":[1,2,3],"e":[],"u":18446744073709551614,"t":[true,false],
    "f":[0.5,46.53125],"x":9.441375732421875e-05,"o":{"l":[[5],[6]],"a":0}}"""

# Under Redis's rules, each of these has another effect on START, or fails.
WRITES = [
    ["JSON.DEL", "$.a"],
    ["JSON.DEL", "$.l[0,0]"],
    ["JSON.FORGET", "$..l[-3]"],
    ["JSON.MERGE", "$", '{"a":null}'],
    ["JSON.SET", "$.*", 0],
    ["JSON.SET", '$[" s"]', 0],
    ["JSON.SET", "$.l[::-2]", 0],
    ["JSON.SET", "$.l[?(!(@==2))]", 0],
    ["JSON.SET", "$[?(@.*!=1)]", 0],
    ["JSON.SET", "$.l[?(@==$.a)]", 0],
    ["JSON.SET", "$", '{"a":[1.1,7],"b":[2049]}', "FPHA", "FP16"],
    ["JSON.SET", "$", "[" * 128 + "]" * 128],
    ["JSON.MSET", "$.n", "{}", "KEY", "$.n.a", 1],
    ["JSON.NUMINCRBY", "$.f[0]", 0.001],
    ["JSON.NUMINCRBY", "$.u", 1],
    ["JSON.NUMMULTBY", '$["s","s"]', 2],
    ["JSON.TOGGLE", "$.t[0,-2]"],
    ["JSON.ARRAPPEND", "$.e", 46.53125],
    ["JSON.ARRINSERT", '$["l","l"]', -1, 9],
    ["JSON.ARRPOP", '$["l","l"]'],
    ["JSON.ARRTRIM", "$.l", 0, -9],
]


def random_write(d):
    return d.one_of(
        [d.one_of("JSON.SET", "JSON.MERGE", "JSON.ARRAPPEND"), path(d), value(d)],
        [d.one_of("JSON.DEL", "JSON.CLEAR", "JSON.TOGGLE", "JSON.ARRPOP"), path(d)],
        ["JSON.NUMINCRBY", path(d), number(d)],
        ["JSON.STRAPPEND", path(d), '"z"'],
    )


def documents(connection):
    keys = sorted(key.value.decode() for key in connection.call("KEYS", "*").value)
    # Redis writes no plus sign in an exponent.
    return {k: connection.call("JSON.GET", k).value.decode().replace("e+", "e") for k in keys}


def recorded():
    return json.loads((FIXTURES / "documents.json").read_text())


@pytest.mark.parametrize("options", [[], LOGGING], ids=["snapshot", "log"])
def test_the_documents_are_as_they_were(slotwise_program, options):
    program = [*slotwise_program, *options, "--aof-load-errors", "refuse"]
    with running(program, FIXTURES) as server:
        assert documents(server.connect()) == recorded()


def test_the_sample_of_the_type_is_as_it_was(slotwise_program, tmp_path):
    shutil.copy(FIXTURES.parent / "json.1.rdb", tmp_path / "dump.rdb")
    with running(slotwise_program, tmp_path) as server:
        assert documents(server.connect()) == {
            "k": '{"z":[null,[[]],1.1,2.1,1e-300,18446744073709551615],'
            '"s":"é\\n","t":false,"o":{"a":2,"c":-3}}',
            "other": "[0.100097656,7.0]",
        }


@pytest.mark.parametrize("preamble", [None, "yes", "no"], ids=["as-written", "rdb", "commands"])
def test_later_writes_in_the_same_log_have_rediss_effects(slotwise_program, preamble):
    with running([*slotwise_program, *LOGGING], FIXTURES) as server:
        connection = server.connect()
        connection.expect_success("JSON.SET", "new", "$", "[1,2,3]")
        connection.expect_success("JSON.DEL", "new", "$[-9]")
        if preamble:
            rewrite(connection, preamble)
        with running([*slotwise_program, *LOGGING], server.folder) as restarted:
            assert documents(restarted.connect()) == recorded() | {"new": "[2,3]"}


def record(program):
    d = Draw(0)
    with running([program, *LOGGING]) as server:
        connection = server.connect()
        for base in ("base", "later"):
            for index in range(len(WRITES)):
                connection.expect_success("JSON.SET", f"{base}:{index}", "$", START)
            if base == "base":
                rewrite(connection, "yes")
        for key in (
            f"{base}:{index}" for base in ("base", "later") for index in range(len(WRITES))
        ):
            name, *args = WRITES[int(key.partition(":")[2])]
            connection.expect_success(name, key, [key if arg == "KEY" else arg for arg in args])
        for key in range(60):
            root = {name: document(d, 2) for name in "abc"}
            connection.call("JSON.SET", key, "$", json.dumps(root), packing(d))
            writes = (random_write(d) for _ in range(8))
            connection.pipeline([flatten(name, key, args) for name, *args in writes])
        connection.expect_success("SAVE")
        shutil.copytree(server.folder, FIXTURES, ignore=shutil.ignore_patterns("*.log"))
        (FIXTURES / "documents.json").write_text(json.dumps(documents(connection), indent=0) + "\n")


if __name__ == "__main__":
    record(*sys.argv[1:])
