"""A leaderboard in a sorted set: best scores, the top, a player's neighbours, and a week's sum."""

import sys
from typing import cast

from redis import Redis

MONDAY, TUESDAY, WEEK = "example:board:monday", "example:board:tuesday", "example:board:week"


def record(client: Redis, board: str, player: str, score: int) -> None:
    """Keeps the player's best score. With GT, the server makes the comparison."""
    client.zadd(board, {player: score}, gt=True)


def places(client: Redis, board: str, first: int, last: int) -> str:
    """The players from rank `first` to rank `last`, where the best has rank 0."""
    reply = client.zrange(board, first, last, desc=True, withscores=True)
    rows = enumerate(cast(list[tuple[str, float]], reply), start=first + 1)
    return ", ".join(f"{place}. {player} {score:.0f}" for place, (player, score) in rows)


def around(client: Redis, board: str, player: str) -> str:
    rank = client.zrevrank(board, player)
    if not isinstance(rank, int):
        return "no score yet"
    return places(client, board, max(rank - 1, 0), rank + 1)


def main(url: str = "redis://127.0.0.1:6379") -> None:
    client = Redis.from_url(url, decode_responses=True)
    client.delete(MONDAY, TUESDAY, WEEK)

    for player, score in {"ada": 90, "bob": 70, "cho": 80, "dev": 50, "eve": 60}.items():
        record(client, MONDAY, player, score)
    record(client, MONDAY, "ada", 10)  # Not her best, so nothing changes.
    print("Monday's top:", places(client, MONDAY, 0, 2))
    print("Around eve:", around(client, MONDAY, "eve"))

    record(client, TUESDAY, "dev", 95)
    record(client, TUESDAY, "cho", 20)
    # The keys may be on different shards. They need no hash tag.
    client.zunionstore(WEEK, [MONDAY, TUESDAY])
    print("The week's top:", places(client, WEEK, 0, 2))


if __name__ == "__main__":
    main(*sys.argv[1:])
