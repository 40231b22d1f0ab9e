"""A sliding-window rate limiter: a sorted set of each user's latest requests, and one script."""

import sys
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

from redis import Redis

MINUTE = 60_000

ADMIT = """
local limit, window, request = tonumber(ARGV[1]), tonumber(ARGV[2]), ARGV[3]
local time = redis.call('TIME')
local now = tonumber(ARGV[4]) or time[1] * 1000 + math.floor(time[2] / 1000)

redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', now - window)
if redis.call('ZCARD', KEYS[1]) >= limit then
  local oldest = redis.call('ZRANGE', KEYS[1], 0, 0, 'WITHSCORES')
  return oldest[2] + window - now
end
redis.call('ZADD', KEYS[1], now, request)
redis.call('PEXPIRE', KEYS[1], window)
return 0
"""


class Limiter:
    """Admits at most `limit` requests of a user in any `window` milliseconds."""

    def __init__(self, client: Redis, limit: int, window: int) -> None:
        self.script = client.register_script(ADMIT)
        self.limit = limit
        self.window = window

    def admit(self, user: str, now: int | None = None) -> int:
        """0 if the request is admitted, or else the milliseconds until one would be.

        Without `now`, the time is the server's, so the clients' clocks need not agree.
        """
        # A member of its own keeps each request apart from others of the same millisecond.
        args = (self.limit, self.window, uuid4().hex, "" if now is None else now)
        return int(self.script(keys=[f"example:requests:{user}"], args=args))


def main(url: str = "redis://127.0.0.1:6379") -> None:
    client = Redis.from_url(url, decode_responses=True)
    client.delete("example:requests:ada", "example:requests:bob")
    limiter = Limiter(client, limit=3, window=60 * MINUTE)

    for minute in [0, 40, 50, 55, 60, 65]:
        wait = limiter.admit("ada", now=minute * MINUTE)
        verdict = f"refused, retry in {wait // MINUTE} minutes" if wait else "admitted"
        print(f"Minute {minute}: {verdict}")

    with ThreadPoolExecutor(8) as pool:
        waits = list(pool.map(limiter.admit, ["bob"] * 100))
    print(f"Of {len(waits)} requests from 8 threads, {waits.count(0)} are admitted")


if __name__ == "__main__":
    main(*sys.argv[1:])
