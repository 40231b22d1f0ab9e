"""A release in cluster mode, and a client that can tell whether it kept what it confirmed."""

import itertools
import threading
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.exceptions import RedisClusterException
from redis.retry import Retry

from deployment.cluster import Cluster
from deployment.helm import CHART
from deployment.pods import PATIENCE, Pod
from deployment.release import Release
from support.cluster import slot_of
from support.servers import wait_until

FAILURES = (redis.RedisError, RedisClusterException)
BATCH = 24


class ShardedRelease(Release):
    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.shards: list[list[Pod]] = []
        self.confirmed: list[str] = []
        self.values |= {
            "mode": "cluster",
            "cluster": {"primaries": 3, "replicas": 1},
            "resources": {"limits": {"cpu": 1}},
        }
        self.values["config"] |= {"cluster-node-timeout": 3000, "appendfsync": "always"}
        self._numbers = itertools.count()

    def upgrade(self, chart: object = CHART, **values: object) -> None:
        self.values |= values
        self.cluster.upgrade(self.values, chart=chart)
        count = self.values["cluster"]["primaries"]
        self.shards = [self.cluster.pods(f"slotwise-shard-{number}") for number in range(count)]
        self.servers = [pod for shard in self.shards for pod in shard]

    def nodes(self, pod: Pod) -> dict[str, list[str]]:
        """The other columns of CLUSTER NODES, by each node's ID."""
        lines = map(str.split, self.call(pod, "CLUSTER", "NODES").splitlines())
        return {words[0]: words[1:] for words in lines}

    def slots(self, pod: Pod) -> int:
        ranges = self.nodes(pod)[self.call(pod, "CLUSTER", "MYID")][7:]
        ends = (text.split("-") for text in ranges)
        return sum(int(pair[-1]) - int(pair[0]) + 1 for pair in ends)

    def primaries(self) -> list[Pod]:
        """Waits until the ready pods know just each other, and each shard has one primary."""

        def settled() -> list[Pod] | None:
            if not all(pod.is_ready() for pod in self.servers):
                return None
            places = {self.call(pod, "CLUSTER", "MYID"): pod.address for pod in self.servers}
            for pod in self.servers:
                nodes = self.nodes(pod)
                if {name: words[0].split(":")[0] for name, words in nodes.items()} != places:
                    return None
                if any("fail" in words[1] for words in nodes.values()):
                    return None
                if "cluster_state:ok" not in self.call(pod, "CLUSTER", "INFO"):
                    return None
            found = []
            for shard in self.shards:
                infos = {pod: self.call(pod, "INFO", "replication") for pod in shard}
                heads = [pod for pod in shard if infos[pod]["role"] == "master"]
                links = [
                    (i.get("master_host"), i.get("master_link_status")) for i in infos.values()
                ]
                if len(heads) != 1 or links.count((heads[0].address, "up")) != len(shard) - 1:
                    return None
                found += heads
            return found

        return list(self.eventually("the cluster settles", settled))

    def replica_of(self, primary: Pod) -> Pod:
        shard = next(shard for shard in self.shards if primary in shard)
        return next(pod for pod in shard if pod is not primary)

    def client(self) -> Any:
        """redis-py's cluster client, which is given only the Service."""
        return redis.RedisCluster(
            self.cluster.address("slotwise"),
            6379,
            password=self.values["auth"].get("password"),
            socket_timeout=2,
            socket_connect_timeout=0.5,
            retry=Retry(NoBackoff(), 0),
            decode_responses=True,
            address_remap=self._resolve,
            **self.tls,
        )

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Writes from before the block until after it. Then every pod must have its share."""
        is_over = threading.Event()
        with ThreadPoolExecutor() as pool:
            writer = pool.submit(self._write_until, is_over)
            try:
                self.go_on()
                yield
                self.go_on()
            finally:
                is_over.set()
                writer.result()
        self.has_all_data()

    def go_on(self) -> None:
        """Waits for a batch of further confirmed writes, which may all be on some of the shards."""
        goal = len(self.confirmed) + BATCH
        wait_until("writes are confirmed", lambda: len(self.confirmed) >= goal, PATIENCE)

    def has_all_data(self) -> None:
        for shard, primary in zip(self.shards, self.primaries(), strict=True):
            texts = self.nodes(primary)[self.call(primary, "CLUSTER", "MYID")][7:]
            ranges = [range(int(t.split("-")[0]), int(t.split("-")[-1]) + 1) for t in texts]
            keys = {key for key in self.confirmed if any(slot_of(key) in r for r in ranges)}
            assert keys, f"{primary} has had no writes"
            for pod in shard:

                def has_them(pod: Pod = pod, keys: set[str] = keys) -> bool:
                    return keys <= set(self.call(pod, "KEYS", "*"))

                self.eventually(f"{pod} has every confirmed write", has_them)

    def _resolve(self, address: tuple[str, int]) -> tuple[str, int]:
        """Under TLS, clients are sent to host names, which only pods can look up."""
        host, port = address
        if host.startswith("slotwise-"):
            host = self.cluster.pod(host.partition(".")[0]).address
        return host or self.cluster.network.gateway, port

    def _write_until(self, is_over: threading.Event) -> None:
        while not is_over.wait(0.1):
            with suppress(*FAILURES), closing(self.client()) as client:
                while not is_over.wait(0.05):
                    batches = defaultdict(list)
                    for number in itertools.islice(self._numbers, BATCH):
                        batches[client.get_node_from_key(f"key:{number}").name].append(
                            f"key:{number}"
                        )
                    for name, keys in batches.items():
                        self._write(client.get_node(node_name=name).redis_connection, keys)

    def _write(self, node: redis.Redis, keys: list[str]) -> None:
        """WAITAOF covers only the writes of its own connection."""
        with node.pipeline(transaction=False) as pipe:
            for key in keys:
                pipe.set(key, 1)
            pipe.execute_command("WAITAOF", 1, 1, 1500)  # type: ignore[no-untyped-call]
            if min(pipe.execute()[-1]) >= 1:
                self.confirmed += keys
