"""The suites, and their tests that are known not to pass on Slotwise."""

from dataclasses import dataclass

# By the reason, patterns of test IDs in which `*` stands for any text.
EXPECTED = {
    "HELP texts are in Slotwise's own words": [
        "*::test_function_help*",
        "*::test_pubsub_help*",
        "*::test_script_help*",
    ],
    "They expect LATEST to do nothing outside database 0": ["test/test_stack/*::test_*_latest*"],
    "It expects a failed JSON write to be half done": ["*::test_numpowby_integer_overflow*"],
    "It expects empty series to differ in size": ["test/test_stack/*::test_uncompressed*"],
    "It allows 5 ms for a round trip, which a busy machine may miss": ["*::test_add_ts_close*"],
    "They expect search's ties in the order of writing, and not of keys": [
        "*::test_aggregations_groupby*",
        "*::test_hybrid_search_query_with_combine*",
        "*::test_hybrid_search_query_with_load*",
        "*::test_hybrid_search_query_with_vsim_knn*",
    ],
    "It expects partial results after a timeout": ["*::test_hybrid_search_query_with_timeout*"],
    "It needs _FT.DEBUG": ["*::test_search_query_with_timeout*"],
    "FT.HYBRID has no cursors": ["*::test_hybrid_search_query_with_cursor*"],
    "They need the client's default protocol, which --protocol=3 overrides": [
        "*::test_profile_field_encodings[[]*-None-True*",
        "*_resp3_bytes_keys[[]*default-resp3*",
    ],
}


@dataclass(frozen=True)
class Suite:
    name: str
    package: str
    version: str
    # The ports at which the tests look for the server, and for a replica of it.
    ports: tuple[int, ...]
    replica_port: int | None
    # The arguments of pytest: those for every run, and those that choose the tests.
    options: tuple[str, ...]
    core_tests: tuple[str, ...]
    module_tests: tuple[str, ...]
    search_tests: tuple[str, ...] = ()


def redis_py(protocol: int) -> Suite:
    modules = ("bloom", "json", "timeseries", "vsets")
    # These need other servers or services, or speak only to mocks.
    others = ["auth", "cluster", "http", "maint_notifications", "multidb", "observability"]
    others += ["scenario", "search", "sentinel", "ssl"]
    folders = ("tests", "tests/test_asyncio")
    return Suite(
        name=f"redis-py-resp{protocol}",
        package="redis",
        version="8.2.1",
        ports=(6379, 6479),
        replica_port=6380,
        options=(f"--protocol={protocol}", "-m", "not (onlycluster or ssl or cp_integration)"),
        core_tests=("tests", *(f"--ignore-glob=*[/_]{name}*" for name in (*modules, *others))),
        module_tests=tuple(f"{folder}/test_{name}.py" for folder in folders for name in modules),
        search_tests=tuple(f"{folder}/test_search.py" for folder in folders),
    )


def fakeredis() -> Suite:
    return Suite(
        name="fakeredis",
        package="fakeredis",
        version="2.42.1",
        ports=(6390,),
        replica_port=None,
        # The tests in test_hypothesis compare the server with the fake, and have neither mark.
        options=("-m", "not (fake or tcp_server)", "--timeout=120"),
        core_tests=("test", "--ignore=test/test_stack", "--ignore=test/test_tcp_server"),
        module_tests=("test/test_stack",),
    )


SUITES = {suite.name: suite for suite in (redis_py(2), redis_py(3), fakeredis())}
