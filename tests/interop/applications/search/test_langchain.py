"""LangChain's vector store, chat history and semantic cache."""

import pytest
from langchain_core.embeddings import Embeddings
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.outputs import Generation
from langchain_redis import RedisChatMessageHistory, RedisSemanticCache, RedisVectorStore
from redisvl.query.filter import Num, Tag

from applications.search.embeddings import cosine_distance, embed, embed_all

NOTES = {
    "pet": ("a cat", {"author": "ann", "year": 2020}),
    "wet": ("cat meets cat in the rain", {"author": "bob", "year": 2021}),
    "storm": ("rain, rain and a cat", {"author": "ann", "year": 2022}),
    "lunch": ("bread", {"author": "bob", "year": 2023}),
}


class Topics(Embeddings):
    embed_query = staticmethod(embed)
    embed_documents = staticmethod(embed_all)


@pytest.mark.parametrize(
    ("name", "storage", "algorithm"), [("notes", "hash", "FLAT"), ("my-notes", "json", "HNSW")]
)
def test_vector_store(server, name, storage, algorithm):
    def years(documents):
        return [int(document.metadata["year"]) for document in documents]

    store = RedisVectorStore(
        Topics(),
        redis_url=server.url,
        index_name=name,
        storage_type=storage,
        indexing_algorithm=algorithm,
        metadata_schema=[{"name": "author", "type": "tag"}, {"name": "year", "type": "numeric"}],
    )
    texts, metadata = zip(*NOTES.values(), strict=True)
    store.add_texts(texts, list(metadata), keys=list(NOTES))

    assert [found.page_content for found in store.similarity_search("cat")] == list(texts)
    assert years(store.similarity_search("cat", filter=Tag("author") == "bob")) == [2021, 2023]
    assert years(store.similarity_search("cat", k=1, filter=Num("year") > 2021)) == [2022]
    assert years(store.similarity_search("cat", distance_threshold=0.2)) == [2020, 2021]
    assert years(store.as_retriever(search_kwargs={"k": 2}).invoke("rain")) == [2022, 2021]
    [(_, distance)] = store.similarity_search_with_score("bread in the rain", k=1)
    assert distance == pytest.approx(cosine_distance(45))
    diverse = store.max_marginal_relevance_search("cat", k=2, lambda_mult=0.1)
    assert years(diverse) == [2020, 2023]

    assert store.delete(["pet", "storm"])
    reopened = RedisVectorStore.from_existing_index(name, Topics(), redis_url=server.url)
    assert years(reopened.similarity_search("cat")) == [2021, 2023]
    assert years(store.get_by_ids(["pet", "wet"])) == [2021]


def test_chat_history(server):
    # In RESP3, the library can't read FT.INFO about an index that exists, on Redis too.
    url = f"{server.url}?protocol=2"
    ann, bob = (RedisChatMessageHistory(user, url) for user in ("ann-1", "bob-1"))
    said = [HumanMessage("Is it raining?"), AIMessage("It rains all day"), HumanMessage("Thanks")]
    for message in said:
        ann.add_message(message)
    bob.add_user_message("More rain")

    assert ann.messages == said
    assert sorted(found["content"] for found in ann.search_messages("rain")) == [
        "Is it raining?",
        "It rains all day",
    ]
    ann.clear()
    assert (ann.messages, bob.messages) == ([], [HumanMessage("More rain")])


def test_semantic_cache(server):
    cache = RedisSemanticCache(Topics(), server.url)
    answer = [Generation(text="Contentment")]
    cache.update("Why do cats purr?", "a model", answer)

    assert cache.lookup("My cat hums", "a model") == answer
    assert cache.lookup("My cat hums", "another model") is None
    assert cache.lookup("Will it rain?", "a model") is None
    cache.clear()
    assert cache.lookup("My cat hums", "a model") is None
