"""Clients that play a workload side by side."""

import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager

from differential import Draw
from differential.sequence import Step
from soak import workload
from support.servers import wait_until
from support.wire import Connection, show

BLOCKED_AFTER = 0.02
"""Seconds of silence after which a writer is taken to be blocked, and made to time out."""


class Clients:
    """Some write, and one more keeps blocking on their keys."""

    def __init__(self, port: int, plans: Sequence[Sequence[Step]]) -> None:
        self._port, self._plans = port, plans
        self._played = [0] * len(plans)
        self._writers: list[Future[None]] = []

    def wait_until_played(self, share: float) -> None:
        goal = share * sum(map(len, self._plans))
        while (played := sum(self._played)) < goal and not self._are_done():
            wait_until("more is played", lambda: sum(self._played) > played or self._are_done())

    def _are_done(self) -> bool:
        return all(writer.done() for writer in self._writers)

    def _write(self, writer: int) -> None:
        with (
            closing(Connection(self._port, protocol=2 + writer % 2)) as connection,
            closing(Connection(self._port)) as admin,
        ):
            client_id = connection.call("CLIENT", "ID").value

            def is_answered() -> bool:
                if connection.has_reply_within(BLOCKED_AFTER):
                    return True
                admin.call("CLIENT", "UNBLOCK", client_id)
                return False

            for pipeline in self._plans[writer]:
                connection.send(*pipeline)
                for command in pipeline:
                    wait_until(f"{show(command[:8]):.200} is answered", is_answered)
                    connection.read()
                self._played[writer] += 1

    def _block(self, d: Draw, is_over: threading.Event) -> None:
        with closing(Connection(self._port)) as connection:
            while not is_over.wait(0.005):
                connection.call(workload.blocking(d))

    @contextmanager
    def playing(self, seed: int) -> Iterator[None]:
        """The block ends once all is played."""
        is_over = threading.Event()
        with ThreadPoolExecutor(len(self._plans) + 1) as pool:
            self._writers = [pool.submit(self._write, n) for n in range(len(self._plans))]
            waiter = pool.submit(self._block, Draw(seed), is_over)
            try:
                yield
                for writer in self._writers:
                    writer.result()
            finally:
                is_over.set()
            waiter.result()
