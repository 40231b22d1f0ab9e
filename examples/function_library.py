"""Loads the library in inventory.lua, and calls its functions by name."""

import sys
from pathlib import Path

from redis import Redis, ResponseError

TEA, CUPS = "example:stock:tea", "example:stock:cups"


def reserve(client: Redis, order: dict[str, int]) -> str:
    try:
        return str(client.fcall("example_reserve", len(order), *order.keys(), *order.values()))
    except ResponseError as error:
        return str(error)


def main(url: str = "redis://127.0.0.1:6379") -> None:
    client = Redis.from_url(url, decode_responses=True)
    source = Path(__file__).with_name("inventory.lua").read_text()
    print("Loaded", client.function_load(source, replace=True))

    client.mset({TEA: 5, CUPS: 3})
    for _ in range(2):
        print("Reserving 1 tea and 2 cups:", reserve(client, {TEA: 1, CUPS: 2}))
        print("In stock:", client.fcall_ro("example_stock", 2, TEA, CUPS))


if __name__ == "__main__":
    main(*sys.argv[1:])
