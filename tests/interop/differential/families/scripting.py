"""Scripts and functions: conversions in both directions, errors, and the registries."""

import hashlib

from differential import Draw, Family
from differential.family import Together

family = Family("string")

NUMBERS = (
    *("0", "1", "-1", "1.9", "-1.9", "0.1", "1/3", "1e14", "1e14-1", "1e15", "1e17", "1e21"),
    *("2^53+2", "2^62", "2^63", "-2^63", "6963200000000001", "1e-7", "1/0", "-1/0", "5e-324"),
)
STRINGS = ("''", "'a'", "'12'", "'007'", "' 1'", "'0x10'", "'1e2'", "'a b'", r"'a\0b'", r"'a\r\nb'")
FLAGS = ("no-writes", "allow-oom", "allow-stale", "no-cluster", "allow-cross-slot-keys")

DESCRIBE = """local function describe(v)
  if type(v) == 'number' then return string.format('%.17g', v) end
  if type(v) ~= 'table' then return type(v) .. ' ' .. tostring(v) end
  local entries = {}
  for key, value in pairs(v) do entries[#entries + 1] = describe(key) .. '=' .. describe(value) end
  table.sort(entries)
  return '{' .. table.concat(entries, ', ') .. '}'
end """
"""Spells out what a script sees, which converting it back would blur."""


def number(d: Draw) -> str:
    if d.chance(0.5):
        return d.choice(NUMBERS)
    return repr(round(d.uniform(-1, 1) * 10 ** d.randint(0, 20), d.randint(0, 4)))


def scalar(d: Draw) -> str:
    return d.one_of(number(d), d.choice(STRINGS), d.one_of("true", "false", "nil", "type"))


def value(d: Draw, depth: int = 3) -> str:
    if depth == 0 or d.chance(0.25):
        return scalar(d)
    inner = d.several(lambda: value(d, depth - 1))
    text = d.choice(STRINGS)
    return d.one_of(
        *["{" + ", ".join(inner) + "}"] * 4,
        f"{{{d.one_of('ok', 'err', 'big_number', 'double', 'other')}={scalar(d)}, {inner[0]}}}",
        f"{{ok={text}, {d.one_of('err', 'double', 'map')}={inner[0]}}}",
        f"{{double={number(d)}}}",
        f"{{{d.one_of('map', 'set')}={{[{text}]={inner[0]}}}}}",
        f"{{verbatim_string={{format={d.choice(STRINGS[:-1])}, string={scalar(d)}}}}}",
        f"redis.{d.one_of('error_reply', 'status_reply')}({scalar(d)})",
    )


def protocol(d: Draw) -> str:
    return d.one_of("", "redis.setresp(3) ")


def command(d: Draw) -> str:
    """The arguments of `redis.call`, with declared keys or a computed one."""
    key = d.one_of("KEYS[1]", "KEYS[2]", "ARGV[1]")
    return d.one_of(
        f"'GET', {key}",
        f"'SET', {key}, {scalar(d)}",
        f"'INCRBY', {key}, {number(d)}",
        f"'MGET', {key}, KEYS[1]",
        f"'DEL', {key}",
        f"'HSET', {key}, 'f', {scalar(d)}",
        f"'HGETALL', {key}",
        f"'SADD', {key}, 'member'",
        f"'SMEMBERS', {key}",
        f"'ZADD', {key}, {number(d)}, {d.choice(STRINGS)}",
        f"'ZRANGE', {key}, 0, -1, 'WITHSCORES'",
        f"'RPUSH', {key}, {scalar(d)}",
        f"'BLPOP', {key}, 0",
        f"'LPOP', {key}, 2",
        d.one_of("'PING'", "'nonsense'", "'GET'", "'MULTI'", ""),
    )


def body(d: Draw) -> str:
    call = f"redis.{d.one_of('call', 'pcall')}({command(d)})"
    result = d.one_of(call, f"describe({call})", f"describe({{pcall(redis.call, {command(d)})}})")
    return f"{DESCRIBE}{protocol(d)}\nreturn {result}"


def inputs(d: Draw) -> list[object]:
    """Keys of this family's own, so that their collections stay small and ordered."""
    return [2, *(f"script:{d.choice('abcdef')}" for _ in range(3))]


@family.command(weight=4, mutate=False)
def to_reply(d: Draw) -> object:
    return ["EVAL", f"{protocol(d)}return {value(d)}", 0]


@family.command(weight=2, mutate=False)
def numbers_and_text(d: Draw) -> object:
    n = number(d)
    results = f"redis.call('ECHO', {n}), tostring({n}), tostring(tonumber(ARGV[1]))"
    return ["EVAL", f"return {{{results}}}", 0, d.one_of(d.integer(), d.randrange(10**18))]


@family.command(mutate=False)
def seeded_random(d: Draw) -> object:
    seed, low = d.randint(-(2**31), 2**31 - 1), d.randint(-50, 50)
    draws = f"tostring(math.random()), math.random(1000), math.random({low}, 40)"
    return ["EVAL", f"math.randomseed({seed}) return {{{draws}}}", 0]


@family.command(weight=5, mutate=False)
def evaluate(d: Draw) -> object:
    header = f"#!lua flags={','.join(map(str, d.options(*FLAGS)))}\n" if d.chance(0.2) else ""
    return [d.one_of("EVAL", "EVAL", "EVAL", "EVAL_RO"), header + body(d), inputs(d)]


@family.command(mutate=False)
def by_digest(d: Draw) -> object:
    source = body(d)
    digest = hashlib.sha1(source.encode()).hexdigest()
    return Together(
        ["SCRIPT", "LOAD", source],
        ["SCRIPT", "EXISTS", digest, digest[::-1]],
        [d.one_of("EVALSHA", "EVALSHA_RO"), d.one_of(digest, digest.upper()), inputs(d)],
    )


@family.command(weight=2, mutate=False)
def function(d: Draw) -> object:
    flags = ", ".join(f"'{flag}'" for flag in d.options(*FLAGS))
    fields = f"function_name='f', flags={{{flags}}}, callback=function(KEYS, ARGV) {body(d)} end"
    return Together(
        ["FUNCTION", "LOAD", "REPLACE", f"#!lua name=l\nredis.register_function{{{fields}}}"],
        [d.one_of("FCALL", "FCALL", "FCALL_RO"), d.one_of("f", "F"), inputs(d)],
        ["FUNCTION", "LIST", d.maybe("WITHCODE")],
        ["FUNCTION", "DELETE", "l"],
    )
