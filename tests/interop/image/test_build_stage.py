"""The Dockerfile without a prebuilt binary, but for the compiling, which takes too long."""

import os
import uuid
from pathlib import Path

import pytest

from deployment.containers import attempt, run

REPOSITORY = Path(__file__).parents[3]

# Has the real cargo read the copied workspace and check its lock file, and leaves some program
# where the server would be.
CARGO = """#!/bin/sh -e
[ "$*" = "build --release --locked" ]
export PATH=/toolchain/bin:$PATH CARGO_HOME=/cargo
cargo metadata --locked --offline --format-version 1 --filter-platform host-tuple >metadata
grep -q '"kind":."bin".,"crate_types":."bin".,"name":"slotwise"' metadata
install -D /bin/echo target/release/slotwise
"""


@pytest.mark.skipif(not os.environ.get("IMAGE_STAND_INS"), reason="needs --stand-ins")
def test_the_build_stage_has_the_workspace_and_hands_on_its_binary(tmp_path, monkeypatch):
    # buildah keeps the stage's caches there.
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    cargo = tmp_path / "cargo"
    cargo.write_text(CARGO)
    cargo.chmod(0o755)
    cargo_home = os.environ.get("CARGO_HOME", Path.home() / ".cargo")
    manifest = REPOSITORY / "Cargo.toml"
    run("cargo", "fetch", "--locked", "--target=host-tuple", f"--manifest-path={manifest}")
    name = f"slotwise-test-{uuid.uuid4().hex[:12]}"
    options = ["--isolation=chroot", "--layers", "--pull-never", f"--tag={name}"]
    options += [
        "--build-arg=RUST_IMAGE=localhost/stand-in/rust",
        "--build-arg=BASE_IMAGE=localhost/stand-in/debian",
        f"--volume={cargo}:/usr/local/sbin/cargo:ro",
        f"--volume={run('rustc', '--print', 'sysroot')}:/toolchain:ro",
        f"--volume={cargo_home}/registry:/cargo/registry:ro",
    ]
    try:
        run("buildah", "build", *options, REPOSITORY)
        run("buildah", "from", "--pull-never", f"--name={name}", name)
        assert run("buildah", "run", "--isolation=chroot", name, "slotwise", "built") == "built"
    finally:
        attempt("buildah", "rm", name)
        attempt("buildah", "rmi", name)
