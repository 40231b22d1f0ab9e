"""The Dockerfile without a prebuilt binary, but for the compiling, which takes too long."""

import os
import uuid
from pathlib import Path

import pytest

from deployment.containers import attempt, run

REPOSITORY = Path(__file__).parents[3]

# The real cargo reads the copied workspace and checks its lock file. In place of a build, a script
# is left that prints what it was built with. Training and merging each sign the profile.
TOOLS = {
    "cargo": r"""
        export PATH=/toolchain/bin:$PATH CARGO_HOME=/cargo
        cargo metadata --locked --offline --format-version 1 --filter-platform host-tuple >metadata
        for package; do :; done
        grep -q '"kind":."bin".,"crate_types":."bin".,"name":"'"$package"'"' metadata
        case ${CARGO_ENCODED_RUSTFLAGS:-} in
        '') code='echo "$("$3") $1" >"$LLVM_PROFILE_FILE"' ;;
        -Cprofile-generate) code='echo instrumented' ;;
        -Cprofile-use=*) code="echo $(cat "${CARGO_ENCODED_RUSTFLAGS#*=}") optimized" ;;
        esac
        case $* in *--target\ host*) folder=target/host/release ;; *) folder=target/release ;; esac
        printf '#!/bin/sh\n%s\n' "$code" | install -D /dev/stdin "$folder/$package"
    """,
    "rustc": 'if [ "$2" = sysroot ]; then echo /sysroot; else echo host; fi',
    "rustup": """
        [ "$*" = "component add llvm-tools" ]
        install -D /usr/local/sbin/profdata /sysroot/lib/rustlib/host/bin/llvm-profdata
    """,
    "profdata": '[ "$1" = --version ] || echo "$(cat "$4") $1" >"$3"',
    # The image's build strips the server, and a script cannot be stripped.
    "strip": "",
}


@pytest.mark.skipif(not os.environ.get("IMAGE_STAND_INS"), reason="needs --stand-ins")
def test_the_build_stage_has_the_workspace_and_hands_on_its_binary(tmp_path, monkeypatch):
    # buildah keeps the stage's caches there.
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    tools = tmp_path / "tools"
    tools.mkdir()
    for tool, script in TOOLS.items():
        (tools / tool).write_text(f"#!/bin/sh -e\n{script}\n")
        (tools / tool).chmod(0o755)
    cargo_home = os.environ.get("CARGO_HOME", Path.home() / ".cargo")
    manifest = REPOSITORY / "Cargo.toml"
    run("cargo", "fetch", "--locked", "--target=host-tuple", f"--manifest-path={manifest}")
    name = f"slotwise-test-{uuid.uuid4().hex[:12]}"
    options = ["--isolation=chroot", "--layers", "--pull-never", f"--tag={name}"]
    options += [
        "--build-arg=RUST_IMAGE=localhost/stand-in/rust",
        "--build-arg=BASE_IMAGE=localhost/stand-in/debian",
        f"--volume={tools}:/usr/local/sbin:ro",
        f"--volume={run('rustc', '--print', 'sysroot')}:/toolchain:ro",
        f"--volume={cargo_home}/registry:/cargo/registry:ro",
    ]
    try:
        run("buildah", "build", *options, REPOSITORY)
        run("buildah", "from", "--pull-never", f"--name={name}", name)
        steps = run("buildah", "run", "--isolation=chroot", name, "slotwise")
        assert steps == "instrumented train merge optimized"
    finally:
        attempt("buildah", "rm", name)
        attempt("buildah", "rmi", name)
