//! Which scripts are proven, what follows from it, and how long scripts are kept.

use slotwise_testing::{Client, Reply, cmd};

use crate::{KEYS, start};

const PROVEN: &str = "return redis.call('INCR', KEYS[1])";
const COMPUTED: &str = "redis.call('INCR', KEYS[1])\nreturn redis.call('INCR', ARGV[1])";

/// The line that prevents the proof, if one does.
fn obstacle(explanation: &Reply) -> Option<i64> {
    match explanation.items() {
        [_, Reply::Integer(1), _, Reply::Nil, _, Reply::Nil] => None,
        [_, Reply::Integer(0), _, line, _, Reply::Bulk(_)] => Some(line.integer()),
        _ => panic!("{explanation} explains nothing"),
    }
}

fn explain(client: &mut Client, script: &str) -> Option<i64> {
    let digest = client.call(&["SCRIPT", "LOAD", script]);
    obstacle(&client.call(&["SCRIPT", "EXPLAIN", digest.text()]))
}

#[test]
fn the_proof_knows_where_each_command_has_its_keys() {
    let server = start(&[]);
    let mut client = server.client();
    for (call, proven) in [
        ("'SET', KEYS[1], unpack(ARGV)", true),
        ("'SET', unpack(ARGV)", false),
        ("'MSET', KEYS[1], ARGV[1], KEYS[2], ARGV[2]", true),
        ("'MSET', KEYS[1], ARGV[1], ARGV[2], KEYS[2]", false),
        ("'MSET', KEYS[1], unpack(ARGV)", false),
        ("'DEL', unpack(KEYS)", true),
        ("'RENAME', KEYS[1], ARGV[1]", false),
        ("'BLPOP', KEYS[1], KEYS[2], ARGV[1]", true),
        ("'BLPOP', KEYS[1], ARGV[1], unpack(KEYS)", false),
        ("'ZUNIONSTORE', KEYS[1], 2, KEYS[2], KEYS[3]", true),
        ("'ZUNIONSTORE', KEYS[1], '1', KEYS[2], 'WEIGHTS', 2", true),
        ("'ZUNIONSTORE', KEYS[1], ARGV[1], KEYS[2], 'WEIGHTS', 2", false),
        ("'OBJECT', 'ENCODING', KEYS[1]", true),
        ("'OBJECT', 'ENCODING', ARGV[1]", false),
        ("'OBJECT', ARGV[1], ARGV[2]", false),
        ("'MSET', KEYS[1], cjson.encode(ARGV)", true),
        ("'XREAD', unpack(ARGV)", false),
        ("'XREAD', 'STREAMS', KEYS[1], ARGV[1]", true),
        ("'XREAD', 'COUNT', ARGV[1], 'streams', KEYS[1], KEYS[2], 0, tostring(ARGV[2])", true),
        ("'XREAD', 'STREAMS', KEYS[1], ARGV[1], ARGV[2], ARGV[3]", false),
        ("'XREAD', 'STREAMS', KEYS[1], unpack(ARGV)", false),
        ("'XREAD', 'STREAMS', unpack(KEYS), unpack(ARGV)", false),
        ("'XREAD', ARGV[1], ARGV[2], 'STREAMS', KEYS[1], 0", false),
        ("'XREAD', ARGV[1], ARGV[2], ARGV[3], 'STREAMS', KEYS[1]", false),
        ("'XREAD', 'COUNT', 'STREAMS', KEYS[1], ARGV[1], 0", false),
        ("'XREADGROUP', 'GROUP', ARGV[1], ARGV[2], 'NOACK', 'STREAMS', KEYS[1], '>'", true),
        ("'XREADGROUP', 'CLAIM', ARGV[1], 'GROUP', 'g', 'STREAMS', 'STREAMS', KEYS[1], '>'", true),
        ("'XREADGROUP', 'GROUP', 'g', 'STREAMS', KEYS[1], ARGV[1], '>'", false),
        (
            "'XREADGROUP', 'GROUP', 'g', 'c', 'NOACK', ARGV[1], ARGV[2], 'STREAMS', KEYS[1], 0",
            false,
        ),
        ("'SORT', KEYS[1], unpack(ARGV)", false),
        ("'TIME'", true),
        ("'PUBLISH', ARGV[1], ARGV[2]", true),
        ("'KEYS', '*'", false),
        ("'DBSIZE'", false),
        ("'FLUSHALL'", false),
    ] {
        let expected = if proven { None } else { Some(2) };
        assert_eq!(
            explain(&mut client, &format!("-- first line\nredis.call({call})")),
            expected,
            "{call}"
        );
    }
}

#[test]
fn a_proven_read_of_streams_takes_any_word_as_a_value() {
    let server = start(&[]);
    let mut client = server.client();
    let script = "return redis.call('XREADGROUP', 'GROUP', ARGV[1], ARGV[2], 'COUNT', ARGV[3],
        'STREAMS', KEYS[1], ARGV[4])";
    assert_eq!(explain(&mut client, script), None);
    for key in KEYS {
        client.call(&["XADD", key, "1-1", "field", "value"]);
        client.call(&["XGROUP", "CREATE", key, "STREAMS", "0"]);
        for (consumer, count) in [("STREAMS", "1"), ("c", "STREAMS"), ("c", "GROUP")] {
            let through_script = client
                .call(&["EVAL", script, "1", key, "STREAMS", consumer, count, "0"])
                .to_string();
            let direct =
                ["XREADGROUP", "GROUP", "STREAMS", consumer, "COUNT", count, "STREAMS", key, "0"];
            let direct = client.call(&direct).to_string();
            assert!(through_script.starts_with(direct.trim_end_matches('"')), "{through_script}");
        }
    }
}

#[test]
fn info_counts_both_kinds_of_run() {
    let server = start(&[]);
    let mut client = server.client();
    for key in KEYS {
        client.call(&["EVAL", PROVEN, "1", key]);
    }
    client.call(&["EVAL", COMPUTED, "1", "a", "b"]);
    assert_eq!(client.info("script_runs_proven").unwrap(), "8");
    assert_eq!(client.info("script_runs_unproven").unwrap(), "1");
}

#[test]
fn the_declared_scope_refuses_keys_on_other_shards() {
    let server = start(&["--script-key-scope", "declared"]);
    let mut client = server.client();
    let digest = client.call(&["SCRIPT", "LOAD", COMPUTED]);
    let mut run = |other| client.call(&["EVALSHA", digest.text(), "1", "a", other]);
    assert_eq!(run("{a}:same-slot").integer(), 1);
    let refusal = run("b").to_string();
    assert!(
        refusal.contains("script-key-scope") && refusal.contains("@user_script:2"),
        "{refusal}"
    );

    assert_eq!(client.call(&["CONFIG", "SET", "script-key-scope", "any"]), Reply::ok());
    assert_eq!(client.call(&["EVALSHA", digest.text(), "1", "a", "b"]).integer(), 1);
}

#[test]
fn a_proven_script_publishes_in_order() {
    let server = start(&[]);
    let (mut client, mut subscriber) = (server.client(), server.client());
    subscriber.call(&["SUBSCRIBE", "news"]);
    let digest = client.call(&["SCRIPT", "LOAD", "return redis.call('PUBLISH', 'news', KEYS[1])"]);
    let calls = KEYS.map(|key| ["EVALSHA", digest.text(), "1", key]);
    client.pipeline(&calls.each_ref().map(|call| &call[..]));
    for key in KEYS {
        assert_eq!(subscriber.read().items()[2].text(), key);
    }
}

#[test]
fn a_library_that_keeps_state_has_one_state_for_all_shards() {
    let server = start(&["--script-key-scope", "declared"]);
    let mut clients = KEYS.map(|_| server.client());
    for (top_level, count) in [
        ("local n = 0", "n = n + 1 return n"),
        ("local t = {}", "t[#t + 1] = 1 return #t"),
        ("local n = 0", "return (function() n = n + 1 return n end)()"),
        (
            "local next = (function(n) return function() n = n + 1 return n end end)(0)",
            "return next()",
        ),
        ("local t = {{}}", "table.insert(t[1], 1) return #t[1]"),
        ("local n = 0 local t = {{function() n = n + 1 return n end}}", "return t[1][1]()"),
        ("local t = {[('12345678'):gmatch('.')] = true}", "return tonumber((next(t))())"),
        (
            "local function make() local t = {} return function() t[#t + 1] = 1 return #t end end local add = make()",
            "return add()",
        ),
        ("local digits = ('12345678'):gmatch('.')", "return tonumber(digits())"),
    ] {
        let library = format!(
            "#!lua name=l\n{top_level} redis.register_function('count', function() {count} end)"
        );
        assert_eq!(clients[0].call(&["FUNCTION", "LOAD", "REPLACE", &library]).text(), "l");
        assert!(obstacle(&clients[0].call(&["FUNCTION", "EXPLAIN", "count"])).is_some());
        for (expected, (client, key)) in (1..).zip(clients.iter_mut().zip(KEYS)) {
            assert_eq!(client.call(&["FCALL", "count", "1", key]).integer(), expected, "{library}");
        }
    }
}

#[test]
fn a_library_with_constant_tables_is_proven() {
    let server = start(&[]);
    let library = "#!lua name=l
        local PLANS = {free = {step = 1}, paid = {step = 10}}
        PLANS.all = PLANS
        redis.register_function('charge', function(keys, args)
            local totals = {}
            for _, plan in ipairs(args) do
                table.insert(totals, redis.call('INCRBY', keys[1], PLANS[plan].step))
            end
            return totals
        end)
        redis.register_function('peek', function(_, args) return redis.call('GET', args[1]) end)";
    let mut clients = KEYS.map(|_| server.client());
    assert_eq!(clients[0].call(&["FUNCTION", "LOAD", library]).text(), "l");
    let mut explain = |name| obstacle(&clients[0].call(&["FUNCTION", "EXPLAIN", name]));
    assert_eq!((explain("charge"), explain("peek")), (None, Some(11)));
    for (client, key) in clients.iter_mut().zip(KEYS) {
        let totals = client.call(&["FCALL", "charge", "1", key, "free", "paid"]);
        assert_eq!(totals.items(), [1, 11].map(Reply::Integer));
    }
}

#[test]
fn a_library_that_changes_only_what_it_has_decoded_is_proven() {
    let server = start(&[]);
    let library = "#!lua name=l
        local NEXT = {new = {state = 'active'}, active = {state = 'done'}}
        local function read(key) return cjson.decode(redis.call('GET', key)) end
        local function note(list, item) table.insert(list, item) end
        redis.register_function('advance', function(keys)
            local job = read(keys[1])
            note(job.past, job.state)
            job.state = NEXT[job.state].state
            redis.call('SET', keys[1], cjson.encode(job))
            return table.concat(job.past, ' ') .. ' ' .. job.state
        end)";
    let mut clients = KEYS.map(|_| server.client());
    assert_eq!(clients[0].call(&["FUNCTION", "LOAD", library]).text(), "l");
    assert_eq!(obstacle(&clients[0].call(&["FUNCTION", "EXPLAIN", "advance"])), None);
    for (client, key) in clients.iter_mut().zip(KEYS) {
        client.call(&["SET", key, r#"{"state": "new", "past": []}"#]);
        assert_eq!(client.call(&["FCALL", "advance", "1", key]).text(), "new active");
        assert_eq!(client.call(&["FCALL", "advance", "1", key]).text(), "new active done");
    }
}

#[test]
fn a_replaced_function_is_planned_by_its_new_code() {
    let server = start(&[]);
    let mut client = server.client();
    let library = |key| {
        format!(
            "#!lua name=l\nlocal by = 1 local function add(key) return redis.call('INCRBY', key, by) end
             redis.register_function('add', function(keys, args) return add({key}) end)"
        )
    };
    let (proven, computed) = (library("keys[1]"), library("args[1]"));
    for round in 1..20 {
        let replies = client.pipeline(&[
            &["FUNCTION", "LOAD", "REPLACE", &proven],
            &["FUNCTION", "EXPLAIN", "add"],
            &["FCALL", "add", "1", "a", "b"],
            &["FUNCTION", "LOAD", "REPLACE", &computed],
            &["FCALL", "add", "1", "a", "b"],
        ]);
        assert_eq!(
            (obstacle(&replies[1]), replies[2].integer(), replies[4].integer()),
            (None, round, round)
        );
    }
}

#[test]
fn only_the_least_recently_run_of_evals_scripts_are_evicted() {
    let server = start(&[]);
    let mut client = server.client();
    let loaded = client.call(&["SCRIPT", "LOAD", "return 'loaded'"]);
    let digest = |client: &mut Client, script| {
        client.call(&["EVAL", "return redis.sha1hex(ARGV[1])", "0", script])
    };
    let (used, unused) =
        (digest(&mut client, "return 'used'"), digest(&mut client, "return 'unused'"));
    client.call(&["EVAL", "return 'used'", "0"]);
    client.call(&["EVAL", "return 'unused'", "0"]);
    for number in 0..1200 {
        assert_eq!(client.call(cmd!["EVAL", format!("return {number}"), 0]).integer(), number);
        if number % 100 == 0 {
            assert_eq!(
                client.call(&["EVALSHA", used.text(), "1", KEYS[number as usize / 100 % 8]]).text(),
                "used"
            );
        }
    }
    let known = client.call(&["SCRIPT", "EXISTS", loaded.text(), used.text(), unused.text()]);
    assert_eq!(known.items(), [1, 1, 0].map(Reply::Integer));
    assert_eq!(client.info("number_of_cached_scripts").unwrap(), "501");
    assert_eq!(client.info("evicted_scripts").unwrap(), "703");
}
