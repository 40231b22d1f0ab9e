"""Clients route and retry by COMMAND INFO, so every command of ours has Redis's entry."""

from pathlib import Path

import pytest

from support.wire import Reply

FIELDS = ("name", "arity", "flags", "first", "last", "step", "categories", "tips", "key specs")
NOTES = Reply("$", b"notes")
MODULE = Reply("+", b"module")

EXTENSIONS = {
    "cluster|flushslot",
    "function|explain",
    "hotkeys|keyshard",
    "hotkeys|shard",
    "script|explain",
    "script|stats",
}
"""Commands that Redis lacks."""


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


def assert_same_fields(ours, theirs):
    differences = [
        f"{name} {field}:\n     redis: {theirs[name][field]}\n  slotwise: {value}"
        for name in sorted(ours.keys() & theirs.keys())
        for field, value in ours[name].items()
        if value != theirs[name][field]
    ]
    if differences:
        pytest.fail("\n".join(differences), pytrace=False)


@pytest.mark.parametrize("protocol", [2, 3])
def test_command_info_equals_that_of_redis(server, oracle, protocol):
    ours, theirs = (
        described(s.connect(protocol).expect_success("COMMAND", "INFO")) for s in (server, oracle)
    )
    assert "get" in ours
    # The oracle is built without the modules that we have built in.
    core = {name for name, fields in ours.items() if MODULE not in fields["flags"].value}
    assert core - theirs.keys() <= EXTENSIONS
    assert_same_fields(ours, theirs)


def test_list_and_count_agree_with_info(server):
    connection = server.connect()
    names = described(connection.expect_success("COMMAND")).keys()
    assert {
        name.value.decode() for name in connection.expect_success("COMMAND", "LIST").value
    } == names
    assert connection.expect_success("COMMAND", "COUNT").value == sum(
        "|" not in name for name in names
    )


def test_the_recorded_list_of_commands_is_that_of_redis(oracle):
    """docs/commands.md takes what is missing from this list."""
    listing = Path(__file__).parents[2] / "crates/engine/src/access/redis_commands.txt"
    recorded = listing.read_text().split()
    listed = oracle.connect().expect_success("COMMAND", "LIST").value
    assert recorded == sorted(name.value.decode().lower() for name in listed)


def fields_of(reply):
    return {name.value.decode(): value for name, value in reply.pairs()}


def arguments_in(fields):
    """The arguments at every depth."""
    for argument in map(fields_of, fields["arguments"].value if "arguments" in fields else ()):
        yield argument
        yield from arguments_in(argument)


def documented(entries):
    """What each command's documentation must have in common with Redis's, by name."""
    table = {}
    for name, entry in fields_of(entries).items():
        fields = fields_of(entry)
        arguments = list(arguments_in(fields))
        table[name] = {
            "since": fields["since"],
            "group": fields["group"],
            "tokens": {a["token"].value for a in arguments if "token" in a},
            "keys": [a["key_spec_index"] for a in arguments if a["type"].value == b"key"],
        }
        if "subcommands" in fields:
            table |= documented(fields["subcommands"])
    return table


def test_command_docs_has_the_options_and_keys_of_redis(server, oracle):
    ours, theirs = (
        documented(s.connect(3).expect_success("COMMAND", "DOCS")) for s in (server, oracle)
    )
    # Redis's entry does not name the subcommands.
    del ours["pfdebug"]["tokens"]
    assert_same_fields(ours, theirs)
