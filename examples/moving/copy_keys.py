"""Copies one database with SCAN, DUMP and RESTORE, for a source that allows no replica.

Usage: copy_keys.py SOURCE_URL TARGET_URL. Stop the source's writers first.
"""

import sys
from collections.abc import Sequence

from redis import Redis


def copy(source: Redis, target: Redis, keys: Sequence[bytes | str]) -> None:
    reads, writes = source.pipeline(transaction=False), target.pipeline(transaction=False)
    for key in keys:
        reads.dump(key)
        reads.pttl(key)
    replies = reads.execute()
    for key, payload, ttl in zip(keys, replies[::2], replies[1::2], strict=True):
        # PTTL gives -1 for no expiry, where RESTORE takes 0. After SCAN, a key may have expired.
        if payload is not None and (ttl == -1 or ttl > 0):
            writes.restore(key, max(ttl, 0), payload, replace=True)
    writes.execute()


def main(source_url: str, target_url: str) -> None:
    # Without a timeout, since a big key may take long.
    source = Redis.from_url(source_url, socket_timeout=None)
    target = Redis.from_url(target_url, socket_timeout=None)
    cursor = 0
    while True:
        cursor, keys = source.scan(cursor, count=200)
        copy(source, target, keys)
        if cursor == 0:
            break
    print(f"The source has {source.dbsize()} keys, and the target {target.dbsize()}")


if __name__ == "__main__":
    main(*sys.argv[1:])
