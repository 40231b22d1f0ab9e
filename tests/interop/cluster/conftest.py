from functools import partial

import pytest

from support.fleet import Fleet
from support.twins import compared, form_twins

WAYS = {"4-shards": (0, 2, False), "4-shards-pipelined": (0, 3, True), "1-shard": (1, 2, True)}
"""Which primary is the home, the protocol, and whether commands are pipelined."""


@pytest.fixture(scope="session")
def kinds(slotwise_program, redis_program, pytestconfig):
    """`redis`, `slotwise`, and `slotwise-N` for N shards. A fleet also knows `valkey`."""
    programs = {"redis": redis_program, "slotwise": slotwise_program}
    for shards in ("1", "2", "3"):
        options = [] if pytestconfig.option.against_redis else ["--shards", shards]
        programs[f"slotwise-{shards}"] = [slotwise_program[0], *options]
    return programs


@pytest.fixture
def fleet(kinds):
    with Fleet(kinds) as started:
        yield started


@pytest.fixture(scope="module")
def shared_fleet(kinds):
    """For a cluster that a module's tests share. They need one `xdist_group` mark."""
    with Fleet(kinds) as started:
        yield started


@pytest.fixture
def slotwise_only(pytestconfig):
    if pytestconfig.option.against_redis:
        pytest.skip("Redis behaves otherwise")


@pytest.fixture(scope="module")
def twin_clusters(shared_fleet):
    return form_twins(shared_fleet)


@pytest.fixture(params=WAYS)
def scene(twin_clusters, request):
    """`compared`, once in each way."""
    return partial(compared, twin_clusters, *WAYS[request.param])
