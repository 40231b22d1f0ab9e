"""Each way of installing Slotwise gives a server that works away from the checkout."""

import json
import os
import shutil
import socket
import subprocess
import tarfile
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from deployment.helm import REPOSITORY
from support.servers import claimed_port, running
from support.wire import PATIENCE, Connection

IS_ROOT = os.geteuid() == 0

pytestmark = pytest.mark.xdist_group("packages")


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, timeout=900, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def check_server(*command):
    with (
        claimed_port() as metrics_port,
        running([*map(str, command), "--metrics-port", str(metrics_port)]) as server,
    ):
        connection = server.connect()
        connection.expect_success("EVAL", "redis.call('ZADD', 'board', 7, 'ada') return 1", 0)
        assert connection.call("ZSCORE", "board", "ada").value == b"7"
        connection.expect_success("SAVE")


@pytest.fixture(autouse=True)
def away_from_the_checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def packages(slotwise_program, tmp_path_factory):
    options = ["--binary", slotwise_program[0], "--output", tmp_path_factory.mktemp("packages")]
    return run(REPOSITORY / "deploy/package", *options).splitlines()


class Machine:
    """An empty root that dpkg installs into, with a stand-in for systemd."""

    def __init__(self, root):
        self.root = root
        self.unit = root / "lib/systemd/system/slotwise.service"
        self.configuration = root / "etc/slotwise/slotwise.conf"
        self.data = root / "var/lib/slotwise"
        for folder in (root / "var/lib/dpkg", self.configuration.parent):
            folder.mkdir(parents=True)
        for name in ("passwd", "group"):
            (root / "etc" / name).touch()

    def dpkg(self, *arguments):
        options = [f"--root={self.root}", f"--log={self.root}/dpkg.log"]
        options.append("--force-depends,script-chrootless,bad-path,confold")
        path = {"PATH": os.environ["PATH"] + ":/usr/sbin"}
        return run(*([] if IS_ROOT else ["fakeroot"]), "dpkg", *options, *arguments, env=path)

    def setting(self, name):
        (line,) = (line for line in self.unit.read_text().splitlines() if line.startswith(name))
        return line.removeprefix(f"{name}=")

    def account(self):
        (entry,) = (self.root / "etc/passwd").read_text().splitlines()
        name, _, user, group, *_ = entry.split(":")
        assert name == self.setting("User") == self.setting("Group")
        return int(user), int(group)

    @contextmanager
    def service(self, **environment):
        """Runs the unit's command in its working directory and, where possible, as its user."""
        program, *args = self.setting("ExecStart").replace(" /", f" {self.root}/").split()
        folder = self.root / self.setting("WorkingDirectory").lstrip("/")
        self.data.mkdir(exist_ok=True)
        identity = {}
        if IS_ROOT:
            user, group = self.account()
            identity = {"user": user, "group": group, "extra_groups": []}
            run("chown", "-R", f"{user}:{group}", f"{self.data}/")
        with (
            claimed_port() as port,
            closing(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)) as systemd,
        ):
            notify = self.root / "notify"
            notify.unlink(missing_ok=True)
            systemd.bind(str(notify))
            notify.chmod(0o666)
            systemd.settimeout(PATIENCE)
            environment["NOTIFY_SOCKET"] = str(notify)
            args += ["--port", str(port), "--metrics-port", "0"]
            command = [self.root / "usr/bin" / program, *args]
            with subprocess.Popen(command, cwd=folder, env=environment, **identity) as process:
                try:
                    while b"READY=1" not in systemd.recv(4096):
                        pass
                    with closing(Connection(port)) as connection:
                        yield connection
                finally:
                    process.terminate()
            assert process.returncode == 0


@pytest.fixture
def machine():
    # Only their owner may enter pytest's folders.
    with tempfile.TemporaryDirectory() as root:
        os.chmod(root, 0o755)
        yield Machine(Path(root))


def test_the_deb_installs_a_unit_whose_data_survives_a_restart(packages, machine):
    deb, _ = packages
    assert "libc6" in run("dpkg-deb", "--field", deb, "Depends")
    machine.dpkg("--install", deb)
    machine.unit.with_name("sysinit.target").write_text("[Unit]\n")
    verify = ["systemd-analyze", "verify", f"--root={machine.root}", "--recursive-errors=no"]
    run(*verify, machine.unit)

    with machine.service() as connection:
        connection.expect_success("EVAL", "return redis.call('ZADD', 'board', 7, 'ada')", 0)
    assert (machine.data / "dump.rdb").exists()
    with machine.service() as connection:
        assert connection.call("ZSCORE", "board", "ada").value == b"7"

    machine.dpkg("--remove", "slotwise")
    assert not (machine.root / "usr/bin/slotwise").exists()
    assert machine.configuration.exists()
    assert (machine.data / "dump.rdb").exists()


@pytest.mark.parametrize("has_own_file", [False, True])
def test_a_purge_takes_the_password_and_leaves_the_data(packages, machine, has_own_file):
    folder = machine.configuration.parent
    machine.dpkg("--install", packages[0])
    (folder / "environment").write_text("SLOTWISE_REQUIREPASS=secret\n")
    if has_own_file:
        (folder / "users.acl").touch()
    machine.data.mkdir()
    (machine.data / "dump.rdb").touch()

    machine.dpkg("--remove", "slotwise")
    assert "secret" in (folder / "environment").read_text()
    machine.dpkg("--purge", "slotwise")
    assert os.listdir(folder) == ["users.acl"] if has_own_file else not folder.exists()
    assert (machine.data / "dump.rdb").exists()
    assert (machine.root / "etc/passwd").read_text().startswith("slotwise:")


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("prerm remove", "disable --now slotwise.service\n"),
        ("postrm remove", "daemon-reload\n"),
        ("prerm upgrade 0.2.0", ""),
        ("postrm upgrade 0.2.0", ""),
    ],
)
def test_only_a_removal_stops_the_unit_and_has_systemd_forget_it(packages, call, expected):
    run("dpkg-deb", "--control", packages[0], "scripts")
    Path("scripts/systemctl").symlink_to("/bin/echo")
    sandbox = [os.environ.get("BWRAP", "bwrap"), "--ro-bind", "/", "/", "--tmpfs", "/run"]
    sandbox += ["--dir", "/run/systemd/system", "--setenv", "PATH", Path("scripts").resolve()]
    assert run(*sandbox, *call.split()) == expected


def test_the_unit_keeps_the_role_that_sentinel_gives_it(packages, machine, server):
    machine.dpkg("--install", packages[0])
    assert machine.setting("ReadWritePaths") == "/etc/slotwise"
    role = b"master"
    for password, primary, next_role in [
        ("first-secret", ["127.0.0.1", server.port], b"slave"),
        ("second-secret", ["NO", "ONE"], b"master"),
        ("third-secret", ["NO", "ONE"], b"master"),
    ]:
        with machine.service(SLOTWISE_REQUIREPASS=password) as connection:
            connection.expect_success("AUTH", password)
            assert connection.call("ROLE").value[0].value == role
            connection.expect_success("REPLICAOF", primary)
            connection.expect_success("CONFIG", "REWRITE")
        assert password not in machine.configuration.read_text()
        role = next_role
        machine.dpkg("--install", packages[0])


def keep_a_redis_conf(machine):
    """The file's `dir` holds a snapshot from Redis."""
    folder = machine.root / "var/lib/redis"
    folder.mkdir()
    folder.chmod(0o777)
    shutil.copy(REPOSITORY / "tests/fixtures/rdb/redis-8.8.rdb", folder / "dump.rdb")
    machine.configuration.write_text(f"bind 127.0.0.1\ndir {folder}")


def test_the_unit_finds_the_data_of_a_kept_redis_conf(packages, machine):
    keep_a_redis_conf(machine)
    for _ in range(2):
        machine.dpkg("--install", packages[0])
        with machine.service() as connection:
            assert connection.call("DBSIZE").value > 0
        assert not any(machine.data.iterdir())


@pytest.mark.parametrize("has_redis_conf", [False, True])
def test_an_upgrade_finds_the_data_of_a_unit_that_overrode_dir(
    packages, machine, server, has_redis_conf
):
    if has_redis_conf:
        keep_a_redis_conf(machine)
    server.connect().pipeline([(b"SET", b"stored", b"before"), (b"SAVE",)])
    # DynamicUser= keeps a service's state there.
    shutil.copytree(server.folder, machine.root / "var/lib/private/slotwise")
    machine.data.symlink_to("private/slotwise")

    machine.dpkg("--install", packages[0])
    text = machine.configuration.read_text()
    assert has_redis_conf or text == (REPOSITORY / "config/slotwise.conf").read_text()
    machine.configuration.write_text(text.replace("dir /var/lib/slotwise", f"dir {machine.data}"))
    with machine.service() as connection:
        assert connection.call("GET", "stored").value == b"before"


def test_the_tarball_holds_a_server_and_its_configuration(packages, tmp_path):
    with tarfile.open(packages[1]) as tarball:
        tarball.extractall(filter="data")
    (folder,) = tmp_path.iterdir()
    assert os.access(folder / "set-up", os.X_OK)
    check_server(folder / "slotwise", folder / "slotwise.conf")


def test_cargo_installs_the_last_commit(tmp_path):
    # The checkout's build folder has the dependencies. Its binary, which other tests are running,
    # is in the target folder, so that one must be another.
    metadata = run("cargo", "metadata", "--no-deps", "--format-version=1", cwd=REPOSITORY)
    environment = os.environ | {"CARGO_BUILD_BUILD_DIR": json.loads(metadata)["build_directory"]}
    source = ["--locked", "--git", REPOSITORY.as_uri(), "slotwise"]
    folders = ["--root", tmp_path / "root", "--target-dir", tmp_path / "target"]
    run("cargo", "install", *source, "--debug", *folders, env=environment)
    check_server(tmp_path / "root/bin/slotwise")


def test_the_compose_file_is_valid_and_so_is_what_it_gives_prometheus(tmp_path):
    compose = [os.environ.get("DOCKER_COMPOSE", "docker-compose"), "-f"]
    compose += [REPOSITORY / "deploy/compose.yaml", "config", "--format", "json"]
    environment = {"PATH": os.environ["PATH"], "HOME": tmp_path}
    assert subprocess.run(compose, env=environment, capture_output=True).returncode != 0
    services = json.loads(run(*compose, env=environment | {"SLOTWISE_PASSWORD": "x"}))["services"]
    assert services["slotwise"]["build"]["context"] == str(REPOSITORY)
    writable = {volume["target"] for volume in services["slotwise"]["volumes"]}
    assert writable == {"/data", "/etc/slotwise"}

    for volume in services["prometheus"]["volumes"]:
        if volume["type"] == "bind":
            shutil.copy(volume["source"], os.path.basename(volume["target"]))
    report = run(os.environ.get("PROMTOOL", "promtool"), "check", "config", "prometheus.yml")
    assert "1 rule files found" in report
