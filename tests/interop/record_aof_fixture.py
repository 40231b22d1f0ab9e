"""Records a release's logs as fixtures: `record_aof_fixture.py VERSION SERVER`.

Each has every type twice: in database 1 from its base file, and in 0 from its incremental file.
"""

import shutil
import sys

from support import dataset
from support.servers import running
from test_append_only import FIXTURES, LOGGING, rewrite


def record(version: str, program: str) -> None:
    for kind, preamble in (("snapshot", "yes"), ("commands", "no")):
        with running([program, *LOGGING]) as server:
            connection = server.connect()
            dataset.fill(connection)
            connection.expect_success("SWAPDB", 0, 1)
            rewrite(connection, preamble)
            connection.expect_success("FUNCTION", "FLUSH")
            dataset.fill(connection)
            folder = FIXTURES / f"slotwise-{version}-{kind}"
            shutil.copytree(server.folder / "appendonlydir", folder / "appendonlydir")


if __name__ == "__main__":
    record(*sys.argv[1:])
