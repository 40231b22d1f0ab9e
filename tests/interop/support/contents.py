"""Everything that a server holds, in a form that can be compared with another server's."""

from support.wire import Connection, Reply

DATABASES = 16

UNLOGGED = (b"radix-tree", b"seen-time", b"active-time", b"iids-added", b"iids-duplicates")
"""Fields of XINFO STREAM that no log keeps: the layout in memory, and statistics."""


def contents(connection: Connection) -> dict[object, object]:
    found: dict[object, object] = {"functions": _functions(connection)}
    for database in range(DATABASES):
        connection.expect_success("SELECT", database)
        for key in connection.call("KEYS", "*").value:
            expiry = connection.call("PEXPIRETIME", key.value).value
            found[database, key.value] = expiry, _value(connection, key.value)
    return found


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
        case other:
            raise ValueError(f"cannot read a {other!r}")


def _stream_info(info: Reply) -> dict[bytes, object]:
    return {
        name.value: list(map(_stream_info, value.value))
        if name.value in (b"groups", b"consumers")
        else value
        for name, value in info.pairs()
        if not name.value.startswith(UNLOGGED)
    }
