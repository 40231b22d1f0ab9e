"""Eight buyers want three tickets. GET then SET sells too many, and a script does not."""

import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

from redis import Redis

TICKETS = "example:tickets"
BUYERS = 8

BUY = """
local left = tonumber(redis.call('GET', KEYS[1])) or 0
if left == 0 then return 0 end
redis.call('SET', KEYS[1], left - 1)
return 1
"""

# Lines the buyers up, so that every run has the timing that production has only now and then.
all_buyers = Barrier(BUYERS)


def get_then_set(client: Redis) -> bool:
    left = int(client.get(TICKETS) or 0)
    all_buyers.wait()
    if left == 0:
        return False
    client.set(TICKETS, left - 1)
    return True


def script(client: Redis) -> bool:
    all_buyers.wait()
    return bool(client.eval(BUY, 1, TICKETS))


def main(url: str = "redis://127.0.0.1:6379") -> None:
    client = Redis.from_url(url, decode_responses=True)
    for name, buy in [("GET then SET", get_then_set), ("A script", script)]:
        client.set(TICKETS, 3)
        with ThreadPoolExecutor(BUYERS) as pool:
            sold = sum(pool.map(buy, [client] * BUYERS))
        print(f"{name}: {sold} of 3 tickets sold, {int(client.get(TICKETS) or 0)} left")


if __name__ == "__main__":
    main(*sys.argv[1:])
