"""Real libraries, unmodified and with default settings. Every job must run exactly once."""

import os
import signal
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

import limits
import pytest
import redis
import redis_lock
import rq
from celery import Celery, chord

from applications import rq_jobs
from support.servers import wait_until

HERE = Path(__file__).parent
WORKER_PATIENCE = 90


@pytest.fixture
def journal(tmp_path, monkeypatch):
    """Counts the runs that jobs have noted."""
    path = tmp_path / "journal"
    path.touch()
    monkeypatch.setenv("JOURNAL", str(path))
    return lambda: Counter(path.read_text().splitlines())


@contextmanager
def worker(module, *args, while_stopping=lambda: None):
    """Runs a worker, and then asks it to stop once its jobs are done."""
    command = [sys.executable, "-m", module, *args]
    with subprocess.Popen(command, cwd=HERE, start_new_session=True) as process:
        try:
            yield
            process.terminate()

            def has_stopped():
                while_stopping()
                return process.poll() is not None

            wait_until("the worker stops", has_stopped, WORKER_PATIENCE)
            assert process.returncode == 0
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


def test_bullmq(server):
    subprocess.run(
        ["node", "--test", "--test-force-exit", "queues.test.js"],
        cwd=HERE / "applications/bullmq",
        env=os.environ | {"PORT": str(server.port)},
        timeout=400,
        check=True,
    )


def test_search_libraries(request):
    """They have their own Python, because they bring hiredis, which redis-py would then use."""
    options = request.config.option
    if options.against_redis:
        pytest.skip("Redis comes without its search module")
    if "SEARCH_PYTHON" not in os.environ:
        pytest.fail("set SEARCH_PYTHON to a Python with applications/search/requirements.txt")
    command = [os.environ["SEARCH_PYTHON"], "-m", "pytest", "-q", "--disable-warnings"]
    subprocess.run(
        [*command, "applications/search", f"--shards={options.shards}"],
        cwd=HERE,
        # LangSmith comes with LangChain. Its plugin and its tracing stay off.
        env=os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "LANGSMITH_TRACING_V2": "false"},
        timeout=400,
        check=True,
    )


def test_celery(server, journal, monkeypatch):
    monkeypatch.setenv("CELERY_BROKER_URL", server.url)
    monkeypatch.setenv("CELERY_RESULT_BACKEND", server.url)
    command = ("celery", "--app", "applications.celery_app", "worker", "--concurrency", "2")

    with (
        worker(*command, "--hostname", "first"),
        worker(*command, "--hostname", "second"),
        Celery() as app,
    ):
        squares = [app.signature("square", [n]) for n in range(100)]
        total = chord(squares, app=app)(app.signature("total"))
        delayed = app.send_task("square", [100], countdown=0.3)
        flaky = app.send_task("flaky")

        assert total.get(WORKER_PATIENCE) == sum(n * n for n in range(100))
        assert delayed.get(WORKER_PATIENCE) == 10_000
        assert flaky.get(WORKER_PATIENCE) == "recovered"
        wait_until("both workers answer", lambda: len(app.control.ping(limit=2)) == 2)

    runs = [*(f"square {n}" for n in range(101)), "total", "flaky 0", "flaky 1", "flaky 2"]
    assert journal() == Counter(runs)
    assert redis.Redis(port=server.port).exists("celery", "unacked") == 0


def test_rq(server, journal):
    connection = redis.Redis(port=server.port)
    queue = rq.Queue(connection=connection)
    command = ("rq.cli", "worker", "--url", server.url, "--with-scheduler")

    def wake_listeners():
        # A stopping worker unsubscribes, and only then tells its listening thread to end. If the
        # reply comes in between, that thread reads for another minute, on Redis too.
        for client in connection.client_list():
            if client["cmd"] == "unsubscribe" and int(client["idle"]) > 0:
                connection.client_kill_filter(_id=client["id"])

    with (
        worker(*command, while_stopping=wake_listeners),
        worker(*command, while_stopping=wake_listeners),
    ):
        wait_until("both workers are up", lambda: rq.Worker.count(connection) == 2, WORKER_PATIENCE)
        jobs = [queue.enqueue(rq_jobs.square, n) for n in range(40)]
        jobs.append(queue.enqueue(rq_jobs.square, 40, depends_on=jobs[-1]))
        jobs.append(queue.enqueue_in(timedelta(seconds=1), rq_jobs.square, 41))
        flaky = queue.enqueue(rq_jobs.flaky, retry=rq.Retry(max=2))
        finished = queue.finished_job_registry
        wait_until("all jobs finish", lambda: finished.count == len(jobs) + 1, WORKER_PATIENCE)

    assert [job.return_value() for job in jobs] == [n * n for n in range(42)]
    assert flaky.return_value() == "recovered"
    runs = [*(f"square {n}" for n in range(42)), "flaky 2", "flaky 1", "flaky 0"]
    assert journal() == Counter(runs)
    assert (queue.count, queue.failed_job_registry.count) == (0, 0)


def test_a_lock_has_one_holder_at_a_time(server):
    connection = redis.Redis(port=server.port)
    entries = []

    def hold(number):
        with redis_lock.Lock(connection, "ledger", expire=15):
            entries.append(number)
            time.sleep(0.001)  # Gives an intruder the chance to show.
            entries.append(number)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(hold, range(200)))

    assert entries[::2] == entries[1::2]
    assert sorted(entries[::2]) == list(range(200))


@pytest.mark.parametrize("strategy", sorted(limits.strategies.STRATEGIES))
def test_a_rate_limiter_admits_exactly_its_quota(server, strategy):
    storage = limits.storage.storage_from_string(server.url)
    limiter = limits.strategies.STRATEGIES[strategy](storage)
    quota = limits.parse("50 per day")
    users = ["ann", "bob", "cy", "dee"] * 120

    with ThreadPoolExecutor(8) as pool:
        admitted = Counter(pool.map(lambda user: limiter.hit(quota, user) and user, users))

    assert admitted == {"ann": 50, "bob": 50, "cy": 50, "dee": 50, False: 280}
    assert limiter.get_window_stats(quota, "ann").remaining == 0
    limiter.clear(quota, "ann")
    assert limiter.hit(quota, "ann")
