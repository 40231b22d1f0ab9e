"""Fills corpus/ from the RDB fixtures and the transcripts."""

import ast
import hashlib
import json
import re
from collections.abc import Iterator
from pathlib import Path

FUZZ = Path(__file__).parent
TESTS = FUZZ.parent / "tests"
FIXTURES = TESTS / "fixtures/rdb"
MAX_LEN = 4096
QUERIES = (
    b'@f|g:("hello world" | wor* | %helo%) -@t:{x | y\\ z} ~run=>{$weight: 2}',
    b"(hello world)=>{$slop: 1; $inorder: true} w'w?r*' *ell* $word ismissing(@t)",
    b"@n:[(0 +inf] | @n!=$k | @loc:[1 2 3 km] | @shape:[WITHIN $wkt]",
    b"@v:[VECTOR_RANGE 9 $blob]=>{$YIELD_DISTANCE_AS: d; $EPSILON: 0.1}",
    b"(@g:jon=>{$phonetic: true})=>[KNN $k @v $blob EF_RUNTIME 5 HYBRID_POLICY BATCHES AS d]",
)
EXPRESSIONS = (
    b"(2 - @a) / 2 ^ floor(log(@b)) % 3 >= 1 && !exists(@c) || @a != null\n1.5\n7",
    b"format('%s-%s', upper(substr(@a, 1, -1)), split(@a, ',', ' '))\nx, y",
    b"case(contains(@a, 'x'), timefmt(day(@b), '%F'), parsetime(@a, '%Y'))\n2020\n86400",
    b"geodistance(@a, 3, 4)\n1,2",
)


def payloads(transcript: Path) -> Iterator[bytes]:
    for quoted in re.findall(r'^> RESTORE \S+ \d+ (".*")', transcript.read_text(), re.MULTILINE):
        yield ast.literal_eval(f"b{quoted}")


def snapshots() -> Iterator[bytes]:
    """The files, and a file for each payload."""
    yield from (path.read_bytes() for path in FIXTURES.glob("*.rdb"))
    for path in (*FIXTURES.glob("*.txt"), *TESTS.glob("transcripts/dump/*.txt")):
        header = b"VALKEY080" if path.name.startswith("valkey") else b"REDIS0014"
        for payload in payloads(path):
            yield header + payload[:1] + b"\x01k" + payload[1:-10] + b"\xff" + bytes(8)


def conversations() -> Iterator[list[bytes]]:
    """The first commands of each transcript."""
    for path in TESTS.glob("transcripts/**/*.txt"):
        yield re.findall(rb"^> (.+)", path.read_bytes(), re.MULTILINE)[:4]


def bus_frames() -> Iterator[bytes]:
    rest = (TESTS / "fixtures/cluster/redis-8.8.frames").read_bytes()
    while length := int.from_bytes(rest[4:8]):
        yield rest[:length]
        rest = rest[length:]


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
    for frame in bus_frames():
        add("bus", frame)
    add("nodes", (TESTS / "fixtures/cluster/redis-8.8.conf").read_bytes())
    for query in QUERIES:
        add("query", query)
    for expression in EXPRESSIONS:
        add("expression", expression)
    for lines in conversations():
        add("resp", encode(*lines))
        add("resp", b"\r\n".join([*lines, b""]))
        add("aof", b"#TS:1\r\n" + encode(b"SELECT 0", b"MULTI", *lines, b"EXEC", b"DEL k"))
    for line in (TESTS / "fixtures/modules/redis-8.8/timeseries.jsonl").read_text().splitlines():
        if (step := json.loads(line))["command"][0] == "DUMP":
            add("timeseries", step["reply"].encode("latin-1")[:-10])
    add("vectorset", b'.a >= 2 ** 3 and not ("x" in .b)\n{"c":{"a":[]},"a":8.5,"b":["y",1]}')
    for payload in payloads(TESTS / "transcripts/vector_sets.txt"):
        add("vectorset", payload[:-10])
    for folder in ("redis-8.8", "slotwise-0.1.0"):
        for path in (TESTS / "fixtures/modules" / folder).glob("*.jsonl"):
            for dump in re.findall(r'"DUMP", "[^"]*"\], (?:"reply": )?(".*")', path.read_text()):
                add("probabilistic", ast.literal_eval(dump).encode("latin-1")[:-10])
    add("json", b'$..[?(@>0 || @.a=~"x")]\n0.1\n{"a":[1,300],"b":[[0.5],{"a":"x"},true]}')
    add("json", b"$..[0,-1]\n[1]\n\xa2aa\xd8TB\x008ab\x82\xf6\xf9\x40\x00")
    add("aof", b'file a.1.base.rdb seq 1 type b\nfile "a 1.incr.aof" seq 1 type i startoffset 0\n')
