"""Everything that a server holds, in a form that can be compared with another server's."""

from support.wire import Connection, Reply

DATABASES = 16
MAX_REPORTED = 5
"""How many differences are reported from within one value."""

UNLOGGED = (b"radix-tree", b"seen-time", b"active-time", b"iids-added", b"iids-duplicates")
"""Fields of XINFO STREAM that no log keeps: the layout in memory, and statistics."""


def contents(connection: Connection, databases: int = DATABASES) -> dict[object, object]:
    found: dict[object, object] = {"functions": _functions(connection)}
    for database in range(databases):
        connection.expect_success("SELECT", database)
        for key in connection.call("KEYS", "*").value:
            expiry = connection.call("PEXPIRETIME", key.value).value
            found[database, key.value] = expiry, _value(connection, key.value)
    return found


def differences(ours: object, theirs: object, path: tuple[object, ...] = ()) -> list[str]:
    """The innermost parts in which two results of `contents` differ, each with the way there."""
    if ours == theirs:
        return []
    if isinstance(ours, Reply) and isinstance(theirs, Reply) and ours.is_aggregate:
        ours, theirs = ours.value, theirs.value
    if type(ours) is type(theirs) and not isinstance(ours, Reply):
        if isinstance(ours, list | tuple) and isinstance(theirs, list | tuple):
            ours, theirs = dict(enumerate(ours)), dict(enumerate(theirs))
        if isinstance(ours, dict) and isinstance(theirs, dict):
            parts = (differences(ours.get(k), theirs.get(k), (*path, k)) for k in ours | theirs)
            return [line for lines in parts for line in lines[:MAX_REPORTED]]
    return [f"{path}: {ours!r:.300} != {theirs!r:.300}"]


def _functions(connection: Connection) -> list[bytes]:
    libraries = connection.expect_success("FUNCTION", "LIST", "WITHCODE").value
    return sorted(library.value[-1].value for library in libraries)


def _value(connection: Connection, key: bytes) -> object:
    call = connection.expect_success
    match call("TYPE", key).value:
        case b"string":
            return call("GET", key)
        case b"list":
            return call("LRANGE", key, 0, -1)
        case b"set":
            return set(call("SMEMBERS", key).value)
        case b"zset":
            return call("ZRANGE", key, 0, -1, "WITHSCORES")
        case b"hash":
            fields = sorted((name.value, value) for name, value in call("HGETALL", key).pairs())
            names = [name for name, _ in fields]
            return fields, call("HPEXPIRETIME", key, "FIELDS", len(names), names)
        case b"stream":
            return _stream_info(call("XINFO", "STREAM", key, "FULL", "COUNT", 0))
        case b"array":
            return call("ARSCAN", key, 0, 2**64 - 2), call("ARNEXT", key)
        case b"TSDB-TYPE":
            return _series_info(call("TS.INFO", key)), call("TS.RANGE", key, "-", "+", "LATEST")
        case b"ReJSON-RL" | b"MBbloom--" | b"MBbloomCF" | b"CMSk-TYPE" | b"TopK-TYPE":
            return call("DUMP", key)
        case b"TDIS-TYPE":
            return call("DUMP", key)
        case b"vectorset":
            # An empty string of attributes is stored as none.
            return {
                name: (call("VEMB", key, name, "RAW"), call("VGETATTR", key, name).value or None)
                for name in (item.value for item in call("VRANGE", key, "-", "+").value)
            }
        case other:
            raise ValueError(f"cannot read a {other!r}")


def _series_info(info: Reply) -> dict[bytes, Reply]:
    layout = (b"memoryUsage", b"chunkCount")
    return {name.value: value for name, value in info.pairs() if name.value not in layout}


def _stream_info(info: Reply) -> dict[bytes, object]:
    return {
        name.value: list(map(_stream_info, value.value))
        if name.value in (b"groups", b"consumers")
        else value
        for name, value in info.pairs()
        if not name.value.startswith(UNLOGGED)
    }
