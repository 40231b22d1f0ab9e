//! Each verdict is checked against Lua itself, which runs the library with its tables frozen.

use std::cell::Cell;
use std::ops::ControlFlow;
use std::thread;

use slotwise_resp::Reply;

use crate::proof::parser;
use crate::vm::{Dialect, Host, Invocation, Loaded};

/// Answers `FAIL` with an error, and any other command with an array in an array.
struct Stub;

impl Host for Stub {
    fn call(&mut self, args: &[&[u8]], _: &Cell<u8>, reply: &mut Reply) {
        reply.raw(if args[0] == b"FAIL" { b"-ERR no\r\n" } else { b"*1\r\n*1\r\n:1\r\n" });
    }

    fn permits(&mut self, _: &[&[u8]]) -> Result<bool, &'static str> {
        Ok(true)
    }

    fn replicate(&mut self, _: bool, _: bool) {}

    fn random_seed(&mut self) -> u64 {
        0
    }

    fn poll(&mut self) -> ControlFlow<()> {
        ControlFlow::Continue(())
    }
}

fn first_shared(source: &str) -> Option<u32> {
    super::first_shared(&parser::parse(source.as_bytes()).expect(source))
}

/// Whether a call of the library's first function changes a table of the top level.
fn really_changes(source: &str) -> bool {
    let vm = crate::vm::Vm::for_library(Dialect::Redis);
    let loaded = Loaded::new(vm, source.as_bytes(), Dialect::Redis, usize::MAX, None);
    let text = |error: slotwise_engine::Error| error.as_ref().escape_ascii().to_string();
    let mut loaded = loaded.map_err(text).expect(source).0;
    loaded.freeze();
    let (function, memory_limit) = (loaded.handles[0], usize::MAX);
    let invocation = Invocation { function, name: b"f", keys: &[], args: &[], memory_limit };
    match loaded.vm.run(&invocation, &mut Stub, &mut Reply::default()).map_err(text) {
        Ok(()) => false,
        Err(error) if error.contains("readonly table") => true,
        Err(error) => panic!("{error}: {source}"),
    }
}

/// The top level is on line 1, and the function on line 2.
fn library(top_level: &str, body: &str) -> String {
    format!(
        "local T = {{{{2, 1}}, inner = {{}}, n = 1}} {top_level}
         redis.register_function('f', function(keys, args) {body} end)"
    )
}

#[track_caller]
fn assert_verdict(source: &str, changes: bool) {
    assert_eq!(really_changes(source), changes, "in Lua: {source}");
    assert_eq!(first_shared(source).is_some(), changes, "{source}");
}

/// Bodies of functions that return their parameter `x`, each by another way.
const DETOURS: &[&str] = &[
    "local a, b = 1, x return b",
    "local a, b a, b = 1, x return b",
    "local a, b = {}, x a, b = b, a return a",
    "local a local function get() return a end a = x return get()",
    "local a local function set() a = x end set() return a",
    "local a, b for _ = 1, 2 do b = a a = x end return b",
    "return nil or (true and x)",
    "return ({x})[1]",
    "return ({a = {b = x}}).a['b']",
    r"return ({ab = x})['\97b']",
    "return ({['a' .. 'b'] = x}).ab",
    "return ({[1.0] = x})[1]",
    "return (next({[x] = 1}))",
    "local t = {} t[x] = 1 for key in pairs(t) do return key end",
    "for _, value in ipairs{x} do return value end",
    "for _, value in next, {a = x} do return value end",
    "for value in function(state) return state end, x do return value end",
    "for value in function(_, control) return control end, nil, x do return value end",
    "local seen for _ in function(_, last) seen = last return not last and x or nil end do end return seen",
    "local t = {} local alias = t alias.a = x return t.a",
    "local t = {[1] = x} table.insert(t, 1, 0) return t[2]",
    "local t = {} table.insert(t, x) return table.remove(t)",
    "local t, insert = {}, table.insert pcall(insert, t, 1, x) return t[1]",
    "local t = {insert = table.insert} t:insert(x) return t[1]",
    "local seen table.sort({x, x}, function(_, b) seen = b end) return seen",
    "return (select(2, unpack{1, x}))",
    "local _, b = assert(1, x) return b",
    "return (function(...) local _, b = ... return b end)(1, x)",
    "return (function(_, ...) return ({...})[2] end)(1, 2, x)",
    "return (function(...) return arg[1] end)(x)",
    "local function three() return 1, 2, x end return ({three()})[3]",
    "local function down(n, v) if n == 0 then return v end return down(n - 1, v) end return down(2, x)",
    "local t = {a = x} function t:get() return self.a end return t:get()",
    "local t = {} function t.same(v) return v end return t['sa' .. 'me'](x)",
    "local seen string.gsub('a', '.', function() seen = x end) return seen",
    "local seen, s = nil, 'a' s:gsub('.', function() seen = x end) return seen",
    "local seen; ('')['g' .. 'sub']('a', '.', function() seen = x end) return seen",
    "local _, _, v = pcall(pcall, function() return x end) return v",
    "local _, e = pcall(error, x) return e",
    "local seen xpcall(function() error(x) end, function(e) seen = e end) return seen",
    "local _, v = xpcall(function() return x end, type) return v",
    "return coroutine.wrap(function(v) coroutine.yield(v) end)(x)",
    "local c = coroutine.create(function() return coroutine.yield() end) coroutine.resume(c)
     local _, v = coroutine.resume(c, x) return v",
    "local t = cjson.decode('[[]]') t[1].a = x return t[1].a",
    "local t = cjson.new().decode('[]') t.a = x return t.a",
    "local t = cjson.new() t.a = x return t.a",
    "local _, t = cmsgpack.unpack(cmsgpack.pack(1, {})) t.a = x return t.a",
    "local t = next(cmsgpack.unpack(cmsgpack.pack{[{}] = 1})) t.a = x
     for key in pairs{[t] = 1} do return key.a end",
    "local t = redis.call('GET') t[1][1] = x return t[1][1]",
    "local t = redis.status_reply('OK') t.a = x return t.a",
    "local _, e = coroutine.resume(coroutine.create(function() redis.call('FAIL') end)) e.a = x return e.a",
    "args.a = x return args.a",
];

#[test]
fn a_table_is_followed_through_any_two_detours() {
    for first in DETOURS {
        for second in DETOURS {
            let body = |table| {
                format!(
                    "local function first(x) {first} end local function second(x) {second} end
                     second(first({table})).changed = true return T.n"
                )
            };
            assert_verdict(&library("", &body("T")), true);
            assert_verdict(&library("", &body("{}")), false);
        }
    }
}

#[test]
fn every_kind_of_write_is_seen() {
    for write in [
        "x.a = 1",
        "x[1] = nil",
        "local a a, x[1] = 1, 2",
        "function x.f() end",
        "function x:f() end",
        "table.insert(x, 1)",
        "table.remove(x)",
        "table.sort(x)",
        "local package = table package.insert(x, 1)",
        "assert(pcall(table.sort, x))",
        "for _ in table.remove, x do end",
        "local t = {} t[table.remove(x)] = 1",
        "table.sort({x, x}, function(a) a.a = 1 end)",
    ] {
        let source = |table| library("", &format!("local x = {table} {write} return T.n"));
        assert_verdict(&source("T[1]"), true);
        assert_eq!(first_shared(&source("T[1]")), Some(2), "{write}");
        for private in ["{2, 1}", "cjson.decode('[2, 1]')", "redis.call('GET')[1]"] {
            assert_verdict(&source(private), false);
        }
    }
}

#[test]
fn tables_and_upvalues_of_the_load_are_shared() {
    for (top_level, body) in [
        ("local function make() return {} end local t = make()", "t.a = 1"),
        (
            "local function make() local t = {} return function() t.a = 1 end end local f = make()",
            "f()",
        ),
        (
            "local function keep(t) return function() return t end end local get = keep{}",
            "get().a = 1",
        ),
        ("local function keep(...) return arg end local t = keep()", "t.a = 1"),
        ("local t; ('a'):gsub('.', function() t = {} end)", "t.a = 1"),
        ("local t for v in function(_, v) return not v and {} or nil end do t = v end", "t.a = 1"),
        ("local M = {} function M:count() self.n = 1 end", "M:count()"),
        ("local function set(t) t.a = 1 end", "set({}) set(T.inner)"),
        ("", "local copy = {} for k, v in pairs(T) do copy[k] = v end copy.inner.a = 1"),
        ("redis.register_function{function_name = 'g', CALLBACK = function() T.a = 1 end}", ""),
        (
            "local function add(f) redis['register_' .. 'function']('g', f) end add(function() T.a = 1 end)",
            "",
        ),
    ] {
        assert_verdict(&library(top_level, body), true);
    }
}

#[test]
fn constant_tables_may_be_built_read_and_copied() {
    for (top_level, body) in [
        ("", "return T[keys] or #T, unpack(T), table.concat(T[1]), cjson.encode(T[1])"),
        ("local function define(name) T[name] = {} end define('a')", "return T.a"),
        ("local function new() local t = {} t.a = 1 return t end local t = new()", "new().a = t.a"),
        ("local function push(t, v) t[#t + 1] = v end push(T, 1)", "push({}, T) push(args, T.n)"),
        ("local M = {} function M.touch(t) t.n = T.n end", "M.touch(cjson.decode('{}'))"),
        ("", "local job = cjson.decode('{\"log\": []}') job.plan = T table.insert(job.log, 1)"),
        ("", "local ok, job = pcall(cjson.decode, '{}') job.n = T.n"),
        ("", "local copy = {} for k, v in pairs(T) do copy[k] = v end copy.inner = 1"),
        (
            "",
            "local t = {T, T} table.insert(t, T) table.sort(t, function(a, b) return a.n < b.n end)",
        ),
        ("", "local t = {} local function add(v) t[#t + 1] = v end add(T)"),
    ] {
        assert_verdict(&library(top_level, body), false);
    }
}

#[test]
fn what_cannot_be_followed_counts_as_a_write() {
    for body in [
        "rawset(T, 1, 1)",
        "setmetatable({}, {__newindex = T}).a = 1",
        "setmetatable({}, {__index = T}).inner.a = 1",
        "rawget(T, 1).a = 1",
        "_G.table.insert(T, 1)",
        "loadstring('(...).a = 1')(T)",
        "table['in' .. 'sert'](T, 1)",
        "for name, f in pairs(table) do if name == 'insert' then f(T, 1) end end",
        "table.foreachi(T, function(_, t) t.a = 1 end)",
    ] {
        assert_verdict(&library("", body), true);
    }
}

#[test]
fn depth_and_work_are_bounded() {
    let check = || {
        let chains =
            (1..55).fold("T".to_owned(), |inner, n| format!("({inner}){}", ".a".repeat(n)));
        let functions: String = (0..5_000).map(|n| format!("t[{n}] = function() end ")).collect();
        for body in [
            format!("return {chains}"),
            "pcall(unpack{pcall})".to_owned(),
            format!("local t = {{}} {functions} {}", "t[1](t[1]) ".repeat(5_000)),
        ] {
            assert_eq!(first_shared(&library("", &body)), Some(2));
        }
        let rows = format!("local ROWS = {{{}}}", "{id = 1, tags = {}},".repeat(10_000));
        let reads = "keys[1] = ROWS[args[1]].tags ".repeat(1_000);
        assert_eq!(first_shared(&library(&rows, &reads)), None);
    };
    thread::Builder::new().stack_size(1 << 20).spawn(check).unwrap().join().unwrap();
}
