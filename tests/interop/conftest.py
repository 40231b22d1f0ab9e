import os
from contextlib import closing, nullcontext
from pathlib import Path

import pytest

from deployment.cluster import Cluster, control_plane
from deployment.images import Images, mounted
from deployment.network import Network
from deployment.release import Release
from support import c_modules
from support.servers import running

REPOSITORY = Path(__file__).parents[2]


def pytest_addoption(parser):
    add = parser.getgroup("slotwise").addoption
    add("--shards", default="4", help="Slotwise's shards (default: 4)")
    add(
        "--against-redis", action="store_true", help="run Redis in Slotwise's place, to test a test"
    )
    add("--family", action="append", help="differential: only this family, or 'mixed'; repeatable")
    add("--seeds", default="0-7", help="differential: a seed or a range (default: 0-7)")
    add("--steps", type=int, default=500, help="differential: commands per seed (default: 500)")
    add("--events", default="EA", help="differential: notify-keyspace-events (default: EA)")
    add("--shrink-seconds", type=float, default=10, help="differential: time spent on shrinking")


@pytest.fixture(scope="session")
def redis_program():
    if "REDIS_SERVER" not in os.environ:
        pytest.exit("set REDIS_SERVER to Redis 8.8's redis-server")
    return [os.environ["REDIS_SERVER"]]


@pytest.fixture(scope="session")
def slotwise_program(request):
    if request.config.option.against_redis:
        return request.getfixturevalue("redis_program")
    binary = Path(os.environ.get("SLOTWISE_SERVER", REPOSITORY / "target/debug/slotwise"))
    if not binary.exists():
        pytest.exit(f"{binary} is missing: run `cargo build`, or set SLOTWISE_SERVER")
    return [str(binary), "--shards", request.config.option.shards]


@pytest.fixture
def server(slotwise_program):
    with running(slotwise_program) as started:
        yield started
        assert started.answers()


@pytest.fixture
def oracle(redis_program):
    with running(redis_program) as started:
        yield started


@pytest.fixture(scope="session")
def programs(slotwise_program, redis_program):
    return slotwise_program, [*redis_program, "--bind", "127.0.0.1"]


@pytest.fixture(scope="session")
def libraries(tmp_path_factory):
    return c_modules.build(tmp_path_factory.mktemp("modules"))


@pytest.fixture(scope="module")
def private_control_plane(tmp_path_factory):
    try:
        network = Network()
    except PermissionError:
        pytest.skip("pods need network namespaces: run as root, or under `unshare -rn`")
    with closing(network), control_plane(network, tmp_path_factory.mktemp("api")) as api:
        yield network, api


@pytest.fixture(scope="session")
def images(slotwise_program):
    image = os.environ.get("POD_IMAGE")
    with mounted(image) if image else nullcontext() as root:
        yield Images(Path(slotwise_program[0]), Path(os.environ["VALKEY_SERVER"]), root)


@pytest.fixture
def kubernetes(private_control_plane, images, tmp_path):
    with closing(Cluster(*private_control_plane, tmp_path, images)) as cluster:
        yield cluster


@pytest.fixture
def release(kubernetes):
    return Release(kubernetes)
