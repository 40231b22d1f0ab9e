"""A client that knows only the Service, and nothing of Sentinel or of replicas."""

import itertools
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress

import redis

from deployment.pods import PATIENCE
from deployment.release import UNAVAILABLE, Release
from support.servers import wait_until


class Writer:
    def __init__(self, release: Release) -> None:
        self.release = release
        self.acknowledged: list[str] = []
        self.confirmed: list[str] = []
        """The keys for which `WAITAOF 1 1` has also succeeded."""
        self.finished = threading.Event()

    def goes_on(self, confirmed: bool = True) -> None:
        keys = self.confirmed if confirmed else self.acknowledged
        # The first may have been under way.
        count = len(keys) + 2
        wait_until("the client writes again", lambda: len(keys) >= count, PATIENCE)

    def lost(self, keys: list[str]) -> list[str]:
        keys = list(keys)
        found = self.release.eventually(
            "the Service answers", lambda: self.release.call("slotwise", "MGET", *keys)
        )
        return [key for key, value in zip(keys, found, strict=True) if value != key]

    def run(self) -> None:
        """As most clients do, it keeps its connection after an error reply, such as READONLY."""
        client = self.release.eventually("a Service", lambda: self.release.connect("slotwise"))
        with closing(client):
            for key in map("load:{}".format, itertools.count()):
                with suppress(*UNAVAILABLE):
                    # One pipeline, so that both go over the same connection.
                    commands = client.pipeline(transaction=False).set(key, key).waitaof(1, 1, 1500)
                    written, copies = commands.execute(raise_on_error=False)
                    if written is True:
                        self.acknowledged.append(key)
                        if not isinstance(copies, redis.RedisError) and min(copies) >= 1:
                            self.confirmed.append(key)
                if self.finished.wait(0.05):
                    return


@contextmanager
def writing(release: Release) -> Iterator[Writer]:
    """Checks at the end that no confirmed write is lost, and that the Service never led to two."""
    writer = Writer(release)
    with ThreadPoolExecutor() as pool:
        running = pool.submit(writer.run)
        try:
            yield writer
        finally:
            writer.finished.set()
        running.result()
    assert writer.confirmed and not writer.lost(writer.confirmed)
    assert max(len(pods) for _, pods in release.cluster.services.history["slotwise"]) == 1
