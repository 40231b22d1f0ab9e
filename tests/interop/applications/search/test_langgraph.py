"""LangGraph's checkpoint savers and store."""

import asyncio
import operator
from typing import Annotated, TypedDict

import pytest
from langgraph.checkpoint.redis import AsyncRedisSaver, RedisSaver, ShallowRedisSaver
from langgraph.graph import START, StateGraph
from langgraph.store.redis import RedisStore
from langgraph.types import Command, interrupt

from applications.search.embeddings import DIMENSIONS, cosine_distance, embed_all

ANN = {"configurable": {"thread_id": "ann-1"}}
BOB = {"configurable": {"thread_id": "bob-1"}}
# By default a checkpoint is saved beside the next step, and may overwrite the flag that says that
# it has pending writes, on Redis too.
IN_TURN = {"durability": "sync"}


class State(TypedDict):
    log: Annotated[list[str], operator.add]


def review(saver):
    """A graph that drafts, and then waits for a verdict."""
    graph = StateGraph(State)
    graph.add_node("draft", lambda _: {"log": ["draft"]})
    graph.add_node("approve", lambda _: {"log": [interrupt("Send it?")]})
    graph.add_edge(START, "draft").add_edge("draft", "approve")
    return graph.compile(checkpointer=saver)


@pytest.mark.parametrize("saver_type", [RedisSaver, ShallowRedisSaver])
def test_another_process_resumes_a_thread(server, saver_type):
    with saver_type.from_conn_string(server.url) as saver:
        saver.setup()
        review(saver).invoke({"log": ["ann"]}, ANN, **IN_TURN)
        review(saver).invoke({"log": ["bob"]}, BOB, **IN_TURN)

    with saver_type.from_conn_string(server.url) as saver:
        saver.setup()
        graph = review(saver)
        assert [waiting.value for waiting in graph.get_state(ANN).interrupts] == ["Send it?"]
        assert graph.invoke(Command(resume="yes"), ANN, **IN_TURN) == {
            "log": ["ann", "draft", "yes"]
        }

        saver.delete_thread("ann-1")
        assert (saver.get_tuple(ANN), list(saver.list(ANN))) == (None, [])
        assert graph.invoke(Command(resume="no"), BOB, **IN_TURN) == {"log": ["bob", "draft", "no"]}


def test_history_is_listed_filtered_and_forked(server):
    def steps(**options):
        return [saved.metadata["step"] for saved in saver.list(ANN, **options)]

    with RedisSaver.from_conn_string(server.url) as saver:
        saver.setup()
        graph = review(saver)
        graph.invoke({"log": ["ann"]}, ANN, **IN_TURN)
        graph.invoke({"log": ["bob"]}, BOB, **IN_TURN)
        graph.invoke(Command(resume="yes"), ANN, **IN_TURN)

        assert steps() == [2, 1, 0, -1]
        assert steps(limit=2) == [2, 1]
        assert steps(filter={"source": "input"}) == [-1]
        assert steps(filter={"source": "loop", "step": 1}) == [1]

        drafted = list(graph.get_state_history(ANN))[1]
        fork = graph.update_state(drafted.config, {"log": ["edit"]})
        assert graph.get_state(fork).values == {"log": ["ann", "draft", "edit"]}


def test_asyncio(server):
    async def run():
        async with AsyncRedisSaver.from_conn_string(server.url) as saver:
            graph = review(saver)
            await graph.ainvoke({"log": ["ann"]}, ANN, **IN_TURN)
            state = await graph.ainvoke(Command(resume="yes"), ANN, **IN_TURN)
            return state, [saved.metadata["step"] async for saved in saver.alist(ANN)]

    assert asyncio.run(run()) == ({"log": ["ann", "draft", "yes"]}, [2, 1, 0, -1])


def test_store(server):
    def keys(namespace, **options):
        return [item.key for item in store.search(namespace, **options)]

    ann, bob = ("users", "ann-1"), ("users", "bob-1")
    index = {"dims": DIMENSIONS, "embed": embed_all, "fields": ["text"]}
    with RedisStore.from_conn_string(server.url, index=index) as store:
        store.setup()
        store.put(ann, "pet-1", {"text": "has a cat", "sure": True})
        store.put(ann, "walks", {"text": "walks the cat in the rain", "sure": False})
        store.put(ann, "lunch", {"text": "likes bread", "sure": True})
        store.put(bob, "pet-1", {"text": "fears cats"})
        store.put(("teams",), "mascot", {"text": "a cat"})

        assert store.get(ann, "pet-1").value == {"text": "has a cat", "sure": True}
        assert store.get(bob, "lunch") is None
        assert sorted(keys(("users",))) == ["lunch", "pet-1", "pet-1", "walks"]
        assert sorted(keys(ann, filter={"sure": True})) == ["lunch", "pet-1"]
        assert sorted(keys(ann, limit=2) + keys(ann, offset=2)) == ["lunch", "pet-1", "walks"]
        assert store.list_namespaces(prefix=("users",)) == [ann, bob]
        assert [(item.key, item.score) for item in store.search(ann, query="cat", limit=2)] == [
            ("pet-1", pytest.approx(1)),
            ("walks", pytest.approx(1 - cosine_distance(45))),
        ]

        store.put(ann, "pet-1", {"text": "gave the pet away"})
        assert keys(ann, query="cat", limit=1) == ["walks"]
        store.delete(ann, "pet-1")
        assert sorted(keys(ann)) == sorted(keys(ann, query="cat")) == ["lunch", "walks"]
        assert store.get(bob, "pet-1").value == {"text": "fears cats"}
