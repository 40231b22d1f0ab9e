"""Bloom and cuckoo filters, count-min sketches and top-k lists, through redis-py."""

import pytest
import redis


@pytest.fixture(params=[2, 3], ids=["resp2", "resp3"])
def client(request, server):
    options = {"protocol": request.param, "decode_responses": True, "legacy_responses": False}
    with redis.Redis(port=server.port, **options) as client:
        yield client


def test_bloom_filter(client):
    bf = client.bf()
    assert bf.create("seen", 0.001, 2, expansion=4)
    assert bf.add("seen", "ada") == 1
    assert bf.madd("seen", "ada", "bob", "cy") == [0, 1, 1]
    assert bf.exists("seen", "cy") == 1
    assert bf.mexists("seen", "bob", "dee") == [1, 0]
    assert bf.card("seen") == 3
    info = bf.info("seen")
    assert (info.capacity, info.filterNum, info.insertedNum, info.expansionRate) == (10, 2, 3, 4)
    assert bf.insert("fixed", ["a"], capacity=1, error=0.001, noScale=True) == [1]
    assert bf.info("fixed").expansionRate is None
    with pytest.raises(redis.ResponseError, match="filter is full"):
        bf.add("fixed", "b")
    with pytest.raises(redis.ResponseError, match="not found"):
        bf.insert("missing", ["a"], noCreate=True)


def test_cuckoo_filter(client):
    cf = client.cf()
    assert cf.create("codes", 1000, expansion=3, bucket_size=4, max_iterations=50)
    assert (cf.add("codes", "a"), cf.addnx("codes", "a")) == (1, 0)
    assert cf.insert("codes", ["a", "b"], nocreate=True) == [1, 1]
    assert cf.insertnx("codes", ["b", "c"], capacity=10) == [0, 1]
    assert cf.count("codes", "a") == 2
    assert (cf.delete("codes", "b"), cf.exists("codes", "b")) == (1, 0)
    assert cf.mexists("codes", "a", "b") == [1, 0]
    info = cf.info("codes")
    assert (info.bucketNum, info.bucketSize, info.expansionRate) == (256, 4, 4)
    assert (info.insertedNum, info.deletedNum, info.maxIteration) == (3, 1, 50)


@pytest.mark.parametrize("kind", ["bf", "cf"])
def test_a_filter_moves_in_chunks(client, kind):
    """Its second sub-filter is larger than a chunk."""
    filters = getattr(client, kind)()
    if kind == "bf":
        filters.create("from", 0.01, 400, expansion=32768)
    else:
        filters.create("from", 1024, expansion=32768)
    items = [f"item{number}" for number in range(1100)]
    filters.insert("from", items)
    iterator, chunks = 0, 0
    while (chunk := filters.scandump("from", iterator))[0]:
        filters.loadchunk("to", *chunk)
        iterator, chunks = chunk[0], chunks + 1
    assert chunks == 4
    assert filters.mexists("to", "other", *items) == [0] + [1] * 1100
    assert vars(filters.info("to")) == vars(filters.info("from"))
    assert client.memory_usage("to") > iterator


def test_count_min_sketches_merge_across_shards(client):
    cms, days = client.cms(), [f"day{number}" for number in range(8)]
    for number, day in enumerate(days):
        assert cms.initbyprob(day, 0.001, 0.01)
        assert cms.incrby(day, ["home", day], [10, number]) == [10, number]
    assert cms.initbydim("week", 2000, 7)
    assert cms.merge("week", 8, days, weights=[1] * 7 + [3])
    assert cms.query("week", "home", "day2", "day7", "other") == [100, 2, 21, 0]
    info = cms.info("week")
    assert (info.width, info.depth, info.count) == (2000, 7, 142)


def test_top_k(client):
    topk = client.topk()
    assert topk.reserve("top", 2, 500, 4, 0.9)
    assert topk.add("top", "a", "b", "a") == [None, None, None]
    assert topk.incrby("top", ["c"], [5]) == ["b"]
    assert topk.list("top") == ["c", "a"]
    assert topk.list("top", withcount=True) == ["c", 5, "a", 2]
    assert topk.query("top", "a", "b") == [1, 0]
    with pytest.deprecated_call():
        assert topk.count("top", "b", "c") == [1, 5]
    info = topk.info("top")
    assert (info.k, info.width, info.depth, info.decay) == (2, 500, 4, 0.9)


def test_transactions_scripts_and_users(client):
    assert "bf" in [module["name"] for module in client.module_list()]
    with client.pipeline() as transaction:
        transaction.watch("a")
        script = "return redis.call('BF.ADD', 'a', 'x') + redis.call('CF.ADD', 'b', 'x')"
        assert client.eval(script, 0) == 2
        transaction.multi()
        transaction.execute_command("CF.DEL", "b", "x")
        with pytest.raises(redis.WatchError):
            transaction.execute()
        transaction.execute_command("BF.ADD", "a", "x").execute_command("CF.DEL", "b", "x")
        assert transaction.execute() == [0, 1]
    client.execute_command("ACL SETUSER reader ~a +@bloom -@write")
    assert client.acl_dryrun("reader", "BF.CARD", "a") == "OK"
    for call in ("BF.CARD b", "BF.ADD a x", "CF.COUNT a x"):
        assert "no permissions" in client.acl_dryrun("reader", *call.split())


def test_categories_and_key_permissions(client):
    categories = {
        "bf.add": {"write", "bloom"},
        "bf.exists": {"read", "bloom"},
        "cf.reserve": {"write", "fast", "cuckoo"},
        "cms.query": {"read", "cms"},
        "topk.info": {"read", "fast", "topk"},
    }
    for name, expected in categories.items():
        assert {it for it in client.acl_cat() if name in client.acl_cat(it)} == expected
    client.execute_command("ACL SETUSER user %R~r %W~w +@all")
    for call in ("BF.EXISTS r x", "BF.ADD w x", "CMS.MERGE w 1 r"):
        assert client.acl_dryrun("user", *call.split()) == "OK"
    for call in ("BF.EXISTS w x", "BF.ADD r x", "CF.COMPACT r"):
        assert "no permissions" in client.acl_dryrun("user", *call.split())


@pytest.mark.parametrize("name", ["BF.DEBUG", "CF.DEBUG", "CF.COMPACT"])
def test_a_command_whose_arity_does_not_ask_for_its_key(client, name):
    with pytest.raises(redis.ResponseError, match="wrong number of arguments"):
        client.execute_command(name)


def test_a_write_that_changes_nothing_breaks_a_watch(client):
    client.bf().add("k", "a")
    with client.pipeline() as transaction:
        transaction.watch("k")
        assert client.bf().add("k", "a") == 0
        transaction.multi()
        with pytest.raises(redis.WatchError):
            transaction.ping().execute()
