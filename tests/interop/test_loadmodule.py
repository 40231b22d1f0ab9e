"""The libraries of Redis 8's modules, for which the built-in modules stand in.

Where a variable names the real library, Redis takes the same test.
"""

import os
import subprocess

import pytest

from support import real_modules
from support.fleet import Node
from support.servers import running

FILES = {
    "REJSON": "rejson.so",
    "REDISBLOOM": "redisbloom.so",
    "REDISTIMESERIES": "redistimeseries.so",
}
NOT_LOADED = "-ERR Error loading the extension. Please check the server logs."


@pytest.fixture(params=["slotwise_program", "redis_program"])
def program(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def paths(program, redis_program):
    """The libraries of JSON, of filters and of time series."""
    if program != redis_program:
        return [f"/nowhere/{file}" for file in FILES.values()]
    if not all(map(real_modules.is_available, FILES)):
        pytest.skip(f"set {', '.join(FILES)}")
    return [os.environ[variable] for variable in FILES]


@pytest.fixture
def file(tmp_path):
    return tmp_path / "redis.conf"


def command_line(program, file):
    return [program[0], str(file), *program[1:], "--enable-module-command", "yes"]


def values(node, names):
    return [node.run("CONFIG", "GET", name)[1] for name in names.split()]


def test_arguments_are_settings_that_directives_override(program, paths, file):
    json, bloom, series = paths
    file.write_text(f"""
        bf-initial-size 50
        loadmodule {bloom} error_rate 0.125 INITIAL_SIZE 7 cf-max-expansions 3 CF_MAX_EXPANSIONS 4
        loadmodule {json}
        loadmodule {series} RETENTION_POLICY 20 COMPACTION_POLICY max:1m:1h unknown 1 \
            DUPLICATE_POLICY LAST ENCODING UNCOMPRESSED CHUNK_SIZE_BYTES 128 NUM_THREADS 2
        ts-chunk-size-bytes 256
        user app on nopass ~* +@json +@bloom +@cuckoo +@cms +@topk +@tdigest +@timeseries
    """)
    with running(command_line(program, file)) as server:
        node = Node(server)
        assert values(node, "bf-initial-size cf-max-expansions") == ["50", "4"]
        assert float(*values(node, "bf-error-rate")) == 0.125
        names = "ts-retention-policy ts-duplicate-policy ts-encoding ts-chunk-size-bytes"
        assert values(node, names) == ["20", "last", "uncompressed", "256"]
        assert values(node, "ts-compaction-policy") == ["max:1m:1h"]

        listed = {module[1]: module[3::2] for module in node.run("MODULE", "LIST")}
        assert listed.keys() - {"search"} == {"ReJSON", "bf", "timeseries", "vectorset"}
        assert (listed["ReJSON"], listed["vectorset"]) == ([80800, json, []], [1, "", []])
        assert listed["bf"][:2] == [80800, bloom] and listed["bf"][2][:2] == ["error_rate", "0.125"]
        line = "name=bf,ver=80800,api=1,filters=0,usedby=[],using=[],options=[handle-io-errors]"
        assert f"module:{line}" in node.run("INFO", "modules").splitlines()
        categories = {"json", "bloom", "cuckoo", "cms", "topk", "tdigest", "timeseries"}
        assert categories <= set(node.run("ACL", "CAT"))
        assert node.run("ACL", "DRYRUN", "app", "TDIGEST.MIN", "key") == "OK"
        assert node.call("MODULE", "LOAD", bloom) == NOT_LOADED


def test_loadex_sets_what_a_rewritten_file_keeps(program, paths, file):
    _, bloom, series = paths
    file.touch()
    names = "bf-initial-size cf-bucket-size cf-max-expansions ts-retention-policy"
    with running(command_line(program, file)) as server:
        node = Node(server)
        clauses = "CONFIG bf-initial-size 9 config cf-bucket-size 4"
        args = "ARGS INITIAL_SIZE 7 CF_MAX_EXPANSIONS 3"
        node.run("MODULE", "LOADEX", bloom, clauses.split(), args.split())
        node.run("MODULE", "LOAD", series, "RETENTION_POLICY", 20)
        assert values(node, names) == ["9", "4", "3", "20"]
        node.run("CONFIG", "REWRITE")
        node.crash()
        node.start_again()
        assert values(node, names) == ["9", "4", "3", "20"]


def test_a_default_is_rewritten_where_an_argument_would_replace_it(slotwise_program, file):
    file.touch()
    with running(command_line(slotwise_program, file)) as server:
        node = Node(server)
        node.run("MODULE", "LOAD", "redisbloom.so", "INITIAL_SIZE", 7)
        node.configure(bf_initial_size=100)
        node.run("CONFIG", "REWRITE")
        assert "loadmodule redisbloom.so INITIAL_SIZE 7" in file.read_text()
        node.crash()
        node.start_again()
        assert values(node, "bf-initial-size") == ["100"]


def test_a_load_that_fails_changes_nothing(slotwise_program):
    with running([*slotwise_program, "--enable-module-command", "yes"]) as server:
        node = Node(server)
        for rest in [
            "CONFIG maxmemory 1",
            "CONFIG ts-retention-policy 1",
            "CONFIG bf-error-rate 7",
            "CONFIG bf-error-rate",
            "ARGS ERROR_RATE",
            "ARGS UNKNOWN 1",
            "ERROR_RATE 0.1",
        ]:
            words = f"redisbloom.so CONFIG bf-initial-size 9 {rest}".split()
            assert node.call("MODULE", "LOADEX", words) == NOT_LOADED, rest
        assert values(node, "bf-initial-size") == ["100"]
        node.run("MODULE", "LOAD", "redisbloom.so")


def test_a_bad_argument_stops_the_start(slotwise_program, file):
    file.write_text("loadmodule redisbloom.so RATE 1\nloadmodule redistimeseries.so ENCODING zip\n")
    check = subprocess.run([slotwise_program[0], "--check", file], capture_output=True, text=True)
    assert check.returncode == 1
    assert 'line 1: "loadmodule": the module\'s arguments are ERROR_RATE' in check.stdout
    assert 'line 2: "loadmodule": ENCODING: Invalid encoding' in check.stdout


@pytest.mark.parametrize("contents", [None, "ft_index0 FT.DROPINDEX"])
def test_search_stands_in_for_its_library(slotwise_program, file, tmp_path, contents):
    library = tmp_path / "redisearch.so"
    if contents:
        library.write_text(contents)
    file.write_text(f"loadmodule {library} NOGC MAXSEARCHRESULTS -1 TIMEOUT 0\n")
    with running(command_line(slotwise_program, file)) as server:
        node = Node(server)
        assert values(node, "search-max-search-results search-timeout") == [str(2**31), "0"]
        assert node.run("FT._LIST") == []


def test_a_t_digest_heeds_read_and_write_patterns(server):
    node = Node(server)
    node.run("ACL", "SETUSER", "app", "+@tdigest", "%R~read", "%W~write")
    lines = ["MIN read", "MIN write", "ADD read 1", "ADD write 1", "MERGE write 1 write"]
    verdicts = [node.run("ACL", "DRYRUN", "app", f"TDIGEST.{line}".split()) for line in lines]
    assert [verdict == "OK" for verdict in verdicts] == [True, False, False, True, False]
