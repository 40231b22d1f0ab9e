"""Odd seeds speak RESP3, and seeds 2 and 3 of every four build large values."""

import pytest

from differential.family import family_names, load, module_family_names
from differential.sequence import generate
from differential.shrink import Shrinker
from differential.trial import Setup, first_difference
from support import real_modules
from support.wire import show


def pytest_generate_tests(metafunc):
    option = metafunc.config.option
    first, _, last = option.seeds.partition("-")
    families = option.family or [*family_names(), *module_family_names(), "mixed"]
    if metafunc.function is test_streams_on_disk:
        families = [family for family in families if family == "streams"]
    metafunc.parametrize("family", families)
    metafunc.parametrize("seed", range(int(first), int(last or first) + 1))


@pytest.fixture
def compare(family, seed, slotwise_program, redis_program, pytestconfig):
    if family != "mixed" and (module := load(family).module):
        if not real_modules.is_available(module):
            pytest.skip(f"{module} is not set")
        redis_program = redis_program + real_modules.arguments()

    def run(events, options=()):
        option = pytestconfig.option
        ours = slotwise_program + ([] if option.against_redis else list(options))
        setup = Setup(ours, redis_program, 2 + seed % 2, events)
        steps = generate(family_names() if family == "mixed" else [family], seed, option.steps)
        if failure := first_difference(setup, steps):
            shrinker = Shrinker(setup, steps, failure, option.shrink_seconds)
            shrinker.shrink()
            lines = [f"== --family {family} --seeds {seed} --steps {option.steps}"]
            lines += ["resp3>"] * (setup.protocol == 3)
            lines += [f"> {show(command)}" for step in shrinker.steps for command in step]
            pytest.fail("\n".join([*lines, "", str(shrinker.failure)]), pytrace=False)

    return run


def test_replies(compare):
    compare(events=None)


def test_effects(compare, family, pytestconfig):
    """Each command also emits the same notifications, and breaks a WATCH only if Redis's does."""
    events = pytestconfig.option.events
    if family != "mixed" and load(family).adds_events:
        events = events.replace("A", "g$lshzxet").replace("d", "")
    compare(events=events)


def test_streams_on_disk(compare):
    compare(events=None, options=["--stream-max-memory", "1"])
