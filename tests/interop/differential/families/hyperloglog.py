"""HyperLogLogs, whose bytes must equal Redis's too."""

from differential import Draw, Family

family = Family("hyperloglog")


@family.command(weight=6)
def pfadd(d: Draw) -> object:
    elements = d.batch(lambda: d.member() if d.chance(0.3) else d.randbytes(d.randrange(20)))
    return ["PFADD", d.key(), d.maybe(elements, p=0.95)]


@family.command(weight=0.3, mutate=False)
def damage(d: Draw) -> object:
    """Spoils the header, or adds a run too many. With too few, Redis's PFADD may still succeed."""
    return d.one_of(
        ["SETRANGE", d.key(), d.randrange(16), d.one_of(b"\x00", b"\x02", b"\x80", b"H")],
        ["APPEND", d.key(), d.one_of(b"\x00", b"\x7f\xff", b"\x83")],
    )


family.add(
    lambda d: ["PFCOUNT", d.key()],
    lambda d: ["PFCOUNT", d.keys()],
    lambda d: ["PFMERGE", d.keys(4)],
    lambda d: ["GET", d.key()],
    weight=2,
)
family.add(
    lambda d: ["PFDEBUG", d.one_of("DECODE", "ENCODING", "DECODE", "TODENSE"), d.key()],
    lambda d: ["GETDEL", d.key()],
    mutate=False,
)
