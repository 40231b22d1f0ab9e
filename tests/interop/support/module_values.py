"""Reads the DUMP of a module's value, so that two compare equal however they are compressed."""

import io

_LENGTH_SIZES = {0x80: 4, 0x81: 8}
_INTEGER_SIZES = {0xC0: 1, 0xC1: 2, 0xC2: 4}
_LZF = 0xC3
_FLOAT_SIZES = {3: 4, 4: 8}
_MODULE_TYPE, _STRING_TAG = 7, 5


def items_of(dump: bytes) -> list[tuple[int, int | bytes]]:
    """The type's ID with its version, and then each item with its tag."""
    source = io.BytesIO(dump)
    if source.read(1)[0] != _MODULE_TYPE:
        raise ValueError(f"{dump!r} is no module's value")
    items: list[tuple[int, int | bytes]] = [(0, _length(source))]
    while tag := _length(source):
        if tag in _FLOAT_SIZES:
            items.append((tag, source.read(_FLOAT_SIZES[tag])))
        else:
            items.append((tag, _string(source) if tag == _STRING_TAG else _length(source)))
    return items


def series_items_of(dump: bytes) -> list[tuple[int, int | bytes]]:
    """As `items_of`, without what Redis leaves uninitialized in a series' uncompressed chunks."""
    items = items_of(dump)
    at = len(items) - 4
    while items[4] == (2, 1):
        match items[at : at + 4]:
            case [(2, first), (2, int(count)), (2, size), (5, bytes(room))] if size == len(room):
                items[at], items[at + 3] = (2, first if count else 0), (5, room[: 16 * count])
                at -= 4
            case _:
                break
    return items


def _length(source: io.BytesIO) -> int:
    first = source.read(1)[0]
    if first in _LENGTH_SIZES:
        return int.from_bytes(source.read(_LENGTH_SIZES[first]))
    return first if first < 0x40 else (first & 0x3F) << 8 | source.read(1)[0]


def _string(source: io.BytesIO) -> bytes:
    first = source.read(1)[0]
    if first in _INTEGER_SIZES:
        return b"%d" % int.from_bytes(source.read(_INTEGER_SIZES[first]), "little", signed=True)
    if first == _LZF:
        compressed_length, _ = _length(source), _length(source)
        return _decompressed(io.BytesIO(source.read(compressed_length)))
    source.seek(-1, io.SEEK_CUR)
    return source.read(_length(source))


def _decompressed(source: io.BytesIO) -> bytes:
    out = bytearray()
    while control := source.read(1):
        run, low = divmod(control[0], 32)
        if run == 0:
            out += source.read(low + 1)
            continue
        run += source.read(1)[0] if run == 7 else 0
        distance = (low << 8 | source.read(1)[0]) + 1
        for _ in range(run + 2):
            out.append(out[-distance])
    return bytes(out)
