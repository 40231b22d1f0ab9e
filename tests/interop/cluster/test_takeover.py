"""Taking over a live Redis cluster, and the way back, by the commands in docs/cluster.md."""

import os
import re
import subprocess
from pathlib import Path

from support.cluster import Cluster, redis_cli
from support.cluster_client import writing
from support.wire import PATIENCE

PAGE = Path(__file__).parents[3] / "docs/cluster.md"


def commands(title):
    [section] = re.findall(rf"^#+ {title}\n(.*?)(?=^##|\Z)", PAGE.read_text(), re.M | re.S)
    blocks = re.findall(r"```sh\n(.*?)```", section, re.S)
    assert blocks
    return "".join(blocks)


def follow(*titles, old, new):
    path = f"{Path(os.environ['REDIS_SERVER']).parent}:{os.environ['PATH']}"
    script = "".join(map(commands, ["Taking over a Redis cluster", *titles]))
    variables = {"OLD": old.address, "NEW": new.address, "PATH": path}
    subprocess.run(["sh", "-ec", script], env=variables, timeout=2 * PATIENCE, check=True)


def test_the_takeover_and_the_way_back_lose_no_write(fleet):
    cluster = Cluster(fleet, ["redis"] * 2, ["redis"])
    *olds, old_replica = cluster.nodes
    news = []

    def retire(old, new):
        follow("3. Remove the old node", old=old, new=new)
        cluster.nodes.remove(old)
        cluster.settle()

    with writing(cluster) as writer:
        for old, kind in zip(olds, ["slotwise", "slotwise-1"], strict=True):
            news.append(cluster.start(kind))
            follow("1. Join", "2. Hand over", old=old, new=news[-1])
            writer.go_on()
        cluster.settle()
        assert cluster.primaries() == news
        assert cluster.replicas_of(news[0]) == [olds[0], old_replica]

        follow("The way back", "2. Hand over", old=olds[0], new=news[0])
        cluster.settle()
        assert cluster.primaries() == [olds[0], news[1]]

        retire(olds[1], news[1])
        writer.go_on()
        fresh = cluster.start("redis")
        follow("The way back", "1. Join", "2. Hand over", old=fresh, new=news[1])
        cluster.settle()
        assert cluster.primaries() == [olds[0], fresh]
    assert not writer.in_doubt
    assert "All 16384 slots covered" in redis_cli("check", fresh.address)
    assert cluster.contents().keys() == {(0, key.encode()) for key, _ in writer.acknowledged}
