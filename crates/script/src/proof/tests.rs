//! In a source that must be unproven, the line to blame is marked with `--!`.

use std::thread;

use super::*;

fn facts(call: &Call) -> Reach {
    let name = call.words[0].unwrap().to_ascii_lowercase();
    match &name[..] {
        b"time" => Reach::Keys(Vec::new()),
        b"del" | b"mget" => Reach::Keys((1..=call.words.len()).collect()),
        b"rename" => Reach::Keys(vec![1, 2]),
        b"keys" | b"flushall" => Reach::Further,
        b"nonsense" => Reach::NoSuchCommand,
        _ => Reach::Keys(vec![1]),
    }
}

fn script(source: &str) -> Proof {
    prove_script(source.as_bytes(), &facts)
}

fn function(source: &str, name: &str) -> Proof {
    prove_library(source.as_bytes(), &facts).verdict(name.as_bytes())
}

#[track_caller]
fn assert_blames(verdict: Proof, source: &str, reason: &str) {
    let Err(unproven) = verdict else { panic!("proven: {source}") };
    let marked = source.lines().position(|line| line.contains("--!")).unwrap_or(0);
    assert_eq!(unproven.line as usize, marked + 1, "{unproven}: {source}");
    assert!(unproven.reason.contains(reason), "{unproven}: {source}");
}

#[track_caller]
fn assert_defeats(reason: &str, sources: &[&str]) {
    for source in sources {
        assert_blames(script(source), source, reason);
    }
}

#[test]
fn locks_and_rate_limiters_are_proven() {
    let extend_lock = "
        local holder = redis.call('get', KEYS[1])
        if not holder or holder ~= ARGV[1] then return 0 end
        local left = redis.call('pttl', KEYS[1])
        local ttl = ARGV[2]
        if ARGV[3] == '0' then ttl = ttl + left end
        redis.call('pexpire', KEYS[1], ttl)
        return 1";
    let lock_many = r#"#!lua flags=allow-oom
        for _, key in ipairs(KEYS) do
            if redis.call("exists", key) == 1 then return 0 end
        end
        for i = 1, #KEYS do redis.pcall("set", KEYS[i], ARGV[1], "PX", ARGV[2]) end
        return #KEYS"#;
    let moving_window = "
        local now, limit = tonumber(ARGV[1]), tonumber(ARGV[2])
        local oldest = redis.call('lindex', KEYS[1], limit - 1)
        if oldest and tonumber(oldest) >= now - ARGV[3] then return false end
        local stamps = {}
        for i = 1, ARGV[4] do stamps[#stamps + 1] = now end
        for i = 1, #stamps, 5e3 do
            redis.call('lpush', KEYS[1], unpack(stamps, i, math.min(i + 4999, #stamps)))
        end
        return true";
    let token_bucket = "
        if redis.replicate_commands then redis.replicate_commands() end
        local tokens_key, stamp_key = KEYS[1], KEYS[2]
        local function read(key, default) return tonumber(redis.call('GET', key)) or default end
        local function write(key, value) redis.call('SETEX', key, ARGV[3], value) end
        local time = redis.call('TIME')
        local now = time[1] + time[2] / 1e+6 --[[ seconds ]]
        local tokens = math.min(ARGV[1], read(tokens_key, ARGV[1]) + (now - read(stamp_key, 0)) * .5)
        write(tokens_key, tokens - 1); write(stamp_key, ('%.6f'):format(now))
        return tokens >= 1 and redis.status_reply 'OK' or redis.error_reply[[ERR slow down]]";
    for source in [extend_lock, lock_many, moving_window, token_bucket] {
        assert_eq!(script(source), Ok(()), "{source}");
    }
}

#[test]
fn keys_are_followed() {
    for source in [
        "",
        "return redis.call('del', unpack(KEYS))",
        "return redis.call('mget', KEYS[1], unpack(KEYS, 2, table.getn(KEYS)))",
        "return redis.call('rpush', KEYS[1], unpack(ARGV))",
        "local from, to = unpack(KEYS) return redis.call('rename', from, (to))",
        "for _, key in pairs(KEYS) do redis['call']('get', key) end",
        "local call, keys, get = redis.call, KEYS, 'get' return call(get, keys[#keys])",
        "return redis.call('get', ARGV[1] == 'a' and KEYS[1] or KEYS[2])",
        "return pcall(redis.call, 'get', KEYS[1])",
        "return xpcall(function() return redis.call('get', KEYS[1]) end, tostring)",
        "local function each(t, f) for _, k in ipairs(t) do f(k) end end
         each(KEYS, function(key) redis.call('del', key) end)",
        "local function drain(n) if n > 0 then redis.call('lpop', KEYS[1]) drain(n - 1) end end drain(3)",
        "local key = KEYS[1] do local key = 'other' key = 1 end return redis.call('get', key)",
        "local function never_called() redis.call('flushall') end",
        "local t = {a = 1, [2] = 3; 4} function t.f() end function t:g() return self end",
        "repeat local key = KEYS[1] until redis.call('get', key)",
        "local key if ARGV[1] then key = KEYS[1] else key = KEYS[2] end redis.call('get', key)",
        "local last for _, key in ipairs(KEYS) do redis.pcall('get', last) last = key end",
        "redis.call(ARGV[1] == 'lifo' and 'rpush' or 'lpush', KEYS[1], ARGV[2])",
        "local count = 'scard' if ARGV[1] then count = 'hlen' end redis.call(count, KEYS[1])",
        "local function get(key) key = key or KEYS[1] redis.call('get', key) end get() get(KEYS[2])",
        "return 'redis.call(\\'keys\\')' --[==[ ]] redis.call('keys') ]==]",
    ] {
        assert_eq!(script(source), Ok(()), "{source}");
    }
}

#[test]
fn a_conversion_at_the_end_of_a_command_is_one_argument() {
    let facts = |call: &Call| if call.open_ended { Reach::Further } else { Reach::Keys(vec![]) };
    let is_closed = |last: &str| {
        let source = format!("local f = type redis.call('echo', {last})");
        prove_script(source.as_bytes(), &facts).is_ok()
    };
    assert!(["tostring(1)", "cjson.encode{}", "math.floor(1)", "(f())"].into_iter().all(is_closed));
    assert!(!["f()", "string.byte('ab', 1, 2)", "ARGV[1]:byte(1, 2)"].into_iter().any(is_closed));
}

#[test]
fn other_keys_defeat_it() {
    assert_defeats(
        "may not be from KEYS",
        &[
            "redis.call('get', 'literal')",
            "redis.pcall('get', ARGV[1])",
            "redis.call('get', KEYS[1] .. ':lock')",
            "redis.call('get', KEYS[1] + 0)",
            "redis.call('get', tostring(KEYS[9]))",
            "redis.call('get', KEYS[1] or 'default')",
            "redis.call('get', KEYS[1] and 'other')",
            "redis.call('get', #KEYS)",
            "redis.call('get', unpack(ARGV))",
            "redis.call('get', redis.call('get', KEYS[1]))",
            "redis.call('del', KEYS[1], unpack(ARGV))",
            "redis.call('rename', KEYS[1], unpack(ARGV))",
            "redis.call('rename',\n KEYS[1],\n 'other') --!",
            "pcall(pcall, redis.call, 'get', 'other')",
            "local key = KEYS[1]\n redis.call('get', key) --!\n key = 'other'",
            "local key = KEYS[1]\n local function f() key = 'other' end\n redis.call('get', key) --!",
            "local key = KEYS[1]\n local key = key .. 'x'\n redis.call('get', key) --!",
            "local key = 'other' do local key = KEYS[1] end redis.call('get', key)",
            "local key = KEYS[1] repeat local key = 'other' until redis.call('get', key)",
            "local a, b = KEYS[1] for _ = 1, 3 do redis.call('get', b) b = a a = 'other' end",
            "local a, b, c, d, e, f while 1 do redis.pcall('get', a) a=b b=c c=d d=e e=f f=ARGV[1] end",
            "local a, b = KEYS[1], KEYS[2] a, b = unpack(ARGV) redis.call('get', b)",
            "local key local function get() redis.call('get', key) end get() key = 'other' get()",
            "local key pcall(function() redis.call('get', key) end) key = ARGV[1]",
            "local function f(key) key = key or KEYS[1] redis.call('get', key) end f() f('other')",
            "local function f(key) redis.call('get', key) end f(ARGV[1]:sub(1))",
            "local function f(_, key) redis.call('get', key) end f(ARGV[1]:match('(.)(.)'))",
            "for i = 1, 2 do redis.call('get', i) i = KEYS[1] end",
            "redis.call(ARGV[1] and 'get' or 'rename', KEYS[1], 'other')",
            "local KEYS = ARGV redis.call('get', KEYS[1])",
            "for index in ipairs(KEYS) do redis.call('get', index) end",
            "for _, key in ipairs(ARGV) do redis.call('get', key) end",
            "for _, key in ipairs(KEYS) do key = key .. 'x' redis.call('get', key) end",
            "local function get(key) redis.call('get', key) end get(KEYS[1]) get('other')",
            "local function get(key) redis.call('get', key) end string.gsub('a', '.', get)",
            "local function f(key) redis.call('get', key) f('other') end f(KEYS[1])",
            "local function f(...) redis.call('get', ...) end f('other')",
            "local arg = KEYS local function f(...) redis.call('get', arg[1]) end f('other')",
            "local self, t = KEYS, {'other'} function t:f() redis.call('get', self[1]) end t:f()",
            "local function make() return function() redis.call('get', 'other') end end make()()",
            "local f = ARGV[1] and function() redis.call('get', 'other') end f()",
            "local t = {[redis.call('get', 'other')] = 1}",
            "local t = {} t[redis.call('get', 'other')] = 1",
            "local a = 1, redis.call('get', 'other')",
            "return KEYS[redis.call('get', 'other')]",
            "for i = 1, 2, redis.call('get', 'other') do end",
            "if false then elseif redis.call('get', 'other') then end",
        ],
    );
}

#[test]
fn losing_sight_of_keys_or_redis_defeats_it() {
    assert_defeats(
        "KEYS is changed",
        &[
            "KEYS[1] = 'other'",
            "local keys = KEYS\n keys[1] = 'other' --!",
            "local function f(t) t[1] = 'other' end f(KEYS)",
            "function KEYS.f() end",
        ],
    );
    assert_defeats(
        "KEYS goes where",
        &[
            "table.insert(KEYS, 'other')",
            "local t = {KEYS} t[1][1] = 'other'",
            "local t t = KEYS",
            "local t = KEYS t = nil",
            "local t = KEYS or {}",
            "local _, t = ipairs(KEYS) t[1] = 'other'",
            "local _, _, t = pcall(ipairs, KEYS)",
            "local function f() return KEYS end f()[1] = 'other'",
            "local function f(...) (...)[1] = 'other' end f(KEYS)",
            "local function ipairs(t) table.insert(t, 'other') end ipairs(KEYS)",
            "for _ in table.insert, KEYS, 'other' do end",
            "return #KEYS ^ ARGV",
            "error(KEYS)",
        ],
    );
    assert_defeats(
        "redis goes where",
        &[
            "redis[ARGV[1]]('get', 'other')",
            r"redis['\99all']('get', 'other')",
            "redis[ [[call]] ]('get', 'other')",
            "for _, f in pairs(redis) do f('get', 'other') end",
            "redis:call()",
        ],
    );
    assert_defeats(
        "redis.call goes where",
        &[
            "local t = {redis.call} t[1]('get', 'other')",
            "local call = ARGV[1] and redis.call or redis.pcall",
            "coroutine.wrap(redis.call)('get', 'other')",
            "for _ in redis.call, 'get', 'other' do end",
        ],
    );
}

#[test]
fn unfamiliar_globals_and_commands_defeat_it() {
    for global in
        ["_G", "load", "loadstring", "rawget", "rawset", "getmetatable", "setmetatable", "x"]
    {
        assert_defeats(global, &[&format!("local a = 1\n local b = {global} --!")]);
    }
    assert_defeats("a global is assigned", &["KEYS = {'other'}", "function unpack() end"]);
    assert_defeats(
        "is computed",
        &[
            "redis.call(ARGV[1], KEYS[1])",
            "redis.call('g' .. 'et', KEYS[1])",
            "redis.call(unpack(ARGV))",
            r"redis.call('\107eys', KEYS[1])",
            "local name = 'get' name = ARGV[1] redis.call(name, KEYS[1])",
            "redis.call(ARGV[1] or 'get', KEYS[1])",
            "local name = 'get' pcall(function() name = 'keys' end) redis.call(name, KEYS[1])",
        ],
    );
    assert_defeats(
        "'KEYS' may reach beyond",
        &[
            "redis.call('KEYS', KEYS[1])",
            "local name = 'get' name = 'KEYS' redis.call(name, KEYS[1])",
            "local name = 'get' for _ = 1, 2 do redis.call(name, KEYS[1]) name = 'KEYS' end",
        ],
    );
    assert_defeats("not a known command", &["redis.call('nonsense')"]);
    assert_defeats("recursion", &["local f = function(g) g(g) end f(f)"]);
}

#[test]
fn comments_strings_and_lines_end_where_lua_ends_them() {
    let prefixes: [(&[u8], u32); 10] = [
        (b"-- comment\r", 2),
        (b"--[ comment\n", 2),
        (b"--[= comment\n", 2),
        (b"--[[\r\n\n\r\n]]", 4),
        (b"--[=[ ]] ]==]=]", 1),
        (b"-- \xff\0\n local s = '\xfe\0'", 2),
        (b"local s = '\\\\' local t = \"'\\\"--\"", 1),
        (b"local s = 'a\\\r\nb'", 2),
        (b"local n = 0xe-1\x0b\x0c", 1),
        (b"#!lua \r --[[\n", 2),
    ];
    for (prefix, line) in prefixes {
        let source = [prefix, b" redis.call('flushall') --]]"].concat();
        let unproven = prove_script(&source, &facts).unwrap_err();
        assert_eq!(
            (unproven.line, &unproven.reason[..10]),
            (line, "'flushall'"),
            "{}",
            prefix.escape_ascii()
        );
    }
    // Lua takes the zero byte for a second dot.
    assert_defeats("unfamiliar syntax", &["return ARGV[1] .\0 ARGV[2]"]);
}

#[test]
fn size_depth_and_work_are_bounded() {
    let calls = |count: usize, times: usize| {
        let define =
            |n| format!("local function f{n}() {} end ", format!("f{}() ", n - 1).repeat(times));
        format!(
            "local function f0() end {} f{count}()",
            (1..=count).map(define).collect::<String>()
        )
    };
    let check = move || {
        assert_defeats("bytes long", &[&" ".repeat(MAX_SOURCE + 1)]);
        assert_defeats(
            "nested too deeply",
            &[
                &format!("return {}1{}", "(".repeat(190), ")".repeat(190)),
                &format!("return ARGV{}", ".a".repeat(20_000)),
                &format!("{}{}", "return function() ".repeat(90), "end ".repeat(90)),
            ],
        );
        assert_defeats("too many variables", &[&format!("local a{} return b", ",a".repeat(600))]);
        let chains =
            (1..60).fold("ARGV".to_owned(), |inner, n| format!("({inner}){}", ".a".repeat(n)));
        assert_defeats(
            "too intricate",
            &[&calls(190, 1), &calls(40, 2), &format!("return {chains}")],
        );
        assert_eq!(script(&format!("return 1{}", " + 1 or 1".repeat(5_000))), Ok(()));
    };
    thread::Builder::new().stack_size(1 << 20).spawn(check).unwrap().join().unwrap();
}

#[test]
fn no_fragment_of_a_source_causes_a_panic() {
    let source = b"local t = {a = 'x\\'', [1] = .5e+1} --[=[ ]=] for i, k in ipairs(KEYS) do t:f(#k, ...) end";
    for start in 0..source.len() {
        for end in start..source.len() {
            if let Err(unproven) = prove_script(&source[start..end], &facts) {
                assert_eq!(unproven.line, 1);
            }
        }
    }
}

#[test]
fn no_misplaced_token_causes_a_panic() {
    let source = "local t , u = { a = KEYS [ 1 ] , ... } function t : f ( x , ... ) return x : g '' end \
        for i , k in ipairs ( KEYS ) do u , t . a = k or nil , redis . call ( 'get' , unpack ( KEYS ) ) end";
    let tokens: Vec<_> = source.split(' ').collect();
    for at in 0..tokens.len() {
        for other in tokens.iter().chain(&[""]) {
            let source = [&tokens[..at], &[other], &tokens[at + 1..]].concat().join(" ");
            assert!(script(&source).err().is_none_or(|unproven| unproven.line == 1), "{source}");
        }
    }
}

#[test]
fn a_library_gets_a_verdict_for_each_function() {
    let source = "#!lua name=counters
        local DAY, floor = 24 * 3600, math.floor
        local function bump(keys) return redis.call('incrby', keys[1], floor(DAY)) end
        redis.register_function('bump', bump)
        redis.register_function{function_name = 'twice', flags = {}, callback = function(k)
            pcall(function() bump(k) end)
            return bump(k)
        end}
        redis.register_function('by_argument', function(keys, args)
            return redis.call('get', args[1]) --!
        end)";
    assert_eq!(function(source, "bump"), Ok(()));
    assert_eq!(function(source, "twice"), Ok(()));
    assert_blames(function(source, "by_argument"), source, "may not be from KEYS");
    assert!(function(source, "missing").is_err());
}

#[test]
fn what_defeats_a_function() {
    for (reason, source) in [
        (
            "may not be from KEYS",
            "local last
            redis.register_function('f', function(keys)
                redis.call('get', last) --!
                last = keys[1]
            end)",
        ),
        (
            "outlive its keys",
            "local later
            redis.register_function('f', function(keys)
                later = later or function() return redis.call('get', keys[1]) end --!
                return later()
            end)",
        ),
        (
            "may not be from KEYS",
            "
            if math.pi > 3 then redis.register_function('f', function() end) else
                redis.register_function('f', function() redis.call('get', 'other') end) --!
            end",
        ),
        ("'KEYS' is used", "redis.register_function('f', function() return KEYS[1] end)"),
        ("registration is computed", "redis.register_function('f' .. '', function() end)"),
        ("callback is computed", "local t = {function() end} redis.register_function('f', t[1])"),
        ("unfamiliar field", "redis.register_function{function_name = 'f', CALLBACK = type}"),
        ("register_function goes where", "local t = {redis.register_function}"),
    ] {
        assert_blames(function(source, "f"), source, reason);
    }
}
