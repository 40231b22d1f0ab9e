"""Fills corpus/ from the RDB fixtures and the transcripts."""

import ast
import hashlib
import re
from collections.abc import Iterator
from pathlib import Path

FUZZ = Path(__file__).parent
TESTS = FUZZ.parent / "tests"
FIXTURES = TESTS / "fixtures/rdb"
MAX_LEN = 4096


def snapshots() -> Iterator[bytes]:
    """The files, and a file for each payload."""
    yield from (path.read_bytes() for path in FIXTURES.glob("*.rdb"))
    for path in (*FIXTURES.glob("*.txt"), *TESTS.glob("transcripts/dump/*.txt")):
        header = b"VALKEY080" if path.name.startswith("valkey") else b"REDIS0014"
        for quoted in re.findall(r'^> RESTORE \S+ \d+ (".*")', path.read_text(), re.MULTILINE):
            payload = ast.literal_eval(f"b{quoted}")
            yield header + payload[:1] + b"\x01k" + payload[1:-10] + b"\xff" + bytes(8)


def conversations() -> Iterator[list[bytes]]:
    """The first commands of each transcript."""
    for path in TESTS.glob("transcripts/**/*.txt"):
        yield re.findall(rb"^> (.+)", path.read_bytes(), re.MULTILINE)[:4]


def encode(*lines: bytes) -> bytes:
    return b"".join(
        b"*%d\r\n" % len(words) + b"".join(b"$%d\r\n%b\r\n" % (len(w), w) for w in words)
        for words in map(bytes.split, lines)
    )


def add(target: str, seed: bytes) -> None:
    folder = FUZZ / "corpus" / target
    folder.mkdir(parents=True, exist_ok=True)
    if len(seed) <= MAX_LEN:
        (folder / hashlib.sha1(seed).hexdigest()).write_bytes(seed)


if __name__ == "__main__":
    for snapshot in snapshots():
        add("rdb", snapshot)
    for lines in conversations():
        add("resp", encode(*lines))
        add("resp", b"\r\n".join([*lines, b""]))
        add("aof", b"#TS:1\r\n" + encode(b"SELECT 0", b"MULTI", *lines, b"EXEC", b"DEL k"))
    add("aof", b'file a.1.base.rdb seq 1 type b\nfile "a 1.incr.aof" seq 1 type i startoffset 0\n')
