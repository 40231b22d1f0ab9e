"""A module's blocked clients, threads and timers, compared with Redis."""

import time

import pytest

from support.c_modules import await_reply, follow, plain, twins
from support.jobs import await_info
from support.servers import running, wait_until


@pytest.fixture
def both(programs, libraries):
    options = "--enable-module-command", "yes", "--loadmodule", libraries["waits"]
    with twins(programs, *options, "--appendonly", "yes") as started:
        yield started


def blocked(both, count=1):
    for connection in both.connections:
        await_info(connection, f"blocked_clients:{count}")


@pytest.mark.parametrize("protocol", [2, 3])
def test_a_client_waits_until_it_is_unblocked(both, protocol):
    waiter = both.another(protocol)
    waiter.send("waits.block", 0, "argument")
    waiter.send("PING")
    blocked(both)
    assert b"blocked clients" in both.call("MODULE", "UNLOAD", "waits").value
    both.call("waits.release", "data")
    assert plain(waiter.read())[::3] == [b"argument", b"data"]
    assert waiter.read().value == b"PONG"
    both.eventually([b"freed", b"0"], "LRANGE", "notes", 0, -1)
    waiter.lines("waits.at-once\nwaits.abort\nPING")


def test_a_late_unblock_only_frees_its_data(both):
    waiter = both.another()
    assert plain(waiter.call("waits.block", 10))[1] == [0, b"1"]
    waiter.send("BLPOP", "list", 0)
    blocked(both)
    both.call("waits.release", "late")
    both.eventually([b"freed", b"1"], "LRANGE", "notes", 0, -1)
    both.call("RPUSH", "list", "element")
    assert plain(waiter.read()) == [b"list", b"element"]


@pytest.mark.parametrize("order", [None, "CLIENT KILL USER ann", "ACL DELUSER ann"])
def test_a_client_leaves_while_it_waits(both, order):
    waiter = both.another()
    waiter.lines("ACL SETUSER ann on nopass +@all\nAUTH ann x")
    waiter.send("waits.block", 0)
    blocked(both)
    if order:
        both.lines(order)
    else:
        for connection in waiter.connections:
            connection.close()
    both.eventually([b"gone", b"1"], "LRANGE", "notes", 0, -1)
    both.call("waits.release", "late")
    both.eventually([b"freed", b"1"], "LRANGE", "notes", 2, -1)


@pytest.mark.parametrize("how", ["TIMEOUT", "ERROR"])
def test_client_unblock(both, how):
    waiter = both.another()
    ids = [connection.call("CLIENT", "ID").value for connection in waiter.connections]
    waiter.send("waits.block", 0)
    blocked(both)
    for connection, client in zip(both.connections, ids, strict=True):
        assert connection.call("CLIENT", "UNBLOCK", client, how).value == 1
    # For an error, Redis adds the timeout callback's reply to its own.
    if how == "ERROR":
        assert waiter.connections[0].read().value.startswith(b"UNBLOCKED")
    else:
        waiter.read()
    both.call("waits.release", "late")
    assert waiter.connections[0].call("PING").value == b"PONG"


def test_transactions_and_scripts_cannot_wait(both):
    both.lines("MULTI\nwaits.block 0\nEXEC\nwaits.release unused")
    both.call("EVAL", "return redis.pcall('waits.block', 0)", 0)


def test_locked_threads_are_atomic_and_logged(both, programs):
    workers = [both.another() for _ in range(4)]
    for worker in workers:
        worker.call("SELECT", 2)
        worker.send("waits.thread", 100)
    both.call("SELECT", 2)
    for _ in range(200):
        assert len(set(both.connections[0].call("MGET", *"abcd").value)) == 1
    assert [plain(worker.read()) for worker in workers] == [[100, b"2"]] * 4
    assert plain(both.call("MGET", *"abcd")) == [b"400"] * 4
    with running([*programs[1], "--appendonly", "yes"], data=both.servers[0].folder) as replayed:
        client = replayed.connect()
        client.call("SELECT", 2)
        assert plain(client.call("MGET", *"abcd")) == [b"400"] * 4


@pytest.mark.parametrize("event", ["command-unblocking", "module-acquire-GIL"])
def test_latency_knows_slow_waits_and_threads(both, event):
    both.lines("CONFIG SET latency-monitor-threshold 2")
    for server, admin in zip(both.servers, both.connections, strict=True):
        waiter = server.connect()

        def has_spiked(admin=admin, waiter=waiter):
            # Redis notices the lock only if a request arrives while a thread has it.
            waiter.send([b"waits.slow"])
            history = [admin.call("LATENCY", "HISTORY", event).value for _ in range(20)]
            assert waiter.read().value == b"done"
            return history[-1]

        wait_until(f"{event} has a sample", has_spiked)


def test_a_timer_learns_that_memory_is_full(both):
    both.lines("CONFIG SET maxmemory 1")
    for connection in both.connections:
        connection.expect_success("waits.timer", 0, 1)
    both.eventually(b"OK", "MODULE", "UNLOAD", "waits")
    assert both.call("EXISTS", "notes").value == 0


def test_timers_fire_in_order_unless_stopped(both):
    both.call("SELECT", 1)
    ids = [connection.call("waits.timer", 9_000_000, 9).value for connection in both.connections]
    assert b"timer" in both.call("MODULE", "UNLOAD", "waits").value
    for connection, timer in zip(both.connections, ids, strict=True):
        connection.pipeline(
            [(b"MULTI",), (b"waits.timer", b"300", b"2"), (b"waits.timer", b"0", b"1"), (b"EXEC",)]
        )
        assert plain(connection.call("waits.stop", timer)) == [2, b"9"]
        assert connection.call("waits.stop", timer).value is None
    both.eventually([b"rang", b"1", b"rang", b"2"], "LRANGE", "notes", 0, -1)
    assert both.call("MODULE", "UNLOAD", "waits").value == b"OK"


def test_a_thread_waits_for_the_data_to_be_loaded(programs, libraries):
    for program in programs:
        with running([*program, "--loadmodule", libraries["waits"], "count"]) as server:
            client = server.connect()
            await_reply(client, [b"keys", b"0"], "LRANGE", "notes", 0, -1)
            client.expect_success("MSET", [[key, "value"] for key in range(20_000)])
            client.expect_success("SAVE")
            server.process.kill()
            server.start_again()
            await_reply(server.connect(), [b"keys", b"20001"], "LRANGE", "notes", 2, -1)


@pytest.fixture
def writing(slotwise_program, libraries):
    """A server with a thread that writes whatever the server does. Redis aborts on that."""
    with running([*slotwise_program, "--loadmodule", libraries["waits"]]) as server:
        server.connect().send((b"waits.thread", b"1000000000"))
        client = server.connect()
        wait_until("the thread writes", lambda: client.call("GET", "a").value)
        yield server


def test_a_module_that_writes_during_a_pause_waits_for_the_rest_of_it(writing):
    client = writing.connect()
    pause = [(b"CLIENT", b"PAUSE", b"100000", b"WRITE"), (b"GET", b"a")]
    rounds = int(client.pipeline([(b"MULTI",), *pause, (b"EXEC",)])[-1].value[1].value)
    await_reply(client, b"%d" % (rounds + 1), "GET", "a")
    client.expect_success("waits.timer", 0, 1)
    time.sleep(0.1)
    assert int(client.call("GET", "a").value) == rounds + 1
    assert client.call("EXISTS", "notes").value == 0
    client.expect_success("CLIENT", "UNPAUSE")
    await_reply(client, [b"rang", b"1"], "LRANGE", "notes", 0, -1)
    wait_until("the thread goes on", lambda: int(client.call("GET", "a").value) > rounds + 1)


def test_a_failover_finishes_although_a_thread_keeps_writing(writing, slotwise_program):
    with running(slotwise_program) as successor:
        old, new = writing.connect(), successor.connect()
        old.expect_success("CONFIG", "SET", "repl-diskless-sync-delay", 0)
        follow(new, writing)
        wait_until("the replica is online", lambda: b"state=online" in old.call("INFO").value)
        rounds = int(old.call("GET", "a").value)
        old.expect_success("FAILOVER")
        await_info(new, "role:master")
        [value] = set(plain(new.call("MGET", *"abcd")))
        assert int(value) >= rounds
