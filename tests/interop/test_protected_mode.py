"""Protected mode needs a client that is not on loopback.

So this file runs itself in a network namespace of its own, where such an address reaches nothing
but the server that it starts, and nothing else reaches that server.
"""

import fcntl
import socket
import struct
import subprocess
import sys
from contextlib import closing
from http.client import HTTPConnection

from support.servers import running

ADDRESS = "198.51.100.1"
# Nothing else listens in the namespace.
METRICS_PORT, BUS_PORT = 9121, 16379
SIOCSIFFLAGS, SIOCSIFADDR, IFF_UP = 0x8914, 0x8916, 1


def test_remote_clients_are_turned_away_until_there_is_a_password(slotwise_program):
    namespace = ["unshare", "--map-root-user", "--net"]
    subprocess.run([*namespace, sys.executable, __file__, *slotwise_program], check=True)


def set_up_addresses():
    assert not any(name.startswith(("eth", "en")) for _, name in socket.if_nameindex())
    with socket.socket() as control:
        fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
        alias = struct.pack("16sH2x4s16x", b"lo:1", socket.AF_INET, socket.inet_aton(ADDRESS))
        fcntl.ioctl(control, SIOCSIFADDR, alias)


def http_status(host, path):
    with closing(HTTPConnection(host, METRICS_PORT, timeout=30)) as connection:
        connection.request("GET", path)
        return connection.getresponse().status


def check(program):
    addresses = ["--bind", "127.0.0.1", ADDRESS, "--metrics-port", str(METRICS_PORT)]
    with running([*program, *addresses]) as server:

        def answer(request):
            with socket.create_connection((ADDRESS, server.port), timeout=30) as remote:
                remote.sendall(request)
                return remote.makefile("rb").read()

        assert answer(b"").startswith(b"-DENIED Redis is running in protected mode")
        assert http_status(ADDRESS, "/metrics") == 403
        assert http_status(ADDRESS, "/readyz") == http_status("127.0.0.1", "/metrics") == 200
        admin = server.connect()
        admin.expect_success("CONFIG", "SET", "requirepass", "secret")
        assert answer(b"AUTH secret\r\nQUIT\r\n") == b"+OK\r\n+OK\r\n"
        assert http_status(ADDRESS, "/metrics") == 200
        admin.expect_success("CONFIG", "SET", "requirepass", "", "protected-mode", "no")
        assert answer(b"PING\r\nQUIT\r\n") == b"+PONG\r\n+OK\r\n"


def check_cluster_bus(program):
    options = ["--cluster-enabled", "yes", "--cluster-port", str(BUS_PORT)]
    ping = (b"RCmb" + struct.pack(">IH30x", 2256, 1) + b"a" * 40).ljust(2256, b"\0")
    with running([*program, "--bind", "127.0.0.1", ADDRESS, *options]) as server:

        def is_answered(host):
            with socket.create_connection((host, BUS_PORT), timeout=30) as peer:
                try:
                    peer.sendall(ping)
                    return peer.makefile("rb").read(4) == b"RCmb"
                except ConnectionError:
                    return False

        assert is_answered("127.0.0.1")
        assert not is_answered(ADDRESS)
        assert "Protected mode has refused a connection to the cluster bus" in server.output()
        server.connect().expect_success("CONFIG", "SET", "requirepass", "secret")
        assert is_answered(ADDRESS)


if __name__ == "__main__":
    set_up_addresses()
    check(sys.argv[1:])
    check_cluster_bus(sys.argv[1:])
