"""Which node runs a command, against a Redis cluster of the same shape."""

import random
import re

import pytest

from support.twins import BOTH, GET, READS, SET, Side, script

pytestmark = pytest.mark.xdist_group("cluster-routing")


def function(name, body, *flags):
    callback = f"callback=function(KEYS, ARGV) {body} end"
    listed = ", ".join(map(repr, flags))
    return f"redis.register_function{{function_name='{name}', {callback}, flags={{{listed}}}}}"


FUNCTIONS = " ".join(
    [
        function("both", BOTH),
        function("apart", BOTH, "allow-cross-slot-keys"),
        function("reads", READS, "no-writes"),
        function("alone", BOTH, "no-cluster"),
    ]
)
LOAD = f'FUNCTION LOAD REPLACE "#!lua name=routing\\n{FUNCTIONS}"'


def test_keys_of_other_nodes_and_of_several_slots(scene):
    with scene("MOVED CROSSSLOT") as twins:
        twins.say(
            "home",
            """
            SET {here}a 1; GET {here}a; GET {away}a; SET {away}a 1; INCR {here}a; INCR {away}a
            MSET {here}a 1 {here}b 2; MGET {here}a {here}b; MGET {away}a {away}b
            MGET {here}a {also}a; MGET {here}a {away}a; MGET {away}a {here}a
            MSET {here}a 5 {also}a 6
            DEL {here}a {also}a; EXISTS {here}a {here}a; RENAME {here}a {also}a
            COPY {here}a {away}a
            SUNIONSTORE {also}d {here}s; ZUNIONSTORE {here}d 2 {here}z {also}z; LMPOP 1 {away}l LEFT
            BLPOP {away}l 0; BLPOP {here}l {also}l 0; XREAD BLOCK 0 STREAMS {away}x $
            XREAD STREAMS {here}x {also}x 0 0; OBJECT ENCODING {away}a; MEMORY USAGE {away}a
            XINFO STREAM {away}x; GEORADIUS {here}g 0 0 1 m STORE {also}g; PFCOUNT {here}p {also}p
            BITOP AND {here}d {also}a; MSETEX 2 {here}a 1 {also}a 2; TOUCH {away}a; DUMP {away}a
            RESTORE {away}a 0 x; RESTORE-ASKING {away}a 0 x; WATCH {away}a; WATCH {here}a {also}a
            MIGRATE 127.0.0.1 $other_port {away}a 0 9000
            MIGRATE 127.0.0.1 $other_port '' 0 9000 KEYS {here}a {also}a
            GET; GET {away}a b; SET {away}a 1 NONSENSE; LMPOP x {away}l LEFT
            EVAL 'return 1' 3 {away}a
            ASKING; GET {away}a; READONLY; GET {away}a; READWRITE
            SPUBLISH {away}c m; SPUBLISH {here}c m; SSUBSCRIBE {away}c; SSUBSCRIBE {here}c {also}c
            SUNSUBSCRIBE {away}c; PUBLISH {away}c m; PUBSUB SHARDNUMSUB {away}c {here}c
            DBSIZE; KEYS {here}b; SELECT 1; MOVE {here}a 1; MOVE {away}a 1; SWAPDB 0 1
            REPLICAOF NO ONE; REPLICAOF 127.0.0.1 $other_port; FAILOVER; MGET {here}a {here}b
            """,
        )


def test_permissions_come_before_redirection_and_memory_after(scene):
    with scene("NOPERM MOVED OOM") as twins:
        twins.set_up("home", "ACL SETUSER limited reset on nopass +@all ~{away}mine")
        twins.say("home2", "AUTH limited x; GET {away}mine; GET {away}other")
        twins.set_up("home", "CONFIG SET maxmemory 1")
        try:
            twins.say("home", "SET {away}a 1; SET {here}a 1; MSET {here}a 1 {also}a 2")
        finally:
            twins.set_up("home", "CONFIG SET maxmemory 0")


def test_an_open_slot(scene):
    with scene("ASK TRYAGAIN MOVED") as twins:
        twins.open_with_keys()
        commands = f"""
            GET {{open}}stay; GET {{open}}gone; INCR {{open}}stay; INCR {{open}}gone
            GET {{open}}none
            MGET {{open}}stay {{open}}stay2; MGET {{open}}gone {{open}}gone2
            MGET {{open}}stay {{open}}gone; MGET {{open}}gone {{open}}none
            MGET {{open}}no {{open}}no
            MGET {{open}}no {{open}}none; MGET {{open}}stay {{here}}a; RENAME {{open}}stay {{open}}x
            BLPOP {{open}}list 0.001; WATCH {{open}}none; UNWATCH; SPUBLISH {{open}}c m
            EVAL 'return 1' 1 {{open}}stay; EVAL 'return 1' 2 {{open}}stay {{open}}gone
            EVAL {GET} 0 {{open}}stay; EVAL {GET} 0 {{open}}gone
            EVAL {GET} 1 {{open}}stay {{open}}no
            EVAL {GET} 1 {{open}}gone {{open}}gone; SORT {{open}}none; OBJECT REFCOUNT {{open}}none
            RESTORE-ASKING {{open}}none 0 x; MIGRATE 127.0.0.1 $other_port {{open}}none 0 9000
        """
        each_asking = re.sub(r"(?<=[;\n])\s*(?=\w)", " ASKING;", commands)
        for client in ("home", "other"):
            twins.say(client, commands)
            twins.say(client, each_asking)
        twins.say("home", "DEL {open}stay; GET {open}stay; SET {open}stay 1; GET {here}a")
        twins.set_up("home", "PEXPIRE {open}stay2 1")
        twins.wait_for("home", "DBSIZE", "0")
        twins.say("home", "GET {open}stay2")


def test_how_long_asking_lasts(scene):
    with scene("MOVED") as twins:
        twins.open_with_keys()
        twins.say(
            "other",
            """
            ASKING; GET {open}gone; GET {open}gone; ASKING; ASKING; GET {open}gone; GET {open}gone
            ASKING; PING; GET {open}gone; ASKING; GET {away}a; GET {open}gone
            ASKING; GET {here}a; GET {open}gone; GET {open}gone
            ASKING; NONSENSE; GET {open}gone; ASKING; GET; GET {open}gone
            ASKING; RESET; GET {open}gone
            ASKING; MULTI; INCR {open}gone; INCR {open}gone2; EXEC; GET {open}gone
            ASKING; MULTI; INCR {open}gone; INCR {open}new; EXEC; GET {open}gone
            ASKING; MULTI; INCR {open}new; INCR {open}new; EXEC
            ASKING; MULTI; GET {open}gone; DISCARD; GET {open}gone
            MULTI; ASKING; GET {open}gone; EXEC; GET {open}gone
            MULTI; ASKING; EXEC; GET {open}gone; GET {open}gone
            ASKING; WATCH {open}gone; MULTI; GET {open}gone; EXEC
            ASKING; WATCH {open}gone; ASKING; MULTI; GET {open}gone; EXEC
            EVAL "return redis.call('ASKING')" 0; GET {open}gone
            """,
        )


def test_replicas(scene):
    with scene("MOVED READONLY") as twins:
        twins.set_up("home", f"MSET {{here}}a 1 {{here}}b 2; SET {{open}}a 3; {LOAD}")
        twins.each(Side.open_slot)
        twins.each(Side.catch_up)
        commands = f"""
            GET {{here}}a; MGET {{here}}a {{here}}b; SET {{here}}a 2; GET {{away}}a; DBSIZE
            FLUSHALL
            MGET {{here}}a {{also}}a; GET {{open}}a; GET {{open}}none; GETEX {{here}}a
            PFCOUNT {{here}}p; SORT {{here}}l; SORT_RO {{here}}l; SPUBLISH {{here}}c m
            SPUBLISH {{away}}c m; PUBLISH c m; WATCH {{here}}a; UNWATCH
            MULTI; GET {{here}}a; GET {{here}}b; EXEC; MULTI; GET {{here}}a; INCR {{here}}b; EXEC
            EVAL {GET} 1 {{here}}a {{here}}a; EVAL_RO {GET} 1 {{here}}a {{here}}a
            EVAL {SET} 1 {{here}}a {{here}}a; EVAL {GET} 0 {{here}}a; EVAL {GET} 0 {{away}}a
            EVAL {script(READS, "")} 1 {{here}}a {{here}}a {{here}}b
            EVAL {script(READS, "no-writes")} 1 {{here}}a {{here}}a {{here}}b
            FCALL both 1 {{here}}a {{here}}a {{here}}b; FCALL reads 1 {{here}}a {{here}}a {{here}}b
            FCALL_RO reads 1 {{here}}a {{here}}a {{here}}b; FCALL reads 0 {{here}}a {{away}}b
        """
        twins.say("replica", f"{commands}; READONLY; {commands}; READWRITE; GET {{here}}a")
        twins.say("replica", "READONLY; RESET; GET {here}a; MULTI; READONLY; EXEC; GET {here}a")


def test_transactions(scene):
    with scene("MOVED CROSSSLOT EXECABORT ASK TRYAGAIN") as twins:
        twins.say(
            "home",
            """
            MULTI; INCR {here}a; INCR {here}b; EXEC; MULTI; INCR {here}a; INCR {also}a; EXEC; EXEC
            MULTI; INCR {here}a; INCR {away}a; INCR {here}a; EXEC; MULTI; INCR {away}a; DISCARD
            MULTI; MGET {here}a {also}a; EXEC; MULTI; PING; DBSIZE; INCR {here}a; EXEC; MULTI; EXEC
            MULTI; INCR {here}a; INCR {also}a; NONSENSE; EXEC; MULTI; WATCH {away}a; EXEC
            WATCH {here}a; WATCH {also}a; MULTI; INCR {here}a; EXEC
            WATCH {also}a; MULTI; INCR {here}a; EXEC; WATCH {here}a; WATCH {also}a
            MULTI; PING; EXEC
            WATCH {here}a; INCR {here}a; MULTI; INCR {here}a; EXEC; MULTI; PING; EXEC
            MULTI; NONSENSE; INCR {here}a; INCR {also}a; EXEC
            MULTI; SPUBLISH {also}c m; INCR {here}a; EXEC
            MULTI; SPUBLISH {here}c m; INCR {here}a; EXEC
            MULTI; EVAL "return redis.call('INCR', ARGV[1])" 0 {also}a; INCR {here}a; EXEC
            MGET {here}a {here}b; GET {also}a
            """,
        )
        twins.set_up("home", "MSET {open}stay 1 {open}gone 1")
        waiting = {
            "home1": "MULTI; INCR {open}stay",
            "home2": "MULTI; INCR {open}gone",
            "home3": "MULTI; INCR {open}stay; INCR {open}gone",
            "home4": "WATCH {open}gone; MULTI; INCR {open}stay",
            "home5": "WATCH {open}stay; MULTI; INCR {open}gone",
            "home6": "MULTI; INCR {open}stay",
            "home7": "WATCH {open}stay; MULTI; INCR {open}stay",
            "home8": "WATCH {open}stay; MULTI; INCR {here}a",
        }
        for client, commands in waiting.items():
            twins.say(client, commands)
        twins.open_with_keys()
        for client in list(waiting)[:5]:
            twins.say(client, "EXEC; EXEC; MULTI; GET {open}stay; EXEC")
        twins.say(
            "home",
            """
            MULTI; INCR {open}stay; INCR {open}gone; INCR {open}stay; EXEC
            MULTI; MGET {open}stay {open}gone; EXEC; MULTI; INCR {open}gone; DISCARD
            MULTI; DEL {open}stay2; INCR {open}stay2; EXEC
            MULTI; INCR {open}stay; INCR {here}a; EXEC
            """,
        )
        twins.each(Side.close_slot)
        for client in list(waiting)[5:]:
            twins.say(client, "EXEC; EXEC; MULTI; INCR {here}a; EXEC")


def test_scripts_and_functions(scene):
    with scene("MOVED CROSSSLOT") as twins:
        twins.set_up("home", LOAD)
        callers = [f"EVAL {script(BOTH, flags)}" for flags in (None, "", "allow-cross-slot-keys")]
        callers += [f"EVAL {script(READS, flags)}" for flags in ("no-writes", "no-cluster")]
        callers += [f"EVAL_RO {script(READS)}"]
        callers += [f"FCALL {name}" for name in ("both", "apart", "reads", "alone")]
        declared = ["0", "1 {here}a", "1 {away}a", "2 {here}a {also}a"]
        used = ["{here}a {here}b", "{here}a {also}a", "{also}a {also}b", "{away}a {here}a"]
        calls = (f"{it} {keys} {args}" for it in callers for keys in declared for args in used)
        twins.say("home", ";".join(calls))
        twins.say(
            "home",
            f"""
            EVAL {GET} 0 {{away}}a
            EVAL "return redis.call('MGET', unpack(ARGV))" 0 {{here}}a {{also}}a
            EVAL "return redis.call('SPUBLISH', ARGV[1], 1)" 0 {{away}}c
            EVAL {script("return redis.call('SPUBLISH', ARGV[1], 1)", "")} 1 {{here}}a {{also}}c
            EVAL "return redis.call('SELECT', 1)" 0; EVALSHA {"0" * 40} 1 {{away}}a
            FCALL missing 1 {{away}}a; MGET {{here}}a {{here}}b; MGET {{also}}a {{also}}b
            """,
        )
        twins.open_with_keys()
        used = ["{open}stay {open}stay2", "{open}stay {open}gone", "{open}gone {open}gone2"]
        declared = ["0", "1 {open}stay", "1 {open}gone"]
        calls = [f"{it} {keys} {args}" for it in callers[:3] for keys in declared for args in used]
        twins.say("home", ";".join(calls))
        twins.say("other", ";".join(f"{call}; ASKING; {call}" for call in calls))


def test_sort_patterns(scene):
    with scene("CROSSSLOT ERR") as twins:
        twins.set_up("home", "RPUSH {here}l 1 2; MSET {here}w1 2 {here}w2 1; HSET {here}h1 f x")
        patterns = ["{here}w*", "{here}h*->f", "{also}w*", "{away}w*", "w*", "*{here}", "{*}", "#"]
        patterns += ["nosort", "{here}w1", "{also}w1", "{here}?*", "?{here}*", "[{here}*", "{}*"]
        sorts = (f"SORT {{here}}l {option} {it}" for option in ("BY", "GET") for it in patterns)
        twins.say("home", ";".join(sorts))
        twins.say(
            "home",
            """
            SORT {here}l STORE {also}d; SORT {here}l BY {here}w* GET # STORE {here}d
            SORT_RO {here}l GET w*; SORT {away}l BY w*; LRANGE {here}d 0 -1
            MULTI; SORT {here}l GET {here}w*; SORT {here}l GET {also}w*; EXEC
            EVAL "return redis.call('SORT', ARGV[1], 'GET', ARGV[2])" 0 {here}l {here}w*
            EVAL "return redis.call('SORT', ARGV[1], 'GET', ARGV[2])" 0 {here}l {also}w*
            """,
        )


def test_redirections_are_counted(scene):
    def counts(reply):
        wanted = rb"errorstat_.*|cmdstat_(?:get|mget|incr|exec):calls=\d+|rejected_calls=[1-9].*"
        return sorted(re.findall(wanted, reply.value))

    with scene("MOVED ASK") as twins:
        twins.open_with_keys()
        twins.set_up("home", "CONFIG RESETSTAT")
        twins.say("home", "GET {away}a; GET {open}gone; GET {open}stay; MGET {here}a {also}a")
        twins.say("home", "MULTI; INCR {open}gone; EXEC; MULTI; INCR {here}a; INCR {also}a; EXEC")
        twins.say("home", "MGET {open}stay {open}gone; MULTI; INCR {open}stay; EXEC")
        twins.say("home", "INFO commandstats errorstats", counts)
        twins.say("home", "INFO stats", lambda it: re.findall(rb"keyspace_\w+:\d+", it.value))


def random_commands(rng):
    def key(tag=None):
        tag = tag or rng.choice(["{open}", "{open}", "{open}", "{here}", "{here}", "{away}"])
        return tag + rng.choice(["stay", "stay2", "gone", "gone2", "new"])

    def command(tag=None):
        first = key(tag)
        second = key(first[: first.index("}") + 1] if rng.random() < 0.9 else None)
        forms = [f"GET {first}", f"INCR {first}", f"SET {first} 5", f"MGET {first} {second}"]
        forms += [f"MSET {first} 1 {second} 2", f"COPY {first} {second}", "PING", "DBSIZE"]
        forms += [f"EVAL {script(BOTH)} 1 {first} {first} {second}", f"EXISTS {first} {second}"]
        return f"DEL {first}" if rng.random() < 0.02 else rng.choice(forms)

    for _ in range(120):
        tag = rng.choice(["{open}", "{here}", None])
        if rng.random() < 0.1:
            yield f"WATCH {key(tag)}"
        if rng.random() < 0.4:
            yield "ASKING"
        if rng.random() < 0.25:
            yield from ("MULTI", *(command(tag) for _ in range(rng.randrange(4))), "EXEC")
        else:
            yield command()


def test_random_commands(scene, request):
    rng = random.Random(request.node.callspec.id)
    with scene("MOVED ASK TRYAGAIN CROSSSLOT EXECABORT") as twins:
        twins.open_with_keys()
        for client in ("home", "other", "home", "other"):
            twins.say(client, ";".join(random_commands(rng)))
        twins.each(Side.catch_up)
        twins.say("replica", ";".join(["READONLY", *random_commands(rng)]))
