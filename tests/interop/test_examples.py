"""The programs in examples/ do what docs/guide.md says, on Slotwise and on Redis."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from support.wire import PATIENCE

REPOSITORY = Path(__file__).parents[2]
GUIDE = (REPOSITORY / "docs/guide.md").read_text()
OUTPUTS = dict(re.findall(r"```console\n\$ python examples/(\S+)\n(.*?)```", GUIDE, re.S))
PROGRAMS = sorted((REPOSITORY / "examples").glob("*.py"))
LIBRARY = REPOSITORY / "examples/inventory.lua"


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program.stem)
@pytest.mark.parametrize("fixture", ["server", "oracle"])
def test_a_program_prints_what_the_guide_shows(request, fixture, program):
    # A busy machine can outlast redis-py's own timeout.
    url = f"{request.getfixturevalue(fixture).url}?socket_timeout={PATIENCE}"
    command = [sys.executable, program, url]
    # The second run meets what the first has left.
    for _ in range(2):
        result = subprocess.run(command, capture_output=True, text=True, timeout=4 * PATIENCE)
        assert (result.returncode, result.stderr) == (0, "")
        assert result.stdout == OUTPUTS[program.name]


def test_the_guide_quotes_the_examples():
    assert sorted(OUTPUTS) == [program.name for program in PROGRAMS]
    sources = "".join(path.read_text() for path in [*PROGRAMS, LIBRARY])
    excerpts = re.findall(r"```lua\n(.*?)```", GUIDE, re.S)
    assert excerpts
    for excerpt in excerpts:
        assert excerpt in sources


def test_every_script_and_function_is_proven(request, server):
    if request.config.option.against_redis:
        pytest.skip("Redis proves nothing")
    connection = server.connect()
    sources = "".join(program.read_text() for program in PROGRAMS)
    scripts = re.findall(r'^[A-Z_]+ = """(.*?)"""', sources, re.M | re.S)
    functions = re.findall(r"register_function.*?'(\w+)'", LIBRARY.read_text())
    assert scripts and functions

    connection.call("FUNCTION", "LOAD", LIBRARY.read_text())
    subjects = [("FUNCTION", name) for name in functions]
    subjects += [("SCRIPT", connection.call("SCRIPT", "LOAD", lua).value) for lua in scripts]
    for kind, name in subjects:
        verdict = connection.call(kind, "EXPLAIN", name)
        assert [item.value for item in verdict.value[:2]] == [b"proven", 1], verdict
