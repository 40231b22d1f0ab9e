"""What docs/kubernetes-data.md describes: users, libraries, moving in, backups and restores."""

import shutil
from contextlib import closing

import pytest
import redis

from deployment.helm import CHART
from deployment.release import ODD_PASSWORD
from deployment.sharded import ShardedRelease
from support.servers import running, wait_until

pytestmark = pytest.mark.xdist_group("chart_data")

USERS = b"\xef\xbb\xbf# Ours\r\n\r\nuser app on >secret ~app:* +@all\r\n"
ODD_NAME = "a 'dump\" $(POD_NAME) $$ `d` {{ .x }} *.bin"
ODD_TEXT = "{{ .Values }} $(POD_IP) `d` é"


def library(name, reply):
    return (
        f"\ufeff\r\n#!lua name={name}\r\nredis.register_function{{function_name='{name}', "
        f"callback=function() return '{reply}' end, flags={{'no-writes'}}}}\r\n"
    )


def claim(cluster, name):
    spec = {"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "1Gi"}}}
    cluster.create("persistentvolumeclaims", {"metadata": {"name": name}, "spec": spec})
    return cluster.claim(name)


def backups(folder):
    return sorted(path.name for path in folder.glob("slotwise-2*"))


def await_log(pod, text):
    wait_until(f"{pod} logs {text!r}", lambda: text in pod.log(), 60)


def has_the_users(release, pod):
    options = {"username": "app", "password": "secret", "retry": None} | release.tls
    with closing(redis.Redis(pod.address, **options)) as link:
        assert link.acl_whoami() in ("app", b"app")
        with pytest.raises(redis.exceptions.NoPermissionError):
            link.get("other")


def uninstall(release):
    for pod in release.servers + release.sentinels:
        pod.crash()
    release.cluster.helm("uninstall", "slotwise")
    wait_until("the pods are gone", lambda: not any(pod.address for pod in release.servers), 60)
    for pod in release.servers:
        pod.lose_volume()


@pytest.fixture
def volume(release):
    """The claim for backups, in a release that has users and a library."""
    release.cluster.secret("users", {"users.acl": USERS})
    release.values["auth"]["acl"] = {"existingSecret": "users"}
    release.values["functions"] = {"libraries": {"ours.lua": library("ours", ODD_TEXT)}}
    options = {"enabled": True, "existingClaim": "backups", "keep": 2, "backoffLimit": 0}
    # The schedule is the 31st of February, so only the test starts a backup.
    release.values["backup"] = options | {"schedule": "0 0 31 2 *"}
    return claim(release.cluster, "backups")


@pytest.fixture
def old(kubernetes, redis_program):
    """A Redis outside Kubernetes, with keys and a library."""
    host = kubernetes.network.gateway
    options = ["--bind", host, "--protected-mode", "no", "--repl-diskless-sync-delay", "0"]
    with (
        running([*redis_program, *options], host=host) as server,
        closing(redis.Redis(host, server.port)) as link,
    ):
        link.set("old", "value", ex=100_000)
        link.function_load(library("theirs", "kept").lstrip("\ufeff\r\n").replace("\r", ""))
        yield server, link


def test_a_standalone_release_moves_in_is_backed_up_and_is_restored(release, volume, old):
    cluster, (server, link) = release.cluster, old
    link.execute_command("ACL", "SETUSER", 'mo"ver', "on", f">{ODD_PASSWORD}", "+@all")
    link.execute_command("ACL", "SETUSER", "default", "-psync")
    cluster.secret("old", {"password": ODD_PASSWORD.encode()})
    release.use_tls()
    files = {"cert": "tls.crt", "key": "tls.key", "ca-cert": "ca.crt"}
    settings = [(f"tls-{kind}-file", str(cluster.folder / name)) for kind, name in files.items()]
    link.config_set("tls-port", 6380, *(word for setting in settings for word in setting))
    outside = {"port": 6380, "tls": True, "username": 'mo"ver', "existingSecret": "old"}
    data = claim(cluster, "mine")
    release.install(
        externalPrimary=outside | {"host": server.host}, persistence={"existingClaim": "mine"}
    )
    (pod,) = release.servers
    cluster.rolled_out()
    has_the_users(release, pod)
    assert release.call(pod, "GET", "old") == "value"
    assert release.call(pod, "INFO")["slave_priority"] == 0
    link.set("last", "write")

    def is_level():
        offsets = link.info(), release.call(pod, "INFO")
        return len({info["master_repl_offset"] for info in offsets}) == 1

    release.eventually("the offsets are equal", is_level)
    cluster.helm("upgrade", "slotwise", CHART, "--reuse-values", "--set", "externalPrimary.host=")
    cluster.rolled_out()
    assert release.call(pod, "FCALL", "ours", 0) == ODD_TEXT
    release.written |= {"old": "value", "last": "write"}
    release.write("slotwise")
    assert (data / "appendonlydir").is_dir()

    # Only whole backups of this release count, and only they are removed.
    earlier = ["slotwise-20200101T000000Z", "slotwise-20210101T000000Z"]
    others = ["slotwise-b-20200101T000000Z", "slotwise-notes"]
    for name in [*earlier, *others, ".slotwise.partial"]:
        (volume / name).mkdir()
    release.call(pod, "ACL", "SETUSER", "default", "-sync")
    assert not cluster.run_job("slotwise-backup")
    assert backups(volume) == earlier
    release.call(pod, "ACL", "SETUSER", "default", "+sync")
    assert cluster.run_job("slotwise-backup")
    kept, newest = backups(volume)
    assert kept == earlier[1]
    assert {path.name for path in volume.glob("*/")} - {"lost+found"} == {kept, newest, *others}

    # Each mistake keeps the pod from starting until it is mended, and leaves the volume empty.
    uninstall(release)
    snapshot = volume / newest / "dump.rdb"
    whole = snapshot.read_bytes()
    snapshot.write_bytes(whole[:-20])
    cluster.secret("more", {"acl": USERS + b"user default off\n"})
    sources = {"a": library("ours", "new"), "b": "#!lua name=broken\n("}
    cluster.create("configmaps", {"metadata": {"name": "libraries"}, "data": sources})
    release.values["auth"]["acl"] = {"existingSecret": "more", "existingSecretKey": "acl"}
    release.install(
        externalPrimary={},
        persistence={},
        functions={"existingConfigMap": "libraries"},
        restore={"existingClaim": "backups", "path": newest},
    )
    await_log(pod, "declares the user default")
    cluster.patch("secrets", "more", {"stringData": {"acl": USERS.decode()}})
    await_log(pod, "The function library b does not load: ERR Error compiling")
    cluster.patch("configmaps", "libraries", {"data": {"b": library("mended", "")}})
    await_log(pod, "dump.rdb does not load")
    snapshot.write_bytes(whole)
    cluster.rolled_out()
    assert release.call(pod, "FCALL", "ours", 0) == "new"
    assert release.call(pod, "FCALL", "theirs", 0) == "kept"
    assert release.call(pod, "TTL", "old") > 90_000
    release.write(pod)

    # The log has both the restored keys and the later one, and the backup is not used again.
    pod.crash()
    pod.delete()
    (cluster.claim("data-slotwise-0") / "dump.rdb").unlink()
    pod.create()
    release.has_all_data()


def test_only_the_first_primary_takes_the_first_snapshot(release, volume, old, redis_program):
    cluster, (server, link) = release.cluster, old
    link.save()
    shutil.copy(server.folder / "dump.rdb", volume / ODD_NAME)
    # As if it were downloaded.
    mount = {"name": "first", "mountPath": "/first"}
    fetch = {
        "name": "fetch",
        "image": "example.test/fetch",
        "command": ["sh", "-c", "cp /remote/*.bin /first"],
        "volumeMounts": [mount, {"name": "remote", "mountPath": "/remote"}],
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
    }
    remote = {"name": "remote", "persistentVolumeClaim": {"claimName": "backups"}}
    release.use_tls()
    release.install(
        mode="replicated",
        restore={"path": f"/first/{ODD_NAME}"},
        extraInitContainers=[fetch],
        extraVolumes=[{"name": "first", "emptyDir": {}}, remote],
        extraVolumeMounts=[mount],
    )
    first = release.settled()
    cluster.rolled_out()
    release.written["old"] = "value"
    release.write(first)
    for pod in release.servers:
        has_the_users(release, pod)
        assert release.call(pod, "FCALL_RO", "ours", 0) == ODD_TEXT

    assert cluster.run_job("slotwise-backup")
    (backup,) = backups(volume)
    with running([*redis_program, "--bind", "127.0.0.1"], data=volume / backup) as copy:
        found = redis.Redis(copy.host, copy.port, decode_responses=True).mget(*release.written)
        assert found == [*release.written.values()]

    release.call(first, "FUNCTION", "DELETE", "ours")
    release.write(first)
    first.delete()
    first.lose_volume()
    first.create()
    release.has_all_data()
    assert sum(pod.log().count("Restored /first/") for pod in release.servers) == 1
    # The new primary has loaded the library again.
    release.eventually("the library is back", lambda: release.call(first, "FCALL_RO", "ours", 0))


def test_a_cluster_takes_a_snapshot_and_then_its_own_backup(release, volume, old):
    cluster, (server, link) = release.cluster, old
    data = {f"key:{number}".encode(): b"1" for number in range(300)}
    data |= {f"{{one slot}}{number}".encode(): b"2" for number in range(250)}
    data |= dict.fromkeys([b"", b'a "b\\ \r\n\x00\xff', b"1) (empty array)"], b"\x00\r\n")
    link.mset(data)
    link.save()
    shutil.copy(server.folder / "dump.rdb", volume / ODD_NAME)

    sharded = ShardedRelease(cluster)
    sharded.values |= {name: release.values[name] for name in ("auth", "functions", "backup")}
    sharded.values["cluster"]["replicas"] = 0

    def install(path):
        sharded.install(restore={"existingClaim": "backups", "path": path})
        for pod in sharded.primaries():
            has_the_users(sharded, pod)
            assert sharded.call(pod, "FCALL", "ours", 0) == ODD_TEXT
            assert sharded.call(pod, "FCALL", "theirs", 0) == "kept"
        assert sum(sharded.call(pod, "DBSIZE") for pod in sharded.servers) == len(data) + 1
        with closing(sharded.client()) as client:
            assert client.mget_nonatomic([*data]) == [value.decode() for value in data.values()]
            assert client.ttl("old") > 90_000

    install(ODD_NAME)
    source, target, _ = sharded.servers
    sharded.call(
        source, "CLUSTER", "SETSLOT", 0, "MIGRATING", sharded.call(target, "CLUSTER", "MYID")
    )
    assert not cluster.run_job("slotwise-backup")
    sharded.call(source, "CLUSTER", "SETSLOT", 0, "STABLE")
    assert cluster.run_job("slotwise-backup")
    (backup,) = backups(volume)
    assert len([*(volume / backup).iterdir()]) == 3

    uninstall(sharded)
    sharded.use_tls()
    sharded.values["cluster"]["primaries"] = 4
    install(backup)

    # The hook brings no old keys back, and does not take half a restore for a whole one.
    for pod in sharded.servers:
        sharded.call(pod, "FLUSHALL")
    assert cluster.run_hook("slotwise-restore")
    assert not any(sharded.call(pod, "DBSIZE") for pod in sharded.servers)
    for pod in sharded.servers:
        sharded.call(pod, "FUNCTION", "DELETE", "slotwise_restore")
    sharded.call(sharded.servers[-1], "ACL", "SETUSER", "default", "-restore-asking", "-restore")
    assert not cluster.run_hook("slotwise-restore")
    assert sharded.call(sharded.servers[0], "DBSIZE")
    assert not cluster.run_hook("slotwise-restore")
