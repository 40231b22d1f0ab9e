"""Search's indexes in snapshots, logs and replication, in the forms of Redis's module."""

import string
import struct
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from support.fleet import Fleet, Node
from support.jobs import rewrite_log
from support.servers import running, wait_until
from support.wire import encode, flatten

RECORDINGS = Path(__file__).parent.parent / "fixtures/modules/redis-8.8"
LETTERS = f"{string.ascii_uppercase}{string.ascii_lowercase}{string.digits}-_"
BEFORE_KEYS, AFTER_KEYS = 1, 2


def number(value):
    return b"\x81" + value.to_bytes(8)


def stored(item, number=number):
    """A module's items. Text gets the NUL that search stores with it."""
    match item:
        case int():
            return b"\x02" + number(item)
        case float():
            return b"\x04" + struct.pack("<d", item)
        case bytes():
            return b"\x05" + number(len(item)) + item
        case str():
            return stored(item.encode() + b"\0", number)
    return b"".join(stored(part, number) for part in item)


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

    def field(name, types, *items):
        return [name, since(18, 1, f"$.{name}"), types, 0, 2**64 - 1, items]

    def vector(name, algorithm, *items):
        return field(name, 16, since(20, 16), algorithm, 0, 4, 2, since(21, 0), items)

    fields = [field("text", 1, 0, 2.0), field("n", 2), field("tag", 8, 6, b",")]
    fields += since(23, field("shape", 32, 1))
    if version < 25:
        hnsw = vector("graph", 1 if version < 22 else [2, 1, 0], 9, 12, 200, 10)
        fields += since(19, vector("flat", 0, 100, 1024), hnsw)
    else:
        fields += [vector("flat", 0), vector("graph", [2, 1, 0], 12, 200, 10, 0.01, since(27, 1))]
        fields += [vector("vamana", [2, 3, 1024], 8, 32, 200, 0, 10, 0.01)]
    key_type = "JSON" if version >= 18 else "HASH"
    rule = [key_type, counted("a:", "b:"), [1, "@n > 1"], 0, [1, "score"], 0, 1.0, 0, since(24, 0)]
    words = [counted(b"the"), counted(["big", counted("1", "2")], ["large", counted("1")])]
    # The flags from 0x4000 on say what kinds of field there are.
    return [name, 0xCC15B, counted(*fields), rule, words, 0, counted(f"{name}s")]


def pairs(items):
    return dict(zip(items[::2], items[1::2], strict=False))


@pytest.fixture
def started(slotwise_program, tmp_path):
    @contextmanager
    def start(contents, file="dump.rdb", *options):
        (tmp_path / file).write_bytes(contents)
        with running([*slotwise_program, *options], tmp_path) as server:
            yield Node(server)

    return start


def check(program, file, contents):
    file.write_bytes(contents)
    return subprocess.run([program[0], "--check", file], capture_output=True, text=True)


@pytest.mark.parametrize(("file", "names"), [("empty-records", []), ("one-index", ["idx"])])
def test_the_records_of_redis_stack(started, file, names):
    with started((RECORDINGS / f"constructed-search-{file}.rdb").read_bytes()) as node:
        assert (node.run("DBSIZE"), node.run("FT._LIST")) == (3, names)


@pytest.mark.parametrize("version", range(17, 28))
def test_each_version_of_an_index_loads(started, version):
    indexes = counted(index("shop", version), index("other", version))
    before = state("scdtype00", 1, BEFORE_KEYS) + state("ft_index0", version, BEFORE_KEYS, indexes)
    after = state("scdtype00", 1, AFTER_KEYS, counted(["slang", counted(["lol", 1.0])]))
    with started(snapshot(before, after)) as node:
        assert node.run("FT._LIST") == ["other", "shop"]
        assert node.run("FT.DICTDUMP", "slang") == ["lol"]
        info = pairs(node.run("FT.INFO", "shops"))
        fields = {field["attribute"]: field for field in map(pairs, info["attributes"])}
        assert (fields["text"]["WEIGHT"], info["stopwords_list"]) == ("2", ["the"])
        assert version < 19 or (fields["graph"]["dim"], fields["graph"]["M"]) == (4, 12)
        for n in 1, 2:
            if version < 18:
                node.run("HSET", f"b:{n}", "text", "big", "n", n)
            else:
                node.run("JSON.SET", f"b:{n}", "$", f'{{"text":"big","n":{n}}}')
        assert node.run("FT.SEARCH", "shops", "large", "NOCONTENT") == [1, "b:2"]


def test_an_index_is_saved_as_redis_saves_it(started):
    def shortest(value):
        if value < 1 << 14:
            return value.to_bytes() if value < 64 else (0x4000 | value).to_bytes(2)
        return b"\x80" + value.to_bytes(4) if value < 1 << 32 else number(value)

    items = BEFORE_KEYS, counted(index("shop", 26))
    with started(snapshot(state("ft_index0", 26, *items))) as node:
        node.run("SAVE")
        folder = Path(node.run("CONFIG", "GET", "dir")[1])
        assert stored(items, shortest) in (folder / "dump.rdb").read_bytes()


@pytest.mark.parametrize(
    ("record", "reason"),
    [
        (state("ft_index0", 99, BEFORE_KEYS, 0), "version 99 of module type 'ft_index0'"),
        (state("ft_index0", 26, BEFORE_KEYS, 2**60, "shop", 0.5), "lacks an item"),
        (state("graphdata", 1, BEFORE_KEYS), "graphdata"),
    ],
    ids=["later", "damaged", "foreign"],
)
def test_a_check_names_a_state_that_cannot_load(slotwise_program, tmp_path, record, reason):
    outcome = check(slotwise_program, tmp_path / "dump.rdb", snapshot(record))
    assert outcome.returncode == 1 and reason in outcome.stdout


def test_a_check_accepts_an_index(slotwise_program, tmp_path):
    record = state("ft_index0", 26, BEFORE_KEYS, counted(index("shop", 26)))
    assert check(slotwise_program, tmp_path / "dump.rdb", snapshot(record)).returncode == 0


def test_the_commands_in_a_log_of_redis(started):
    lines = """_FT._CREATEIFNX shop SCHEMA a TEXT; MULTI; HSET x a red b 1; ft.aliasadd all shop;
        EXEC; _FT._ALTERIFNX shop SCHEMA ADD b NUMERIC; _FT._CREATEIFNX old SCHEMA a TAG;
        _FT._DROPINDEXIFX old _FORCEKEEPDOCS"""
    log = b"".join(encode(flatten(line.split())) for line in lines.split(";"))
    options = "--appendonly", "yes", "--aof-load-errors", "refuse"
    with started(log, "appendonly.aof", *options) as node:
        assert node.run("FT._LIST") == ["shop"]
        assert node.run("FT.SEARCH", "all", "red @b:[1 1]", "NOCONTENT") == [1, "x"]


def fill(node):
    node.run("FT.CREATE", "shop", "PREFIX", 1, "doc:", "SCHEMA", "a", "TEXT")
    for n in range(50):
        node.run("HSET", f"doc:{n}", "a", "big" if n % 2 else "small", "n", n)
    node.run("FT.ALTER", "shop", "SCHEMA", "ADD", "n", "NUMERIC")
    node.run("FT.SYNUPDATE", "shop", "size", "big", "large")
    node.run("FT.ALIASADD", "all", "shop")


def assert_is_filled(node):
    assert node.run("FT.SEARCH", "all", "large @n:[10 19]", "LIMIT", 0, 0) == [5]


@pytest.fixture
def fleet(slotwise_program):
    with Fleet({"slotwise": slotwise_program}) as started:
        yield started


@pytest.mark.parametrize("form", ["snapshot", "reload", "log", "preamble", "commands"])
def test_an_index_is_whole_as_soon_as_its_keys_are_loaded(fleet, form):
    node = fleet.start(
        "slotwise",
        enable_debug_command="yes",
        appendonly="no" if form in ("snapshot", "reload") else "yes",
        aof_use_rdb_preamble="no" if form == "commands" else "yes",
    )
    fill(node)
    if form in ("preamble", "commands"):
        rewrite_log(node.connection)
    if form == "reload":
        node.run("DEBUG", "RELOAD")
    else:
        node.shut_down()
        node.start_again()
    assert_is_filled(node)


@pytest.mark.parametrize(
    "later", ["", "FT.ALTER i SCHEMA ADD b TAG", "FT.SYNUPDATE i g x y", "SWAPDB 0 1; SWAPDB 0 1"]
)
def test_an_index_that_a_log_defines_after_its_keys_is_whole_too(started, later):
    writes = [f"HSET {key} a x b y" for key in range(5000)]
    create = "FT.CREATE i SCHEMA a TEXT"
    lines = [create, *writes, *later.split(";")] if later else [*writes, create]
    log = b"".join(encode(flatten(line.split())) for line in lines)
    query = "@b:{y}" if "ALTER" in later else "y" if "SYNUPDATE" in later else "x"
    with started(log, "appendonly.aof", "--appendonly", "yes") as node:
        assert node.run("FT.SEARCH", "i", query, "LIMIT", 0, 0) == [5000]
        assert pairs(node.run("FT.INFO", "i"))["indexing"] == 0
        node.run("DEL", *range(100))
        assert node.run("FT.SEARCH", "i", query, "LIMIT", 0, 0) == [4900]


def test_replicas_have_the_indexes_of_their_primary(fleet):
    primary, early = fleet.pair(("slotwise", "slotwise"))
    fill(primary)
    late = fleet.start("slotwise")
    late.run("FT.CREATE", "own", "SCHEMA", "a", "TAG")
    late.follow(primary.port)
    primary.run("FT.CREATE", "brief", "PREFIX", 1, "x", "TEMPORARY", 1, "SCHEMA", "a", "TAG")
    primary.run("HSET", "x", "a", 1)
    wait_until("the idle index is dropped", lambda: primary.run("FT._LIST") == ["shop"])
    for replica in early, late:
        replica.catch_up_with(primary)
        assert (replica.run("FT._LIST"), replica.run("EXISTS", "x")) == (["shop"], 0)
        assert_is_filled(replica)
    assert primary.syncs() == (2, 0)


def test_only_a_user_who_may_write_the_documents_deletes_them(server):
    node = Node(server)
    fill(node)
    node.run("ACL", "SETUSER", "reader", "on", "nopass", "+@search", "%R~doc:*")
    node.run("AUTH", "reader", "")
    for line in "FT.DROPINDEX shop DD", "FT.DROP all", "FT.CREATE i TEMPORARY 1 SCHEMA a TAG":
        assert node.call(line.split()).startswith("-NOPERM"), line
    assert_is_filled(node)
