"""FT.* and the label commands of time series, over all primaries."""

import random
import struct
from contextlib import closing

import pytest

from support.certificates import certificates
from support.cluster import SLOTS, Cluster, slot_of
from support.cluster_client import connected
from support.fleet import plain
from support.wire import flatten

pytestmark = pytest.mark.xdist_group("queries")

words = str.split

STEMS = "run", "rust", "walk", "wall"
WORDS = [start + end for start in STEMS for end in ("", "s", "ing", "er")]
SCHEMA = words(
    "PREFIX 1 doc: SCHEMA title TEXT SORTABLE body TEXT n NUMERIC kind TAG "
    "v VECTOR FLAT 6 TYPE FLOAT32 DIM 2 DISTANCE_METRIC L2"
)
NEAR = ["PARAMS", 2, "v", struct.pack("2f", 0.3, 0.6)]
KNN = ["(@n:[0 30])=>[KNN 9 @v $v AS d]", *NEAR, "DIALECT", 2]
REDUCERS = words(
    "REDUCE COUNT 0 REDUCE SUM 1 @x REDUCE AVG 1 @x REDUCE MIN 1 @n REDUCE STDDEV 1 @x "
    "REDUCE QUANTILE 2 @n 0.5 REDUCE COUNT_DISTINCT 1 @n REDUCE TOLIST 1 @title REDUCE HLL 1 @n "
    "REDUCE FIRST_VALUE 4 @title BY @n DESC REDUCE COLLECT 9 FIELDS 1 @n SORTBY 1 @n LIMIT 0 2"
)
COUNT = ["FT.SEARCH", "idx", "*", "LIMIT", 0, 0]
SERIES = ["TS.QUERYINDEX", "all=1"]

UNSCORED = [
    SERIES,
    words("TS.MGET WITHLABELS FILTER room=(0,1)"),
    words("TS.MRANGE - + SELECTED_LABELS room FILTER all=1"),
    words("TS.MREVRANGE - + LATEST COUNT 2 AGGREGATION avg,max 20 EMPTY FILTER all=1"),
    words("TS.MRANGE - + FILTER all=1 GROUPBY room REDUCE sum"),
    COUNT,
    words("FT.SEARCH idx r*|wal* SORTBY n DESC WITHSORTKEYS LIMIT 7 20"),
    words("FT.SEARCH idx @kind:{k1} SORTBY body RETURN 1 body"),
    ["FT.SEARCH", "idx", "*=>[KNN 70 @v $v AS d]", *NEAR, *words("DIALECT 2 SORTBY d LIMIT 3 60")],
    ["FT.SEARCH", "idx", *KNN, "LIMIT", 0, 0],
    [*words("FT.AGGREGATE idx * LOAD 2 @n @kind APPLY @n/7 AS x GROUPBY 1 @kind"), *REDUCERS],
    words("FT.AGGREGATE idx * GROUPBY 0 REDUCE COUNT 0"),
    words("FT.AGGREGATE idx walk LOAD * SORTBY 2 @n DESC LIMIT 5 9"),
    ["FT.AGGREGATE", "idx", *KNN, "SORTBY", 1, "@d"],
    ["FT.AGGREGATE", "json", "*", "LOAD", 1, "$", "DIALECT", 3],
    ["FT.MGET", "idx", "nowhere", *(f"doc:{n}" for n in range(0, 120, 3))],
    words("FT.GET idx doc:5"),
]
QUERIES = [
    *UNSCORED,
    *(
        ["FT.SEARCH", "idx", "running|rus* ~wall", "SCORER", it, "WITHSCORES", "LIMIT", 4, 12]
        for it in ("BM25STD", "BM25STD.NORM", "TFIDF", "DOCSCORE")
    ),
    ["FT.SEARCH", "idx", "%walk% rust", "WITHSCORES", "EXPLAINSCORE", "HIGHLIGHT"],
    # More terms match than a pattern may stand for, and each is on one node only.
    words("FT.SEARCH idx uniq* WITHSCORES NOCONTENT LIMIT 0 200"),
    ["FT.SEARCH", "idx", *KNN, "WITHSCORES", "LIMIT", 2, 5],
    words("FT.SEARCH json * FORMAT EXPAND"),
    words("FT.AGGREGATE idx run* ADDSCORES SCORER BM25STD.NORM LOAD 1 @__key"),
    words("FT.TAGVALS idx kind"),
    ["FT.SPELLCHECK", "idx", "wals uniq7 uniq1000"],
    words("FT.AGGREGATE idx * LOAD 1 @body APPLY @body+1 AS x"),
    words("FT.SEARCH nowhere *"),
    words("FT.SEARCH idx @n:["),
    words("TS.MRANGE - + FILTER room!=1"),
]


def writes():
    rng = random.Random(1)
    for n in range(120):
        title, body = (" ".join(rng.choices(WORDS, k=rng.randint(1, k))) for k in (2, 9))
        vector = struct.pack("2f", rng.random(), rng.random())
        fields = ["title", title, "body", f"{body} uniq{n}", "kind", f"k{n % 5}", "v", vector]
        yield ["HSET", f"doc:{n}", *fields, "n", rng.randrange(50)]
    yield ["HSET", "doc:bad", "n", "text"]
    for n in range(9):
        yield ["JSON.SET", f"json:{n}", "$", f'{{"n": {n}, "list": [1.5, {{"deep": true}}]}}']
    for n in range(12):
        for time in rng.sample(range(100), 5):
            yield ["TS.ADD", f"series:{n}", time, rng.random(), "LABELS", "all", 1, "room", n % 3]


@pytest.fixture(scope="module")
def filled(shared_fleet, pytestconfig):
    """Three primaries and a replica, and one server that has all of their data."""
    if pytestconfig.option.against_redis:
        pytest.skip("this Redis has no modules")
    settings = {"search_timeout": 5000, "search_max_prefix_expansions": 50, "appendonly": "yes"}
    single = shared_fleet.start("slotwise-2", **settings)
    cluster = Cluster(shared_fleet, ["slotwise-1", "slotwise-2", "slotwise-3"], **settings)
    for node in single, cluster.nodes[1]:
        node.run("FT.CREATE", "idx", SCHEMA)
        node.run(words("FT.CREATE json ON JSON PREFIX 1 json: SCHEMA $.n AS n NUMERIC"))
        node.run("FT.SYNUPDATE", "idx", "fast", "run", "rust")
    with connected(cluster) as client:
        for write in writes():
            single.run(write)
            assert not client.call(write[1], write).is_error
    # It gets the definitions from a snapshot, and must still take them for the same.
    cluster.add("slotwise-1", replica_of=cluster.nodes[0])
    return cluster, single


def assert_same(nodes, single, queries, protocol=2):
    commands = [flatten(query) for query in queries]
    with closing(single.server.connect(protocol)) as connection:
        expected = connection.pipeline(commands)
    for node in nodes:
        with closing(node.server.connect(protocol)) as connection:
            replies = connection.pipeline(commands)
        for query, reply, wanted in zip(queries, replies, expected, strict=True):
            assert reply == wanted, (node, query)
    return expected


def info(node, index="idx"):
    reply = node.run("FT.INFO", index)
    return dict(zip(reply[::2], reply[1::2], strict=True))


@pytest.mark.parametrize("protocol", [2, 3])
def test_any_node_answers_as_one_server_would(filled, protocol):
    cluster, single = filled
    replies = assert_same(cluster.nodes, single, QUERIES, protocol)
    # The last four are meant to fail, and so is FORMAT EXPAND in RESP2.
    assert sum(reply.is_error for reply in replies) == 4 + (protocol == 2)


def test_cursors_hybrid_profiles_and_counts(filled):
    cluster, single = filled

    def outcomes(node):
        rows, cursor = node.run(words("FT.AGGREGATE idx * LOAD 1 @__key WITHCURSOR COUNT 50"))
        while cursor:
            more, cursor = node.run("FT.CURSOR", "READ", "idx", cursor)
            rows += more
        hybrid = words("SEARCH walk|ru* VSIM @v $v COMBINE LINEAR 4 ALPHA 0.5 BETA 0.5")
        fused = node.run("FT.HYBRID", "idx", hybrid, NEAR)[:-1]
        profiled = node.run(words("FT.PROFILE idx SEARCH QUERY wall WITHSCORES"))[0]
        figures = info(node)
        names = "num_docs", "num_terms", "num_records", "hash_indexing_failures", "Index Errors"
        return rows, fused, profiled, [figures[name] for name in names]

    assert outcomes(cluster.nodes[0]) == outcomes(cluster.nodes[3]) == outcomes(single)
    shards = cluster.nodes[0].run(words("FT.PROFILE idx AGGREGATE QUERY *"))[1][1]
    assert [shard[1] for shard in shards] == ["0:0", "1:0", "1:1", "2:0", "2:1", "2:2"]


def test_a_query_keeps_its_place_in_a_pipeline(filled):
    node = filled[0].nodes[1]
    key = f"doc:{node.tag()}"
    before = [["HSET", key, "n", 1], COUNT, ["CLIENT", "REPLY", "SKIP"], COUNT]
    with closing(node.server.connect()) as connection:
        connection.send(*map(flatten, [*before, ["DEL", key], COUNT]))
        assert [plain(connection.read()) for _ in range(4)] == [1, [121], 1, [120]]


def test_transactions_and_scripts_are_refused(filled):
    node = filled[0].nodes[0]
    for command in COUNT, SERIES, ["FT.DROPINDEX", "idx"]:
        node.run("MULTI")
        assert "needs all primaries" in node.call(command)
        assert node.call("EXEC").startswith("-EXECABORT")
        assert "needs all primaries" in node.call("EVAL", "redis.call(unpack(ARGV))", 0, command)


def test_definitions_reach_each_primary_and_can_be_completed(filled):
    cluster, single = filled
    a, b, c, replica = cluster.nodes
    create, alter = (
        "FT.CREATE new PREFIX 1 doc: SCHEMA n NUMERIC",
        "FT.ALTER new SCHEMA ADD kind TAG",
    )
    search = words("FT.SEARCH other @kind:{k2} NOCONTENT")
    for line in (
        *(create, create, "FT.CREATE new SCHEMA x TAG", "FT.CREATE bad SCHEMA x THING"),
        *(alter, alter, "FT.ALTER new SCHEMA ADD x THING", "FT.ALTER nowhere SCHEMA ADD x TAG"),
        *("FT.ALIASADD other idx", "FT.ALIASADD other new", "FT.ALIASUPDATE other new"),
        *("FT.ALIASDEL none", "FT.DROPINDEX none", "FT._DROPINDEXIFX none"),
        *("FT.DICTADD words one two", "FT.DICTDEL words one three"),
    ):
        assert b.call(line.split()) == single.call(line.split()), line
    assert "TEMPORARY is not supported" in b.call(words("FT.CREATE t TEMPORARY 9 SCHEMA x TAG"))
    replica.catch_up_with(a)
    assert [node.run("FT.DICTDUMP", "words") for node in cluster.nodes] == [["two"]] * 4
    assert_same(cluster.nodes, single, [search])

    c.run("_FT._DROPINDEXIFX", "new")
    assert a.call(search).startswith(
        f"-SEARCH_INDEX_NOT_FOUND Index not found: other (on primary {c.id}"
    )
    a.run(create.split())
    assert "another definition" in a.call("FT.SEARCH", "new", "*")
    c.configure(maxmemory=1)
    assert a.call(alter.split()).startswith("-OOM")
    assert "only some primaries" in a.call("FT.DICTADD", "words", "four")
    c.configure(maxmemory=0)
    for line in alter, "FT.ALIASADD other new", "FT.DICTADD words four":
        a.run(line.split())
    assert c.run("FT.DICTDUMP", "words") == ["four", "two"]
    assert_same([a], single, [search])
    c.run("FT.DROPINDEX", "other")
    assert [node.run("FT._LIST") for node in (a, b, c)] == [["idx", "json"]] * 3


def test_the_callers_permissions_hold_on_every_node(filled):
    cluster, _ = filled
    a, b, c, _ = cluster.nodes
    own = [key for key in a.run(SERIES) if cluster.owner(key) is a]
    a.run(words("ACL SETUSER narrow on nopass +@all %R~doc:*"), [f"~{key}" for key in own])
    with closing(a.server.connect()) as client:
        client.expect_success("AUTH", "narrow", "any")
        assert plain(client.call(COUNT)) == [120]
        for line in "FT.SEARCH json *", "TS.MGET FILTER all=1", "FT.DROPINDEX idx DD":
            assert plain(client.call(line.split())).startswith("-NOPERM"), line
        peer = plain(client.call("_PEER", "QUERY", 1, "", "FT.SEARCH", "json", "*"))
        assert peer.startswith("-NOPERM")

    for node in a, b, c:
        node.run(words("ACL SETUSER peer on >secret ~* +_peer +@search"))
    b.configure(masteruser="peer", masterauth="wrong")
    assert "refuses this node's masteruser and masterauth: WRONGPASS" in b.call(COUNT)
    b.configure(masterauth="secret")
    assert b.run(COUNT) == [120]
    assert "masterauth: NOPERM" in b.call(SERIES)
    c.run("CLIENT", "KILL", "USER", "peer")
    assert b.run(COUNT) == [120]
    b.configure(masteruser="", masterauth="")


def test_requests_of_peers_are_checked(filled):
    node = filled[0].nodes[0]
    assert "versions" in node.call("_PEER", "QUERY", 0, "", COUNT)
    assert "cannot run" in node.call("_PEER", "QUERY", 1, "", "FLUSHALL")
    assert "cannot be read" in node.call("_PEER", "QUERY", 1, "", "FT.DROPINDEX", "idx")
    assert "cannot be read" in node.call("_PEER", "UNDEFINE", 1, "x", "FT.DROPINDEX", "idx")
    for census in b"\x01", b"\x01\x05\x05\x00\x00", b"\x01" + b"\xff" * 30:
        assert "no longer fit" in node.call("_PEER", "QUERY", 1, census, "FT.SEARCH", "idx", "ru*")


def test_moving_slots_count_once(filled):
    cluster, single = filled
    a, _, c, _ = cluster.nodes
    # Copies that an abandoned move has left on another node, with values that would show.
    strays = [
        key
        for key in [*a.run(SERIES), "doc:0", "doc:3", "doc:6", "doc:9", "doc:12", "doc:15"]
        if cluster.owner(key) is not c
    ]
    assert {key[0] for key in strays} == {"d", "s"}
    for key in strays:
        c.run("CLUSTER", "SETSLOT", slot_of(key), "IMPORTING", cluster.owner(key).id)
        c.run("ASKING")
        if key.startswith("doc:"):
            c.run("HSET", key, "n", 1, "kind", "k1", "title", "walk", "v", NEAR[-1])
        else:
            c.run("TS.ADD", key, 1, 1, "LABELS", "all", 1, "room", 1)
    assert "is being moved key by key" in a.call(COUNT)
    for key in strays:
        c.run("CLUSTER", "SETSLOT", slot_of(key), "STABLE")
    assert_same([a], single, UNSCORED)
    assert info(a)["num_docs"] == 120
    assert a.call("FT.TAGVALS", "idx", "kind").startswith("-TRYAGAIN")

    slot = slot_of(next(key for n in range(120) if cluster.owner(key := f"doc:{n}") is c))
    cluster.move_slot(slot, a)
    cluster.settle()
    assert_same([c], single, UNSCORED)


def test_a_silent_or_dead_primary_is_an_error(filled):
    cluster, single = filled
    a, _, c, _ = cluster.nodes
    a.configure(cluster_node_timeout=1000)
    with c.frozen(), closing(a.server.connect()) as waiting:
        waiting.send(flatten(SERIES))
        assert a.run("EXISTS", a.tag()) == 0
        assert f"Primary {c.id} at {c.address} has not answered in time" in plain(waiting.read())
    cluster.configure(cluster_node_timeout=4000)
    cluster.settle()
    c.crash()
    for command in COUNT, ["FT.DROPINDEX", "idx"]:
        assert f"Primary {c.id} at {c.address} cannot be reached" in a.call(command)
    c.start_again()
    cluster.settle()
    assert_same([a], single, UNSCORED[:7])


@pytest.mark.usefixtures("slotwise_only")
def test_one_owner_answers_alone_and_redis_is_refused(fleet, tmp_path):
    ca, (cert, key), _ = certificates(tmp_path)
    settings = {"tls_cert_file": cert, "tls_key_file": key, "tls_ca_cert_file": ca}
    cluster = Cluster(fleet, tls_cluster="yes", cluster_require_full_coverage="no", **settings)
    ours, idle, theirs = map(cluster.start, ("slotwise-1", "slotwise-1", "redis"))
    ours.run("CLUSTER", "ADDSLOTSRANGE", 0, SLOTS - 1)
    for node, other in (ours, idle), (ours, theirs), (idle, theirs):
        node.meet(other)
    cluster.settle()
    ours.run("TS.ADD", "series", 1, 1, "LABELS", "all", 1)
    assert ours.run("EVAL", "return redis.call(unpack(ARGV))", 0, SERIES) == ["series"]
    # This one goes over TLS.
    assert idle.run(SERIES) == ["series"]
    idle.run("FT.CREATE", "idx", SCHEMA)
    assert idle.run(COUNT) == ours.run(COUNT) == [0]

    cluster.open_slot(7, ours, theirs)
    assert ours.call(SERIES).startswith("-TRYAGAIN Slot 7")
    cluster.close_slot(7, ours, theirs)
    for command in SERIES, COUNT, ["FT.DROPINDEX", "idx"]:
        assert f"Primary {theirs.id} at 127.0.0.1:{theirs.peer_port} is not Slotwise" in ours.call(
            command
        )
    ours.run("CLUSTER", "DELSLOTS", 9)
    assert ours.call(SERIES) == "-CLUSTERDOWN This command needs all slots, and 9 is not served"
