"""Transactions made of every other family's commands, with WATCH and slips of protocol."""

from differential import Draw, Family, Together
from differential.family import catalogue, family_names, load, names_of
from differential.sequence import step_of
from support.wire import Command

family = Family("any")


def commands(d: Draw, most: int) -> list[Command]:
    """One family's commands, which meet each other's keys, and sometimes a second family's."""
    others = [name for name in family_names() if name != "transactions"]
    chosen = [load(name) for name in d.several(lambda: d.choice(others), 2)]
    drawn: list[Command] = []
    for _ in range(d.randint(0, most)):
        other = d.choice(chosen)
        d.kind = other.kind
        drawn += step_of(d, other)
    # After a random write the two servers differ until they are realigned, which EXEC precludes.
    return [
        command for command in drawn if catalogue().realign.keys().isdisjoint(names_of(command))
    ]


def slip(d: Draw) -> list[object]:
    slips = (["MULTI"], ["WATCH", d.key()], ["UNWATCH"], ["NOSUCH"], ["GET"], ["DISCARD", "x"])
    return [d.choice(slips)] if d.chance(0.1) else []


@family.command()
def transaction(d: Draw) -> object:
    before, queued = commands(d, 2), commands(d, 6)
    # Any argument may be a key.
    watched = [arg for command in before + queued for arg in command[1:3]]
    watch = [["WATCH", d.sample(watched, min(len(watched), 2))]] if d.chance(0.4) else []
    end = d.choices((["EXEC"], ["DISCARD"]), (9, 1))[0]
    return Together(*watch, *before, ["MULTI"], *queued, *slip(d), end)


family.add(lambda d: [d.one_of("EXEC", "DISCARD", "UNWATCH")], weight=0.05)
