"""Geospatial indexes."""

from differential import Draw, Family

family = Family("geo")

MAX_LATITUDE = 85.05112878
UNITS = {"m": 1, "km": 1000, "ft": 0.3048, "mi": 1609.34}
CENTRES = ((13.4, 38.1), (0, 0), (179.9, -16.5), (-70, 67), (100, -84.9))
"""Points gather here: in ordinary places, and where cells wrap around or grow narrow."""


def point(d: Draw) -> list[float]:
    """No two points are alike, since the order of equal distances is not defined."""
    longitude, latitude = d.choice(CENTRES)
    spread = 10 ** d.uniform(-2, 2.3)
    longitude = (longitude + d.uniform(-spread, spread) + 180) % 360 - 180
    latitude += d.uniform(-spread, spread) / 2
    return [longitude, max(-MAX_LATITUDE, min(MAX_LATITUDE, latitude))]


def centre(d: Draw) -> object:
    if d.chance(0.1):
        return [d.one_of(180, -180, 0, 180.1), d.one_of(MAX_LATITUDE, -MAX_LATITUDE, 0, 86)]
    return point(d)


def lengths(d: Draw, count: int) -> list[object]:
    unit = d.choice(list(UNITS))
    sizes = [
        d.float() if d.chance(0.1) else 10 ** d.uniform(3, 7.7) / UNITS[unit] for _ in range(count)
    ]
    return [sizes, unit]


def selection(d: Draw, *options: object) -> list[object]:
    count = ["COUNT", d.count(), d.maybe("ANY")]
    return d.options(d.one_of("ASC", "DESC"), count, *options, p=0.3)


def details(d: Draw) -> list[object]:
    return selection(d, "WITHCOORD", "WITHDIST", "WITHHASH")


def area(d: Draw) -> list[object]:
    return [
        d.one_of(["FROMMEMBER", d.member()], ["FROMLONLAT", centre(d)]),
        d.one_of(["BYRADIUS", lengths(d, 1)], ["BYBOX", lengths(d, 2)]),
    ]


def radius_search(d: Draw, suffix: str = "") -> list[object]:
    name, start = d.one_of(("GEORADIUS", centre(d)), ("GEORADIUSBYMEMBER", d.member()))
    return [name + suffix, d.key(), start, lengths(d, 1)]


@family.command(weight=6)
def geoadd(d: Draw) -> object:
    places = d.batch(lambda: [point(d), d.member()])
    return ["GEOADD", d.key(), d.options("NX", "XX", "CH", p=0.15), places]


family.add(lambda d: ["GEOSEARCH", d.key(), area(d), details(d)], weight=6)

# Stored distances, read as places, would all lie together, so they go to keys of their own.
family.add(
    lambda d: ["GEOPOS", d.key(), d.several(d.member)],
    lambda d: ["GEOHASH", d.key(), d.several(d.member)],
    lambda d: ["GEODIST", d.key(), d.member(), d.member(), d.maybe(d.choice(list(UNITS)))],
    lambda d: [radius_search(d), details(d)],
    lambda d: [radius_search(d, "_RO"), details(d)],
    lambda d: [radius_search(d), selection(d), "STORE", d.key()],
    lambda d: [radius_search(d), selection(d), "STOREDIST", "distances:a"],
    lambda d: ["GEOSEARCHSTORE", d.key(), d.key(), area(d), selection(d)],
    lambda d: ["GEOSEARCHSTORE", "distances:b", d.key(), area(d), selection(d), "STOREDIST"],
    lambda d: ["ZRANGE", d.one_of(d.key(), "distances:a", "distances:b"), 0, -1, "WITHSCORES"],
)
