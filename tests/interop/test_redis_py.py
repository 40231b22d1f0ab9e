"""Everyday work through redis-py, in RESP2 and RESP3."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import redis

from support.servers import wait_until

THREADS = 8

SLIDING_WINDOW = """
local now, window, quota = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3])
redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', now - window)
if redis.call('ZCARD', KEYS[1]) >= quota then return 0 end
return redis.call('ZADD', KEYS[1], now, ARGV[4])
"""

BANK = """#!lua name=bank
redis.register_function('transfer', function(keys, args)
  if tonumber(redis.call('GET', keys[1])) < tonumber(args[1]) then
    return redis.error_reply('FUNDS too low')
  end
  return {redis.call('DECRBY', keys[1], args[1]), redis.call('INCRBY', keys[2], args[1])}
end)
"""


@pytest.fixture(params=[2, 3], ids=["resp2", "resp3"])
def client(request, server):
    with redis.Redis(port=server.port, protocol=request.param, decode_responses=True) as client:
        yield client


def in_threads(work, items):
    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(work, items))


def test_leaderboard(client):
    client.zadd("monday", {f"player{n}": n for n in range(300)})
    client.zadd("tuesday", {"player7": 400.5, "newcomer": 3})
    assert client.zincrby("tuesday", 0.25, "player7") == 400.75
    assert client.zadd("monday", {"player299": 1}, gt=True, ch=True) == 0
    assert client.zunionstore("week", ["monday", "tuesday"]) == 301

    top = client.zrange("week", 0, 1, desc=True, withscores=True)
    assert [tuple(row) for row in top] == [("player7", 407.75), ("player299", 299)]
    assert client.zrevrank("week", "player298") == 2
    assert client.zrangebyscore("week", 3, "(4") == ["newcomer", "player3"]
    assert len(dict(client.zscan_iter("week"))) == 301


def test_fixed_window_limiter(client):
    def admit(_):
        count, _ = client.pipeline().incr("hits").expire("hits", 600, nx=True).execute()
        return count <= 25

    assert sum(in_threads(admit, range(200))) == 25
    assert 0 < client.ttl("hits") <= 600


def test_sliding_window_limiter(client):
    admit = client.register_script(SLIDING_WINDOW)

    def admitted(now):
        return sum(in_threads(lambda n: admit(["user"], [now, 60, 25, f"{now}:{n}"]), range(100)))

    assert [admitted(now) for now in (1000, 1059, 1060)] == [25, 0, 25]


def test_list_queue_hands_each_job_to_one_worker(client):
    def work(number):
        done = []
        while (job := client.blmove("jobs", f"active:{number}", 0)) != "stop":
            done.append(int(job))
            assert client.lrem(f"active:{number}", 1, job) == 1
        return done

    with ThreadPoolExecutor(THREADS) as pool:
        workers = pool.map(work, range(THREADS))
        try:
            wait_until("all wait", lambda: client.info("clients")["blocked_clients"] == THREADS)
            for job in range(300):
                client.rpush("jobs", job)
        finally:
            client.rpush("jobs", *["stop"] * THREADS)
        assert sorted(job for done in workers for job in done) == list(range(300))


def test_stream_queue_recovers_unacknowledged_jobs(client):
    client.xgroup_create("jobs", "workers", mkstream=True)
    ids = [client.xadd("jobs", {"number": n}) for n in range(10)]
    assert client.xreadgroup("workers", "first", {"jobs": ">"}, count=6, block=1000)
    assert client.xack("jobs", "workers", *ids[:4]) == 4

    _, claimed, _ = client.xautoclaim("jobs", "workers", "second", min_idle_time=0)
    assert claimed == [(ids[4], {"number": "4"}), (ids[5], {"number": "5"})]
    assert client.xpending("jobs", "workers")["consumers"] == [{"name": "second", "pending": 2}]
    (group,) = client.xinfo_groups("jobs")
    assert (group["pending"], group["lag"]) == (2, 4)


def test_a_script_is_loaded_again_after_a_flush(client):
    script = client.register_script("return redis.call('INCRBY', KEYS[1], ARGV[1])")
    assert script(["total"], [2]) == 2
    client.script_flush()
    assert client.script_exists(script.sha) == [False]
    assert script(["total"], [3]) == 5


def test_functions(client):
    client.mset({"a": 100, "b": 0})
    assert client.function_load(BANK) == "bank"
    assert client.fcall("transfer", 2, "a", "b", 70) == [30, 70]
    with pytest.raises(redis.ResponseError, match="FUNDS too low"):
        client.fcall("transfer", 2, "a", "b", 70)
    assert client.mget("a", "b") == ["30", "70"]


def test_optimistic_transactions_lose_no_update(client):
    def increment(pipeline):
        count = int(pipeline.get("count") or 0)
        pipeline.multi()
        pipeline.mset({"count": count + 1, "copy": count + 1})

    in_threads(lambda _: client.transaction(increment, "count"), range(100))
    assert client.mget("count", "copy") == ["100", "100"]


def test_publish_and_subscribe(client):
    with client.pubsub() as subscriber:
        subscriber.psubscribe("news.*")
        assert subscriber.get_message(timeout=20)["type"] == "psubscribe"
        assert client.publish("news.sport", "goal") == 1
        message = subscriber.get_message(timeout=20)
        assert (message["channel"], message["data"]) == ("news.sport", "goal")
