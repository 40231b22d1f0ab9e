"""redisvl's semantic cache, router and message history."""

import pytest
import redis
from redisvl.extensions.cache.llm import SemanticCache
from redisvl.extensions.message_history import SemanticMessageHistory
from redisvl.extensions.router import Route, RoutingConfig, SemanticRouter
from redisvl.query.filter import Tag
from redisvl.utils.vectorize import CustomVectorizer

from applications.search.embeddings import cosine_distance, embed
from support.servers import wait_until

VECTORIZER = CustomVectorizer(embed)


def test_semantic_cache(server):
    def open_cache():
        fields = [{"name": "user", "type": "tag"}]
        return SemanticCache(vectorizer=VECTORIZER, filterable_fields=fields, redis_url=server.url)

    def responses(prompt, **options):
        return [hit["response"] for hit in cache.check(prompt, num_results=5, **options)]

    cache = open_cache()
    purring = cache.store("Why do cats purr?", "Contentment", filters={"user": "ann@a.example"})
    cache.store("Do cats mind rain?", "Very much", filters={"user": "bob"})
    baking = cache.store("How is bread made?", "In an oven", metadata={"tokens": 3})

    # A second process compares its schema with the server's.
    cache = open_cache()
    assert responses("My cat hums") == ["Contentment"]
    assert responses("What time is it?") == []
    assert cache.check("bread")[0]["metadata"] == {"tokens": 3}
    cache.set_threshold(0.5)
    assert responses("cat") == ["Contentment", "Very much"]
    assert responses("cat", filter_expression=Tag("user") == "bob") == ["Very much"]
    assert responses("cat", filter_expression=Tag("user") == "ann@a.example") == ["Contentment"]

    cache.update(purring, response="Hunger")
    assert responses("cat") == ["Hunger", "Very much"]
    cache.drop(keys=[purring])
    assert responses("cat") == ["Very much"]
    client = redis.Redis(port=server.port)
    client.pexpire(baking, 1)
    wait_until("the entry expires", lambda: not responses("bread"))
    cache.clear()
    assert (responses("cat"), client.dbsize()) == ([], 0)


def test_semantic_router(server):
    routes = [
        Route(name="pets", references=["a cat", "a cat in the rain"], distance_threshold=0.4),
        Route(name="weather", references=["rain"], distance_threshold=0.4),
        Route(name="food", references=["bread"], distance_threshold=0.1),
    ]
    router = SemanticRouter(
        "topics", routes, VECTORIZER, RoutingConfig(max_k=3), redis_url=server.url
    )

    assert router("Feed the cat").name == "pets"
    assert router("Feed the cat").distance == pytest.approx(cosine_distance(45) / 2, abs=1e-5)
    assert router("What time is it?").name is None
    assert router("bread").name == "food"
    assert [match.name for match in router.route_many("rain")] == ["weather", "pets"]
    # This is as near to food as to weather, but only weather's threshold admits it.
    assert [match.name for match in router.route_many("rain on bread")] == ["weather"]

    router.add_route_references("food", ["dinner"])
    assert router("What time is it?").name == "food"
    references = router.get_route_references(route_name="food")
    assert sorted(found["reference"] for found in references) == ["bread", "dinner"]
    router.remove_route("weather")
    assert router("rain").name == "pets"
    router.delete()
    assert not redis.Redis(port=server.port).execute_command("FT._LIST")


def test_semantic_message_history(server):
    history = SemanticMessageHistory("chat", vectorizer=VECTORIZER, redis_url=server.url)
    said = ["I have a cat", "Will it rain?", "The cat hates rain", "Buy bread"]
    for content in said:
        history.add_message({"role": "user", "content": content})
    history.add_message({"role": "user", "content": "Another cat"}, session_tag="other")

    assert history.get_recent(top_k=3, as_text=True) == said[1:]
    assert history.get_relevant("cat", as_text=True) == ["I have a cat", "The cat hates rain"]
    assert history.get_relevant("cat", as_text=True, session_tag="other") == ["Another cat"]
    history.drop()
    assert history.get_recent(as_text=True) == said[:-1]
