"""Commands and replies that were recorded as JSON, with one character a byte.

A string is a bulk string, a number an integer, a list an array, and null is `$-1`. An object with
one member is another wire type, or a looser match.
"""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from support.wire import Command, Reply

_SCALARS = {"status": "+", "double": ",", "bool": "#", "bignum": "(", "verbatim": "="}
_NULLS = {"array": "*", "resp3": "_"}


def read_lines(file: Path) -> list[Any]:
    return [json.loads(line) for line in file.read_text().splitlines()]


def command_of(recorded: Sequence[str]) -> Command:
    return tuple(argument.encode("latin-1") for argument in recorded)


def matches(expected: Any, reply: Reply) -> bool:
    match expected:
        case None:
            return reply == Reply("$", None)
        case int():
            return reply == Reply(":", expected)
        case str():
            return reply == Reply("$", expected.encode("latin-1"))
        case list():
            return _is(reply, "*") and _in_order(expected, reply.value)
        case {"null": kind}:
            return reply == Reply(_NULLS[kind], None)
        case {"error": start}:
            return reply.is_error and reply.value.startswith(start.encode("latin-1"))
        case {"regex": pattern}:
            return _is(reply, "$") and bool(re.search(pattern, reply.value.decode("latin-1")))
        case {"double": dict() as text}:
            return _is(reply, ",") and matches(text, Reply("$", reply.value))
        case {"between": [low, high]}:
            return _is(reply, ":") and low <= reply.value <= high
        case {"starts": items}:
            return _is(reply, "*") and _in_order(items, reply.value[: len(items)])
        case {"unordered": items}:
            return _is(reply, "*") and _in_any_order(items, reply.value)
        case {"set": items}:
            return _is(reply, "~") and _in_any_order(items, reply.value)
        case {"map": pairs}:
            return _is(reply, "%") and _in_any_order(pairs, [Reply("*", p) for p in reply.pairs()])
    ((name, text),) = expected.items()
    return reply == Reply(_SCALARS[name], text.encode("latin-1"))


def _is(reply: Reply, kind: str) -> bool:
    return reply.kind == kind and reply.value is not None


def _in_order(expected: Sequence[Any], replies: Sequence[Reply]) -> bool:
    return len(expected) == len(replies) and all(map(matches, expected, replies))


def _in_any_order(expected: Sequence[Any], replies: Sequence[Reply]) -> bool:
    left = list(replies)
    for item in expected:
        found = next((reply for reply in left if matches(item, reply)), None)
        if found is None:
            return False
        left.remove(found)
    return not left
