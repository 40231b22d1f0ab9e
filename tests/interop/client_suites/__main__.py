"""Lists the tests of client libraries that pass on Redis and not on Slotwise."""

import argparse
import json
import os
import subprocess
import sys
import tarfile
import tempfile
import venv
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from fnmatch import fnmatchcase
from pathlib import Path

from client_suites.catalog import EXPECTED, SUITES, Suite
from support import real_modules
from support.servers import running

HERE = Path(__file__).parent
SETTINGS = ("--bind", "127.0.0.1", "--repl-diskless-sync-delay", "0")
SETTINGS_OF_SUITES = ("--enable-debug-command", "yes", "--enable-module-command", "yes")

Outcomes = dict[str, str]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m client_suites", description=__doc__)
    add = parser.add_argument
    add("--suite", action="append", choices=SUITES, help="only this suite; repeatable")
    part = parser.add_mutually_exclusive_group().add_argument
    part("--modules", action="store_true", help="the tests of modules and vector sets instead")
    part("--search", action="store_true", help="the tests of search instead, on Slotwise alone")
    add("-k", default="", metavar="EXPRESSION", help="only the tests that match, as in pytest")
    add("--shards", default="4", help="Slotwise's shards (default: 4)")
    folder = Path(tempfile.gettempdir(), "slotwise-client-suites")
    add("--folder", type=Path, default=folder, help=f"for downloads and logs (default: {folder})")
    arguments = parser.parse_args()
    needed = ["REDIS_SERVER", *(real_modules.VARIABLES if arguments.modules else ())]
    if missing := [variable for variable in needed if variable not in os.environ]:
        parser.error(f"set {', '.join(missing)}")
    return arguments


def pip(folder: Path, *arguments: str | Path) -> None:
    if not (folder / "venv").exists():
        venv.create(folder / "venv", with_pip=True)
    subprocess.run([folder / "venv/bin/pip", "--quiet", *arguments], check=True)


def fetch(suite: Suite, folder: Path) -> Path:
    """The folder of the suite's source package."""
    source = folder / f"{suite.package}-{suite.version}"
    if not source.exists():
        options = ("--no-deps", "--no-binary", suite.package, "--dest", folder)
        pip(folder, "download", *options, f"{suite.package}=={suite.version}")
        with tarfile.open(f"{source}.tar.gz") as archive:
            archive.extractall(folder, filter="data")
    return source


def run(suite: Suite, tests: Sequence[str], program: Sequence[str], log: Path) -> Outcomes:
    """Runs the `tests` on a fresh server. The folder of the `log` has the downloads."""
    folder, outcomes = log.parent, log.with_suffix(".json")
    source, program = fetch(suite, folder), [*program, *SETTINGS, *SETTINGS_OF_SUITES]
    outcomes.unlink(missing_ok=True)
    with ExitStack() as stack:
        server = stack.enter_context(running(program))
        redirects = dict.fromkeys(suite.ports, server.port)
        if suite.replica_port:
            replica = running([*program, "--replicaof", "127.0.0.1", str(server.port)])
            redirects[suite.replica_port] = stack.enter_context(replica).port
        # Nothing else is passed on, since variables can point a suite at other servers.
        environment = {
            "PYTHONPATH": str(HERE.parent),
            "SUITE_REDIRECTS": json.dumps(redirects),
            "SUITE_OUTCOMES": str(outcomes),
            # Hypothesis then sets no deadlines, and draws the same examples each time.
            "CI": "1",
            "FAKEREDIS_HYPOTHESIS_EXAMPLES": "25",
        }
        pytest = [
            str(folder / "venv/bin/python"),
            "-m",
            "pytest",
            "-p",
            "client_suites.confinement",
        ]
        pytest += ["--verbose", "-rfEs", "--tb=short", "--continue-on-collection-errors"]
        output = stack.enter_context(log.open("w"))
        command = [*pytest, *suite.options, *tests]
        subprocess.run(command, cwd=source, env=environment, stdout=output, stderr=output)
        if server.process.poll() is not None:
            sys.exit(f"the server stopped: {server.output()}")
    found: Outcomes = json.loads(outcomes.read_text()) if outcomes.exists() else {}
    print(f"{log}: {dict(Counter(found.values()))}", flush=True)
    return found


def reason_for(test: str) -> str | None:
    matches = (why for why, some in EXPECTED.items() if any(fnmatchcase(test, it) for it in some))
    return next(matches, None)


def compare(theirs: Outcomes, ours: Outcomes) -> bool:
    """Prints the tests that pass only on Redis. True if all of those are expected."""
    passed = [test for test, outcome in theirs.items() if outcome == "passed"]
    reasons = {test: reason_for(test) for test in passed if ours.get(test) != "passed"}
    for reason, count in Counter(filter(None, reasons.values())).items():
        print(f"  {count} expected: {reason}")
    unexpected = [test for test, reason in reasons.items() if reason is None]
    for test in unexpected:
        print(f"  {ours.get(test, 'missing').upper()} {test}")
    return bool(passed) and not unexpected


def check_search(suite: Suite, expression: str, slotwise: Sequence[str], folder: Path) -> bool:
    """With no Redis that has search to compare with, each test that is not skipped should pass."""
    log = folder / f"{suite.name}-search-slotwise.log"
    ours = run(suite, [*suite.search_tests, "-k", expression], slotwise, log)
    return compare({test: "passed" for test in ours if ours[test] != "skipped"}, ours)


def main() -> int:
    arguments = parse_arguments()
    folder, part = arguments.folder.resolve(), "modules" if arguments.modules else "core"
    binary = os.environ.get("SLOTWISE_SERVER", str(HERE.parents[2] / "target/debug/slotwise"))
    redis = [os.environ["REDIS_SERVER"], *(real_modules.arguments() if arguments.modules else ())]
    slotwise = [binary, "--shards", arguments.shards]
    pip(folder, "install", "--requirement", HERE / "requirements.txt")
    verdicts = []
    for suite in (SUITES[name] for name in arguments.suite or SUITES):
        if arguments.search:
            if suite.search_tests:
                verdicts.append(check_search(suite, arguments.k, slotwise, folder))
            continue
        tests = [
            *(suite.module_tests if arguments.modules else suite.core_tests),
            "-k",
            arguments.k,
        ]
        ours = run(suite, tests, slotwise, folder / f"{suite.name}-{part}-slotwise.log")
        theirs = run(suite, tests, redis, folder / f"{suite.name}-{part}-redis.log")
        verdicts.append(compare(theirs, ours))
    return 0 if verdicts and all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
