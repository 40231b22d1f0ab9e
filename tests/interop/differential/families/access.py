"""ACL rules: how they are parsed and shown, and what DRYRUN makes of them.

Nothing here is mutated, since that could lock out the default user, whom the test itself uses.
"""

from differential import Draw, Family

family = Family("acl")

USERS = ("ann", "bob")
NAMES = ("a", "ab", "b", "c", "a*", "")
PATTERNS = ("a", "a*", "?", "[bc]", "b", "*", "")
TARGETS = [
    "get",
    "set",
    "SET",
    "mget",
    "del",
    "copy",
    "strlen",
    "publish",
    "subscribe",
    "psubscribe",
    "spublish",
    "select",
    "select|1",
    "select|2",
    "config",
    "config|get",
    "config|set",
    "object|encoding",
    "command",
    "command|count",
    "sort",
    "eval",
    "blmove",
    "zunionstore",
    "@all",
    "@read",
    "@write",
    "@string",
    "@keyspace",
    "@pubsub",
    "@admin",
    "@slow",
    "@FAST",
    "@connection",
]
USER_RULES = [
    "on",
    "off",
    "nopass",
    "resetpass",
    ">x",
    ">y",
    "<x",
    "reset",
    "clearselectors",
    "skip-sanitize-payload",
    "sanitize-payload",
]
SWEEPING_RULES = [
    "allkeys",
    "resetkeys",
    "allchannels",
    "resetchannels",
    "allcommands",
    "nocommands",
]
ODD_RULES = (
    *("+", "+@", "+nope", "+get|", "-get|a", "+config|nope", "+config|get|a", "x"),
    *("%", "%R", "%~a", "%RR~a", "%X~a", "#ab", "(on)", "(+get", "()"),
    "",
    "~a b",
    "#" + "a" * 64,
    "!" + "a" * 64,
    "#" + "A" * 64,
)
CALLS = [
    "GET _",
    "SET _ v",
    "SET _ v GET",
    "MGET _ _",
    "DEL _ _",
    "COPY _ _",
    "STRLEN _",
    "PUBLISH _ m",
    "SPUBLISH _ m",
    "SUBSCRIBE _ _",
    "PSUBSCRIBE _",
    "UNSUBSCRIBE _",
    "SELECT 1",
    "SELECT 2",
    "CONFIG GET x",
    "CONFIG SET x y",
    "OBJECT ENCODING _",
    "COMMAND",
    "COMMAND COUNT",
    "SORT _ STORE _",
    "EVAL s 2 _ _",
    "EVAL_RO s 1 _",
    "AUTH x",
    "BLMOVE _ _ LEFT LEFT 0",
    "ZUNIONSTORE _ 2 _ _",
    "XREAD STREAMS _ _ 0 0",
    "BITFIELD _ GET u8 0",
    "BITFIELD _ SET u8 0 1",
    "GEORADIUS _ 0 0 1 m STORE _",
    "DELEX _",
    "DELEX _ IFEQ v",
    "WATCH _",
    "GET",
    "NOPE",
]


def permission(d: Draw) -> str:
    pick = d.choice
    return pick(
        [
            pick("++-") + pick(TARGETS),
            pick("++-") + pick(TARGETS),
            pick(("~", "%R~", "%W~", "%rw~")) + pick(PATTERNS),
            "&" + pick(PATTERNS),
            pick(SWEEPING_RULES),
        ]
    )


def rule(d: Draw) -> object:
    chance = d.random()
    if chance < 0.04:
        return d.choice(ODD_RULES)
    if chance < 0.14:
        return d.choice(USER_RULES)
    if chance < 0.22:
        selector = "(" + " ".join(permission(d) for _ in range(d.randint(1, 4))) + ")"
        return d.choice([selector, selector.split()])
    return permission(d)


@family.command(weight=4, mutate=False)
def setuser(d: Draw) -> object:
    return ["ACL", "SETUSER", d.choice(USERS), [rule(d) for _ in range(d.randint(0, 4))]]


@family.command(weight=10, mutate=False)
def dryrun(d: Draw) -> object:
    call = [d.choice(NAMES) if word == "_" else word for word in d.choice(CALLS).split()]
    return ["ACL", "DRYRUN", d.choice(USERS), call]


family.add(
    lambda d: ["ACL", "GETUSER", d.choice(USERS)],
    lambda d: ["ACL", "LIST"],
    mutate=False,
)
family.add(lambda d: ["ACL", "DELUSER", d.choice(USERS)], weight=0.2, mutate=False)
