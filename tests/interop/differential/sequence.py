"""Turns a seed into a sequence of commands, valid and invalid."""

from collections.abc import Sequence

from differential.draw import I64_MAX, I64_MIN, SHARED_KEYS, Draw
from differential.family import Family, Together, catalogue, load, names_of
from support.wire import Command, flatten

Step = tuple[Command, ...]
"""Commands that stay together; usually just one."""

MUTATED_SHARE = 0.12
BORROWED_SHARE = 0.15
BACKGROUND_SHARE = 0.05

# No small positive number is among these: as a time to live it would run out during the test.
JUNK = flatten("", "junk", -1, 0, "1.5x", "nan", "(", "-", I64_MAX, I64_MIN, I64_MAX + 1)


def generate(names: Sequence[str], seed: int, length: int) -> list[Step]:
    draw = Draw(f"{'+'.join(names)} {seed}")
    draw.large = seed % 4 >= 2
    chosen = [load(name) for name in names]
    steps: list[Step] = []
    while len(steps) < length:
        family = draw.choice(chosen)
        if family.uses and draw.chance(BORROWED_SHARE):
            family = load(draw.choice(family.uses))
        draw.kind = family.kind
        step = _background(draw) if draw.chance(BACKGROUND_SHARE) else step_of(draw, family)
        if not any(map(_is_avoided, step)):
            steps.append(step)
    return steps


def step_of(draw: Draw, family: Family) -> Step:
    (recipe,) = draw.choices(family.recipes, [recipe.weight for recipe in family.recipes])
    made = recipe.generate(draw)
    if isinstance(made, Together):
        return tuple(map(flatten, made.commands))
    command = flatten(made)
    return (mutated(draw, command) if recipe.mutate and draw.chance(MUTATED_SHARE) else command,)


def _background(draw: Draw) -> Step:
    """What happens to keys of any family: they go, get a deadline, or become strings."""
    commands = (
        ["DEL", draw.key()],
        ["EXPIREAT", draw.key(), draw.unix_seconds()],
        ["SET", draw.choice(SHARED_KEYS), "text"],
    )
    return (flatten(draw.choice(commands)),)


def mutated(draw: Draw, command: Command) -> Command:
    """`command` with one slip: an argument lost, added, repeated, spoilt or in the other case."""
    name, *args = command
    if not args:
        return (name, draw.choice(JUNK))
    at = draw.randrange(len(args))
    before, after = args[:at], args[at + 1 :]
    slips = (
        before,
        before + after,
        [*before, draw.choice(JUNK), *after],
        [*before, draw.choice(JUNK), *after],
        [*before, args[at].swapcase(), *after],
        [*args, draw.choice(JUNK)],
        args + args[-draw.randint(1, 2) :],
    )
    return (name.lower() if draw.chance(0.2) else name, *draw.choice(slips))


def _is_avoided(command: Command) -> bool:
    avoid = catalogue().avoid
    return any(avoid[name](command) for name in names_of(command) if name in avoid)
