"""Sorted sets."""

from differential import Draw, Family, rules
from differential.draw import keys_of
from support.wire import Command, Reply

family = Family("zset")


def same_scan(command: Command, ours: Reply, theirs: Reply) -> bool:
    """Cursors differ, so only a scan that is both started and finished by one call compares."""
    if command[2] != b"0" or any(reply.value[0].value != b"0" for reply in (ours, theirs)):
        return True
    return rules.unordered_pairs(command, ours.value[1], theirs.value[1])


family.rules["ZSCAN"] = same_scan
family.rules["ZRANDMEMBER"] = rules.random_choice


def score(d: Draw) -> object:
    return d.randint(-50, 50) if d.large and d.chance(0.5) else d.float()


def scores(d: Draw) -> list[object]:
    """Pairs for ZADD. One bad score refuses them all, so long batches have none."""
    members = d.batch(d.member)
    return [[score(d) if len(members) < 5 else d.randint(-200, 200) / 4, m] for m in members]


def score_bound(d: Draw) -> str:
    return d.one_of("", "", "(") + str(d.one_of(score(d), score(d), "-inf", "+inf"))


def lex_key(d: Draw) -> str:
    """A key whose scores are all equal, the only kind for which ranges of members are defined."""
    return d.choice(keys_of("lex"))


def lex_bound(d: Draw) -> bytes:
    member = d.member()
    text = member if isinstance(member, bytes) else member.encode()
    return d.one_of(b"-", b"+", b"[" + text, b"[" + text, b"(" + text, b"(" + text)


def by_rank(d: Draw) -> list[object]:
    return [d.key(), d.index(), d.index()]


def by_score(d: Draw) -> list[object]:
    return [d.key(), score_bound(d), score_bound(d)]


def by_lex(d: Draw) -> list[object]:
    return [lex_key(d), lex_bound(d), lex_bound(d)]


def limit(d: Draw) -> list[object]:
    return ["LIMIT", d.one_of(0, d.count(), d.index()), d.one_of(d.count(), d.index())]


def any_range(d: Draw, *options: object) -> list[object]:
    return d.one_of(
        [by_rank(d), d.options("REV", *options)],
        [by_score(d), "BYSCORE", d.options("REV", limit(d), *options, p=0.4)],
        [by_lex(d), "BYLEX", d.options("REV", limit(d), p=0.4)],
    )


def inputs(d: Draw) -> list[str]:
    return d.several(lambda: d.key("set" if d.chance(0.2) else "zset"))


def counted_inputs(d: Draw) -> list[object]:
    keys = inputs(d)
    return [len(keys), keys]


def weighted_keys(d: Draw) -> list[object]:
    keys = inputs(d)
    weights = ["WEIGHTS", [d.float() for _ in keys]]
    aggregate = ["AGGREGATE", d.one_of("SUM", "MIN", "MAX", "COUNT")]
    return [len(keys), keys, d.options(weights, aggregate, p=0.5)]


def pop_from_several(d: Draw) -> list[object]:
    return [d.counted_keys(), d.one_of("MIN", "MAX"), d.maybe("COUNT", d.count())]


@family.command(weight=12)
def zadd(d: Draw) -> object:
    return ["ZADD", d.key(), d.options("NX", "XX", "GT", "LT", "CH", p=0.12), scores(d)]


@family.command(weight=3, mutate=False)
def zadd_equal_scores(d: Draw) -> object:
    return ["ZADD", lex_key(d), d.batch(lambda: [0, d.member()])]


@family.command(weight=2)
def zadd_incr(d: Draw) -> object:
    return ["ZADD", d.key(), "INCR", d.options("NX", "XX", "GT", "LT", "CH"), score(d), d.member()]


family.add(
    lambda d: ["ZRANGE", any_range(d, "WITHSCORES")],
    lambda d: [d.one_of("ZUNION", "ZINTER"), weighted_keys(d), d.maybe("WITHSCORES", p=0.8)],
    weight=3,
)

family.add(
    lambda d: ["SADD", d.key("set"), d.batch(d.member)],
    lambda d: ["ZINCRBY", d.key(), score(d), d.member()],
    lambda d: ["ZREM", d.key(), d.batch(d.member)],
    lambda d: ["ZCARD", d.key()],
    lambda d: ["ZSCORE", d.key(), d.member()],
    lambda d: ["ZMSCORE", d.key(), d.several(d.member)],
    lambda d: [d.one_of("ZRANK", "ZREVRANK"), d.key(), d.member(), d.maybe("WITHSCORE")],
    lambda d: ["ZCOUNT", by_score(d)],
    lambda d: ["ZLEXCOUNT", by_lex(d)],
    lambda d: ["ZRANGESTORE", d.key(), any_range(d)],
    lambda d: ["ZREVRANGE", by_rank(d), d.maybe("WITHSCORES")],
    lambda d: ["ZRANGEBYSCORE", by_score(d), d.options("WITHSCORES", limit(d), p=0.5)],
    lambda d: ["ZREVRANGEBYSCORE", by_score(d), d.options("WITHSCORES", limit(d), p=0.5)],
    lambda d: [d.one_of("ZRANGEBYLEX", "ZREVRANGEBYLEX"), by_lex(d), d.maybe(limit(d))],
    lambda d: ["ZREMRANGEBYRANK", by_rank(d)],
    lambda d: ["ZREMRANGEBYSCORE", by_score(d)],
    lambda d: ["ZREMRANGEBYLEX", by_lex(d)],
    lambda d: [d.one_of("ZPOPMIN", "ZPOPMAX"), d.key(), d.maybe(d.count(), p=0.5)],
    lambda d: ["ZMPOP", pop_from_several(d)],
    lambda d: [d.one_of("BZPOPMIN", "BZPOPMAX"), d.keys(), 0.001],
    lambda d: ["BZMPOP", 0.001, pop_from_several(d)],
    lambda d: [d.one_of("ZUNIONSTORE", "ZINTERSTORE"), d.key(), weighted_keys(d)],
    lambda d: ["ZDIFF", counted_inputs(d), d.maybe("WITHSCORES", p=0.5)],
    lambda d: ["ZDIFFSTORE", d.key(), counted_inputs(d)],
    lambda d: ["ZINTERCARD", counted_inputs(d), d.maybe("LIMIT", d.count())],
    lambda d: ["ZRANDMEMBER", d.key(), d.maybe(d.randint(-5, 9), d.maybe("WITHSCORES"), p=0.8)],
    lambda d: ["ZSCAN", d.key(), 0, d.options(["MATCH", d.pattern()], ["COUNT", 9999], p=0.6)],
)
