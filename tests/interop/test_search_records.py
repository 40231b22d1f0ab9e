"""What Redis's search module leaves in snapshots and logs is skipped, with a warning."""

import re
import string
import struct
import subprocess
from pathlib import Path

import pytest

from support.fleet import Node
from support.servers import running
from support.wire import encode, flatten

RECORDINGS = Path(__file__).parent.parent / "fixtures/modules/redis-8.8"
LETTERS = f"{string.ascii_uppercase}{string.ascii_lowercase}{string.digits}-_"
BEFORE_KEYS, AFTER_KEYS = 1, 2


def number(value):
    return b"\x81" + value.to_bytes(8)


def stored(item):
    """A module's items. Text gets the NUL that search stores with it."""
    match item:
        case int():
            return b"\x02" + number(item)
        case float():
            return b"\x04" + struct.pack("<d", item)
        case bytes():
            return b"\x05" + number(len(item)) + item
        case str():
            return stored(item.encode() + b"\0")
    return b"".join(map(stored, item))


def state(name, version, *items):
    bits = sum(LETTERS.index(letter) << 6 * place for place, letter in enumerate(name[::-1]))
    return b"\xf7" + number(bits << 10 | version) + stored(items) + b"\0"


def snapshot(before, after=b""):
    return b"REDIS0011" + before + b"\xfe\0\0\3key\5value" + after + b"\xff" + bytes(8)


def counted(*items):
    return [len(items), items]


def index(name, version):
    """An index with every kind of field and option that the version has."""

    def since(first, *items):
        return items if version >= first else ()

    def field(types, *items, options=0):
        return ["field", since(18, 1, "$.path"), types, options, 2**64 - 1, items]

    def vector(algorithm, *items):
        return field(16, since(20, 16), algorithm, 0, 4, 2, since(21, 0), items)

    text, tag, shape = [0, 1.0], [2, b","], since(23, 1)
    fields = [field(1, text), field(2), field(8, tag), field(1, text, tag, shape, options=0x10)]
    fields += since(23, field(32, shape))
    if version < 25:
        fields += [vector(0, 100, 1024), vector(1 if version < 22 else [2, 1, 0], 9, 16, 200, 10)]
    else:
        fields += [vector(0), vector([2, 1, 0], 16, 200, 10, 0.01, since(27, 1))]
        fields += [vector([2, 3, 1024], 0, 32, 200, 0, 10, 0.01)]
    rule = ["JSON", counted("a:", "b:"), [1, "@n > 1"], 0, [1, "score"], 0, 1.0, 0, since(24, 0)]
    words = [counted(b"the"), counted(["big", counted("~1", "~2")])]
    return [name, 0x15B, counted(*fields), rule, words, 0, counted("alias")]


@pytest.fixture
def skipped(slotwise_program, tmp_path):
    """Starts from a file, and gives the number of keys and the names in the log's warnings."""

    def load(contents, file="dump.rdb", *options):
        (tmp_path / file).write_bytes(contents)
        with running([*slotwise_program, *options], tmp_path) as server:
            warnings = [line for line in server.output().splitlines() if "Skipping" in line]
            names = [re.findall(r" name=(.*)", line) or ["?"] for line in warnings]
            return Node(server).run("DBSIZE"), [name for (name,) in names]

    return load


def test_the_records_of_redis_stack(skipped):
    assert skipped((RECORDINGS / "constructed-search-empty-records.rdb").read_bytes()) == (3, [])
    keys, names = skipped((RECORDINGS / "constructed-search-one-index.rdb").read_bytes())
    assert (keys, names) == (3, ["idx"])


@pytest.mark.parametrize("version", range(17, 28))
def test_each_index_and_dictionary_is_named(skipped, version):
    indexes = counted(index("shop", version), index("two\nlines", version))
    before = state("scdtype00", 1, BEFORE_KEYS) + state("ft_index0", version, BEFORE_KEYS, indexes)
    after = state("scdtype00", 1, AFTER_KEYS, counted(["slang", counted(["lol", 1.0])], ["b", 0]))
    assert skipped(snapshot(before, after)) == (1, ["shop", r"two\nlines", "slang", "b"])


def test_a_form_from_the_future_is_skipped_too(skipped):
    indexes = state("ft_index0", 99, BEFORE_KEYS, 2**60, "shop", 0.5)
    assert skipped(snapshot(indexes)) == (1, ["shop", "?"])


def test_the_state_of_another_module_stops_the_start(slotwise_program, tmp_path):
    (tmp_path / "dump.rdb").write_bytes(snapshot(state("graphdata", 1, BEFORE_KEYS)))
    command = [slotwise_program[0], "--check", tmp_path / "dump.rdb"]
    check = subprocess.run(command, capture_output=True, text=True)
    assert check.returncode == 1 and "graphdata" in check.stdout


def test_the_commands_in_a_log(skipped):
    lines = (
        "_FT._CREATEIFNX shop SCHEMA a TEXT; MULTI; SET a 1; ft.aliasadd all shop; EXEC; SET b 1"
    )
    log = b"".join(encode(flatten(line.split())) for line in lines.split(";"))
    options = "--appendonly", "yes", "--aof-load-errors", "refuse"
    assert skipped(log, "appendonly.aof", *options) == (2, ["shop", "all"])
