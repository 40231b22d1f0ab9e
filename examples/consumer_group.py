"""A worker dies before XACK, another claims its entries, and one payment is delivered twice."""

import os
import sys
import time
from collections.abc import Callable
from multiprocessing import Process
from typing import Any, cast

from redis import Redis

STREAM, GROUP = "example:payments", "billing"
BALANCE, CREDITED = "example:balance", "example:credited"
PAYMENTS = {"p1": 10, "p2": 20, "p3": 30}
# In milliseconds. In production, make this well above the time that a worker needs for a batch.
MIN_IDLE_TIME = 100

CREDIT_ONCE = """
if redis.call('HSETNX', KEYS[2], ARGV[1], 1) == 1 then
  redis.call('HEXPIRE', KEYS[2], 7 * 24 * 3600, 'FIELDS', 1, ARGV[1])
  redis.call('INCRBY', KEYS[1], ARGV[2])
end
"""

Payment = dict[str, str]
Entries = list[tuple[str, Payment]]
Handler = Callable[[Redis, Payment], None]


def credit(client: Redis, payment: Payment) -> None:
    """Wrong: a payment that is delivered twice is credited twice."""
    client.incrby(BALANCE, int(payment["amount"]))


def credit_once(client: Redis, payment: Payment) -> None:
    """Idempotent: the payment's ID is recorded in the same atomic step as its effect."""
    client.eval(CREDIT_ONCE, 2, BALANCE, CREDITED, payment["id"], payment["amount"])


def work_and_die(url: str, handle: Handler) -> None:
    client = Redis.from_url(url, decode_responses=True)
    reply = client.xreadgroup(GROUP, "worker-1", {STREAM: ">"}, count=10)
    [(_, entries)] = cast(list[tuple[str, Entries]], reply)
    for entry_id, payment in entries:
        handle(client, payment)
        print(f"  worker-1 handles {payment['id']}", flush=True)
        if payment["id"] == "p2":
            os._exit(1)
        client.xack(STREAM, GROUP, entry_id)


def take_over(client: Redis, handle: Handler) -> None:
    """Claims and handles idle entries, until none is pending."""
    while client.xpending(STREAM, GROUP)["pending"]:
        idle: list[Any] = client.xpending_range(STREAM, GROUP, "-", "+", 10, idle=MIN_IDLE_TIME)
        if not idle:
            time.sleep(MIN_IDLE_TIME / 1000)
            continue
        # XCLAIM checks the idle time again, so of two workers that claim an entry, one gets it.
        ids = [entry["message_id"] for entry in idle]
        claimed = client.xclaim(STREAM, GROUP, "worker-2", MIN_IDLE_TIME, ids)
        for entry_id, payment in cast(Entries, claimed):
            handle(client, payment)
            print(f"  worker-2 claims and handles {payment['id']}")
            client.xack(STREAM, GROUP, entry_id)


def main(url: str = "redis://127.0.0.1:6379") -> None:
    client = Redis.from_url(url, decode_responses=True)
    for handle in [credit, credit_once]:
        print(f"With {handle.__name__}:", flush=True)
        client.delete(STREAM, BALANCE, CREDITED)
        client.xgroup_create(STREAM, GROUP, mkstream=True)
        for payment_id, amount in PAYMENTS.items():
            client.xadd(STREAM, {"id": payment_id, "amount": amount})

        worker = Process(target=work_and_die, args=(url, handle))
        worker.start()
        worker.join()
        print(f"  worker-1 is dead, with {client.xpending(STREAM, GROUP)['pending']} pending")

        take_over(client, handle)
        print(f"  {sum(PAYMENTS.values())} paid, {int(client.get(BALANCE) or 0)} credited")


if __name__ == "__main__":
    main(*sys.argv[1:])
