//! Hostile scripts get errors, and leave nothing behind. One shard, so that one Lua state meets
//! them all.

use slotwise_testing::{Client, Reply, Server};

use crate::binary;

fn connect() -> (Server, Client) {
    let server =
        Server::start(binary(), &["--shards", "1", "--script-max-memory", "32mb"]).unwrap();
    let client = server.client();
    (server, client)
}

fn eval(client: &mut Client, script: &str) -> Reply {
    client.call(&["EVAL", script, "0"])
}

#[track_caller]
fn assert_all_fail(expected: &str, scripts: &[&str]) {
    let (_server, mut client) = connect();
    for script in scripts {
        let reply = eval(&mut client, script);
        assert!(
            matches!(reply, Reply::Error(_)) && reply.to_string().contains(expected),
            "{script}: {reply}"
        );
        assert_eq!(
            eval(&mut client, "return #('x'):rep(1e6)").integer(),
            1_000_000,
            "after {script}"
        );
    }
}

#[test]
fn every_table_that_scripts_share_is_read_only() {
    let (_server, mut client) = connect();
    let count_tables = "
        local seen, count = {[KEYS] = true, [ARGV] = true}, 0
        local function visit(t)
            if type(t) ~= 'table' or seen[t] then return end
            seen[t], count = true, count + 1
            local key = next(t)
            assert(not pcall(function() t[key] = 1 end))
            assert(not pcall(function() t.new = 1 end))
            assert(not pcall(rawset, t, key, nil))
            assert(not pcall(table.insert, t, 1))
            assert(not pcall(setmetatable, t, nil))
            visit(getmetatable(t))
            for _, value in pairs(t) do visit(value) end
        end
        for _, value in ipairs{'', 0, true, type, cjson.null, coroutine.create(visit)} do
            visit(getmetatable(value))
        end
        visit(_G)
        return count";
    assert_eq!(eval(&mut client, count_tables).integer(), 13);
}

#[test]
fn nothing_reaches_outside() {
    assert_all_fail(
        "nonexistent global",
        &["dofile()", "loadfile()", "require()", "print()", "newproxy()", "getfenv()", "setfenv()"],
    );
    assert_all_fail("nonexistent global", &["return io", "return debug", "return package"]);
    assert_all_fail(
        "unexpected symbol",
        &["assert(loadstring(string.dump(function() end)))", "\x1bLuaQ"],
    );
}

#[test]
fn recursion_is_bounded() {
    assert_all_fail(
        "stack overflow",
        &[
            "local function f() return 1 + f() end f()",
            "local function f() string.gsub('a', 'a', f) end f()",
            "local function f() coroutine.wrap(f)() end f()",
            "local function f(a, b) table.sort({1, 2}, f) end f()",
            "return setmetatable({}, {__index = function(t, k) return t[k] + 1 end}).x",
        ],
    );
    assert_all_fail("too many syntax levels", &[&format!("return {}", "(".repeat(100_000))]);
    assert_all_fail("pattern too complex", &["string.find(('a'):rep(3e5), ('a?'):rep(3e5))"]);
    assert_all_fail(
        "too many results",
        &["unpack({}, -2^31, 2^31 - 1)", "unpack({}, 0, 2^31 - 1)"],
    );
}

#[test]
fn the_deepest_recursions_fit_on_top_of_each_other() {
    let (_server, mut client) = connect();
    let script = "
        local json = cjson.new()
        json.decode_max_depth(1e6)
        local function descend(levels)
            if levels > 0 then string.gsub('a', 'a', function() descend(levels - 1) end) return end
            assert(not pcall(string.find, ('a'):rep(3e4), ('a-'):rep(3e4)))
            assert(not pcall(json.decode, ('['):rep(1e5)))
            assert(not pcall(cmsgpack.unpack, ('\\145'):rep(1e5)))
        end
        descend(190)
        return 1";
    assert_eq!(eval(&mut client, script).integer(), 1);
}

#[test]
fn error_handlers_cannot_pile_up_deep_recursions() {
    let (_server, mut client) = connect();
    for deep in [
        "string.find(('a'):rep(3e4), ('a?'):rep(3e4))",
        "string.find(('a'):rep(3e4), ('a-'):rep(3e4))",
        "json.decode(('['):rep(1e5))",
        "json.decode(('{\"a\":'):rep(1e5))",
        "json.encode(array)",
        "json.encode(object)",
        "cmsgpack.unpack(('\\145'):rep(1e5))",
        "cmsgpack.unpack(('\\129\\1'):rep(1e5))",
    ] {
        // Finds the deepest place at which a call still begins, and recurses from there.
        let script = format!(
            "local json, array, object = cjson.new(), {{}}, {{}}
            json.decode_max_depth(1e6) json.encode_max_depth(1e6)
            array[1], object.a = array, object
            local text, pattern = ('a'):rep(2e4), ('a?'):rep(2e4)
            local function reaches(matches, calls, work)
                local reached = false
                local function descend()
                    calls = calls - 1
                    if calls >= 0 then string.gsub('a', 'a', descend) else reached = true work() end
                end
                xpcall(error, function()
                    matches = matches - 1
                    if matches >= 0 then text:find(pattern) elseif matches == -1 then descend() end
                end)
                return reached
            end
            local matches, calls = 0, 0
            while reaches(matches + 1, 0, os.clock) do matches = matches + 1 end
            while reaches(matches, calls + 8, os.clock) do calls = calls + 8 end
            return reaches(matches, calls, function() {deep} end)"
        );
        assert_eq!(eval(&mut client, &script).integer(), 1, "{deep}");
    }
}

#[test]
fn a_table_that_holds_itself_ends_in_an_error() {
    let check = || {
        let (_server, mut client) = connect();
        let reply = eval(&mut client, "local t = {} t[1] = t return t");
        let innermost = std::iter::successors(Some(&reply), |reply| match reply {
            Reply::Array(items) => items.first(),
            _ => None,
        });
        assert_eq!(innermost.last(), Some(&Reply::Error("ERR reached lua stack limit".into())));
    };
    std::thread::Builder::new().stack_size(64 << 20).spawn(check).unwrap().join().unwrap();
}

#[test]
fn memory_is_bounded() {
    assert_all_fail(
        "script-max-memory",
        &[
            "local s = 'x' while true do s = s .. s end",
            "return ('x'):rep(1e4):rep(2^31 - 1)",
            "local t = {} for i = 1, 1e9 do t[i] = i end",
            "local t while true do t = {t} end",
            "local t = {} for i = 1, 1e9 do t[i] = coroutine.create(function() end) end",
            "local t = {('x'):rep(1e4)} for _ = 1, 60 do t = {t, t} end return t",
            "local t = {('x'):rep(1e4)} for _ = 1, 60 do t = {t, t} end return cjson.encode(t)",
        ],
    );
}

#[test]
fn one_scripts_garbage_does_not_starve_the_next() {
    let (_server, mut client) = connect();
    assert_eq!(client.call(&["CONFIG", "SET", "script-max-memory", "1mb"]), Reply::ok());
    for _ in 0..3 {
        let reply = eval(&mut client, "local t while true do t = {t} end");
        assert!(reply.to_string().contains("script-max-memory"), "{reply}");
        assert_eq!(eval(&mut client, "return #('x'):rep(1e5)").integer(), 100_000);
    }
}

#[test]
fn errors_with_no_memory_left_are_still_errors() {
    let (_server, mut client) = connect();
    let script = "
        local hoard
        local function fill() while true do hoard = {hoard} end end
        local function deep() return 1 + deep() end
        local thread = coroutine.create(deep)
        pcall(fill)
        xpcall(deep, deep)
        coroutine.resume(thread)
        pcall(redis.call, 'PING')
        return 1";
    assert_eq!(eval(&mut client, script).integer(), 1);
}

#[test]
fn the_parser_survives_a_collection_between_pieces() {
    let (_server, mut client) = connect();
    let script = "
        local pieces, at = {'error(', '\"boom\"', ')'}, 0
        local chunk = load(function()
            collectgarbage()
            for i = 1, 100 do local _ = ('%7d'):format(i) end
            at = at + 1
            return pieces[at]
        end)
        return select(2, pcall(chunk))";
    assert_eq!(eval(&mut client, script).text(), "(load):1: boom");
}

#[test]
fn no_call_leaves_state_for_the_next() {
    let (_server, mut client) = connect();
    let look = "return {collectgarbage('setpause', 200), cjson.encode(1 / 3), redis.call('GET', 'k'), #KEYS, {false}}";
    let before = eval(&mut client, look);
    let meddle = "
        collectgarbage('setpause', 5000) cjson.encode_number_precision(2) KEYS[1] = 'k'
        redis.call('SELECT', 1) redis.call('SET', 'k', 'v') redis.setresp(3)
        error('stop')";
    assert!(eval(&mut client, meddle).to_string().contains("stop"));
    assert_eq!(eval(&mut client, look), before);

    let mut draw_after_seeding = || {
        eval(&mut client, "math.randomseed(1)");
        eval(&mut client, "return math.random(1e9) .. math.random(1e9)")
    };
    assert_ne!(draw_after_seeding(), draw_after_seeding());
}
