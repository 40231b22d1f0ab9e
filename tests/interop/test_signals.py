"""The signals that Redis survives do not end Slotwise either."""

import os
import signal
import subprocess
from contextlib import closing

import pytest

from support.servers import claimed_port
from support.wire import PATIENCE, Connection


@pytest.mark.parametrize("name", ["SIGHUP", "SIGPIPE", "SIGALRM", "SIGUSR2"])
def test_a_signal_that_redis_survives_changes_nothing(server, oracle, name):
    for target in (oracle, server):
        connection, waiter = target.connect(), target.connect()
        waiter.send((b"BLPOP", b"jobs", b"0"))
        target.process.send_signal(signal.Signals[name])
        connection.expect_success("RPUSH", "jobs", "first")
        assert waiter.read().value[1].value == b"first"


def test_the_server_outlives_the_terminal_that_it_logs_to(slotwise_program, tmp_path):
    screen, terminal = os.openpty()
    with claimed_port() as port:
        command = [*slotwise_program, "--port", str(port), "--dir", tmp_path, "--save", "3600 1"]
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
        process = subprocess.Popen(["setsid", "--ctty", *command], **streams)
        try:
            os.close(terminal)
            with open(screen, "rb") as lines:
                next(line for line in lines if b"Ready to accept connections" in line)
            with closing(Connection(port)) as connection:
                connection.expect_success("SET", "key", "value")
            process.terminate()
            assert process.wait(PATIENCE) == 0
        finally:
            process.kill()
    assert b"value" in (tmp_path / "dump.rdb").read_bytes()
