"""RQ jobs."""

from rq import get_current_job

from applications.journal import note


def square(number: int) -> int:
    note(f"square {number}")
    return number * number


def flaky() -> str:
    job = get_current_job()
    assert job is not None
    note(f"flaky {job.retries_left}")
    if job.retries_left:
        raise RuntimeError("not yet")
    return "recovered"
