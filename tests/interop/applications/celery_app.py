"""Celery tasks. The broker and the result backend come from Celery's own environment variables."""

from celery import Celery, Task

from applications.journal import note

app = Celery()


@app.task(name="square")
def square(number: int) -> int:
    note(f"square {number}")
    return number * number


@app.task(name="total")
def total(numbers: list[int]) -> int:
    note("total")
    return sum(numbers)


@app.task(name="flaky", bind=True)
def flaky(self: Task) -> str:
    note(f"flaky {self.request.retries}")
    if self.request.retries < 2:
        raise self.retry(countdown=0.05)
    return "recovered"
