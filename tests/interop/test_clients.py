"""Client libraries that inspect their connections, and cache on their own side."""

import os
import subprocess
from pathlib import Path

import pytest
import redis
from redis.cache import CacheConfig

from support.servers import wait_until


@pytest.mark.parametrize("protocol", [2, 3])
def test_redis_py_lists_and_kills(server, protocol):
    with (
        redis.Redis(port=server.port, protocol=protocol) as admin,
        redis.Redis(port=server.port, protocol=protocol, client_name="worker", db=2) as worker,
    ):
        info = worker.client_info()
        assert (info["name"], info["db"], int(info["resp"])) == ("worker", 2, protocol)
        [listed] = admin.client_list(client_id=[str(info["id"])])
        assert listed["addr"] == info["addr"]
        assert admin.client_kill_filter(_id=info["id"]) == 1
        assert worker.client_id() != info["id"]


def test_redis_py_caches_until_a_key_changes(server):
    with (
        redis.Redis(port=server.port) as writer,
        redis.Redis(port=server.port, protocol=3, cache_config=CacheConfig()) as reader,
    ):
        for price in (b"1", b"2", b"3"):
            writer.set("price", price)
            wait_until("the new price shows", lambda price=price: reader.get("price") == price)
            hits = writer.info()["keyspace_hits"]
            assert reader.get("price") == price
            assert writer.info()["keyspace_hits"] == hits
        writer.flushall()
        wait_until("the flush shows", lambda: reader.get("price") is None)


def test_ioredis_and_node_redis(server):
    subprocess.run(
        ["node", "--test", "--test-force-exit", "clients.test.js"],
        cwd=Path(__file__).parent / "applications/node_clients",
        env=os.environ | {"PORT": str(server.port)},
        timeout=300,
        check=True,
    )
