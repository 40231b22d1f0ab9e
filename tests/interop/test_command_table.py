"""Clients route and retry by COMMAND INFO, so every command of ours has Redis's entry."""

import pytest

from support.wire import Reply

FIELDS = ("name", "arity", "flags", "first", "last", "step", "categories", "tips", "key specs")
NOTES = Reply("$", b"notes")

EXTENSIONS = {"script|explain", "function|explain"}
"""Commands that only Slotwise has."""


def without_notes(spec):
    return spec.holding(item for pair in spec.pairs() if pair[0] != NOTES for item in pair)


def described(entries):
    """Each command's and subcommand's fields, by name."""
    table = {}
    for entry in entries.value:
        *values, subcommands = entry.value
        fields = dict(zip(FIELDS, values, strict=True))
        specs = fields["key specs"]
        fields["key specs"] = specs.holding(map(without_notes, specs.value))
        table[fields["name"].value.decode()] = fields
        table |= described(subcommands)
    return table


@pytest.mark.parametrize("protocol", [2, 3])
def test_command_info_equals_that_of_redis(server, oracle, protocol):
    ours, theirs = (
        described(s.connect(protocol).expect_success("COMMAND", "INFO")) for s in (server, oracle)
    )
    assert "get" in ours
    assert ours.keys() - theirs.keys() <= EXTENSIONS

    differences = [
        f"{name} {field}:\n     redis: {theirs[name][field]}\n  slotwise: {value}"
        for name in sorted(ours.keys() & theirs.keys())
        for field, value in ours[name].items()
        if value != theirs[name][field]
    ]
    if differences:
        pytest.fail("\n".join(differences), pytrace=False)


def test_list_and_count_agree_with_info(server):
    connection = server.connect()
    names = described(connection.expect_success("COMMAND")).keys()
    assert {
        name.value.decode() for name in connection.expect_success("COMMAND", "LIST").value
    } == names
    assert connection.expect_success("COMMAND", "COUNT").value == sum(
        "|" not in name for name in names
    )
