"""Append-only logs move between Slotwise and Redis, and rebuild the same data on both."""

import subprocess
from pathlib import Path

import pytest

from differential.family import family_names
from differential.sequence import generate
from differential.trial import Setup, Side
from support import dataset
from support.contents import contents
from support.jobs import rewrite_log
from support.servers import running

FIXTURES = Path(__file__).parents[1] / "fixtures/aof"
LOGGING = ["--appendonly", "yes", "--appendfsync", "no"]


def pytest_generate_tests(metafunc):
    if "family" in metafunc.fixturenames:
        option = metafunc.config.option
        first, _, last = option.seeds.partition("-")
        metafunc.parametrize("family", option.family or [*family_names(), "mixed"])
        metafunc.parametrize("seed", range(int(first), int(last or first) + 1))


def rewrite(connection, preamble):
    connection.expect_success("CONFIG", "SET", "aof-use-rdb-preamble", preamble)
    rewrite_log(connection)


def loaded(program, folder):
    """What `program` holds, and has printed, after it has loaded a copy of `folder`."""
    with running([*program, *LOGGING], data=folder) as server:
        return contents(server.connect()), server.output()


def assert_rebuilds(source, slotwise_program, redis_program):
    expected = contents(source.connect())
    assert loaded([*slotwise_program, "--shards", "3"], source.folder)[0] == expected
    in_redis, output = loaded(redis_program, source.folder)
    assert "CRITICAL" not in output
    assert in_redis == expected


def assert_loads_as_in_redis(folder, slotwise_program, redis_program):
    """Redis's own log leaves a few things out, so its own restart is the measure."""
    found = loaded(slotwise_program, folder)[0]
    assert found == loaded(redis_program, folder)[0]
    return found


@pytest.fixture
def play(family, seed, pytestconfig):
    """Of every three seeds, one is rewritten near its end as commands, and one as a snapshot."""
    names = family_names() if family == "mixed" else [family]
    steps = generate(names, seed, pytestconfig.option.steps)
    preamble = [None, "no", "yes"][seed % 3]

    def run(server):
        side = Side(server, Setup([], [], protocol=2, events=None))
        for index, step in enumerate(steps):
            if preamble and index == len(steps) * 9 // 10:
                rewrite(side.admin, preamble)
            for command in step:
                side.call(command)

    return run


def test_our_log_of_random_commands_rebuilds_the_data(play, slotwise_program, redis_program):
    with running([*slotwise_program, *LOGGING]) as source:
        play(source)
        assert_rebuilds(source, slotwise_program, redis_program)


def test_redis_log_of_random_commands_loads(play, slotwise_program, redis_program):
    with running([*redis_program, *LOGGING, "--aof-timestamp-enabled", "yes"]) as source:
        play(source)
        expected, output = loaded(redis_program, source.folder)
        if "CRITICAL" in output:
            # Redis has dropped a write that it could not replay, which Slotwise must keep.
            expected = contents(source.connect())
        assert loaded(slotwise_program, source.folder)[0] == expected


@pytest.mark.parametrize("preamble", [None, "yes", "no"])
def test_every_type_moves_to_redis(preamble, slotwise_program, redis_program):
    with running([*slotwise_program, *LOGGING]) as source:
        connection = source.connect()
        dataset.fill(connection)
        if preamble:
            rewrite(connection, preamble)
        connection.expect_success("MSET", "after", 1, "the rewrite", 2)
        assert_rebuilds(source, slotwise_program, redis_program)

        checker = Path(redis_program[0]).with_name("redis-check-aof")
        manifest = source.folder / "appendonlydir/appendonly.aof.manifest"
        report = subprocess.run([checker, manifest], capture_output=True, text=True, check=True)
        assert "All AOF files and manifest are valid" in report.stdout


ODD_STREAMS = """
XADD rewound 5-0 a b
XADD rewound 6-0 a b
XGROUP CREATE rewound g 0
XREADGROUP GROUP g c STREAMS rewound >
XTRIM rewound MAXLEN 0
XSETID rewound 1-0
XADD rewound 2-0 a b
XADD overread 1-0 a b
XADD overread 2-0 a b
XGROUP CREATE overread g 1-0 ENTRIESREAD 99
XREADGROUP GROUP g c STREAMS overread >
"""


@pytest.mark.parametrize("preamble", [None, "yes", "no"])
def test_streams_with_odd_counters_move_to_redis(preamble, slotwise_program, redis_program):
    with running([*slotwise_program, *LOGGING]) as source:
        connection = source.connect()
        for line in ODD_STREAMS.strip().splitlines():
            connection.expect_success(line.split())
        if preamble:
            rewrite(connection, preamble)
        assert_rebuilds(source, slotwise_program, redis_program)


@pytest.mark.parametrize("preamble", [None, "yes", "no"])
def test_every_type_moves_from_redis(preamble, slotwise_program, redis_program):
    with running([*redis_program, *LOGGING, "--aof-timestamp-enabled", "yes"]) as source:
        connection = source.connect()
        dataset.fill(connection)
        if preamble:
            rewrite(connection, preamble)
        connection.expect_success("MSET", "after", 1, "the rewrite", 2)
        assert_loads_as_in_redis(source.folder, slotwise_program, redis_program)

        # Redis also takes back a folder of its own that Slotwise has gone on with.
        with running([*slotwise_program, *LOGGING], data=source.folder) as successor:
            successor.connect().expect_success("INCR", "after")
            assert_rebuilds(successor, slotwise_program, redis_program)


@pytest.mark.parametrize("name", sorted(path.parent.name for path in FIXTURES.glob("*/*dir")))
def test_the_logs_of_earlier_releases_load(name, slotwise_program, redis_program):
    found = assert_loads_as_in_redis(FIXTURES / name, slotwise_program, redis_program)
    assert {(0, b"stream"), (1, b"stream"), (9, b"elsewhere")} <= found.keys()
