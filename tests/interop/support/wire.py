"""A minimal RESP client. Unlike redis-py it converts nothing, so `$-1` and `*-1` differ."""

from __future__ import annotations

import os
import socket
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

PATIENCE = 200.0 if "SLOTWISE_MEMCHECK" in os.environ else 20.0
"""Seconds to wait for something that must happen. Only a failing test waits this long."""

Command = tuple[bytes, ...]

_BLOBS = "$="
_AGGREGATES = "*~>%"


class Reply(NamedTuple):
    """A reply's type character and its value.

    The value is an int for `:`, a tuple of replies for an aggregate (a map's keys and values
    alternate), None for the three nulls, and bytes for the rest, doubles included.
    """

    kind: str
    value: Any

    @property
    def is_error(self) -> bool:
        return self.kind == "-"

    @property
    def is_aggregate(self) -> bool:
        return isinstance(self.value, tuple)

    def holding(self, items: Iterable[Reply]) -> Reply:
        """An aggregate of the same type with other items."""
        return Reply(self.kind, tuple(items))

    def pairs(self) -> list[tuple[Reply, Reply]]:
        """The entries of a map, or of a flat array of names and values."""
        return list(zip(self.value[::2], self.value[1::2], strict=True))

    def __repr__(self) -> str:
        """The notation of transcripts."""
        if self.value is None:
            return {"$": "nil", "*": "nil-array", "_": "null"}[self.kind]
        if self.kind == "%":
            return "{" + ", ".join(f"{key}: {value}" for key, value in self.pairs()) + "}"
        if self.is_aggregate:
            return {"*": "", "~": "set", ">": "push"}[self.kind] + repr(list(self.value))
        if self.kind == ":":
            return str(self.value)
        if self.kind == "#":
            return "true" if self.value == b"t" else "false"
        form = {"$": "{}", ",": "double({})", "(": "bignum({})", "=": "verbatim({})"}
        return form.get(self.kind, self.kind + "{}").format(quote(self.value))


def quote(data: bytes) -> str:
    """Bytes as a string that transcripts and redis-cli both read."""
    return '"' + data.decode("latin-1").encode("unicode_escape").decode().replace('"', '\\"') + '"'


def show(command: Command) -> str:
    """A command as a line that transcripts and redis-cli both read."""
    quoted = (quote(arg) for arg in command)
    return " ".join(q if q == '""' or set(q) & set(" \\'") else q[1:-1] for q in quoted)


def flatten(*parts: object) -> Command:
    """A command from bytes, text and numbers in nested lists. None stands for nothing."""
    args: list[bytes] = []
    for part in parts:
        if isinstance(part, list | tuple):
            args.extend(flatten(*part))
        elif isinstance(part, bytes):
            args.append(part)
        elif isinstance(part, str | int | float):
            args.append(str(part).encode())
        elif part is not None:
            raise TypeError(f"{part!r} is not an argument")
    return tuple(args)


def encode(command: Command) -> bytes:
    return b"*%d\r\n" % len(command) + b"".join(b"$%d\r\n%b\r\n" % (len(a), a) for a in command)


class Connection:
    def __init__(self, port: int, protocol: int = 2, host: str = "127.0.0.1") -> None:
        self._socket = socket.create_connection((host, port), timeout=PATIENCE)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._buffer = bytearray()
        if protocol != 2:
            self.expect_success("HELLO", protocol)

    def close(self) -> None:
        self._socket.close()

    def send(self, *commands: Command) -> None:
        self._socket.sendall(b"".join(map(encode, commands)))

    def call(self, *parts: object) -> Reply:
        self.send(flatten(*parts))
        return self.read()

    def expect_success(self, *parts: object) -> Reply:
        reply = self.call(*parts)
        if reply.is_error:
            raise RuntimeError(f"{show(flatten(*parts))} failed: {reply}")
        return reply

    def pipeline(self, commands: Sequence[Command]) -> list[Reply]:
        self.send(*commands)
        return [self.read() for _ in commands]

    def has_reply_within(self, seconds: float) -> bool:
        if self._buffer:
            return True
        self._socket.settimeout(seconds)
        try:
            self._fill()
        except TimeoutError:
            return False
        finally:
            self._socket.settimeout(PATIENCE)
        return True

    def read(self) -> Reply:
        while (end := self._buffer.find(b"\r\n")) < 0:
            self._fill()
        line = self._take(end)
        kind, body = line[:1].decode("latin-1"), line[1:]
        if line in (b"$-1", b"*-1", b"_"):
            return Reply(kind, None)
        if kind == ":":
            return Reply(kind, int(body))
        if kind in _BLOBS:
            return Reply(kind, self._take(int(body)))
        if kind in _AGGREGATES:
            count = int(body) * (2 if kind == "%" else 1)
            return Reply(kind, tuple(self.read() for _ in range(count)))
        if kind in "+-,(#":
            return Reply(kind, body)
        raise ConnectionError(f"malformed reply: {line!r}")

    def _take(self, length: int) -> bytes:
        """Takes `length` bytes and the line end after them."""
        while len(self._buffer) < length + 2:
            self._fill()
        data = bytes(self._buffer[: length + 2])
        del self._buffer[: length + 2]
        if not data.endswith(b"\r\n"):
            raise ConnectionError(f"malformed reply: {data!r}")
        return data[:-2]

    def _fill(self) -> None:
        data = self._socket.recv(1 << 16)
        if not data:
            raise ConnectionError("the server closed the connection")
        self._buffer += data
