"""redisvl's index, with each kind of query, on hashes and on JSON."""

import asyncio

import pytest
import redis
from redis.commands.search import reducers
from redis.commands.search.aggregation import Desc
from redisvl.index import AsyncSearchIndex, SearchIndex
from redisvl.query import (
    AggregateHybridQuery,
    AggregationQuery,
    CountQuery,
    FilterQuery,
    HybridQuery,
    MultiVectorQuery,
    TextQuery,
    Vector,
    VectorQuery,
    VectorRangeQuery,
)
from redisvl.query.filter import Geo, GeoRadius, Num, Tag, Text
from redisvl.redis.utils import array_to_buffer

from applications.search.embeddings import at_angle, cosine_distance
from support.servers import running

PARIS, VERSAILLES, OSLO = "2.35,48.86", "2.13,48.80", "10.75,59.91"
COLUMNS = ("name", "kind", "price", "place", "about", "look", "taste")
# The two vectors are given as angles.
PRODUCTS = [
    ("apple", "fruit", 3, PARIS, "crisp red fruit from the orchard", 0, 80),
    ("cherry", "stone-fruit", 9, VERSAILLES, "red skin red flesh red juice", 10, 60),
    ("plum", "stone-fruit", 5, OSLO, "purple fruit for baking", 25, 0),
    ("beet", "root crop", 2, OSLO, "earthy root with a deep red colour, baked whole", 45, 30),
    ("carrot", "root crop", 1, PARIS, "crisp orange root", 70, 10),
    ("salt", None, 4, OSLO, "flakes from the sea", 90, 90),
]
EVERYTHING = [name for name, *_ in PRODUCTS]
NO_STOPWORDS = {"stopwords": None}  # The default list is a download.


def schema(storage, algorithm, datatype="float32", metric="cosine"):
    vector = {"dims": 2, "algorithm": algorithm, "datatype": datatype, "distance_metric": metric}
    return {
        "index": {"name": "products", "prefix": "product", "storage_type": storage},
        "fields": [
            {"name": "name", "type": "tag"},
            {"name": "kind", "type": "tag", "attrs": {"index_missing": True}},
            {"name": "price", "type": "numeric", "attrs": {"sortable": True}},
            {"name": "place", "type": "geo"},
            {"name": "about", "type": "text"},
            {"name": "look", "type": "vector", "attrs": vector},
            {"name": "taste", "type": "vector", "attrs": vector},
        ],
    }


def records(storage, datatype="float32"):
    for row in PRODUCTS:
        record = {name: cell for name, cell in zip(COLUMNS, row, strict=True) if cell is not None}
        for field in ("look", "taste"):
            vector = at_angle(record[field])
            record[field] = vector if storage == "json" else array_to_buffer(vector, datatype)
        yield record


def filled(server, storage, algorithm, protocol=2, datatype="float32", metric="cosine"):
    client = redis.Redis(port=server.port, protocol=protocol)
    index = SearchIndex.from_dict(schema(storage, algorithm, datatype, metric), redis_client=client)
    index.create()
    index.load(records(storage, datatype), id_field="name")
    return index


# redis-py speaks RESP3 by default. With protocol=3, it returns shapes that redisvl can't read.
@pytest.fixture(scope="module", params=[("hash", "hnsw", 2), ("json", "flat", None)], ids=str)
def index(request, slotwise_program):
    """Shared by the tests that only read."""
    with running(slotwise_program) as server:
        yield filled(server, *request.param)


def names(hits):
    return [hit["name"] for hit in hits]


def numbers(hits, field):
    return [float(hit[field]) for hit in hits]


def near(expected, tolerance=1e-5):
    return pytest.approx(expected, abs=tolerance)


def nearest_to(degrees, **options):
    return VectorQuery(at_angle(degrees), "look", return_fields=["name"], **options)


def test_the_nearest_come_first(index):
    hits = index.query(nearest_to(20, num_results=4))
    assert names(hits) == ["plum", "cherry", "apple", "beet"]
    assert numbers(hits, "vector_distance") == near([cosine_distance(d) for d in (5, 10, 20, 25)])


@pytest.mark.parametrize(
    "policy", [{}, {"hybrid_policy": "ADHOC_BF"}, {"hybrid_policy": "BATCHES", "batch_size": 2}]
)
def test_a_filter_applies_before_the_nearest_are_taken(index, policy):
    query = nearest_to(0, num_results=2, filter_expression=Num("price") < 3, **policy)
    assert names(index.query(query)) == ["beet", "carrot"]


def test_the_nearest_can_be_sorted_by_a_field(index):
    hits = index.query(nearest_to(0, num_results=3, sort_by=("price", "DESC")))
    assert names(hits) == ["cherry", "plum", "apple"]


def test_a_range_of_distances(index):
    query = VectorRangeQuery(
        at_angle(40), "look", ["name"], distance_threshold=cosine_distance(20) + 0.01
    )
    assert names(index.query(query)) == ["beet", "plum"]
    query.set_filter(Tag("kind") == "stone-fruit")
    assert names(index.query(query)) == ["plum"]


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        (Tag("kind") == "stone-fruit", "plum cherry"),
        (Tag("kind") == ["fruit", "root crop"], "carrot beet apple"),
        (Tag("kind") != "root crop", "apple salt plum cherry"),
        (Tag("kind") % "sto*", "plum cherry"),
        (Tag("kind").is_missing(), "salt"),
        (Num("price") > 4, "plum cherry"),
        (Num("price") != 4, "carrot beet apple plum cherry"),
        (Num("price").between(2, 4), "beet apple salt"),
        (Text("about") == "red fruit", "apple"),
        (Text("about") != "red", "carrot salt plum"),
        (Text("about") % "bake", "beet plum"),
        (Text("about") % "or*", "carrot apple"),
        (Text("about") % "%crusp%", "carrot apple"),
        (Geo("place") == GeoRadius(2.35, 48.86, 5, "km"), "carrot apple"),
        (Geo("place") != GeoRadius(2.35, 48.86, 30, "km"), "beet salt plum"),
        (((Num("price") < 3) & (Text("about") % "red")) | (Tag("name") == "salt"), "beet salt"),
    ],
    ids=str,
)
def test_filters(index, condition, expected):
    hits = index.query(FilterQuery(condition, ["name"], sort_by="price"))
    assert names(hits) == expected.split()
    assert index.query(CountQuery(condition)) == len(hits)


def test_pages_and_batches(index):
    pages = index.paginate(FilterQuery(return_fields=["name"], sort_by="price"), page_size=4)
    assert [names(page) for page in pages] == [
        ["carrot", "beet", "apple", "salt"],
        ["plum", "cherry"],
    ]
    batch = index.batch_query([nearest_to(degrees, num_results=1) for degrees in (90, 0, 50)])
    assert [names(hits) for hits in batch] == [["salt"], ["apple"], ["beet"]]


@pytest.mark.parametrize("scorer", ["BM25STD", "TFIDF.DOCNORM"])
def test_text_is_ranked(index, scorer):
    query = TextQuery("red", "about", scorer, return_fields=["name"], **NO_STOPWORDS)
    hits = index.query(query)
    assert (names(hits)[0], sorted(names(hits))) == ("cherry", ["apple", "beet", "cherry"])
    assert numbers(hits, "score") == sorted(numbers(hits, "score"), reverse=True)


def test_a_weight_lifts_a_word(index):
    def best(weights):
        query = TextQuery(
            "purple orange", "about", return_fields=["name"], text_weights=weights, **NO_STOPWORDS
        )
        return names(index.query(query))

    assert best({"purple": 5}) == ["plum", "carrot"]
    assert best({"orange": 5}) == ["carrot", "plum"]


def test_text_and_vector_scores_are_mixed_in_an_aggregation(index):
    query = AggregateHybridQuery(
        "earthy",
        "about",
        at_angle(0),
        "look",
        num_results=6,
        return_fields=["name"],
        **NO_STOPWORDS,
    )
    hits = index.query(query)
    assert names(hits) == ["beet", "apple", "cherry", "plum", "carrot", "salt"]
    assert [score > 0 for score in numbers(hits, "text_score")] == [True] + [False] * 5
    assert float(hits[3]["hybrid_score"]) == near(0.7 * (1 - cosine_distance(25) / 2))


@pytest.mark.parametrize("method", ["RRF", "LINEAR"])
def test_text_and_vector_hits_are_fused(index, method):
    query = HybridQuery(
        "purple",
        "about",
        at_angle(12),
        "look",
        filter_expression=Tag("kind") == "stone-fruit",
        combination_method=method,
        yield_combined_score_as="fused",
        return_fields=["name"],
        **NO_STOPWORDS,
    )
    hits = index.query(query)
    if method == "RRF":
        # Each is first in one list and second in the other.
        assert sorted(names(hits)) == ["cherry", "plum"]
        assert numbers(hits, "fused") == near([1 / 61 + 1 / 62] * 2)
    else:
        assert names(hits) == ["plum", "cherry"]
        assert float(hits[1]["fused"]) == near(0.7 * (1 - cosine_distance(2) / 2))


def test_two_vector_fields_are_weighed(index):
    vectors = [
        Vector(vector=at_angle(0), field_name="look", weight=0.25),
        Vector(vector=at_angle(0), field_name="taste", weight=0.75),
    ]
    hits = index.query(MultiVectorQuery(vectors, return_fields=["name"], num_results=3))
    assert names(hits) == ["plum", "beet", "carrot"]
    assert float(hits[0]["combined_score"]) == near(1 - 0.25 * cosine_distance(25) / 2)


def test_groups(index):
    query = AggregationQuery("-ismissing(@kind)").dialect(2)
    query.group_by("@kind", reducers.sum("@price").alias("total")).sort_by(Desc("@total"), max=1)
    assert index.aggregate(query).rows == [[b"kind", b"stone-fruit", b"total", b"14"]]


def test_the_schema_is_read_back(index):
    found = SearchIndex.from_existing("products", redis_client=index.client)
    assert found.schema.index == index.schema.index
    for name, field in index.schema.fields.items():
        assert (found.schema.fields[name].type, found.schema.fields[name].attrs) == (
            field.type,
            field.attrs,
        )
    assert index.listall() == ["products"]
    assert int(index.info()["num_docs"]) == len(PRODUCTS)


@pytest.mark.parametrize(
    ("datatype", "metric", "scale"),
    [("float16", "ip", 1), ("bfloat16", "l2", 2), ("float64", "l2", 2)],
)
def test_other_types_and_metrics(server, datatype, metric, scale):
    index = filled(server, "hash", "hnsw", datatype=datatype, metric=metric)
    hits = index.query(nearest_to(90, num_results=3, dtype=datatype, ef_runtime=20))
    assert names(hits) == ["salt", "carrot", "beet"]
    expected = [scale * cosine_distance(degrees) for degrees in (0, 20, 45)]
    assert numbers(hits, "vector_distance") == near(expected, 0.01)


@pytest.mark.parametrize("storage", ["hash", "json"])
def test_updates_and_deletions(server, storage):
    index = filled(server, storage, "hnsw")

    index.update_by_filter(Tag("kind") == "root crop", {"price": 20})
    dear = nearest_to(0, filter_expression=Num("price") > 10)
    assert names(index.query(dear)) == ["beet", "carrot"]

    assert index.drop_documents("apple") == 1
    index.drop_by_filter(Tag("kind") == "stone-fruit")
    index.expire_keys(index.key("carrot"), 0)
    assert names(index.query(nearest_to(0))) == ["beet", "salt"]

    assert index.clear() == 2
    assert index.query(nearest_to(0)) == []

    index.load(records(storage), id_field="name")
    index.delete(drop=False)
    index.create()
    assert names(index.query(nearest_to(0))) == EVERYTHING

    index.delete()
    assert (index.exists(), index.client.dbsize()) == (False, 0)


def test_asyncio(server):
    async def search():
        definition = schema("json", "hnsw")
        async with AsyncSearchIndex.from_dict(definition, redis_url=server.url) as index:
            await index.create()
            await index.load(records("json"), id_field="name")
            return await asyncio.gather(index.query(nearest_to(0)), index.query(nearest_to(90)))

    assert [names(hits) for hits in asyncio.run(search())] == [EVERYTHING, EVERYTHING[::-1]]
