"""What Redis 8.8's modules answered and saved. The fixtures' README describes the files."""

import shutil
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path

import pytest

from support import real_modules
from support.module_values import items_of, series_items_of
from support.recordings import command_of, matches, read_lines
from support.servers import running
from support.wire import Connection, show

RECORDINGS = Path(__file__).parents[1] / "fixtures/modules/redis-8.8"

# Each type, with the variable that names its module. Vector sets are built into Redis.
TYPES = {
    "bloom": "REDISBLOOM",
    "cms": "REDISBLOOM",
    "cuckoo": "REDISBLOOM",
    "json": "REJSON",
    "tdigest": "REDISBLOOM",
    "timeseries": "REDISTIMESERIES",
    "topk": "REDISBLOOM",
    "vectorset": None,
}

ANY_COUNT = {"between": [0, 1 << 62]}

SERIES_DUMP = "\x07\x81M \xc1\xf96\x0f"
"""How the DUMP of a time series begins."""

pytestmark = pytest.mark.parametrize("kind", TYPES)


@pytest.fixture
def program(slotwise_program, pytestconfig):
    return slotwise_program + real_modules.arguments() * pytestconfig.option.against_redis


@pytest.fixture
def loaded(tmp_path):
    @contextmanager
    def load(program, snapshot):
        shutil.copyfile(snapshot, tmp_path / "dump.rdb")
        with running(program, tmp_path) as server:
            yield server

    return load


def with_field(fields, name, change):
    at = fields.index({"status": name}) + 1
    return [*fields[:at], change(fields[at]), *fields[at + 1 :]]


def agrees(command, expected, reply):
    """Whether a reply is the recorded one, but for what differs between two runs of Redis itself,
    and sizes in memory."""
    match command[0], expected:
        case "DUMP", str():
            read = series_items_of if expected.startswith(SERIES_DUMP) else items_of
            return reply.kind == "$" and read(reply.value) == read(*command_of([expected]))
        case "TS.INFO", list():
            expected = with_field(expected, "memoryUsage", lambda _: ANY_COUNT)
            # Each load reverses the rules.
            expected = with_field(expected, "rules", lambda rules: {"unordered": rules})
        case "VINFO", list():
            expected = with_field(expected, "vset-uid", lambda _: ANY_COUNT)
        case "VLINKS", list():
            # The order of a node's links means nothing, and Redis changes it as it loads.
            expected = [{"unordered": links} for links in expected]
        case "VSIM", list() if "WITHSCORES" in command and "TRUTH" in command:
            expected = with_ties_open(expected[::2], expected[1::2])
    return matches(expected, reply)


def with_ties_open(names, scores):
    """Elements of one score come in any order, and the last may tie with one that was left out."""
    items = []
    for score in scores:
        tied = [name for name, other in zip(names, scores, strict=True) if other == score]
        items += [{"regex": "." if score == scores[-1] else f"^({'|'.join(tied)})$"}, score]
    return items


def differences(client, steps):
    for command, expected in steps:
        reply = client.call(command_of(command))
        if not agrees(command, expected, reply):
            yield f"> {show(command_of(command)):.300}\n  {reply!r:.600}\n  not {expected!r:.600}"


def assert_none(found):
    if found := list(found):
        pytest.fail("\n".join([f"{len(found)} differences", *found[:40]]), pytrace=False)


def steps_of(kind, *phases):
    lines = read_lines(RECORDINGS / f"{kind}.jsonl")
    return [(line["command"], line["reply"]) for line in lines if line["phase"] in phases]


def test_cases(kind, program):
    found = []
    with running(program) as shared:
        for case in read_lines(RECORDINGS / "cases" / f"{kind}.jsonl"):
            steps = [step[1:] for step in case["steps"]]
            configures = any(command[0] == "CONFIG" for command, _ in steps)
            with (
                running(program) if configures else nullcontext(shared) as server,
                closing(Connection(server.port)) as client,
            ):
                client.expect_success("FLUSHALL")
                found += [f"== {case['name']}\n{text}" for text in differences(client, steps)][:1]
    assert_none(found)


def test_the_snapshot_of_redis_loads(kind, program, loaded):
    with loaded(program, RECORDINGS / f"{kind}.rdb") as server:
        assert_none(differences(server.connect(), steps_of(kind, "probe", "continue")))


def test_the_same_commands_build_the_same_values(kind, program, loaded):
    with running(program) as builder:
        client = builder.connect()
        # Chance shapes a top-k list's counts and replies, and a vector set's graph.
        steps = [
            step
            for step in steps_of(kind, "build")
            if step[0][0] not in ("TOPK.ADD", "TOPK.INCRBY")
        ]
        assert_none(differences(client, steps))
        if kind not in ("topk", "vectorset"):
            client.expect_success("SAVE")
            with loaded(program, builder.folder / "dump.rdb") as server:
                assert_none(differences(server.connect(), steps_of(kind, "probe", "continue")))


def test_the_snapshot_goes_back_to_redis(kind, program, redis_program, loaded):
    if TYPES[kind] and not real_modules.is_available(TYPES[kind]):
        pytest.skip(f"{TYPES[kind]} is not set")
    with loaded(program, RECORDINGS / f"{kind}.rdb") as server:
        server.connect().expect_success("SAVE")
        with loaded(redis_program + real_modules.arguments(), server.folder / "dump.rdb") as redis:
            assert_none(differences(redis.connect(), steps_of(kind, "probe", "continue")))
