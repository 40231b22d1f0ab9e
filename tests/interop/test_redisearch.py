"""Debian's build of RediSearch 1.2.2, which indexes and searches on threads of its own."""

import os
from concurrent.futures import ThreadPoolExecutor
from random import Random

import pytest

from support.c_modules import follow, twins
from support.fleet import Node
from support.jobs import await_info, rewrite_log
from support.servers import running

WORDS = ["red", "green", "blue", "fast", "slow", "running", "runs", "shard", "memory", "cache"]
SCHEMA = "title TEXT WEIGHT 2 SORTABLE body TEXT price NUMERIC SORTABLE tags TAG place GEO"
AGGREGATION = "GROUPBY 1 @title REDUCE SUM 1 @price AS sum SORTBY 4 @sum DESC @title ASC"
DOCUMENTS = 150
# It logs some of these before it finds that they fail.
FAILURES = """
    FT.CREATE shop SCHEMA title TEXT
    FT.CREATE other SCHEMA title NONSENSE
    FT.ALTER nothing SCHEMA ADD more TEXT
    FT.ALTER shop SCHEMA ADD title NONSENSE
    FT.ADD shop doc:1 1 FIELDS title again
    FT.ADD shop new 7 FIELDS title red
    FT.ADD nothing new 1 FIELDS title red
    FT.ADDHASH shop nothing 1
    FT.ADDHASH shop doc:1 1
    FT.DEL nothing doc:1
    FT.SETPAYLOAD shop nothing payload
    FT.SYNADD nothing red
    FT.SYNUPDATE shop x red
    FT.SUGADD doc:1 word 1
    FT.SUGADD words word x
    FT.SUGDEL doc:1 word
    FT.DROP nothing
"""
QUERIES = [
    ["FT.SEARCH", "shop", "red", "WITHSCORES"],
    ["FT.SEARCH", "shop", "run -blue", "SORTBY", "price", "DESC", "LIMIT", 3, 20],
    ["FT.SEARCH", "shop", '"red green"|sha*', "NOCONTENT", "LIMIT", 0, 200],
    ["FT.SEARCH", "shop", "@title:cache @price:[20 (120]", "RETURN", 2, "title", "price"],
    ["FT.SEARCH", "shop", "@tags:{fast|slow}", "NOCONTENT", "SORTBY", "price"],
    ["FT.SEARCH", "shop", "@place:[10 50 60 km]", "NOCONTENT", "SORTBY", "price"],
    ["FT.AGGREGATE", "shop", "*", AGGREGATION.split()],
    ["FT.TAGVALS", "shop", "tags"],
    ["FT.MGET", "shop", "doc:1", "doc:3", "nothing"],
    ["FT.SUGGET", "words", "re", "WITHSCORES"],
    ["FT.EXPLAIN", "shop", "red|blue -green"],
    ["FT.SEARCH", "shop", "(("],
    ["FT.SEARCH", "nothing", "red"],
]


@pytest.fixture(scope="module")
def loading():
    if "REDISEARCH" not in os.environ:
        pytest.fail("set REDISEARCH to redisearch.so from Debian's redis-redisearch")
    # The clock must not cut a search short on a busy machine.
    return "--loadmodule", os.environ["REDISEARCH"], "TIMEOUT", "0"


def document(number, *options):
    random = Random(number)
    # A long text goes to the module's indexing threads.
    title, body = (" ".join(random.choices(WORDS, k=k)) for k in (2, random.choice([8, 300])))
    fields = ["title", title, "body", body, "price", number, "tags", random.choice(WORDS)]
    fields += ["place", f"{10 + random.random():.3f},{50 + random.random():.3f}"]
    return ["FT.ADD", "shop", f"doc:{number}", 1, *options, "FIELDS", *fields]


def fill(call):
    call("FT.CREATE", "shop", "SCHEMA", SCHEMA.split())
    for number in range(DOCUMENTS):
        assert call(document(number)).value == b"OK"
    for score, word in enumerate([*WORDS, "read", "rest"], 1):
        call("FT.SUGADD", "words", word, score)
    fail(call)


def fail(call):
    for line in FAILURES.strip().splitlines():
        assert call(line.split()).is_error, line


def test_it_answers_as_in_redis(programs, loading):
    with twins(programs, *loading, "NOGC") as both:
        fill(both.call)
        assert both.call("FT.SEARCH", "shop", "*").value[0].value == DOCUMENTS
        for change in (document(1), document(2, "REPLACE"), ["FT.DEL", "shop", "doc:3", "DD"]):
            both.call(change)
            for query in QUERIES:
                both.call(query)
        both.lines("""
            FT.SEARCH shop memory RETURN 1 body HIGHLIGHT SUMMARIZE LEN 3
            HSET extra title rare price 7
            FT.ADDHASH shop extra 1
            MULTI
            FT.ADD shop queued 1 FIELDS title rare
            FT.SEARCH shop rare NOCONTENT
            EXEC
            FT.DROP shop
            FT.SEARCH shop rare
            DBSIZE
        """)


@pytest.mark.parametrize("form", ["snapshot", "log", "rewritten log"])
def test_an_index_lasts_through_a_restart(programs, loading, form):
    options = "--appendonly", "yes" if "log" in form else "no"
    with running([*programs[0], *options, *loading]) as server:
        client = server.connect()
        fill(client.call)
        answers = [client.call(query) for query in QUERIES]
        if form == "snapshot":
            client.expect_success("BGSAVE")
            await_info(client, "rdb_bgsave_in_progress:0", "rdb_last_bgsave_status:ok")
        elif form == "rewritten log":
            rewrite_log(client)
        for program in programs:
            with running([*program, *options, *loading], data=server.folder) as restarted:
                client = restarted.connect()
                assert [client.call(query) for query in QUERIES] == answers
                assert client.call(document(DOCUMENTS)).value == b"OK"


def test_a_replica_has_the_index(programs, loading):
    with twins([programs[0]] * 2, "--repl-diskless-sync-delay", "0", *loading, "NOGC") as both:
        primary, replica = both.connections
        fill(primary.call)
        follow(replica, both.servers[0])
        fail(primary.call)
        primary.expect_success(document(DOCUMENTS))
        assert primary.call("WAIT", 1, 0).value == 1
        assert both.call("FT.SEARCH", "shop", "*").value[0].value == DOCUMENTS + 1
        for query in QUERIES:
            both.call(query)


def test_many_clients_while_it_collects_garbage(slotwise_program, loading):
    def work(first):
        client = server.connect()
        for number in range(first, first + 60):
            client.expect_success(document(number))
            client.expect_success(QUERIES[number % 3])
            if number % 2:
                client.expect_success("FT.DEL", "shop", f"doc:{number}")
            if number % 25 == 0:
                client.call("BGSAVE")

    with running([*slotwise_program, *loading]) as server:
        client = server.connect()
        for _ in range(2):
            client.expect_success("FT.CREATE", "shop", "SCHEMA", SCHEMA.split())
            with ThreadPoolExecutor() as pool:
                list(pool.map(work, range(0, 240, 60)))
            assert client.call("FT.SEARCH", "shop", "*").value[0].value == 120
            client.expect_success("FLUSHALL")


def test_it_replaces_the_built_in_module_only_at_the_start(slotwise_program, loading, tmp_path):
    def names(node):
        return {module[1] for module in node.run("MODULE", "LIST")} & {"ft", "search"}

    (tmp_path / "redisearch.so").symlink_to(loading[1])
    with running([*slotwise_program, "--loadmodule", "./redisearch.so"], tmp_path) as server:
        assert names(Node(server)) == {"ft"}
    with running([*slotwise_program, "--enable-module-command", "yes"]) as server:
        node = Node(server)
        assert node.call("MODULE", "LOAD", loading[1]).startswith("-ERR")
        assert names(node) == {"search"} and "only at the start" in server.output()
