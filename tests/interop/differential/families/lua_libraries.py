"""cjson, cmsgpack, struct and bit. Settings go to `cjson.new()`, since in Redis they persist."""

import struct
from collections.abc import Callable

from differential import Draw, Family

family = Family("string")

SHOW = """local function show(...)
  local shown = {}
  for i = 1, select('#', ...) do
    local v = select(i, ...)
    if type(v) == 'table' then
      local entries = {}
      for key, value in pairs(v) do entries[#entries + 1] = show(key, value) end
      table.sort(entries)
      shown[i] = #v .. '{' .. table.concat(entries, '; ') .. '}'
    elseif type(v) == 'number' then shown[i] = string.format('%.17g', v)
    elseif type(v) == 'string' then shown[i] = '"' .. v .. '"'
    else shown[i] = tostring(v) end
  end
  return table.concat(shown, ' ')
end """
"""Spells out values in full, which a reply cannot: it cuts fractions and drops fields."""

EDGE_NUMBERS = (
    *("1/0", "-1/0", "0/0", "tonumber('-0')", "0.1", "1/3", "1.5", "2.5", "-0.5", "1e-5", "1e300"),
    *("1e14", "1e14-1", "123456789012345", "1767225600123", "5e-324", "3.4028235e38", "2^-140"),
)
JSON_NUMBERS = (
    *("0", "-0", "01", "-01", "1.", ".5", "-.5", "+1", "1e", "1E+2", "1e999", "0x1f", "0x1p-2"),
    *("inf", "-Infinity", "NaN", "-nan", "-", "999999999999999", "9007199254740993", "1" * 30),
)
JSON_STRING_PIECES = (
    *(b"a", b"key", b" ", b"/", b"\n", b"\xff", "é".encode(), rb"\n", rb"\"", rb"\\", rb"\/"),
    *(rb"\b\f\r\t", rb"\u0000", rb"\u00E9", rb"\u20ac", rb"\ud83d\ude00"),
)
BAD_ESCAPES = (rb"\x", rb"\u12", rb"\u+123", rb"\ud83d", rb"\ude00", rb"\ud83d\u0041", b"\\")
SETTINGS = (
    *("encode_sparse_array", "encode_max_depth", "decode_max_depth", "encode_number_precision"),
    *("encode_keep_buffer", "encode_invalid_numbers", "decode_invalid_numbers"),
    "decode_array_with_array_mt",
)
STRUCT_FIELDS = (*"bBhHlLTiIfdsc", "i3", "I3", "i6", "I7", "i8", "i9", "I16", "i0", "c0", "c3")
STRUCT_DIRECTIVES = (*"<>!x ", "!2", "!4", "!16")
BAD_STRUCT_OPTIONS = ("!3", "!0", "i33", "z", "=", "2", "c99999999999", "\\0")


def evaluate(expression: str, *args: object, setup: str = "") -> object:
    return ["EVAL", f"{SHOW}{setup} return show({expression})", 0, *args]


def number(d: Draw) -> str:
    roll = d.random()
    if roll < 0.15:
        return d.choice(EDGE_NUMBERS)
    if roll < 0.45:
        power = d.one_of(5, 7, 8, 15, 16, 31, 32, 51, 53, 63, 64)
        return f"{d.one_of('', '-')}2^{power}+{d.randint(-1, 1)}"
    if roll < 0.6:
        return repr(d.uniform(-1, 1) * 10 ** d.randint(-8, 18))
    return str(d.randint(-40, 140))


def string(d: Draw) -> str:
    if d.chance(0.15):
        lengths = (31, 32, 255, 256, 65535, 65536) if d.large else (0, 31, 32)
        return f"string.rep('x', {d.choice(lengths)})"
    if d.chance(0.3):
        return "'" + "".join(f"\\{byte:03}" for byte in d.randbytes(d.randint(0, 6))) + "'"
    return d.one_of("'a'", "'id'", "'a/b'", "'12'", "'delay'", "'say \"hi\"'", "'\\127\\t\\0'")


def scalar(d: Draw) -> str:
    if d.chance(0.01):
        return "show"
    return d.one_of(number(d), number(d), string(d), d.one_of("true", "false", "nil", "cjson.null"))


def value(d: Draw, depth: int = 3) -> str:
    if depth == 0 or d.chance(0.35):
        return scalar(d)
    if d.chance(0.04):
        levels = d.randint(14, 18)
        return "{" * levels + scalar(d) + "}" * levels
    size = d.one_of(15, 16, 300 if d.large else 17) if depth == 1 and d.chance(0.2) else None
    items = [value(d, depth - 1) for _ in range(size or d.randint(0, 4))]
    key: Callable[[], str] = d.one_of(
        lambda: "",
        lambda: "",
        lambda: f"[{string(d)}]=",
        lambda: f"[{d.randint(1, 14)}]=",
        lambda: d.one_of("", "", "a=", "[0]=", "[-1]=", "[1.5]=", "[1e15]=", "[true]="),
    )
    return "{" + ",".join(key() + item for item in items) + "}"


def arguments(d: Draw, wanted: list[str]) -> str:
    """`wanted`, now and then with one missing, added or of another type."""
    if d.chance(0.1):
        at = d.randint(0, len(wanted))
        wanted[at : at + 1] = d.one_of([], ["nil"], ["{}"], ["'x'"], ["'7'"])
    return ", ".join(wanted)


def damaged(d: Draw, data: bytes, alphabet: bytes) -> bytes:
    """`data`, now and then cut short or with a byte changed."""
    if d.chance(0.7):
        return data
    at, byte = d.randint(0, len(data)), bytes([d.choice(alphabet)])
    return data[:at] + d.one_of(b"", byte + data[at:], byte + data[at + 1 :], data[at + 1 :])


def json_settings(d: Draw) -> str:
    calls = d.options(
        f"encode_sparse_array({d.one_of('true', 'nil')}, {d.randint(0, 3)}, {d.randint(0, 12)})",
        f"encode_max_depth({d.randint(1, 16)})",
        f"decode_max_depth({d.randint(1, 4)})",
        f"encode_number_precision({d.randint(1, 14)})",
        "encode_invalid_numbers(" + d.one_of("true", "'null'") + ")",
        "decode_invalid_numbers(false)",
        "decode_array_with_array_mt(true)",
    )
    return " ".join(["local json = cjson.new()", *(f"json.{call}" for call in calls)])


def json_string(d: Draw) -> bytes:
    pieces = d.batch(lambda: d.choice(JSON_STRING_PIECES))
    return b'"' + b"".join(pieces) + (d.choice(BAD_ESCAPES) if d.chance(0.03) else b"") + b'"'


def json_text(d: Draw, depth: int = 3) -> bytes:
    if depth == 0 or d.chance(0.3):
        word = d.one_of("true", "false", "null", d.choice(JSON_NUMBERS), d.float(), d.integer())
        return json_string(d) if d.chance(0.3) else str(word).encode()
    items = [json_text(d, depth - 1) for _ in range(d.randint(0, 4))]
    comma = d.one_of(b",", b", ", b"\t,\r\n")
    if d.chance(0.5):
        return b"[" + comma.join(items) + b"]"
    return b"{" + comma.join(json_string(d) + b":" + item for item in items) + b"}"


def message(d: Draw, depth: int = 2) -> bytes:
    """A MessagePack value, not always in its shortest form."""

    def header(size: int, fixed: int, *wide: tuple[int, str]) -> bytes:
        tag, layout = d.choice(wide)
        return bytes([fixed | size]) if d.chance(0.6) else struct.pack(f">B{layout}", tag, size)

    size = d.randint(0, 5)
    roll = d.random() * (1 if depth else 0.6)
    if roll < 0.2:
        return bytes([d.one_of(0xC0, 0xC2, 0xC3, d.randrange(0x80), d.randrange(0xE0, 0x100))])
    if roll < 0.4:
        tag, width = d.choice([*enumerate((4, 8, 1, 2, 4, 8, 1, 2, 4, 8), start=0xCA)])
        return bytes([tag]) + d.randbytes(width)
    if roll < 0.6:
        return header(size, 0xA0, (0xD9, "B"), (0xDA, "H"), (0xDB, "I")) + d.randbytes(size)
    if roll < 0.8:
        items = (message(d, depth - 1) for _ in range(size))
        return header(size, 0x90, (0xDC, "H"), (0xDD, "I")) + b"".join(items)
    entries = (message(d, 0) + message(d, depth - 1) for _ in range(size))
    return header(size, 0x80, (0xDE, "H"), (0xDF, "I")) + b"".join(entries)


def struct_options(d: Draw) -> list[str]:
    pools = d.choices(
        (STRUCT_FIELDS, STRUCT_DIRECTIVES, BAD_STRUCT_OPTIONS), (30, 15, 1), k=d.randint(0, 6)
    )
    return [d.choice(pool) for pool in pools]


@family.command(weight=3, mutate=False)
def json_encode(d: Draw) -> object:
    return evaluate(f"json.encode({arguments(d, [value(d)])})", setup=json_settings(d))


@family.command(weight=3, mutate=False)
def json_decode(d: Draw) -> object:
    text = damaged(d, json_text(d), b'{}[]:,"\\ 0-.enx\0')
    expression = d.one_of("json.decode(ARGV[1])", "json.encode(json.decode(ARGV[1]))")
    return evaluate(expression, text, setup=json_settings(d))


@family.command(mutate=False)
def json_setting(d: Draw) -> object:
    choices = ("nil", "true", "false", "'on'", "'off'", "'null'", "'3'", "0", "5", "15", "-1", "{}")
    values = ", ".join(d.choices(choices, k=d.one_of(0, 1, 1, 1, 2, 3, 4)))
    return evaluate(f"cjson.new().{d.choice(SETTINGS)}({values})")


@family.command(weight=3, mutate=False)
def message_pack(d: Draw) -> object:
    packed = f"cmsgpack.pack({arguments(d, d.several(lambda: value(d), 2))})"
    return evaluate(d.one_of(packed, f"cmsgpack.unpack({packed})"))


@family.command(weight=3, mutate=False)
def message_unpack(d: Draw) -> object:
    data = damaged(d, b"".join(d.several(lambda: message(d), 3)), bytes(range(0x80, 0xE0)))
    name, count = d.one_of(("unpack", 0), ("unpack", 0), ("unpack_one", 1), ("unpack_limit", 2))
    numbers = [d.one_of("0", "0", "1", "2", str(len(data)), number(d)) for _ in range(count)]
    return evaluate(f"cmsgpack.{name}({arguments(d, ['ARGV[1]', *numbers])})", data)


@family.command(weight=2, mutate=False)
def struct_pack(d: Draw) -> object:
    options = struct_options(d)
    values = [string(d) if o[0] in "sc" else number(d) for o in options if o in STRUCT_FIELDS]
    return evaluate(f"struct.pack({arguments(d, [repr(''.join(options)), *values])})")


@family.command(weight=2, mutate=False)
def struct_unpack(d: Draw) -> object:
    layout = "'" + "".join(struct_options(d)) + "'"
    if d.chance(0.2):
        return evaluate(f"struct.size({layout})")
    data = bytes(d.one_of(0, 2, 255, d.randrange(256)) for _ in range(d.one_of(3, 20, 60, 60)))
    start = d.one_of([], [str(d.randint(-1, 9))], [number(d)])
    return evaluate(f"struct.unpack({arguments(d, [layout, 'ARGV[1]', *start])})", data)


@family.command(weight=2, mutate=False)
def bit(d: Draw) -> object:
    name, count = d.one_of(
        (d.one_of("tobit", "bnot", "bswap", "tohex"), 1),
        (d.one_of("lshift", "rshift", "arshift", "rol", "ror", "tohex"), 2),
        (d.one_of("band", "bor", "bxor"), d.randint(1, 4)),
    )
    return evaluate(f"bit.{name}({arguments(d, [number(d) for _ in range(count)])})")
