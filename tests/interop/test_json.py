"""The JSON commands through redis-py's own client for them, in RESP2 and RESP3."""

import json
import random

import pytest
import redis

SHOP = {
    "name": "Spokes",
    "open": True,
    "bikes": [
        {"id": "a", "price": 1920, "frame": "carbon", "colors": ["black"]},
        {"id": "b", "price": 700.5, "frame": "Alloy", "colors": []},
        {"id": "c", "price": 320, "frame": "aluminium"},
    ],
}


@pytest.fixture(params=[2, 3], ids=["resp2", "resp3"])
def protocol(request):
    return request.param


@pytest.fixture
def documents(server, protocol):
    with redis.Redis(port=server.port, protocol=protocol, decode_responses=True) as client:
        assert client.json().set("shop", "$", SHOP)
        yield client.json()


def test_reading(documents, protocol):
    assert json.dumps(documents.get("shop")) == json.dumps(SHOP)
    assert documents.get("nothing") is None
    assert documents.get("shop", "$.bikes[?(@.price < 1000 && @.colors)].id") == ["b"]
    assert documents.get("shop", '$..[?(@.frame =~ "(?i)^al")].id') == ["b", "c"]
    assert documents.get("shop", "name", "open", no_escape=True) == {"name": "Spokes", "open": True}
    assert documents.mget(["shop", "nothing"], "$.name") == [["Spokes"], None]
    assert documents.objkeys("shop") == ["name", "open", "bikes"]
    assert documents.objlen("shop", "$.bikes[*]") == [4, 4, 3]
    assert documents.arrlen("shop", "$..colors") == [1, 0]
    assert documents.arrindex("shop", "$..colors", "black") == [0, -1]
    assert documents.strlen("shop", ".name") == 6
    assert documents.resp("shop", ".bikes[0].colors") == ["[", "black"]
    assert documents.debug("MEMORY", "shop") > len(json.dumps(SHOP))
    kinds = ["integer", "number", "integer"]
    assert documents.type("shop", "$..price") == (kinds if protocol == 2 else [kinds])


def test_editing(documents):
    assert documents.numincrby("shop", "$..price", 10) == [1930, 710.5, 330]
    assert documents.toggle("shop", ".open") is False
    assert documents.strappend("shop", " & Co", "$.name") == [11]
    assert documents.arrappend("shop", "$..colors", "red", "blue") == [3, 2]
    assert documents.arrinsert("shop", ".bikes[1].colors", 0, "pink") == 3
    assert documents.arrtrim("shop", "$.bikes[1].colors", 0, 1) == [2]
    assert documents.arrpop("shop", ".bikes")["id"] == "c"
    assert documents.clear("shop", "$.bikes[0].colors") == 1
    assert documents.delete("shop", "$..frame") == 2
    assert documents.merge("shop", "$", {"open": None, "city": "Ghent"})
    assert documents.set("shop", "$.city", "Lille", nx=True) is None
    assert documents.mset([("shop", "$.bikes[0].id", "z"), ("other", "$", [1])])
    assert documents.set("other", "$", [0.1, 2], fpha="FP32")
    with pytest.raises(redis.ResponseError, match="does not exist"):
        documents.arrappend("shop", ".name", 1)

    bikes = [
        {"id": "z", "price": 1930, "colors": []},
        {"id": "b", "price": 710.5, "colors": ["pink", "red"]},
    ]
    pipeline = documents.pipeline()
    pipeline.get("shop").get("other").forget("other")
    shop = {"name": "Spokes & Co", "bikes": bikes, "city": "Ghent"}
    assert pipeline.execute() == [shop, [0.1, 2.0], 1]


def test_random_edits_agree_with_lists_and_dicts(documents):
    chance = random.Random(10)
    elements, members = [], {}
    documents.set("doc", "$", {"list": elements, "map": members})
    for step in range(400):
        name, index = f"k{chance.randrange(40)}", chance.randint(-len(elements), len(elements))
        if chance.random() < 0.7:
            value = chance.choice(
                [step, round(chance.random(), 9), "é" * (step % 30), [None], {"a": step}]
            )
            documents.set("doc", f"$.map.{name}", value)
            documents.arrinsert("doc", "$.list", index, value, step)
            members[name] = value
            elements[index:index] = [value, step]
        else:
            stride = chance.randint(1, 30)
            documents.delete("doc", f"$.map.{name}")
            documents.delete("doc", f"$.list[{index}::{stride}]")
            if name in members:
                # The last member takes the place of the one that is removed.
                last = members.popitem()
                pairs = (last if own == name else (own, old) for own, old in members.items())
                members = dict(pairs)
            del elements[index::stride]
        assert json.dumps(documents.get("doc")) == json.dumps({"list": elements, "map": members})
