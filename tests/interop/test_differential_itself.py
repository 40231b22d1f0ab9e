"""The differential test must notice a wrong server. A Redis with other settings plays one."""

from differential.shrink import Shrinker
from differential.trial import Setup, first_difference
from support.wire import flatten

NOISE = [(flatten("SET", f"noise:{n}", n),) for n in range(20)]


def test_a_failure_is_cut_down_to_the_commands_that_cause_it(redis_program):
    setup = Setup([*redis_program, "--set-max-intset-entries", "0"], redis_program, 2, None)
    cause = [(flatten("SADD", "numbers", 1),), (flatten("OBJECT", "ENCODING", "numbers"),)]
    steps = [*NOISE, cause[0], *NOISE, cause[1], *NOISE]

    shrinker = Shrinker(setup, steps, first_difference(setup, steps), budget=60)
    shrinker.shrink()
    assert shrinker.steps == cause


def test_data_that_no_reply_showed_is_compared_at_the_end(redis_program):
    setup = Setup(redis_program, redis_program, 2, None)
    script = "redis.call('SET', 'port', redis.call('INFO', 'server'):match('tcp_port:(%d+)'))"
    failure = first_difference(setup, [(flatten("EVAL", script, 0),)])
    assert (failure.subject, failure.command) == ("final data, read by", (b"GET", b"port"))


def test_effects_that_no_reply_showed_are_compared(redis_program):
    swapped = ["--rename-command", "GET", "", "--rename-command", "GETDEL", "GET"]
    setup = Setup([*redis_program, *swapped], redis_program, 2, "EA")
    failure = first_difference(setup, [(flatten("SET", "key", 1),), (flatten("GET", "key"),)])
    assert (failure.subject, failure.ours, failure.theirs) == ("WATCH broken by", True, False)
