"""What a family's module declares, and the catalogue of all of them."""

import importlib
import pkgutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache

from differential import families, module_families
from differential.draw import Draw
from differential.rules import Rule
from support.wire import Command, Reply

Generator = Callable[[Draw], object]
"""Returns a command in the form that `flatten` takes, or `Together`."""

Realign = Callable[[Command, Reply, Reply], Sequence[object]]
Reader = Callable[[bytes], Sequence[tuple[object, Rule | None]]]


class Together:
    """Commands that run back to back, and that shrinking keeps or drops as one."""

    def __init__(self, *commands: object) -> None:
        self.commands = commands


@dataclass
class Recipe:
    generate: Generator
    weight: float
    mutate: bool


@dataclass
class Family:
    kind: str
    """Names the keys that `Draw.key` gives this family: usually a type, as TYPE spells it."""

    uses: Sequence[str] = ()
    """Families whose commands are mixed in even when this one runs alone."""

    module: str | None = None
    """The variable that names the library which Redis must load to know these commands."""

    adds_events: bool = False
    """Whether its writes send keyspace events of class `d`, where Redis's send none."""

    recipes: list[Recipe] = field(default_factory=list)

    rules: dict[str, Rule] = field(default_factory=dict)
    """How to compare the replies of `"SMEMBERS"` or `"XINFO STREAM"`, if not exactly."""

    avoid: dict[str, Callable[[Command], bool]] = field(default_factory=dict)
    """Forms of a command, mutated ones too, that must not be sent: they would race with the clock
    or exhaust memory."""

    realign: dict[str, Realign] = field(default_factory=dict)
    """For a random write such as SPOP: given both replies, the commands that make both servers'
    data the same again."""

    idle_signals: set[str] = field(default_factory=set)
    """Commands for which Redis breaks a WATCH even where they send no event and change nothing."""

    readers: dict[str, Reader] = field(default_factory=dict)
    """By type: the commands that read a whole key for the final comparison, with their rules."""

    def command(self, weight: float = 1, mutate: bool = True) -> Callable[[Generator], Generator]:
        """Registers a generator. Unless `mutate` is off, some of its commands get mangled."""

        def register(generate: Generator) -> Generator:
            self.recipes.append(Recipe(generate, weight, mutate))
            return generate

        return register

    def add(self, *generators: Generator, weight: float = 1, mutate: bool = True) -> None:
        """Registers one-line generators."""
        self.recipes.extend(Recipe(generate, weight, mutate) for generate in generators)


def family_names() -> list[str]:
    return sorted(module.name for module in pkgutil.iter_modules(families.__path__))


def module_family_names() -> list[str]:
    return sorted(module.name for module in pkgutil.iter_modules(module_families.__path__))


@cache
def load(name: str) -> Family:
    package = families if name in family_names() else module_families
    family: Family = importlib.import_module(f"{package.__name__}.{name}").family
    return family


@cache
def catalogue() -> Family:
    """Every family's declarations in one, since any family may send any command."""
    merged = Family("any")
    for family in map(load, family_names() + module_family_names()):
        merged.rules |= family.rules
        merged.avoid |= family.avoid
        merged.realign |= family.realign
        merged.idle_signals |= family.idle_signals
        merged.readers |= family.readers
    return merged


def names_of(command: Command) -> tuple[str, str]:
    """The names under which a command may be declared: with its subcommand, and without."""
    words = [arg.decode("latin-1").upper() for arg in command[:2]]
    return " ".join(words), words[0]
