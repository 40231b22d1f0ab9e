"""Protected mode needs a client that is not on loopback.

So this file runs itself in a network namespace of its own, where such an address reaches nothing
but the server that it starts, and nothing else reaches that server.
"""

import fcntl
import socket
import struct
import subprocess
import sys

from support.servers import running

ADDRESS = "198.51.100.1"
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


def check(program):
    with running([*program, "--bind", "127.0.0.1", ADDRESS]) as server:

        def answer(request):
            with socket.create_connection((ADDRESS, server.port), timeout=30) as remote:
                remote.sendall(request)
                return remote.makefile("rb").read()

        assert answer(b"").startswith(b"-DENIED Redis is running in protected mode")
        admin = server.connect()
        admin.expect_success("CONFIG", "SET", "requirepass", "secret")
        assert answer(b"AUTH secret\r\nQUIT\r\n") == b"+OK\r\n+OK\r\n"
        admin.expect_success("CONFIG", "SET", "requirepass", "", "protected-mode", "no")
        assert answer(b"PING\r\nQUIT\r\n") == b"+PONG\r\n+OK\r\n"


if __name__ == "__main__":
    set_up_addresses()
    check(sys.argv[1:])
